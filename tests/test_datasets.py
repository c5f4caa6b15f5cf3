import functools
import hashlib
import http.server
import shutil
import threading

import numpy as np
import pytest

import rjax
from rjax import datasets

CSV = "1.5,20.25,a\n2.5,1000.5,b\n0.125,7,a\n9,1.75,b\n"
TABLE = [[1.5, 20.25], [2.5, 1000.5], [0.125, 7], [9, 1.75]]


@pytest.fixture
def mirror(tmp_path):
    (served := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield served, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_fetch_verifies_and_caches(mirror, tmp_path, monkeypatch):
    served, address = mirror
    source = datasets.Source(address, {"t.csv": hashlib.sha256(CSV.encode()).hexdigest()}, "")
    monkeypatch.setitem(datasets.SOURCES, "tiny", source)
    (served / "t.csv").write_text(CSV + "tampered")
    with pytest.raises(ValueError, match="hash"):
        datasets.fetch("tiny", cache=tmp_path)
    (served / "t.csv").write_text(CSV)
    datasets.fetch("tiny", cache=tmp_path)
    (served / "t.csv").unlink()
    np.testing.assert_array_equal(datasets.fetch("tiny", cache=tmp_path).data, TABLE)


def test_the_recorded_checksums_are_those_of_the_real_files(real_data, mirror, tmp_path):
    for file in [*(real_data / "uci").iterdir(), *(real_data / "mnist").iterdir()]:
        shutil.copy(file, mirror[0])
    for name, n in {
        "iris": 150,
        "wine": 178,
        "sonar": 208,
        "ionosphere": 351,
        "mnist": 10000,
    }.items():
        assert len(rjax.datasets.fetch(name, cache=tmp_path, mirror=mirror[1]).labels) == n
