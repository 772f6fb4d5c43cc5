import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from plumbsplat.capture import write_colmap
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera, make_lens


@pytest.fixture
def cameras():
    """Three stops of a back-to-back rig with two fisheyes, in name order. The back lens folds at 93.11°."""
    back = make_lens("OPENCV_FISHEYE", 96, 80, [24, 24, 48, 40, 0.06926586, -0.08409520, 0.04272259, -0.00942149])
    front = make_lens("OPENCV_FISHEYE", 96, 80, [22, 22, 48, 40, 0.01, 0, 0, 0])
    mounting = np.diag([-1.0, 1, -1, 1])
    mounting[2, 3] = -0.04
    stops = np.tile(np.eye(4), (3, 1, 1))
    stops[:, :3, :3] = Rotation.from_rotvec([[0.1, 0.2, 0.3], [1, -0.5, 0], [0, 2, 1]]).as_matrix()
    stops[:, :3, 3] = [[500_000.123 + i, 4_500_000.456, 12] for i in range(3)]
    return [Camera(f"back/{i}.png", back, stop @ mounting) for i, stop in enumerate(stops)] + [
        Camera(f"front/{i}.png", front, stop) for i, stop in enumerate(stops)
    ]


@pytest.fixture
def save():
    def save(path, pixels, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, **options)

    return save


@pytest.fixture
def make_capture(tmp_path, save):
    """Write a capture with two points, in which the n-th photo is a plain grey of 100 + n."""

    def make(cameras):
        write_colmap(tmp_path / "sparse/0", cameras, np.array([[1, 2, 3.5], [4, 5, 6]]), np.zeros((2, 3), np.uint8))
        for index, camera in enumerate(cameras):
            shape = camera.lens.height, camera.lens.width, 3
            save(tmp_path / "images" / camera.name, np.full(shape, 100 + index, np.uint8))
        return tmp_path

    return make


@pytest.fixture
def folder(make_capture, cameras):
    return make_capture(cameras)


@pytest.fixture
def refused(capfd):
    """Check that a call fails with one line that matches, ends in a remedy, and comes with no other output."""

    def check(pattern, function, *arguments, **options):
        with pytest.raises(InputError, match=pattern) as error:
            function(*arguments, **options)
        assert "\n" not in str(error.value) and "; " in str(error.value)
        assert capfd.readouterr() == ("", "")

    return check


@pytest.fixture
def assert_same():
    def check(found, expected):
        assert [(camera.name, camera.lens) for camera in found] == [(camera.name, camera.lens) for camera in expected]
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a.world_from_camera, b.world_from_camera, rtol=0, atol=1e-7)

    return check
