"""Poses, lenses, mounting, clock and rolling shutter, on the demo's courtyard, where the truth is known.

Its photos are tiny, so the errors put in are large: 3° is under two pixels.
"""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scenes import LENSES, psnr, random_camera, random_splats, unit

from plumbsplat import Scene, Settings, load_capture, load_scene, reconstruct
from plumbsplat.capture import Photo
from plumbsplat.capture.shutter import with_shutters
from plumbsplat.demo.capture import RIG_FROM_CAMERA
from plumbsplat.device import Pool
from plumbsplat.render import RenderOptions, camera_rays, lens_bundle, render, upload_gaussians
from plumbsplat.sensors.twists import carried, motions, twists_between
from plumbsplat.train.optim.refine.followers import follow_neighbours
from plumbsplat.train.optim.refine.gradients import CameraGradients
from plumbsplat.train.optim.refine.poses import Poses


def poses_of(cameras):
    return np.array([camera.world_from_camera for camera in cameras])


def with_cameras(capture, poses, lens=lambda lens: lens):
    cameras = (
        replace(p.camera, world_from_camera=pose, lens=lens(p.camera.lens))
        for p, pose in zip(capture.photos, poses, strict=True)
    )
    return replace(capture, photos=tuple(replace(p, camera=c) for p, c in zip(capture.photos, cameras, strict=True)))


def errors(poses, truth):
    """Mean degrees and metres."""
    twists = twists_between(truth, poses)
    return np.array(
        [np.degrees(np.linalg.norm(twists[:, :3], axis=1)).mean(), np.linalg.norm(twists[:, 3:], axis=1).mean()]
    )


def test_a_twist_is_carried_to_a_mounted_sensor():
    rng = np.random.default_rng(0)
    mountings, twists = motions(rng.normal(size=(20, 6))), 1e-6 * rng.normal(size=(20, 6))
    expected = twists_between(mountings, motions(twists) @ mountings)
    np.testing.assert_allclose(np.vecdot(carried(mountings), twists[:, None]), expected, atol=1e-10)


def test_wrong_poses_and_a_wrong_focal_length_are_corrected_and_the_rig_stays_rigid(small_capture):
    capture, rng = load_capture(small_capture[0]), np.random.default_rng(0)
    truth = poses_of(photo.camera for photo in capture.photos)
    shaken = motions(np.hstack([np.radians(3) * unit(rng.normal(size=(12, 3))), 0.2 * unit(rng.normal(size=(12, 3)))]))
    given = np.tile(truth[:12] @ shaken @ np.linalg.inv(truth[:12]), (2, 1, 1)) @ truth
    wrong = with_cameras(capture, given, lambda lens: replace(lens, fx=1.02 * lens.fx, fy=1.02 * lens.fy))
    scene = reconstruct(wrong, steps=600, quiet=True)
    found = poses_of(scene.cameras)
    # The errors share a shift of 5 cm, or a third of a pixel. That may stay, but it must not grow or bend the rest.
    common, left = ((poses - truth)[:, :3, 3].mean(axis=0) for poses in (given, found))
    assert np.linalg.norm(common) > 0.04
    assert np.linalg.norm(left) < np.linalg.norm(common) + 0.015
    found[:, :3, 3] -= left
    assert (errors(found, truth) < 0.35 * errors(given, truth)).all()
    assert scene.cameras[0].lens.fx == pytest.approx(capture.photos[0].camera.lens.fx, rel=0.007)
    assert scene.metrics["refinement"]["lenses"][0]["focal_percent"] < -1.2
    assert np.ptp(np.linalg.solve(found[:12], found[12:]), axis=0).max() < 2e-3


def test_exact_poses_keep_their_frame_and_scale(small_capture, small_run):
    truth, found = (
        poses_of(photo.camera for photo in load_capture(small_capture[0]).photos),
        poses_of(small_run[1].cameras),
    )
    assert (errors(found, truth) < [0.15, 0.015]).all()
    assert np.abs((found - truth)[:, :3, 3].mean(axis=0)).max() < 0.005
    assert found[:, :3, 3].std() == pytest.approx(truth[:, :3, 3].std(), rel=2e-3)


