"""A part of the robot that its camera sees."""

import numpy as np
from PIL import Image
from recordings import seven, write_kalibr
from scipy import ndimage

from plumbsplat.capture import load_capture
from plumbsplat.demo import demo_cameras, make_world
from plumbsplat.prepare import Robot, prepare


def test_a_mast_is_masked_in_addition_to_the_user_s_own_mask(tmp_path):
    world, source = make_world(), tmp_path / "run"
    cameras = demo_cameras(world, size=176, stops=36)[:18:2]
    rows, columns = np.indices((176, 176))
    mast = (np.abs(columns - 60) < 5) & (rows > 100) & cameras[0].lens.rays()[1]
    painted = (rows < 30) & (columns > 100)
    (source / "cam0").mkdir(parents=True)
    Image.fromarray(~painted).save(source / "cam0/mask.png")
    for number, camera in enumerate(cameras):
        picture = np.where(mast[..., None], 20, 255 * world.photograph(camera))
        Image.fromarray(np.uint8(picture)).save(source / f"cam0/{number}.5.png")
    np.savetxt(tmp_path / "poses.txt", [[n + 0.5, *seven(each.world_from_camera)] for n, each in enumerate(cameras)])
    write_kalibr(tmp_path / "camchain.yaml", [(cameras[0].lens, np.eye(4), "/cam0/image_raw", 0)])
    robot = Robot(calibration=tmp_path / "camchain.yaml", poses=tmp_path / "poses.txt", poses_of="imu", spacing=0)

    prepare(source, tmp_path / "masked", robot=robot, quiet=True)
    photos = load_capture(tmp_path / "masked").photos
    assert len(photos) == len(cameras)
    for photo in photos:
        masked = ~photo.read()[1]
        assert masked[mast | painted].all()
        assert not masked[~painted & ~ndimage.binary_dilation(mast, iterations=16)].any()

    prepare(source, tmp_path / "kept", robot=robot, mask=False, quiet=True)
    np.testing.assert_array_equal(load_capture(tmp_path / "kept").photos[0].read()[1], ~painted)
