"""Data to try things on: one set that needs no download, and the papers' public sets."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from rjax.core.errors import InputError
from rjax.io.dataset import Dataset
from rjax.io.files import PathLike
from rjax.io.loading import load_data

__all__ = ["SOURCES", "fetch", "views"]

_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/"
_UCI_CREDIT = "UCI Machine Learning Repository; CC BY 4.0"


class Source(NamedTuple):
    """Where a set's files are, their checksums, and its credit. The first file is loaded."""

    address: str
    files: dict[str, str]
    credit: str
    labels: str | int | None = None


SOURCES = {
    "orl": Source(
        "https://www.cl.cam.ac.uk/research/dtg/attarchive/pub/data/",
        {
            "att_faces.zip": "sha256:509d763bd2276aa054d260d7f1000e8be212738134f2f83d8ff13bc2adf1c8ec"
        },
        "AT&T Laboratories Cambridge; Samaria and Harter 1994",
    ),
    "coil20": Source(
        "https://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100/coil-20/",
        {"coil-20-proc.zip": "md5:464dec76a6abfcd00e8de6cf1e7d0acc"},
        "Nene, Nayar and Murase 1996; for research use",
        labels=r"obj\d+",
    ),
    "mnist": Source(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        {
            "t10k-images-idx3-ubyte.gz": "sha256:8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz": "sha256:f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
        "LeCun and Cortes, the test set; CC BY-SA 3.0",
    ),
    "iris": Source(
        _UCI + "iris/",
        {"iris.data": "sha256:6f608b71a7317216319b4d27b4d9bc84e6abd734eda7872b71a458569e2656c0"},
        _UCI_CREDIT,
    ),
    "wine": Source(
        _UCI + "wine/",
        {"wine.data": "sha256:6be6b1203f3d51df0b553a70e57b8a723cd405683958204f96d23d7cd6aea659"},
        _UCI_CREDIT,
        labels=0,
    ),
    "sonar": Source(
        _UCI + "undocumented/connectionist-bench/sonar/",
        {
            "sonar.all-data": "sha256:e90434cdbf00fcf93ffa911fe447ae25606979658e60f1d32e155c3b5240234d"
        },
        _UCI_CREDIT,
    ),
    "ionosphere": Source(
        _UCI + "ionosphere/",
        {
            "ionosphere.data": "sha256:46d52186b84e20be52918adb93e8fb9926b34795ff7504c24350ae0616a04bbd"
        },
        _UCI_CREDIT,
    ),
}


def fetch(name: str, *, cache: PathLike | None = None, mirror: str | None = None) -> Dataset:
    """Download one of `SOURCES` once, verify its checksums, and load it.

    Args:
        name: "orl", "coil20", "mnist", "iris", "wine", "sonar" or "ionosphere". `SOURCES[name]`
            gives its credit and terms.
        cache: The folder to keep it in. By default, rjax's folder among the user's caches.
        mirror: Another address that holds the same files.

    Returns:
        A `Dataset` with labels.

    Example:
        >>> import rjax
        >>> rjax.datasets.SOURCES["iris"].credit
        'UCI Machine Learning Repository; CC BY 4.0'
        >>> rjax.datasets.fetch("iris")  # doctest: +SKIP
        Dataset(shape (150, 4), 3 classes)
    """
    import pooch

    if name not in SOURCES:
        raise InputError(f"name must be one of {', '.join(SOURCES)}, not {name!r}")
    source = SOURCES[name]
    store = pooch.create(
        cache or pooch.os_cache("rjax"), mirror or source.address, registry=source.files
    )
    paths = [Path(store.fetch(file)) for file in source.files]
    return load_data(paths[0], labels=source.labels)


def views(classes: int = 12, each: int = 12, size: int = 48, seed: int = 0) -> Dataset:
    """Shifted and relit grey views of places in scikit-learn's two sample photographs.

    The photographs are china.jpg by danielbuechele and flower.jpg by vultilion, both on Flickr
    under CC BY 2.0. They need no download.

    Args:
        classes: How many places, up to 12.
        each: How many views of each.
        size: The side of a view in pixels.
        seed: The seed of the shifts and the lighting.

    Returns:
        A `Dataset` of shape (classes * each, size, size), with whole grey levels from 0 to 255.

    Example:
        >>> import rjax
        >>> rjax.datasets.views(4, 5, 16).names[:2]
        ['place1/1', 'place1/2']
    """
    from sklearn.datasets import load_sample_image

    places = [
        ("china", 170, 215),
        ("flower", 310, 215),
        ("china", 215, 150),
        ("flower", 245, 160),
        ("china", 120, 270),
        ("flower", 375, 165),
        ("china", 250, 265),
        ("flower", 250, 280),
        ("china", 175, 100),
        ("flower", 375, 280),
        ("china", 330, 255),
        ("flower", 310, 130),
    ]
    if not 1 <= classes <= len(places) or min(each, size) < 1:
        raise InputError(f"classes must be from 1 to {len(places)}, and each and size positive")
    photos = {
        name: Image.fromarray(load_sample_image(f"{name}.jpg")).convert("F")
        for name in ("china", "flower")
    }
    rng, ramp = np.random.default_rng(seed), np.linspace(-1, 1, size)
    images = []
    for name, x, y in places[:classes]:
        for _ in range(each):
            left, top = np.array([x, y]) - 36 + rng.normal(0, 1.0, 2)
            view = photos[name].resize(
                (size, size), Image.Resampling.BICUBIC, (left, top, left + 72, top + 72)
            )
            gain, across, down = rng.normal((0.9, 0, 0), 0.06)
            images.append(np.asarray(view) * (gain + across * ramp[None] + down * ramp[:, None]))
    data = np.clip(np.rint(images), 0, 255).astype(np.float32)
    labels = np.repeat(np.arange(classes), each)
    return Dataset(data, labels, [f"place{c + 1}/{i % each + 1}" for i, c in enumerate(labels)])