def test_a_late_clock_and_a_turned_mounting_are_found_and_reported(small_capture, capsys):
    capture, world = load_capture(small_capture[0]), small_capture[1]
    truth, turned = (
        poses_of(photo.camera for photo in capture.photos),
        motions(np.array([[np.radians(3), 0, 0, 0, 0, 0]])),
    )
    photos = tuple(replace(photo, time=float(photo.path.stem) + 0.1) for photo in capture.photos)
    given = np.array([world.world_from_rig(p.time) @ RIG_FROM_CAMERA[p.path.parent.name] for p in photos]) @ turned
    scene = reconstruct(with_cameras(replace(capture, photos=photos), given), steps=600, hold_out=12)
    report = scene.metrics["refinement"]
    assert report["clock_seconds"] == pytest.approx(-0.1, abs=0.025)
    assert [mounting["turn_degrees"] for mounting in report["mountings"]] == pytest.approx([3, 3], abs=0.7)
    assert "clock" in capsys.readouterr().err
    # The first stop is withheld whole, and follows the others.
    assert (errors(poses_of(scene.cameras)[::12], truth[::12]) < 0.35 * errors(given[::12], truth[::12])).all()


@pytest.mark.parametrize("drifts", [True, False])
def test_a_withheld_stop_follows_drift_but_not_noise(drifts):
    rng = np.random.default_rng(0)
    photos = [Photo(replace(random_camera(rng, LENSES["panorama"]), name=f"{k:02}"), None, None, k) for k in range(40)]
    trained = np.arange(40) % 8 != 4
    poses = Poses(photos, trained, rng.normal(size=(200, 3)), None)
    changes = 0.01 * (np.sin(np.arange(40)[:, None] / 9 + np.arange(6)) if drifts else rng.normal(size=(40, 6)))
    poses.frames.take_away(-changes * trained[:, None])
    for _ in range(2):  # as when a run is watched
        follow_neighbours(poses, [photo.camera.name for photo in photos])
    np.testing.assert_allclose(poses.frames[~trained], drifts * changes[~trained], atol=3e-4)


def test_a_rolling_shutter_draws_each_row_from_its_own_pose():
    rng = np.random.default_rng(0)
    scene, lens = (
        Scene(random_splats(rng, 300, scales=(0.05, 0.3), ranges=(2, 4))),
        LENSES["fisheye 220"].resized(256, 256),
    )
    camera = replace(random_camera(rng, lens), shutter=np.array([0.05, 0.15, -0.04, 0.05, -0.02, 0.03]))
    rolled, still = scene.render(camera).colour, scene.render(replace(camera, shutter=None)).colour
    for row in (20, 75, 128, 190, 235):
        pose = camera.world_from_camera @ motions(camera.shutter[None] * ((row + 0.5) / 256 - 0.5))[0]
        expected = scene.render(replace(camera, shutter=None, world_from_camera=pose)).colour[row]
        assert psnr(rolled[row], expected) > 45
        assert row == 128 or psnr(still[row], expected) < 30


def test_shutters_come_from_neighbouring_poses_or_from_a_path():
    def path(times):
        return motions(times[:, None] * [0, 0, 2.0, 0, 0, 1.0])

    times = np.array([0, 0.1, 0.25, 0.3, 5])
    cameras = [replace(random_camera(np.random.default_rng(0), None), world_from_camera=pose) for pose in path(times)]
    photos = [Photo(camera, None, None, k, times[k]) for k, camera in enumerate(cameras)]
    shutters, along_path = ([p.camera.shutter for p in with_shutters(photos, 0.03, each)] for each in (None, path))
    np.testing.assert_allclose(along_path, [[0, 0, 0.06, 0, 0, 0.03]] * 5, atol=1e-9)
    np.testing.assert_allclose(shutters, [*along_path[:4], np.zeros(6)], atol=1e-9)


