"""Changing some pixels of a picture file in place, and nothing else.

Only the pixel data is encoded again. Headers, tags and chunks stay as they are, so the file keeps
metadata that no imaging library would carry over.
"""

import io
import re
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, PngImagePlugin
from scipy.spatial import KDTree
from tifffile import COMPRESSION, PHOTOMETRIC

from rjax.io.pictures import Picture, read_pictures
from rjax.io.stacks import cast_like, write_tiff_page

PATCHABLE = ("PNG", "TIFF", "PPM", "BMP", "TGA")  # other formats lose detail when they are written
_LOSSLESS_TIFF = (
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.PACKBITS,
    COMPRESSION.LZMA,
    COMPRESSION.ZSTD,
)
_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type, of which 3 has a palette


class Patch(NamedTuple):
    """New grey levels (h, w) or colours (h, w, 3) for the pixels under `mask`, both upright."""

    values: np.ndarray
    mask: np.ndarray


class _Fill(NamedTuple):
    """A patch as the file sees it: where it goes, and its (m, channels) shares of white."""

    rows: np.ndarray
    columns: np.ndarray
    shares: np.ndarray

    def apply(self, samples: np.ndarray, white: float) -> None:
        """Set the pixels of `samples`, which is (h, w) or (h, w, channels)."""
        planes = np.atleast_3d(samples)
        channels = min(planes.shape[2], self.shares.shape[1])
        values = self.shares[:, :channels] * white
        if samples.dtype.kind in "ub":
            values = np.rint(values).clip(0, white)
        planes[self.rows, self.columns, :channels] = cast_like(values, samples.dtype)

    def apply_palette(self, indices: np.ndarray, palette: np.ndarray) -> None:
        """Set the pixels to the nearest entries of an RGB or RGBA palette, in shares of white."""
        colours = self.shares
        if colours.shape[1] < 3:
            colours = np.column_stack([colours[:, :1].repeat(2, 1), colours])
        channels = min(colours.shape[1], palette.shape[1])
        nearest = KDTree(palette[:, :channels]).query(colours[:, :channels])[1]
        indices[self.rows, self.columns] = nearest


def patch_pictures(path: Path, patches: Mapping[int, Patch]) -> None:
    """Apply each page's patch to the file at `path`, whose format is `PATCHABLE`."""
    pictures = dict(read_pictures(path, patches.keys()))
    fills = {page: _fill(pictures[page], patch) for page, patch in patches.items()}
    picture, fill = next(iter(pictures.values())), next(iter(fills.values()))
    if picture.format == "TIFF":
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for page, fill in fills.items():
                _patch_tiff(tiff.pages[page].aspage(), fill, _white(pictures[page]))
        return
    content = path.read_bytes()
    if picture.format == "PNG":
        path.write_bytes(_patched_png(content, picture, fill))
    elif content[:2] in (b"P2", b"P3", b"P5", b"P6"):
        path.write_bytes(_patched_netpbm(content, fill))
    else:
        path.write_bytes(_patched_bitmap(content, fill))


def _white(picture: Picture) -> float:
    return 255 * picture.step


def _fill(picture: Picture, patch: Patch) -> _Fill:
    """Undo what reading did: the turn, the inversion, and laying the picture on paper."""
    h, w, planes = picture.pixels.shape
    places = picture.upright(np.arange(h * w).reshape(h, w))[patch.mask]
    rows, columns = np.divmod(places, w)
    levels = Picture(np.atleast_3d(patch.values)[patch.mask][None], "").values(
        picture.channels == 3
    )
    shares = levels.reshape(-1, picture.channels).astype(float) / 255
    alpha = np.empty((len(shares), 0))
    if planes > picture.channels:
        alpha = picture.pixels[rows, columns, picture.channels, None] / _white(picture)
        if (paper := picture.paper) is not None:
            ink = shares.clip(0, 1) - paper / 255
            needed = abs(ink).max(1, keepdims=True)
            # A drawing in white lies in its alpha alone. Any other pixel only has to show enough.
            alpha = np.maximum(alpha, needed) if paper else needed
            shares = paper / 255 + np.divide(ink, alpha, out=np.zeros_like(ink), where=alpha > 0)
    return _Fill(rows, columns, np.hstack([1 - shares if picture.inverted else shares, alpha]))


