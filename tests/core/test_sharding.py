import socket
import subprocess
import sys
from pathlib import Path

import pytest


def run_together(*argument_lists):
    command, root = [sys.executable, "-m", "tests.core.on_devices"], Path(__file__).parents[2]
    processes = [
        subprocess.Popen(
            [*command, *map(str, arguments)], cwd=root, stderr=subprocess.PIPE, text=True
        )
        for arguments in argument_lists
    ]
    try:
        for process in processes:
            errors = process.communicate(timeout=300)[1]
            assert process.returncode == 0, errors[-3000:]
    finally:
        for process in processes:
            process.kill()


pytestmark = pytest.mark.slow


@pytest.mark.parametrize("devices", [2, 4])
def test_several_devices(devices):
    run_together([devices])


def test_two_processes_over_loopback():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    run_together([1, address, 0], [1, address, 1])
