import shutil
import sys
import tracemalloc

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from rjax import InputError, load_data

PICTURE = np.random.default_rng(0).integers(0, 256, (12, 10), np.uint8)
DEEP = PICTURE.astype(np.uint16) * 257
FRAMES = np.stack([np.roll(PICTURE, i) for i in range(7)])


def save(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PICTURE).save(folder / name)


def test_a_mixed_folder_loads_alike_in_natural_order_and_from_a_zip(tmp_path):
    folder, grey = tmp_path / "set", Image.fromarray(PICTURE)
    for name in ("p2", "p10", "__MACOSX"):
        (folder / name).mkdir(parents=True)
    grey.save(folder / "p2/1.png")
    Image.fromarray(PICTURE.astype(np.uint16) * 257).save(folder / "p2/2.png")
    imagecodecs.imwrite(folder / "p2/3.png", np.dstack([PICTURE.astype(np.uint16) * 257] * 3))
    grey.convert("RGB").save(folder / "p2/10.bmp")
    grey.convert("RGBA").save(folder / "p10/1.png")
    grey.convert("P").save(folder / "p10/2.png")
    grey.save(folder / "p10/3.jpg", "GIF")
    (orientation := Image.Exif())[274] = 6
    grey.rotate(90, expand=True).save(folder / "p10/4.png", exif=orientation)
    for name in ("README", ".DS_Store", "__MACOSX/1.png"):
        (folder / name).write_text("not a picture")
    for path in (folder, shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")):
        dataset = load_data(path)
        assert dataset.names[:5] == ["p2/1.png", "p2/2.png", "p2/3.png", "p2/10.bmp", "p10/1.png"]
        assert dataset.labels.tolist() == ["p2"] * 4 + ["p10"] * 4
        np.testing.assert_array_equal(dataset.data, [PICTURE] * 8)
    assert load_data(folder, colour=True).data.shape == (8, 12, 10, 3)
    assert load_data(folder, labels=r"\.(\w+)$").labels[3] == "bmp"


def test_every_bad_picture_is_listed_and_none_is_dropped_silently(tmp_path):
    for name in ("a.png", "b.png", "cut.jpg"):
        Image.fromarray(PICTURE).save(tmp_path / name)
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-40])
    (tmp_path / "empty.png").touch()
    Image.fromarray(PICTURE[:6]).save(tmp_path / "odd.png")
    with pytest.raises(
        InputError,
        match=r"cut.jpg \(.*truncated.*empty.png \(.*empty.*odd.png \(it is 6x10.*skip_bad.*resize",
    ):
        load_data(tmp_path)
    with pytest.warns(UserWarning, match="skipped 3"):
        loaded = load_data(tmp_path, skip_bad=True)
    assert loaded.names == ["a.png", "b.png"]
    assert list(loaded.set_aside) == ["cut.jpg", "empty.png", "odd.png"]
    with pytest.warns(UserWarning, match="skipped 2"):
        assert load_data(tmp_path, skip_bad=True, resize=(8, 8)).data.shape == (3, 8, 8)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("café/0.txt", b"", "café/0.txt"),
        ("subjects.csv", b"BMI,age,sex\n21.5,30,f\n24.0,41,m\n", "subjects.csv"),
        ("list.txt", b"P1 P2 P3\n", "list.txt"),
        ("café/@eaDir/0.png/SYNOPHOTO_THUMB_M.jpg", b"thumbnail", "café/@eaDir"),
        ("#recycle/old.png", b"", "#recycle"),
        ("clip.mp4", b"", "clip.mp4"),
    ],
)
def test_other_files_are_set_aside(tmp_path, name, content, said):
    save(tmp_path, *(f"{kind}/{i}.png" for kind in ("café", "猫") for i in range(3)))
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(content)
    loaded = load_data(tmp_path)
    assert loaded.labels.tolist() == ["café"] * 3 + ["猫"] * 3
    assert list(loaded.set_aside) == [said]


def test_a_figure_that_rjax_drew_is_no_sample(tmp_path):
    save(tmp_path, "a.png")
    (text := PngImagePlugin.PngInfo()).add_text("rjax", "figure")
    Image.fromarray(PICTURE).save(tmp_path / "outliers.png", pnginfo=text)
    assert load_data(tmp_path).names == ["a.png"]


@pytest.mark.parametrize("layout", ["{split}/{kind}/0.png", "{kind}/{split}/0.png"])
def test_train_and_test_are_not_classes(tmp_path, layout):
    save(tmp_path, *(layout.format(split=s, kind=k) for s in ("Train", "val") for k in "ab"))
    assert sorted(load_data(tmp_path).labels) == list("aabb")


def test_two_levels_of_folders_ask(tmp_path):
    save(tmp_path, *(f"{day}/{kind}/0.png" for day in ("mon", "tue") for kind in "ab"))
    with pytest.raises(InputError, match="outer or the inner") as error:
        load_data(tmp_path)
    assert load_data(tmp_path, **error.value.options).labels.tolist() == list("abab")


