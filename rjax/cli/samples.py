"""Outputs in the shape of DATA: repaired samples, masks and layers. And masks that the user has."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rjax.cli import outputs, reading
from rjax.core.errors import InputError
from rjax.io.dataset import Dataset
from rjax.io.folders import list_files
from rjax.io.formats import VIDEOS
from rjax.io.loading import float_type, load_data
from rjax.io.pictures import read_pictures
from rjax.io.stacks import Stack, picture_names

_BYTE = np.dtype(np.uint8)


def stack_like(dataset: Dataset, path: Path) -> Stack:
    """How to write samples like those read from `path`, at their depth and their frame rate."""
    data = dataset.data
    dtype = np.dtype(float_type(data))
    stack = Stack(data.shape, dtype, dataset.names, dataset.labels, dataset.columns)
    if path.suffix.lower() in VIDEOS:
        import av

        with av.open(path) as container:
            rate = container.streams.video[0].average_rate or stack.frame_rate
        return replace(stack, frame_rate=rate / (reading.given("frame_step") or 1))
    if isinstance(dataset.source, list):
        page = dataset.source[0]
        _, picture = next(read_pictures(list_files(path)[page.file], {page.index}))
        depth = picture.pixels.dtype
        if depth.kind == "u" and depth.itemsize <= 2:
            return replace(stack, depth=depth, step=np.iinfo(depth).max / 255)
        return replace(stack, depth=dtype)
    return replace(stack, depth=data.dtype if data.dtype in (np.uint8, np.uint16) else dtype)


def masks_like(dataset: Dataset) -> Stack:
    """How to write a mask for each sample. In pictures, damage is white."""
    shape = dataset.data.shape[:3]
    return Stack(shape, np.dtype(bool), dataset.names, None, dataset.columns, "mask", _BYTE, 255)


def require_new(path: Path) -> None:
    """Refuse a place for samples where they would replace, or join, the input's."""
    if path.is_dir() or not path.suffix:
        outputs.require_new_folder(path)
    elif path.suffix.lower() not in (".npy", ".npz", ".csv"):
        outputs.require_outside_inputs(path)


def known_mask(path: Path, dataset: Dataset) -> np.ndarray:
    """The mask in a file or a folder, for each of the samples."""
    shape = dataset.data.shape[:3]
    if path.suffix.lower() in (".npy", ".npz"):
        mask = _array(path) != 0
    elif len(shape) == 2:
        mask = load_data(path, columns=dataset.columns).data != 0
    else:
        drawn = load_data(path, labels=False, resize=reading.given("resize"), lazy=True)
        chunks = (np.asarray(drawn.data[chunk]) for chunk in reading.chunks(drawn, "reading masks"))
        # Half of the brightest value, since a JPEG's black is not quite 0.
        mask = np.concatenate([c > c.max((1, 2), keepdims=True) / 2 for c in chunks])
        if path.is_dir() and isinstance(dataset.source, list):
            mask = _by_name(mask, drawn.names, dataset.names)
        elif len(mask) == 1:
            mask = mask[0]
    if mask.shape != shape and (len(shape) == 2 or mask.shape != shape[1:]):
        raise InputError(f"the mask {path} has shape {mask.shape}, and the data has {shape}")
    return np.broadcast_to(mask, shape)


def _array(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            names = [name for name in arrays if name == "mask"] or list(arrays)
            if len(names) != 1:
                raise InputError(f"{path} must hold one array, or one called mask")
            return arrays[names[0]]
    return np.load(path)


def _by_name(masks: np.ndarray, mask_names: list[str], names: list[str]) -> np.ndarray:
    """Each picture's mask has its name, in any format. One with no mask has no damage."""
    places = {name: i for i, name in enumerate(picture_names(names, ".png"))}
    ordered = np.zeros((len(names), *masks.shape[1:]), bool)
    for mask, name, key in zip(masks, mask_names, picture_names(mask_names, ".png"), strict=True):
        if key not in places:
            raise InputError(f"no picture has the name of the mask {name}")
        ordered[places[key]] = mask
    return ordered
