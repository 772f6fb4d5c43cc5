"""Captures that other people made."""

import numpy as np
import pytest
from PIL import Image

from plumbsplat.capture import Photo, load_capture
from plumbsplat.capture.circle import find_circle
from plumbsplat.sensors import Camera, make_lens


@pytest.mark.parametrize(
    ("name", "photos", "frames"),
    [("flat", 64, 32), ("square", 20, 10), ("fox", 50, 50), ("panoramas", 11, 11), ("street", 18, 3)],
)
def test_photos_and_rig_stops(shared_data, name, photos, frames):
    capture = load_capture(shared_data / name)
    assert (len(capture.photos), len({photo.frame for photo in capture.photos})) == (photos, frames)


@pytest.mark.parametrize("name", ["flat", "square"])
def test_valid_pixels_cover_the_scored_ones_and_not_the_dark(shared_data, name):
    training, _ = load_capture(shared_data / name).split(8)
    for lens, photo in {photo.camera.lens: photo for photo in training.photos}.items():
        scored = np.asarray(Image.open(shared_data / name / "truth" / f"angle_{photo.path.parent.name}.png")) < 255
        _, valid = lens.rays()
        assert valid[scored].all() and valid.sum() < 1.15 * scored.sum()


@pytest.mark.parametrize("index", range(4))
def test_one_photo_gives_the_circle_that_the_rigs_makers_masked(shared_data, index):
    folder = shared_data / f"formats/rig220/cam{index}"
    camera = Camera("0.jpg", make_lens("SIMPLE_FISHEYE", 1216, 1216, [310, 608, 608]), np.eye(4))
    circle = find_circle([Photo(camera, folder / "0.jpg", None, 0)])
    y, x = np.nonzero(np.asarray(Image.open(folder / "mask.png").convert("L")) > 127)
    assert np.hypot(x - circle.x, y - circle.y).max() == pytest.approx(circle.radius, rel=0.03)