@pytest.mark.parametrize(
    ("suffix", "name"), [("fits", "FITS"), ("HEIC", "HEIF"), ("jxl", "JPEG XL")]
)
def test_unsupported_pictures_are_refused_by_name(tmp_path, suffix, name):
    save(tmp_path, "a.png")
    (tmp_path / f"b.{suffix}").write_bytes(b"pixels")
    for path in (tmp_path, tmp_path / f"b.{suffix}"):
        with pytest.raises(InputError, match=name):
            load_data(path)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (np.stack([DEEP] * 3), {"photometric": "rgb", "planarconfig": "separate"}),
        (np.dstack([DEEP] * 3), {"photometric": "rgb", "compression": "lzw"}),
        (np.dstack([DEEP] * 3 + [0 * DEEP + 9]), {"photometric": "rgb"}),
        (65535 - DEEP, {"photometric": "miniswhite"}),
        (255 - PICTURE, {"photometric": "miniswhite"}),
        (DEEP, {"byteorder": ">", "bigtiff": True, "tile": (16, 16)}),
        (255 - PICTURE, {"colormap": np.tile(np.arange(256, dtype="u2")[::-1] * 257, (3, 1))}),
        (np.dstack([0 * PICTURE] * 3 + [255 - PICTURE]), {"photometric": "separated"}),
    ],
)
def test_tiffs_of_every_kind(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "0.tif", pixels, **options)
    np.testing.assert_array_equal(load_data(tmp_path).data, [PICTURE])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp", "a.pbm"])
def test_one_bit_is_black_or_white(tmp_path, name):
    Image.fromarray(PICTURE > 99).save(tmp_path / name)
    np.testing.assert_array_equal(load_data(tmp_path).data, [255 * (PICTURE > 99)])


def test_twelve_bits_are_scaled_to_255(tmp_path):
    pixels = np.rint(PICTURE / 255 * 4095).astype(">u2")
    (tmp_path / "a.pgm").write_bytes(b"P5 10 12 4095\n" + pixels.tobytes())
    np.testing.assert_allclose(load_data(tmp_path).data, [PICTURE], atol=0.04)


def test_a_thumbnail_is_no_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "0.tif") as tiff:
        tiff.write(PICTURE)
        tiff.write(PICTURE[::4, ::4], subfiletype=1)
    loaded = load_data(tmp_path)
    np.testing.assert_array_equal(loaded.data, [PICTURE])
    assert loaded.names == ["0.tif"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_holds_at_every_depth(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(PICTURE).save(tmp_path / "8.png", exif=exif)
    Image.fromarray(DEEP).save(tmp_path / "16.png", exif=exif)
    Image.fromarray(PICTURE).save(tmp_path / "8.webp", exif=exif, lossless=True)
    for name, pixels in {"8": PICTURE, "16": DEEP, "48": np.dstack([DEEP] * 3)}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, extratags=[(274, "H", 1, orientation)])
    with Image.open(tmp_path / "8.png") as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(load_data(tmp_path).data, [expected] * 6)


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4", "f8"])
def test_signed_and_float_pixels_keep_their_values(tmp_path, dtype):
    pixels = (PICTURE.astype(dtype) - 100) * 100
    for name in ("0.tif", "1.tif"):
        tifffile.imwrite(tmp_path / name, pixels)
    np.testing.assert_array_equal(load_data(tmp_path).data, [pixels] * 2)
    save(tmp_path, "2.png")
    with pytest.raises(InputError, match=r"2.png .*another scale.*skip_bad"):
        load_data(tmp_path)


@pytest.mark.parametrize(("ink", "expected"), [(0, 255 - PICTURE), (255, PICTURE)])
@pytest.mark.parametrize("channels", [1, 3])
def test_ink_on_a_transparent_ground_shows(tmp_path, ink, expected, channels):
    Image.fromarray(np.dstack([0 * PICTURE + ink] * channels + [PICTURE])).save(tmp_path / "0.png")
    np.testing.assert_allclose(load_data(tmp_path).data, [expected], atol=1e-4)


@pytest.mark.parametrize("name", ["stack.tif", "stack.gif", "stack.png"])
def test_pages_are_a_stack(tmp_path, name, monkeypatch):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(tmp_path / name, save_all=True, append_images=rest)
    np.testing.assert_array_equal(load_data(tmp_path / name).data, FRAMES)
    assert load_data(tmp_path, frame_step=3).names == [f"{name}#{i}" for i in (0, 3, 6)]
    monkeypatch.setattr("rjax.io.folders._KEPT_BYTES", 0)
    lazy = load_data(tmp_path, lazy=True).data
    assert not isinstance(lazy, np.ndarray)
    np.testing.assert_array_equal(lazy[5:0:-2], FRAMES[5:0:-2])


def test_a_stack_that_is_cut_short_is_refused(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "stack.tif") as tiff:
        for frame in FRAMES:
            tiff.write(frame, metadata=None)
    with tifffile.TiffFile(path) as tiff:
        cut = tiff.pages[4].offset
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(InputError, match="only 4 of its pages"):
        load_data(path)


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "tolerance"),
    [
        ("a.mkv", "ffv1", "gray", 0),
        ("a.avi", "ffv1", "bgr0", 0),
        ("a.mp4", "libx264", "yuv420p", 7),
    ],
)
def test_a_video_is_a_stack(tmp_path, monkeypatch, name, codec, pixels, tolerance):
    frames = (np.arange(32) * 4 + 15 * np.arange(7)[:, None, None] + np.zeros((16, 1))).astype("u1")
    with av.open(str(tmp_path / name), "w") as video:
        stream = video.add_stream(codec, rate=10, height=16, width=32, pix_fmt=pixels)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        video.mux(stream.encode())
    np.testing.assert_allclose(load_data(tmp_path / name).data, frames, atol=tolerance)
    monkeypatch.setattr("rjax.io.folders._KEPT_BYTES", 0)
    lazy = load_data(tmp_path / name, lazy=True).data
    np.testing.assert_allclose([*lazy[:3], *lazy[3:]], frames, atol=tolerance)
    small = load_data(tmp_path / name, resize=(8, 16), frame_step=3, colour=True)
    assert small.data.shape == (3, 8, 16) + (3,) * (pixels != "gray")
    assert small.names == [f"{name}#{i}" for i in (0, 3, 6)]


