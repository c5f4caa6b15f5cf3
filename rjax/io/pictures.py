"""The pictures in one file: their pixels as stored, and on a common scale of 0 to 255."""

import logging
import sys
import zipfile
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from rjax.core.errors import InputError
from rjax.io.formats import PICTURES, UNSUPPORTED, VIDEOS

File = Path | zipfile.Path

_MOST_OVERLAID = 7  # channels that ImageJ shows as one composite picture
_EVERY = range(sys.maxsize)
LUMA = np.array([299, 587, 114])
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_MODES = {("SEPARATED", 4, 8): "CMYK", ("YCBCR", 3, 8): "YCbCr"}  # Pillow converts these
# Pillow tells these apart by their content, and decodes all but PNG, of which it would keep 8 bits.
_FORMATS = ["PNG", "JPEG", "PPM", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "QOI", "PCX", "SGI"]
_FORMATS += ["SUN", "DDS", "ICO", "PSD", "TGA"]

# libpng remarks on sound files, such as every interlaced one. Unasked, that is only noise.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


class NotAPicture(InputError):
    """A file that neither its name nor its content makes a picture to analyse."""


class Picture(NamedTuple):
    """Pixels (h, w, channels) as stored: grey or RGB, then alpha if there is any.

    A grey level is a stored value over `step`, or 255 less that if `inverted`. `orientation` is
    EXIF's code, from 1 to 8.
    """

    pixels: np.ndarray
    format: str
    step: float = 1
    orientation: int = 1
    inverted: bool = False

    @property
    def channels(self) -> int:
        """1 or 3: alpha does not count."""
        return 1 if self.pixels.shape[2] < 3 else 3

    @property
    def scale(self) -> str:
        """Signed, 32-bit and floating-point pixels have no white, so they keep their values."""
        dtype = self.pixels.dtype
        return (
            "8 or 16-bit"
            if dtype in (np.uint8, np.uint16)
            else "float"
            if dtype.kind == "f"
            else dtype.name
        )

    @property
    def paper(self) -> int | None:
        """The level that shows where it is transparent: white, but black under white ink."""
        planes, alpha = self.pixels[..., : self.channels], self.pixels[..., self.channels :]
        if not alpha.size or alpha.min() == alpha.max():
            return None
        return 0 if (planes[alpha[..., 0] > 0] == 255 * self.step).all() else 255

    def upright(self, array: np.ndarray) -> np.ndarray:
        """An array (h, w, ...) that lies as the stored pixels do, turned upright."""
        array = array.swapaxes(0, 1) if self.orientation in (5, 6, 7, 8) else array
        array = array[::-1] if self.orientation in (3, 4, 7, 8) else array
        return array[:, ::-1] if self.orientation in (2, 3, 6, 7) else array

    def values(self, colour: bool, size: tuple[int, int] | None = None) -> np.ndarray:
        """Upright grey levels (h, w), or RGB (h, w, 3), resized to `size` if that is given."""
        pixels = self.upright(self.pixels)
        planes, alpha = pixels[..., : self.channels], pixels[..., self.channels :]
        if self.channels == 3 and not colour:
            planes = planes @ LUMA[:, None] / 1000
        planes = planes.astype(np.float32) / self.step
        planes = 255 - planes if self.inverted else planes
        if (paper := self.paper) is not None:
            opacity = alpha / np.float32(
                255 * self.step if alpha.dtype.kind == "u" else alpha.max()
            )
            planes = (opacity * planes + (1 - opacity) * paper).astype(np.float32)
        if size is not None and planes.shape[:2] != size:
            resized = (
                Image.fromarray(plane).resize(size[::-1], Image.Resampling.BILINEAR)
                for plane in planes.transpose(2, 0, 1)
            )
            planes = np.dstack([np.asarray(plane) for plane in resized])
        return np.broadcast_to(planes, (*planes.shape[:2], 3)) if colour else planes[..., 0]


def read_pictures(file: File, wanted: Container[int] = _EVERY) -> Iterator[tuple[int, Picture]]:
    """Each page or frame of a file with its index, or only the `wanted` ones."""
    suffix = file.suffix.lower()
    if suffix in UNSUPPORTED:
        raise InputError(f"{UNSUPPORTED[suffix]} files are not supported; convert them to TIFF")
    with file.open("rb") as stream:
        signature = stream.read(4)
        stream.seek(0)
        if suffix in VIDEOS:
            yield from _video(stream, wanted)
        elif signature in _TIFF_SIGNATURES:
            yield from _tiff(stream, wanted)
        else:
            yield from _pillow(stream, wanted, suffix in PICTURES, not signature)