def _png_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    start, kind = 8, b""
    while kind != b"IEND" and start < len(content):
        size, kind = struct.unpack_from(">I4s", content, start)
        yield kind, content[start + 8 : start + 8 + size]
        start += size + 12


def _patched_png(content: bytes, picture: Picture, fill: _Fill) -> bytes:
    chunks = list(_png_chunks(content))
    header = chunks[0][1]
    bits, colour_type = header[8:10]
    if colour_type == 3:
        with Image.open(io.BytesIO(content)) as image:
            samples = np.array(image)
            fill.apply_palette(samples, _palette(image))
    else:
        samples = picture.pixels[..., : _PNG_CHANNELS[colour_type]].copy()
        samples //= round(_white(picture) / (2**bits - 1))
        if colour_type in (0, 2) and fill.shares.shape[1] > picture.channels:
            fill = _opaque(
                fill, (picture.paper or 0) / 255
            )  # transparency is a colour here, not a channel
        fill.apply(samples, 2**bits - 1)
    if bits < 8:  # packed rows are filtered exactly as rows of 8-bit grey are
        digits = np.unpackbits(samples.reshape(*samples.shape[:2], 1), 2)[..., -bits:]
        samples = np.packbits(digits.reshape(len(samples), -1), 1)
    encoded = _png_chunks(bytes(imagecodecs.png_encode(samples)))
    pixel_data = [chunk for chunk in encoded if chunk[0] == b"IDAT"]
    chunks[0] = b"IHDR", header[:12] + b"\0"  # the new rows are not interlaced
    file = io.BytesIO()
    file.write(content[:8])
    for kind, data in chunks:
        if kind != b"IDAT":
            PngImagePlugin.putchunk(file, kind, data)
        while kind == b"IDAT" and pixel_data:
            PngImagePlugin.putchunk(file, *pixel_data.pop(0))
    return file.getvalue()


def _opaque(fill: _Fill, paper: float) -> _Fill:
    colours, alpha = fill.shares[:, :-1], fill.shares[:, -1:]
    return fill._replace(shares=paper + (colours - paper) * alpha)


def _palette(image: Image.Image) -> np.ndarray:
    image.apply_transparency()
    return np.reshape(image.getpalette("RGBA") or [], (-1, 4)) / 255


def _patched_netpbm(content: bytes, fill: _Fill) -> bytes:
    with Image.open(io.BytesIO(content)) as image:
        start, shape = image.tile[0][2], (image.height, image.width, len(image.getbands()))
    header, body, count = content[:start], content[start:], int(np.prod(shape))
    white = int(re.sub(rb"#.*", b"", header).split()[3])
    dtype = np.dtype(">u2" if white > 255 else "u1")
    if header[:2] in (b"P5", b"P6"):
        samples = np.frombuffer(body, dtype, count).reshape(shape).copy()
        fill.apply(samples, white)
        return header + samples.tobytes() + body[samples.nbytes :]
    samples = np.array(re.sub(rb"#.*", b"", body).split()[:count]).astype(dtype).reshape(shape)
    fill.apply(samples, white)
    text = io.BytesIO()
    np.savetxt(text, samples.reshape(shape[0], -1), "%d")
    return header + text.getvalue()


def _patched_bitmap(content: bytes, fill: _Fill) -> bytes:
    """BMP, TGA and the other Netpbm kinds. Plain rows are changed where they lie."""
    with Image.open(io.BytesIO(content)) as image:
        codec, _, start, layout = image.tile[0]
        samples, changed = np.array(image), image.copy()
        if image.mode == "P":
            fill.apply_palette(samples, _palette(changed))
        else:
            fill.apply(samples, 1 if image.mode == "1" else 255)
        changed.frombytes(Image.fromarray(samples).tobytes())
        layout = layout if isinstance(layout, tuple) else (layout,)
        if codec != "raw" or re.search(";1[56]", layout[0]):  # Pillow cannot pack 5-bit colours
            options = {str(key): value for key, value in image.info.items()}
            changed.save(file := io.BytesIO(), image.format, **options)
            return file.getvalue()
        old, new = (np.frombuffer(i.tobytes("raw", *layout), np.uint8) for i in (image, changed))
    patched = np.frombuffer(content, np.uint8).copy()
    patched[start + np.flatnonzero(new != old)] = new[new != old]
    return patched.tobytes()