def test_a_turning_camera_with_a_rolling_shutter_trains_better_for_its_readout(small_capture, tmp_path):
    folder, world = small_capture
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    capture, readout = load_capture(folder), 0.5  # the demo walks slowly
    directions = capture.photos[0].camera.lens.rays()[0]
    for photo in capture.photos:
        mounting, picture = RIG_FROM_CAMERA[photo.path.parent.name], np.zeros(directions.shape)
        for rows in np.split(np.arange(112), 8):
            pose = world.world_from_rig(float(photo.path.stem) + readout * ((rows.mean() + 0.5) / 112 - 0.5)) @ mounting
            strip = replace(photo.camera.lens, height=14, cy=photo.camera.lens.cy - rows[0])
            picture[rows] = world.photograph(replace(photo.camera, lens=strip, world_from_camera=pose))
        inside = np.asarray(Image.open(photo.path)).max(axis=2, keepdims=True) > 20
        Image.fromarray(np.uint8(255 * picture.clip(0, 1) * inside)).save(
            tmp_path / "images" / photo.camera.name, quality=95
        )

    scores, times = [], {photo.camera.name: float(photo.path.stem) for photo in capture.photos}
    for seconds in (0, readout):
        (tmp_path / "capture.json").write_text(json.dumps({"version": 1, "times": times, "readout": seconds}))
        scene = reconstruct(tmp_path, steps=300, settings=Settings(refine_until=0), quiet=True)
        cameras = [replace(camera, shutter=None) for camera in scene.cameras[::5]]
        scores.append(np.mean([psnr(scene.render(c).colour, world.photograph(c)) for c in cameras]))
    assert scores[1] > scores[0] + 1
    scene.save(tmp_path / "run")
    np.testing.assert_allclose(load_scene(tmp_path / "run").cameras[3].shutter, scene.cameras[3].shutter)


def test_motion_blur_is_the_mean_of_the_pictures_along_the_motion():
    rng = np.random.default_rng(0)
    scene = Scene(random_splats(rng, 300, scales=(0.04, 0.1), ranges=(2, 4)))
    still = random_camera(rng, LENSES["fisheye 220"].resized(128, 128))
    blur = np.array([0.02, 0.06, -0.03, 0.1, -0.05, 0.08])
    poses = still.world_from_camera @ motions(np.linspace(-0.45, 0.45, 10)[:, None] * blur)
    expected = np.mean([scene.render(replace(still, world_from_camera=pose)).colour for pose in poses], axis=0)
    assert (
        psnr(scene.render(replace(still, blur=blur)).colour, expected) > psnr(scene.render(still).colour, expected) + 12
    )


def test_the_gradients_of_the_shutter_and_the_blur_match_finite_differences():
    rng = np.random.default_rng(0)
    splats, lens = random_splats(rng, 300, scales=(0.1, 0.3), ranges=(2, 4)), LENSES["fisheye 220"].resized(128, 128)
    camera = replace(random_camera(rng, lens), shutter=np.zeros(6), blur=np.array([0.03, 0.1, 0, 0.2, 0, 0.1]))
    gaussians, bundle = upload_gaussians(splats), lens_bundle(lens, banded=True)
    options = RenderOptions(min_alpha=1e-4)

    def picture(**changes):
        frame = render(gaussians, camera_rays(bundle, replace(camera, **changes), Pool()), options)
        return frame, bundle.unpack(frame.outputs.colour, 3)

    def checked(less, more):
        """The gradients of a loss that grows as steeply as can be from one camera to the other, and its growth."""
        difference, frame = picture(**more)[1] - picture(**less)[1], picture()[0]
        grad_outputs = replace(frame.zero_gradients(), colour=bundle.pack(difference))
        return CameraGradients(frame, frame.backward(grad_outputs, to_rays=True)[0], None), np.sum(difference**2)

    for nudge in 0.01 * np.eye(6)[[1, 3]]:
        gradients, growth = checked({"shutter": -nudge}, {"shutter": nudge})
        assert gradients.shutter @ (2 * nudge) == pytest.approx(growth, rel=0.1)
    gradients, growth = checked({"blur": 0.8**0.5 * camera.blur}, {"blur": 1.2**0.5 * camera.blur})
    assert gradients.blur * 0.4 / 12 == pytest.approx(growth, rel=0.1)
