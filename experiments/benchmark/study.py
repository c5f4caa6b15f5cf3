"""The standard study, timed as a researcher meets it: python -m experiments.benchmark.study [DATA].

Seven methods are fitted at k = 2, 4, … 24 on 5 splits of 32×32 images, of which 40% of the training
ones are occluded, and each fit is measured. Every time comes from a new process. The first two
include the imports; the others are the median of later runs in one process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
NESTED = ("pca2d", "pca2d_l1", "gc2dpca")
METHODS = (*NESTED, "pca2d_l1_nongreedy", "angle_2dpca", "omf_2dpca", "omrpca")
SIZES, SEEDS = list(range(2, 25, 2)), 5
OCCLUDED, PATCH = 0.4, 14
REPEATS = 3
THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
Means = dict[str, list[float]]  # each method's accuracy and test ARCE


def with_rjax(images: np.ndarray, labels: np.ndarray, per_class: int) -> Means:
    """The study as one sweep."""
    import rjax

    table = rjax.sweep(
        images,
        labels,
        methods=METHODS,
        k=SIZES,
        seeds=SEEDS,
        train_per_class=per_class,
        noise=partial(rjax.noise.occlude, fraction=OCCLUDED, size=PATCH),
        progress=False,
    )
    assert (table.error == "").all(), table.error.max()
    return table.groupby("method")[["accuracy", "test_arce"]].mean().T.to_dict("list")


def with_numpy(images: np.ndarray, labels: np.ndarray, per_class: int) -> Means:
    """The same in NumPy, on the same splits but with its own draw of the noise."""
    from experiments import reference

    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in METHODS}
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        order = np.argsort(rng.permutation(len(images)))
        training = np.zeros(len(images), bool)
        for label in np.unique(labels):
            training[order[labels[order] == label][:per_class]] = True
        noisy, clean = _occluded(images[training], rng)
        for name in METHODS:
            train, test = noisy, images[~training]
            if name == "omrpca":
                train, test = (x.reshape(len(x), 1, -1) for x in (train, test))
            fit = getattr(reference, name)
            whole = fit(train, SIZES[-1]) if name in NESTED else None
            for k in SIZES:
                basis = fit(train, k)[0] if whole is None else whole[:, :k]
                neighbours, *errors = _measured(basis, train, clean, test)
                right = labels[training][neighbours] == labels[~training]
                rows[name].append((right.mean(), *errors))
    return {name: np.mean(values, 0)[:2].tolist() for name, values in rows.items()}


def _occluded(images: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    noisy, hit = images.copy(), rng.permutation(len(images)) < round(OCCLUDED * len(images))
    ends = [images.min(), images.max()]
    for i in np.flatnonzero(hit):
        top, left = (rng.integers(side - PATCH + 1) for side in images.shape[1:])
        noisy[i, top : top + PATCH, left : left + PATCH] = rng.choice(ends, (PATCH, PATCH))
    return noisy, ~hit


def _measured(
    basis: np.ndarray, train: np.ndarray, clean: np.ndarray, test: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Each test sample's nearest neighbour, the test ARCE, and that of clean training samples."""
    mean, features, errors = train.mean(0), [], []
    for samples in (train, test):
        rows = (samples - mean).reshape(-1, len(basis))
        kept = rows @ basis
        residuals = (rows - kept @ basis.T).reshape(len(samples), -1)
        features.append(kept.reshape(len(samples), -1))
        errors.append(np.sqrt(np.vecdot(residuals, residuals)))
    known, new = features
    neighbours = np.argmin(np.vecdot(known, known) / 2 - new @ known.T, 1)
    return neighbours, errors[1].mean(), errors[0][clean].mean()


def child(side: str, data: str, per_class: str, repeats: str, cache: str) -> None:
    """Run the study in this process, and print when it first ended and how long repeats took."""
    study: Callable[..., Means] = with_numpy if side == "numpy" else with_rjax
    compilations: list[str] = []
    if side != "numpy":
        import jax

        import rjax

        jax.monitoring.register_event_duration_secs_listener(
            lambda event, *_, **__: compilations.append(event)
        )
        if cache and hasattr(rjax, "enable_cache"):
            rjax.enable_cache(cache)
    with np.load(data) as file:
        arguments = file["images"], file["labels"], int(per_class)
    report: dict[str, object] = {"means": study(*arguments), "ended": time.time()}
    report["programs"] = sum(event.endswith("backend_compile_duration") for event in compilations)
    times = []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        study(*arguments)
        times.append(time.perf_counter() - start)
    print(json.dumps(report | {"repeated": float(np.median(times)) if times else None}))


def in_new_process(
    side: str, inputs: list[str], root: Path, repeats: int, cache: str = "", threads: int = 0
) -> dict:
    """`child`'s report, with `first`: the seconds from the start to the first result."""
    unset = (*THREAD_SETTINGS, "JAX_COMPILATION_CACHE_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= {"PYTHONPATH": str(root)} | {n: str(threads) for n in THREAD_SETTINGS if threads}
    # -P keeps this script's own folder off the path, so that `root` supplies the code.
    command = [sys.executable, "-P", __file__, "child", side, *inputs, str(repeats), cache]
    start = time.time()
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    report = json.loads(done.stdout)
    return report | {"first": report["ended"] - start}


def compare(
    images: np.ndarray,
    labels: np.ndarray,
    per_class: int,
    other: Path | None = None,
    threads: tuple[int, ...] = (1,),
) -> dict[str, dict]:
    """Reports by row: ours, ours with a cache, NumPy on the best of `threads`, and `other`."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(data := f"{folder}/data.npz", images=np.float32(images), labels=labels)
        inputs, cache = [data, str(per_class)], f"{folder}/cache"
        rows = {"rjax": in_new_process("rjax", inputs, ROOT, REPEATS)}
        in_new_process("rjax", inputs, ROOT, 0, cache)
        rows["rjax, cache on disk"] = in_new_process("rjax", inputs, ROOT, 0, cache)
        peers = {n: in_new_process("numpy", inputs, ROOT, 1, threads=n) for n in threads}
        best = min(peers, key=lambda n: peers[n]["repeated"])
        rows[f"NumPy, {best} BLAS thread(s)"] = peers[best]
        if other is not None:
            rows[f"rjax in {other}"] = in_new_process("rjax", inputs, other, 1)
    return rows


def main() -> None:
    import rjax

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="by default 200 sample views")
    parser.add_argument("--train", type=int, default=5, help="training images of each class")
    parser.add_argument("--samples", type=int, help="use only the first of the images")
    parser.add_argument("--against", type=Path, help="another checkout of rjax to time as well")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[1, os.cpu_count()], help="for NumPy to try"
    )
    options = parser.parse_args()
    data = rjax.load_data(options.data) if options.data else rjax.datasets.views(20, 10, 32)
    images, labels = data.data[: options.samples], data.labels[: options.samples]
    rows = compare(images, labels, options.train, options.against, tuple(options.threads))
    count = len(METHODS) * len(SIZES) * SEEDS
    print(f"{count} rows on images of shape {images.shape}")
    print(f"{'':32}first run  repeated  ms a row  programs  accuracy  test ARCE")
    for name, row in rows.items():
        again = row["repeated"] or np.nan
        accuracy, arce = np.mean(list(row["means"].values()), 0)
        times = f"{row['first']:7.2f} s{again:8.2f} s{1000 * again / count:10.2f}"
        print(f"{name:32}{times}{row['programs']:10}{accuracy:10.4f}{arce:11.2f}")


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["child"] else main()
