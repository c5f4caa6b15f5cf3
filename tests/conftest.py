import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

import rjax
import tests.shapes  # noqa: F401  # the hook looks it up by name

# Names load lazily, so no module is imported yet.
SHAPED = ["core.linalg", "core.eigen", "core.kernels", "solvers", "methods", "restoration"]
install_import_hook([f"rjax.{name}" for name in SHAPED], "tests.shapes.checked")

jax.config.update("jax_numpy_rank_promotion", "raise")
# Subprocesses and notebooks find the same cache through the environment.
CACHE = Path(__file__).parents[1] / ".jax_cache"
os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
rjax.enable_cache(os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE)))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def real_data():
    if not DATA.is_dir():
        pytest.skip("the third-party data sets are not in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def orl(real_data):
    return rjax.load_data(real_data / "orl")


@pytest.fixture(scope="session")
def yale(real_data):
    return rjax.load_data(real_data / "yale" / "cropped_100x100")


@pytest.fixture(scope="session")
def views():
    return rjax.datasets.views()