def _pillow(
    stream: IO[bytes], wanted: Container[int], expected: bool, empty: bool
) -> Iterator[tuple[int, Picture]]:
    try:
        image = Image.open(stream, formats=_FORMATS)
    except (OSError, ValueError):
        if expected:
            raise InputError(
                "the file is empty" if empty else "it is damaged or in an unknown format"
            ) from None
        raise NotAPicture("not a picture") from None
    if image.info.get("rjax") == "figure":
        raise NotAPicture("a figure that rjax drew")
    # The method of the base class leaves a PNG undecoded.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    kind = image.format or ""
    frames = getattr(image, "n_frames", 1) if kind in ("GIF", "WEBP", "AVIF", "PNG") else 1
    for index in filter(wanted.__contains__, range(frames)):
        if kind == "PNG":
            import imagecodecs

            stream.seek(0)
            content = stream.read()
            pixels = (
                imagecodecs.apng_decode(content, index=index)
                if frames > 1
                else imagecodecs.png_decode(content)
            )
        else:
            if index:
                image.seek(index)
            pixels = _grey_or_rgb(image)
        yield (
            index,
            Picture(
                np.atleast_3d(pixels), kind, 257 if pixels.dtype == np.uint16 else 1, orientation
            ),
        )


def _grey_or_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image, np.float32 if image.mode == "F" else np.uint16)
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _tiff(stream: IO[bytes], wanted: Container[int]) -> Iterator[tuple[int, Picture]]:
    import tifffile

    with tifffile.TiffFile(stream, name="picture.tif") as tiff:
        count = len(tiff.pages)
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if any(tiff.filehandle.read(4)) or count < (tiff.imagej_metadata or {}).get("images", 1):
            raise InputError(f"only {count} of its pages can be found")
        # A plain stack is often saved as if its pages were channels, so those alone prove nothing.
        series = tiff.series[0] if tiff.is_imagej or tiff.is_ome else None
        channels = series.shape[series.axes.index("C")] if series and "C" in series.axes else 1
        composite = (tiff.imagej_metadata or {}).get("mode") == "composite"
        if channels > 1 and (channels < count or (composite and channels <= _MOST_OVERLAID)):
            raise InputError(f"its pages are {channels} channels; save each as a file of its own")
        for index in filter(wanted.__contains__, range(count)):
            page = tiff.pages[index].aspage()
            if page.is_reduced or page.is_mask:
                continue
            model, bits = tifffile.PHOTOMETRIC(page.photometric).name, page.bitspersample
            pixels = np.moveaxis(page.asarray(squeeze=False), 0, -2).reshape(
                page.imagelength, page.imagewidth, -1
            )
            if pixels.dtype == bool:
                pixels, bits = pixels * np.uint8(1 if model == "PALETTE" else 255), 8
            step = (2**bits - 1) / 255 if pixels.dtype in (np.uint8, np.uint16) else 1
            if model == "PALETTE":
                pixels, step = (
                    (np.asarray(page.colormap).T[pixels[..., 0]] >> 8).astype(np.uint8),
                    1,
                )
            elif model == "RGB" or (
                model == "YCBCR" and page.compression == tifffile.COMPRESSION.JPEG
            ):
                pixels = pixels[..., : 3 + any(page.extrasamples[:1])]
            elif mode := _TIFF_MODES.get((model, pixels.shape[2], bits)):
                pixels = _grey_or_rgb(Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes()))
            elif not model.startswith("MINIS") or pixels.shape[2] > 1 + any(page.extrasamples[:1]):
                raise InputError(f"it has {pixels.shape[2]} {model} channels, not grey or RGB")
            orientation = int(page.tags.valueof("Orientation", 1))
            yield (
                index,
                Picture(
                    pixels,
                    "TIFF",
                    step,
                    orientation,
                    model == "MINISWHITE" and pixels.dtype.kind == "u",
                ),
            )


def _video(stream: IO[bytes], wanted: Container[int]) -> Iterator[tuple[int, Picture]]:
    try:
        import av
    except ImportError:
        raise InputError("reading video needs PyAV, which rjax's extra 'video' installs") from None
    with av.open(stream, "r") as video:
        for index, frame in enumerate(video.decode(video=0)):
            if index in wanted:
                grey, deep = (
                    frame.format.name.startswith("gray"),
                    frame.format.components[0].bits > 8,
                )
                pixels = frame.to_ndarray(
                    format=[["rgb24", "rgb48le"], ["gray", "gray16le"]][grey][deep]
                )
                orientation = {90: 8, 180: 3, 270: 6}.get(frame.rotation % 360, 1)
                yield (
                    index,
                    Picture(np.atleast_3d(pixels), "video", 257 if deep else 1, orientation),
                )
