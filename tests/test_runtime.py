import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys, warnings, jax, numpy as np, rjax
warnings.simplefilter("error")
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
rjax.enable_cache(sys.argv[1], max_bytes=int(sys.argv[2]))
for n in map(int, sys.argv[3:]):
    rjax.pca2d(np.random.default_rng(0).random((n, 4, 3)), 2)
print(sum(hits))
"""


@pytest.mark.slow
def test_the_cache_serves_a_later_process_and_keeps_to_its_bound(tmp_path):
    def hits(*arguments):
        command = [sys.executable, "-c", SCRIPT, tmp_path, *map(str, arguments)]
        own = {name: value for name, value in os.environ.items() if "COMPILATION" not in name}
        return int(subprocess.run(command, env=own, check=True, capture_output=True).stdout)

    def size():
        return sum(entry.stat().st_size for entry in tmp_path.glob("*-cache"))

    (tmp_path / "left-by-an-unbounded-process-cache").touch()
    assert hits(10**8, 5) == 0
    bound = int(2.5 * size())
    assert hits(bound, 5, 6, 7, 8) == 1
    assert bound / 2 < size() <= bound
