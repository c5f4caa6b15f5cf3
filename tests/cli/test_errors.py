import shlex
import subprocess
import sys

import jax
import numpy as np
import pytest

import rjax
from tests.cli.helpers import refusal, run


def test_help_loads_no_numerical_library():
    code = (
        "import sys; from rjax.cli import rjax; rjax(['--help'], standalone_mode=False); "
        "assert not {'jax', 'numpy', 'pandas', 'PIL'} & set(sys.modules)"
    )
    assert "separate" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit missing -k 3", "does not exist"),
        ("fit frames -k 99", "from 1 to 40"),
        ("fit frames -k 3 --s much", "s must be"),
        ("fit frames -k 3 --method best", "--method must be one of"),
        ("fit frames -k 3 --method pca --s 1", "pca has no option s"),
        ("fit frames -k 3 --method pca --memory 1e-6", "pass --memory 1"),
        ("fit frames -k 3 --resize big", "not HxW"),
        ("fit frames -k 3 --out cars.csv/model.npz", "cannot write"),
        ("fit cars.csv -k 2", "row car 9 (line 11), power has a gap"),
        ("fit cars.csv -k 2", "pass --drop power"),
        ("transform frames/1.png frames", "not a whole rjax model"),
        ("explore good.csv", "pass --image-shape HxW"),
        ("demo --out demo.bmp", "must end in .png"),
        ("outliers frames --out list.txt", "must end in .csv"),
        ("repair frames", "pass --out PATH or --dry-run"),
        ("repair cars.csv --out fixed.xlsx", "must end in .csv"),
        ("repair frames --dry-run --false-alarms 5", "not in the range"),
    ],
)
def test_a_mistake_ends_in_one_line(frames, cars, arguments, message):
    assert message in refusal(*arguments.split())


def failing(monkeypatch, error):
    def load_data(*_, **__):
        raise error

    monkeypatch.setattr(rjax, "load_data", load_data)


def test_remedies_are_spelled_as_flags_and_the_cause_is_left_alone(frames, monkeypatch):
    options = {"resize": (3, 4), "header": False, "skip_bad": True, "labels": False, "lazy": True}
    failing(monkeypatch, rjax.InputError("the title 'labels=2'", **options, drop=["a b", "c,d"]))
    assert refusal("fit", frames, "-k", 1) == (
        "Error: the title 'labels=2': pass --resize 3x4 or --no-header or --skip-bad or "
        """--labels none or --drop 'a b,"c,d"'"""
    )


def test_a_remedy_can_be_pasted(tmp_path):
    (tmp_path / "t.csv").write_text('a,"b, in kg",c\n1.5,,2\n2.5,3,1\n3.5,4,7\n')
    command = ["fit", "t.csv", "-k", 1, "--method", "pca"]
    remedy = refusal(*command).partition(": pass ")[2]
    assert "set aside (dropped): column 'b, in kg'" in run(*command, *shlex.split(remedy))


def test_a_bug_is_not_passed_off_as_a_mistake(frames, monkeypatch):
    failing(monkeypatch, ValueError("operands could not be broadcast"))
    with pytest.raises(ValueError, match="broadcast"):
        run("fit", frames, "-k", 1)


@pytest.mark.parametrize("zeros", [np.zeros, jax.numpy.zeros])
def test_running_out_of_memory_ends_in_one_line(frames, monkeypatch, zeros):
    monkeypatch.setattr(rjax, "outliers", lambda *_, **__: np.asarray(zeros((2**24, 2**23))))
    line = refusal("outliers", frames)
    assert "out of memory" in line
    assert "--resize HxW" in line