def test_video_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    (tmp_path / "a.mp4").touch()
    with pytest.raises(InputError, match="extra 'video'"):
        load_data(tmp_path / "a.mp4")


def test_a_folder_peaks_near_the_size_of_its_pixels(tmp_path):
    for i in range(100):
        Image.new("L", (128, 128), i).save(tmp_path / f"{i}.bmp")
    load_data(tmp_path / "0.bmp")  # imports
    tracemalloc.start()
    data = load_data(tmp_path).data
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * data.nbytes
    assert data.flags.writeable


def test_too_many_pixels_are_refused_early(tmp_path, monkeypatch):
    save(tmp_path, *(f"{i}.bmp" for i in range(30)))
    monkeypatch.setattr("rjax.io.folders.MOST_BYTES", 20 * 4 * PICTURE.size)
    with pytest.raises(InputError, match="resize=") as error:
        load_data(tmp_path)
    for option, value in error.value.options.items():
        assert len(load_data(tmp_path, **{option: value}).data) in (15, 30)


@given(
    st.lists(
        st.tuples(st.sampled_from(["png", "tif"]), st.booleans(), st.booleans()),
        min_size=1,
        max_size=4,
    ),
    st.tuples(st.integers(1, 6), st.integers(1, 6)),
)
def test_any_mixture_of_depths_and_colours_keeps_its_values(tmp_path_factory, files, size):
    folder, rng, expected = tmp_path_factory.mktemp("mixture"), np.random.default_rng(0), []
    for i, (suffix, deep, colour) in enumerate(files):
        pixels = rng.integers(0, 256, size + (3,) * colour, np.uint8)
        expected.append(np.broadcast_to(np.atleast_3d(pixels), (*size, 3)))
        stored, path = pixels * np.uint16(257) if deep else pixels, folder / f"{i}.{suffix}"
        if suffix == "png":
            path.write_bytes(imagecodecs.png_encode(stored))
        else:
            tifffile.imwrite(path, stored, photometric="rgb" if colour else "minisblack")
    expected = np.array(expected)
    loaded = load_data(folder, colour=True).data
    np.testing.assert_array_equal(
        loaded, expected if any(f[2] for f in files) else expected[..., 0]
    )
    np.testing.assert_allclose(load_data(folder).data, expected @ [0.299, 0.587, 0.114], atol=1e-4)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_channels_do_not_become_samples(tmp_path, kind):
    path, stack = tmp_path / "t.tif", FRAMES[:6].reshape(3, 2, 12, 10)
    tifffile.imwrite(path, stack, metadata={"axes": "TCYX"}, **{kind: True})
    with pytest.raises(InputError, match="2 channels"):
        load_data(path)
    tifffile.imwrite(path, frames := np.tile(FRAMES, (2, 1, 1)), **{kind: True})
    np.testing.assert_array_equal(load_data(path).data, frames)


def test_a_picture_beside_the_classes_is_no_class(tmp_path):
    save(tmp_path, "a/1.png", "b/1.png", "overview.png")
    with pytest.raises(InputError, match=r"overview\.png lies in no class"):
        load_data(tmp_path)
    assert len(load_data(tmp_path, labels=False).data) == 3
