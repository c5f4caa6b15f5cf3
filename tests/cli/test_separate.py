import numpy as np
import pandas as pd
import pytest
import tifffile

import rjax
from tests.cli.helpers import run


def test_an_array_gives_the_functions_parts(scene):
    np.save("a.npy", scene.damaged)
    run("separate", "a.npy", "--out", "parts", "--penalty", 0.03)
    parts = rjax.pcp(np.float32(scene.damaged), penalty=0.03)
    np.testing.assert_array_equal(np.load("parts/background.npy"), parts.low_rank)
    np.testing.assert_array_equal(np.load("parts/foreground.npy"), parts.sparse)


def test_pictures_keep_their_names(frames, scene):
    run("separate", frames)
    background, foreground = (rjax.load_data(f"separated/{n}ground") for n in ("back", "fore"))
    assert background.names == foreground.names == rjax.load_data(frames).names
    assert abs(background.data - scene.clean)[scene.mask].mean() < 3
    np.testing.assert_array_equal(foreground.data > 20, scene.mask)


def test_a_deep_stack_keeps_its_depth(scene):
    tifffile.imwrite("a.tif", scene.damaged * np.uint16(16))
    run("separate", "a.tif")
    background = tifffile.imread("separated/background.tif")
    assert background.dtype == np.uint16
    assert abs(background / 16 - scene.clean).mean() < 3


def test_a_video_gives_videos(frames, scene):
    av = pytest.importorskip("av")
    run("separate", frames, "--format", "mkv", "--out", "first")
    run("separate", "first/background.mkv", "--frame-step", 2)
    assert abs(rjax.load_data("separated/background.mp4").data - scene.clean[::2]).mean() < 3
    with av.open("separated/foreground.mp4") as video:
        assert video.streams.video[0].average_rate == 12.5


def test_a_table_keeps_its_names_and_titles(cars):
    run("separate", "good.csv")
    back, fore = (pd.read_csv(f"separated/{n}ground.csv", index_col=0) for n in ("back", "fore"))
    expected = cars.set_index("model").select_dtypes(float)
    pd.testing.assert_frame_equal(back + fore, expected, check_names=False, rtol=1e-3)
