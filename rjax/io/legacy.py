"""One picture file: its pixels as stored, and on a common scale of 0 to 255."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from rjax.io.files import replacing
from rjax.io.folders import list_files
from rjax.io.formats import HIDDEN

_LUMA = np.array([299, 587, 114])
_LOSSLESS = {"PNG", "TIFF", "BMP", "PPM", "TGA"}


class Picture(NamedTuple):
    """Upright pixels of shape (h, w, channels): grey or RGB, then alpha if there is any."""

    pixels: np.ndarray
    format: str
    profile: bytes | None

    @classmethod
    def decode(cls, content: bytes) -> "Picture":
        """Decode whatever Pillow recognises, whatever the file is called."""
        with Image.open(io.BytesIO(content)) as image:
            kind, profile = image.format or "", image.info.get("icc_profile")
            if kind != "MPO" and getattr(image, "n_frames", 1) > 1:
                raise ValueError("it holds several frames")
            if len(image.getbands()) > 1 and ";16" in str(image.tile) and kind in ("PNG", "TIFF"):
                import imagecodecs  # Pillow keeps only 8 bits of each colour

                return cls(imagecodecs.imread(content, kind.lower()), kind, profile)
            ImageOps.exif_transpose(image, in_place=True)
            deep = image.mode.startswith("I;16") or (image.mode == "I" and kind == "PPM")
            mode, profile = image.mode, None if image.mode == "CMYK" else profile
            if not deep and mode not in ("I", "F"):
                mode = (
                    "L" if mode in ("1", "L", "LA") else "RGB"
                ) + "A" * image.has_transparency_data
            pixels = np.atleast_3d(np.asarray(image if mode == image.mode else image.convert(mode)))
        pixels = pixels.astype(np.uint16) if deep else pixels
        return cls(pixels, kind, profile)

    @property
    def channels(self) -> int:
        """1 or 3: alpha does not count."""
        return 1 if self.pixels.shape[2] < 3 else 3

    @property
    def step(self) -> int:
        """Stored units to one grey level."""
        return 257 if self.pixels.dtype == np.uint16 else 1

    def values(self, colour: bool, size: tuple[int, int] | None = None) -> np.ndarray:
        """Float grey levels (h, w), or RGB (h, w, 3), resized to `size` if that is given."""
        planes = self.pixels[..., : self.channels]
        if self.channels == 3 and not colour:
            planes = planes @ _LUMA[:, None] / 1000
        planes = planes.astype(np.float32) / self.step
        if size is not None and planes.shape[:2] != size:
            resized = (
                Image.fromarray(plane).resize(size[::-1], Image.Resampling.BILINEAR)
                for plane in planes.transpose(2, 0, 1)
            )
            planes = np.dstack([np.asarray(plane) for plane in resized])
        return np.broadcast_to(planes, (*planes.shape[:2], 3)) if colour else planes[..., 0]

    def patched(self, values: np.ndarray, mask: np.ndarray) -> "Picture":
        """This picture with `values` under the mask; its depth, alpha and other pixels stay."""
        fill = np.atleast_3d(values)[mask] * self.step
        if self.channels < fill.shape[1]:
            fill = fill @ _LUMA[:, None] / 1000
        if np.issubdtype(self.pixels.dtype, np.integer):
            limits = np.iinfo(self.pixels.dtype)
            fill = np.clip(np.rint(fill), limits.min, limits.max)
        pixels = self.pixels.copy()
        pixels[mask, : self.channels] = fill
        return self._replace(pixels=pixels)

    @property
    def is_rewritable(self) -> bool:
        """Whether its own format can hold new pixels without loss."""
        return self.format in _LOSSLESS and not (self.format == "BMP" and self.pixels.shape[2] == 4)

    def save(self, path: Path) -> None:
        """Write in the picture's own format if that loses nothing, and otherwise as PNG."""
        kind = self.format if self.is_rewritable else "PNG"
        pixels = self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels
        with replacing(path) as temporary:
            if pixels.ndim == 3 and pixels.dtype == np.uint16:
                import imagecodecs

                imagecodecs.imwrite(temporary, pixels, kind.lower())
            else:
                Image.fromarray(pixels).save(temporary, kind, icc_profile=self.profile)


@contextmanager
def open_files(path: Path) -> Iterator[tuple[list[str], Callable[[str], bytes]]]:
    """The names of the visible files, in natural order, and a function that reads one."""
    files = list_files(path)
    yield [name for name in files if not HIDDEN.search(name)], lambda name: files[name].read_bytes()
