import json
import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import rjax
from rjax.sweeps import columns
from rjax.sweeps.fingerprint import fingerprint
from tests.sweeps.helpers import IMAGES, NOISE, sweep, talking_2dpca

pytestmark = pytest.mark.xdist_group("sweep")


@pytest.fixture
def fits(tmp_path, capsys):
    """Sweeps into one file, and gives the table and how many fits that took."""

    def run(method=talking_2dpca, **options):
        table = sweep({"mine": method}, out=tmp_path / "out.jsonl", **options)
        return table, capsys.readouterr().out.count("fitted")

    return run


def test_an_interrupted_sweep_resumes_and_never_serves_stale_rows(fits, tmp_path):
    out = tmp_path / "out.jsonl"
    whole, count = fits()
    assert count == 4
    lines = out.read_text().split("\n")
    out.write_text("\n".join(lines[:4]) + "\n" + lines[4][:30])  # killed within its third fit
    assert len(rjax.load_results(out)) == 2
    resumed, count = fits()
    assert count == 2
    pd.testing.assert_frame_equal(resumed, whole)
    pd.testing.assert_frame_equal(rjax.load_results(out), whole)
    assert fits(seeds=3)[1] == 2
    assert fits(train_per_class=[5, 6])[1] == 4
    assert fits(images=IMAGES + 1)[1] == 4
    assert fits(noise=partial(NOISE, size=2))[1] == 4
    assert fits(noise_on="all")[1] == 4
    assert [fits(metrics={"svm": SVC(C=c)})[1] for c in (1, 2, 1)] == [4, 4, 0]
    assert fits(lambda x, k: talking_2dpca(2 * x, k))[1] == 4
    assert fits()[1] == 0


def test_an_interrupted_selection_keeps_its_validation_fits(fits, tmp_path):
    out, method = tmp_path / "out.jsonl", (talking_2dpca, {"skip": [0, 1]})
    whole, count = fits(method, select="accuracy", k=2)
    assert count == 2 * (2 * 3 + 1)
    out.write_text("\n".join(out.read_text().split("\n")[: 2 + 9]))
    assert rjax.load_results(out, every_run=True).empty
    resumed, count = fits(method, select="accuracy", k=2)
    assert count == 14 - 9
    pd.testing.assert_frame_equal(resumed, whole)
    assert fits(method, select="arce", k=2)[1] == 14


class Scaled:
    _power = 1

    def __init__(self):
        self._factor = 1

    def __call__(self, images, k):
        return talking_2dpca(images * self._factor**self._power, k)


def test_a_change_to_a_private_attribute_refits(fits, monkeypatch):
    method = Scaled()
    assert [fits(method)[1], fits(Scaled())[1]] == [4, 0]
    method._factor = 2
    assert fits(method)[1] == 4
    monkeypatch.setattr(Scaled, "_power", 3)
    assert fits(method)[1] == 4


def test_what_cannot_be_hashed_is_refitted(fits):
    method = Scaled()
    method.lock = threading.Lock()
    assert [fits(method)[1], fits(method)[1]] == [4, 4]


def defined(source, file="cell"):
    scope = {"__name__": "__main__", "np": np, "jax": jax, "rjax": rjax}
    exec(compile(source, file, "exec"), scope)
    return fingerprint(scope["f"])


@pytest.mark.parametrize(
    "source",
    [
        "POWER = 2\ndef f(x): return x ** POWER",
        "def helper(x): return x + 2\ndef f(xs): return [helper(x) for x in xs]",
        "def f(x, power=2): return x ** power",
        "TABLE = {'a': np.full(3, 2), 'b': {'x', 'y'}}\nf = lambda x: TABLE[x]",
        "@jax.jit\ndef step(x): return 2 * x\n@rjax.method()\ndef f(x, k): return step(x)",
        "f = rjax.from_loss(lambda error: error ** 2)",
        "def f(x): return f.power * x\nf.power = 2",
        "@rjax.method()\ndef f(x, k): return f._power * x\nf._power = 2",
        "class A:\n  def g(self): return 2\nclass B(A):\n  g = lambda _: super().g()\nf = B()",
        "import dataclasses\n@dataclasses.dataclass\nclass A:\n  _x: int = 2\nf = A()",
        "class A:\n  @property\n  def x(self): return 2\nf = A()",
        "KEY = jax.random.key(2)\nf = lambda: KEY",
    ],
)
def test_a_fingerprint_follows_code_and_values_but_not_their_place(source):
    assert defined(source) == defined("\n\n" + source, "another cell")
    assert defined(source) != defined(source.replace("2", "3"))


def test_a_fingerprint_follows_a_users_modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sources = [
        "import own_tools\ndef f(x): return own_tools.g(x)",
        "from own_tools import g as f",
        "def f(x):\n  from own_tools import g\n  return g(x)",
    ]
    digests = []
    for power in (2, 3, 2):
        (tmp_path / "own_tools.py").write_text(f"def h(x): return x**{power}\ng = lambda x: h(x)")
        digests.append([defined(source) for source in sources])
        del sys.modules["own_tools"]
    assert digests[0] == digests[2]
    assert not set(digests[0]) & set(digests[1])


KILLED = """
import os, sys
import numpy as np, rjax

class Mine:
    names = {"a", "b", "c", "d"}

    def __call__(self, x, k):
        print("fitted", k, flush=True)
        if k == int(sys.argv[1]):
            os.kill(os.getpid(), 9)
        return rjax.ImageModel(np.eye(6, k), x.mean(0))

x = np.random.default_rng(0).normal(size=(9, 4, 6))
print(len(rjax.sweep(x, methods={"mine": Mine()}, k=[1, 2, 3], seeds=1, out="out.jsonl")))
"""


def test_a_killed_process_loses_nothing(tmp_path):
    def run(fatal_k):
        env = os.environ | {
            "PYTHONHASHSEED": fatal_k,
            "PYTHONPATH": str(Path(rjax.__path__[0]).parent),
        }
        command = [sys.executable, "-c", KILLED, fatal_k]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout

    assert run("3") == "fitted 1\nfitted 2\nfitted 3\n"
    assert run("9") == "fitted 3\n3\n"


def test_a_file_of_release_0_1_opens_and_can_be_added_to(fits, tmp_path):
    measured = {"arce": 1.0, "test_arce": 2.0, "accuracy": 0.5, "hit": 3.0}
    row = {"method": "old", "s": 1.0, "iterations": 5, "noise": "a", "k": 2, "seed": 0, **measured}
    row |= {"converged": True, "error": ""}
    lines = [{"rjax_sweep": 1}, {"plan": ["f"]}, {"fit": "f", "rows": [row]}]
    (out := tmp_path / "out.jsonl").write_text("\n".join(map(json.dumps, lines)))
    old = rjax.load_results(out)
    assert columns.settings(old) == ["method", "s", "option_iterations", "noise", "k"]
    assert old[columns.measures(old)].to_dict("records") == [measured]
    assert fits()[1] == 4
    assert rjax.load_results(out, every_run=True).method.tolist() == ["old"] + ["mine"] * 4


def test_another_file_is_not_taken_for_results(tmp_path):
    for content, message in [("a,b\n", "not a sweep's"), ('{"rjax_sweep": 99}', "upgrade")]:
        (tmp_path / "file").write_text(content)
        with pytest.raises(rjax.InputError, match=message):
            sweep(["pca2d"], out=tmp_path / "file")
        assert (tmp_path / "file").read_text() == content
