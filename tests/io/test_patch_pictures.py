"""A patched picture reads as the patch says, and is otherwise the file that it was."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from rjax.io.patch_pictures import Patch, lossless_twin, patch_pictures
from rjax.io.pictures import read_pictures

RGB = np.random.default_rng(0).integers(0, 256, (20, 34, 3), np.uint8)
GREY, DEEP = RGB[..., 0], RGB * np.uint16(251)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def exif(orientation=6):
    tags = Image.Exif()
    tags[0x010F], tags[0x0112] = "Maker", orientation
    return tags


def pillow(pixels, kind, mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def notes():
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Comment", "kept")
    chunks.add(b"gAMA", (45455).to_bytes(4))
    return chunks


def plain_pgm():
    return b"P2\n34 20\n255\n" + " ".join(map(str, GREY.ravel())).encode()


TAGGED = {"dpi": (300, 300), "exif": exif(), "icc_profile": PROFILE}
CALIBRATED = {"resolution": (2.5, 2.5), "metadata": {"unit": "um"}, "imagej": True}
FILES = {
    "tagged.png": lambda: pillow(RGB, "PNG", pnginfo=notes(), **TAGGED),
    "deep.png": lambda: imagecodecs.png_encode(DEEP),
    "bilevel.png": lambda: pillow(GREY, "PNG", "1"),
    "palette.png": lambda: pillow(GREY, "PNG", "P"),
    "palette4.png": lambda: pillow(GREY > 99, "PNG", "P", transparency=7),
    "keyed.png": lambda: pillow(GREY, "PNG", transparency=int(GREY[0, 0])),
    "alpha.png": lambda: pillow(np.dstack([RGB, GREY.T.reshape(20, 34)]), "PNG"),
    "ink.png": lambda: pillow(np.dstack([np.full_like(GREY, 255), GREY]), "PNG"),
    "twelve.pgm": lambda: (
        b"P5\n# kept\n34 20\n4095\n" + (DEEP[..., 0] >> 4).astype(">u2").tobytes()
    ),
    "deep.ppm": lambda: b"P6 34 20 65535\n" + DEEP.astype(">u2").tobytes(),
    "plain.pgm": plain_pgm,
    "bilevel.pbm": lambda: pillow(GREY, "PPM", "1"),
    "colour.bmp": lambda: pillow(RGB, "BMP", dpi=(300, 300)),
    "grey.bmp": lambda: pillow(GREY, "BMP"),
    "padded.bmp": lambda: pillow(RGB, "BMP", "RGBA"),
    "packed.tga": lambda: pillow(RGB, "TGA", compression="tga_rle"),
    "lzw.tif": lambda: pillow(RGB // 64 * 64, "TIFF", compression="tiff_lzw", **TAGGED),
    "fax.tif": lambda: pillow(GREY, "TIFF", "1", compression="group4"),
    "inks.tif": lambda: pillow(RGB, "TIFF", "CMYK"),
    "palette.tif": lambda: pillow(GREY, "TIFF", "P"),
    "jpeg.tif": lambda: tiff(RGB, compression="jpeg"),
    "imagej.tif": lambda: tiff(DEEP[..., 0], byteorder=">", **CALIBRATED),
    "planar.tif": lambda: tiff(DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "tiled.tif": lambda: tiff(DEEP, tile=(16, 16), compression="zlib", predictor=True),
    "strips.tif": lambda: tiff(GREY * 0, rowsperstrip=3, compression="packbits", bigtiff=True),
    "negative.tif": lambda: tiff(DEEP[..., 0], photometric="miniswhite"),
    "twelve.tif": lambda: tiff(DEEP[..., 0] >> 4, bitspersample=12),
    "signed.tif": lambda: tiff(GREY.astype(np.int16) - 300),
    "float.tif": lambda: tiff(GREY / np.float32(7), compression="zlib", predictor=True),
}


def read(path):
    return [picture for _, picture in read_pictures(path)]


def metadata(path):
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as file:
            tags = {tag.name: repr(tag.value) for tag in file.pages[0].tags}
        return {name: tags[name] for name in tags if not name.endswith(("Offsets", "ByteCounts"))}
    with Image.open(path) as image:
        header = path.read_bytes()[:22] if path.suffix != ".tga" else None
        return image.info | {"mode": image.mode, "header": header and header[:14]}


@pytest.mark.parametrize("name", FILES)
def test_only_the_masked_pixels_change(name, tmp_path):
    (path := tmp_path / name).write_bytes(FILES[name]())
    (old,), tags = read(path), metadata(path)
    before = old.values(colour=True)
    mask = np.zeros(before.shape[:2], bool)
    mask[2:9, 5:17] = True
    wanted = np.roll(before, 3, 1) if before.any() else before + GREY[..., None]
    patch_pictures(path, {0: Patch(wanted, mask)})
    (new,) = read(path)
    assert (new.pixels.dtype, new.step) == (old.pixels.dtype, old.step)
    np.testing.assert_array_equal(new.upright(new.pixels)[~mask], old.upright(old.pixels)[~mask])
    np.testing.assert_allclose(new.values(colour=True)[mask], wanted[mask], atol=1)
    changed = {tag for tag, value in metadata(path).items() if value != tags[tag]}
    unwritable = {
        "fax.tif": {"Compression"},
        "jpeg.tif": {"Compression", "PhotometricInterpretation", "YCbCrSubSampling"},
    }
    assert changed == unwritable.get(name, set())
    assert metadata(path).keys() == tags.keys()


def test_a_deep_ppm_keeps_the_bits_that_are_not_read(tmp_path):
    (path := tmp_path / "deep.ppm").write_bytes(FILES["deep.ppm"]())
    patch_pictures(path, {0: Patch(np.zeros(RGB.shape), GREY > 200)})
    stored = np.frombuffer(path.read_bytes()[-DEEP.nbytes :], ">u2").reshape(DEEP.shape)
    np.testing.assert_array_equal(stored, DEEP * (GREY <= 200)[..., None])


def test_values_out_of_range_are_clipped_and_other_pages_stay(tmp_path):
    pages = np.stack([DEEP[..., 0]] * 5)
    (path := tmp_path / "stack.tif").write_bytes(tiff(pages, **CALIBRATED))
    everywhere = np.ones(GREY.shape, bool)
    patch_pictures(path, {1: Patch(GREY - 999.0, everywhere), 3: Patch(GREY + 999.0, everywhere)})
    pages[1], pages[3] = 0, 65535
    np.testing.assert_array_equal(tifffile.memmap(path), pages)


def test_a_jpeg_becomes_a_png_with_its_metadata(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(pillow(RGB, "JPEG", comment="kept", **TAGGED))
    twin = lossless_twin(path)
    (copy := path.with_suffix(twin.suffix)).write_bytes(twin.content)
    np.testing.assert_array_equal(read(copy)[0].values(True), read(path)[0].values(True))
    with Image.open(copy) as image:
        assert dict(image.getexif()) == dict(exif())
        assert (image.info["icc_profile"], image.info["Comment"]) == (PROFILE, "kept")
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert lossless_twin(copy) is None


def test_an_animation_becomes_a_tiff(tmp_path):
    frames = [Image.fromarray(plane) for plane in RGB.transpose(2, 0, 1)]
    frames[0].save(path := tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    twin = lossless_twin(path)
    (copy := path.with_suffix(twin.suffix)).write_bytes(twin.content)
    np.testing.assert_array_equal([p.values(False) for p in read(copy)], RGB.transpose(2, 0, 1))
