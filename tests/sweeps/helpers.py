from functools import partial

import numpy as np

import rjax
from tests.helpers import stack

IMAGES, LABELS = stack(dtype=float), np.arange(40) % 4
NOISE = partial(rjax.noise.occlude, fraction=0.4, size=3)


def sweep(methods, **options):
    defaults = {"k": [2, 3], "seeds": 2, "noise": NOISE, "progress": False}
    if not options.keys() & {"train_fraction", "folds", "split"}:
        defaults["train_per_class"] = 5
    images = options.pop("images", IMAGES)
    labels = options.pop("labels", None if isinstance(images, dict) else LABELS)
    return rjax.sweep(images, labels, methods=methods, **defaults | options)


def numpy_2dpca(images, k, skip=0):
    """2DPCA without its first `skip` axes."""
    assert isinstance(images, np.ndarray)
    mean = images.mean(0)
    images -= mean  # must not reach the next method
    axes = np.linalg.svd(images.reshape(-1, images.shape[-1]), full_matrices=False)[2]
    return rjax.ImageModel(axes[skip : skip + k].T, mean)


def talking_2dpca(images, k, skip=0):
    print("fitted", k)
    return numpy_2dpca(images, k, skip)


def seen_by_metric(methods=None, **options):
    """A sweep's table, and the model and trial of each row, in the order in which they ran."""
    seen = []
    metrics = {"look": lambda model, trial: seen.append((model, trial)) or len(seen) - 1}
    table = sweep(methods or {"mine": numpy_2dpca}, metrics=metrics, **options)
    return table, [seen[int(place)] for place in table.look]