def _patch_tiff(page: tifffile.TiffPage, fill: _Fill, white: float) -> None:
    stored = page.asarray()
    samples = np.moveaxis(stored, 0, -1) if page.axes.startswith("S") else stored
    if stored.dtype.kind in "ub":
        white = 2**page.bitspersample - 1
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        fill.apply_palette(samples, palette / (65535 if palette.max() > 255 else 255))
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        inks = np.column_stack([1 - fill.shares[:, :3], np.zeros(len(fill.shares))])
        fill._replace(shares=inks).apply(samples, white)
    else:
        fill.apply(samples, white)
    compression = page.compression
    if compression not in _LOSSLESS_TIFF:
        compression = COMPRESSION.ADOBE_DEFLATE
        page.tags["Compression"].overwrite(int(compression))
        if page.photometric == PHOTOMETRIC.YCBCR:  # JPEG's decoder gave RGB
            page.tags["PhotometricInterpretation"].overwrite(int(PHOTOMETRIC.RGB))
        if "YCbCrSubSampling" in page.tags:
            page.tags["YCbCrSubSampling"].overwrite((1, 1))
    if page.fillorder != 1:
        page.tags["FillOrder"].overwrite(1)
    _replace_segments(page, _encoded_segments(page, stored, compression))


def _encoded_segments(page: tifffile.TiffPage, stored: np.ndarray, compression: int) -> list[bytes]:
    """The strips or tiles of `stored`, cut and encoded as the page's are."""
    file = io.BytesIO()
    tifffile.imwrite(
        file,
        stored,
        byteorder=page.parent.byteorder,
        photometric="minisblack",
        planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
        bitspersample=page.bitspersample,
        compression=compression,
        predictor=page.predictor,
        rowsperstrip=None if page.is_tiled else page.rowsperstrip,
        tile=page.tile,
    )
    content = file.getvalue()
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        spans = zip(tiff.pages.first.dataoffsets, tiff.pages.first.databytecounts, strict=True)
        return [content[start : start + size] for start, size in spans]


def _replace_segments(page: tifffile.TiffPage, segments: list[bytes]) -> None:
    """Put each strip or tile where the old one was if it fits, and otherwise at the file's end."""
    file, offsets = page.parent.filehandle, []
    for start, room, segment in zip(page.dataoffsets, page.databytecounts, segments, strict=True):
        file.seek(start)
        file.write(bytes(room))
        file.seek(*((start,) if len(segment) <= room else (0, io.SEEK_END)))
        offsets.append(file.tell())
        file.write(segment)
    part, dtype = "Tile" if page.is_tiled else "Strip", "Q" if page.parent.is_bigtiff else "I"
    page.tags[f"{part}Offsets"].overwrite(offsets, dtype=dtype)
    page.tags[f"{part}ByteCounts"].overwrite(list(map(len, segments)), dtype=dtype)


class Twin(NamedTuple):
    """A file's pictures in another format."""

    suffix: str
    content: bytes


def lossless_twin(path: Path) -> Twin | None:
    """A `PATCHABLE` file with the same pictures, unless this is one.

    That is a PNG with the picture's metadata, or a TIFF for an animation.
    """
    pages = read_pictures(path)
    first = next(pages)[1]
    if first.format == "TIFF":
        return None
    pictures, file = [first, *(picture for _, picture in pages)], io.BytesIO()
    if len(pictures) > 1:
        with tifffile.TiffWriter(file) as tiff:
            for picture in pictures:
                write_tiff_page(tiff, picture.upright(picture.pixels))
        return Twin(".tif", file.getvalue())
    if first.format in PATCHABLE:
        return None
    with Image.open(path) as image:
        notes = PngImagePlugin.PngInfo()
        for key, keyword in (("comment", "Comment"), ("xmp", "XML:com.adobe.xmp")):
            if key in image.info:
                notes.add_text(keyword, image.info[key])
        kept = {key: image.info[key] for key in ("dpi", "exif", "icc_profile") if key in image.info}
        if image.mode == "CMYK":
            kept.pop("icc_profile", None)  # it describes inks, and the pixels are now RGB
    pixels = first.pixels[..., 0] if first.pixels.shape[2] == 1 else first.pixels
    Image.fromarray(pixels).save(file, "PNG", pnginfo=notes, **kept)
    return Twin(".png", file.getvalue())
