"""Self-calibration of a camera on a LiDAR, with a generated model in place of structure from motion."""

import json
from functools import cache

import numpy as np
import pytest
from building import START, Walk, cast, drifted, ring, sweep
from drive import encoded
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from recordings import Recorder, rigid
from scipy.spatial.transform import Rotation

from plumbsplat.capture import load_capture
from plumbsplat.errors import InputError
from plumbsplat.lidar import Trajectory, read_trajectory
from plumbsplat.prepare import Robot, prepare
from plumbsplat.prepare.walk.calibrate import calibrate
from plumbsplat.prepare.walk.motions import check_motion, match_motions
from plumbsplat.prepare.walk.rig import CameraRig, Clock, Pictures, Sightings
from plumbsplat.registration import TimedScan
from plumbsplat.registration.patches import Patches
from plumbsplat.sensors import make_lens

BOXES, WALK = ring(), Walk.round()
MOUNTING = rigid([1.0, -1.3, 1.2], [0.08, -0.05, 0.25])
SIZE, FOCAL = 400, 130.0
LENS = make_lens("OPENCV_FISHEYE", SIZE, SIZE, [FOCAL, FOCAL, SIZE / 2, SIZE / 2, 0, 0, 0, 0])
MODEL_FROM_WORLD, SCALE = rigid([0.5, 2, -1], [3, 1, -2]), 0.37


def path_of(walk):
    times = START + np.arange(0, walk.seconds, 0.02)
    return Trajectory.of(times, walk.at(times))


def project(poses, points):
    local = np.einsum("nji,nj->ni", poses[:, :3, :3], points - poses[:, :3, 3])
    sideways = np.linalg.norm(local[:, :2], axis=1, keepdims=True)
    return SIZE / 2 + FOCAL * np.arctan2(sideways, local[:, 2:]) * local[:, :2] / sideways


def photograph(walk, *, ahead=37.21, drift=0.0, readout=0.0, mounting=MOUNTING, points=500):
    """Each point is seen in five photos in a row. The model is a little off, in a frame and unit of its own."""
    rng, times = np.random.default_rng(0), START + np.arange(0.3, walk.seconds - 0.3, 0.5)
    poses = walk.at(times) @ mounting
    middles = rng.integers(2, len(times) - 2, points)
    rays = np.einsum("nij,nj->ni", poses[middles, :3, :3], rng.normal([0, 0, 1], [0.8, 0.8, 0], (points, 3)))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    ends = poses[middles, :3, 3] + cast(poses[middles, :3, 3], rays, BOXES)[:, None] * rays
    photos, numbers = (middles[:, None] + np.arange(-2, 3)).ravel(), np.arange(points).repeat(5)
    pixels = project(poses[photos], ends[numbers])
    for _ in range(3):
        pixels = project(walk.at(times[photos] + readout * (pixels[:, 1] / SIZE - 0.5)) @ mounting, ends[numbers])
    pixels += rng.normal(0, 0.2, pixels.shape) + (rng.random((len(pixels), 1)) < 0.02) * rng.normal(0, 9, pixels.shape)
    seen = np.linalg.norm(pixels - SIZE / 2, axis=1) < SIZE / 2
    model = MODEL_FROM_WORLD @ poses @ [rigid(*each) for each in rng.normal(0, 0.001, (len(poses), 2, 3))]
    model[:, :3, 3] *= SCALE
    clock = times + ahead + drift * (times - START)
    sightings = Sightings(numbers[seen], photos[seen], pixels[seen])
    return Pictures(clock, model, np.zeros(len(times), int), [LENS], sightings), times


@cache
def sweeps(walk):
    return {stamp: sweep(BOXES, walk.at, stamp) for stamp in START + np.arange(0, walk.seconds - 0.2, 0.8)}


def patches_of(walk):
    return Patches.of([TimedScan(*each).thinned() for each in sweeps(walk).values()], path_of(walk))


def assert_mounted(found, true=MOUNTING, *, metres=0.01, degrees=0.1):
    error = np.linalg.solve(true, found)
    assert np.linalg.norm(error[:3, 3]) < metres
    assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < degrees


def test_clock_drift_mounting_and_readout_are_found():
    pictures, times = photograph(WALK, ahead=-START + 2.5, drift=8e-4, readout=0.03)
    found = calibrate(pictures, path_of(WALK), patches_of(WALK))
    assert np.abs(found.rig.clock.on_lidar(pictures.times) - times).max() < 0.002
    assert_mounted(found.rig.mountings[0])
    assert_mounted(found.rig.mountings[0], metres=4 * found.deviations.metres, degrees=4 * found.deviations.degrees)
    assert found.rig.readout == pytest.approx(0.03, abs=0.003)


def test_a_calibration_is_refused_once_the_camera_has_slipped():
    known = CameraRig(Clock(0, 0), (MOUNTING @ rigid([0, 0.01, 0], [0, 0, 0]))[None], [LENS])
    with pytest.raises(InputError, match="the calibration no longer fits"):
        calibrate(photograph(WALK, points=200)[0], path_of(WALK), patches_of(WALK), known)


def test_the_scans_show_the_height_of_a_camera_on_a_robot_that_never_tilts():
    level = Walk(WALK.at(START + np.arange(0, WALK.seconds, 1.5))[:, :3, 3] * [1, 1, 0] + [0, 0, 1], sway=0)
    found = calibrate(photograph(level)[0], path_of(level), patches_of(level))
    assert_mounted(found.rig.mountings[0])


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.floats(-1e6, 1e6), st.tuples(*[st.floats(-1.8, 1.8)] * 3), st.integers(0, 20))
def test_any_offset_and_mounting_are_found_from_the_motions(ahead, turn, late_start):
    mounting, path = rigid(turn, [0.1, 0.2, -0.3]), path_of(WALK)
    pictures, times = photograph(WALK, ahead=ahead, mounting=mounting, points=1)
    kept = slice(20 * late_start, None)
    rig = match_motions(pictures, Trajectory(path.times[kept], path.positions[kept], path.xyzw[kept]))
    assert np.abs(rig.clock.on_lidar(pictures.times) - times).max() < 0.01
    assert_mounted(rig.mountings[0], mounting, metres=0.03, degrees=0.5)


@pytest.mark.parametrize("other", [Walk.round(speed=1.15), Walk.round(16, 9, sway=0.7)])
def test_recordings_of_two_walks_are_refused(other):
    with pytest.raises(InputError, match="different walks"):
        match_motions(photograph(other, points=1)[0], path_of(WALK))


@pytest.mark.parametrize(
    ("length", "sway", "cause"), [(9, 0, "straight line"), (9, 0.3, "straight"), (0.1, 1, "one place")]
)
def test_motion_that_fixes_nothing_is_refused(length, sway, cause):
    with pytest.raises(InputError, match=f"{cause}.*walk a loop"):
        check_motion(path_of(Walk(np.linspace([0, 0, 1], [length, 0, 1], 4), speed=length / 9, sway=sway)))


def write_model(pictures, out, **_):
    """As `prepare_pictures` leaves a video's frames."""
    (out / "sparse/0").mkdir(parents=True)
    (out / "images/front").mkdir(parents=True)
    seen, images, tracks, times = pictures.sightings, [], {}, {}
    for index, pose in enumerate(np.linalg.inv(pictures.poses)):
        name, rows = f"front/{index:06}.jpg", np.flatnonzero(seen.photos == index)
        Image.new("RGB", (SIZE, SIZE)).save(out / "images" / name)
        times[name] = pictures.times[index]
        numbers = [*Rotation.from_matrix(pose[:3, :3]).as_quat(scalar_first=True), *pose[:3, 3]]
        images.append(f"{index + 1} {' '.join(map(str, numbers))} 1 {name}")
        images.append(" ".join(f"{seen.pixels[row, 0]} {seen.pixels[row, 1]} {seen.points[row] + 1}" for row in rows))
        for place, row in enumerate(rows):
            tracks.setdefault(seen.points[row] + 1, []).append(f"{index + 1} {place}")
    files = {
        "cameras": [f"1 OPENCV_FISHEYE {SIZE} {SIZE} {FOCAL * 1.004} {FOCAL * 1.004} 200.6 199.5 0 0 0 0"],
        "images": images,
        "points3D": [f"{number} 0 0 0 0 0 0 0 {' '.join(track)}" for number, track in tracks.items()],
    }
    for name, lines in files.items():
        (out / f"sparse/0/{name}.txt").write_text("\n".join(lines) + "\n")
    (out / "capture.json").write_text(
        json.dumps({"version": 1, "times": times, "up": MODEL_FROM_WORLD[:3, 2].tolist()})
    )


def recorded_walk():
    bag, path = Recorder("mcap"), path_of(WALK)
    for time, pose in zip(path.times[::2], drifted(WALK.at(path.times[::2])), strict=True):
        bag.odometry("/odom", time, "odom", "laser", pose)
    for stamp, (points, times) in sweeps(WALK).items():
        bag.cloud("/points", stamp, "laser", points, timestamp=times)
    return bag


def test_a_video_and_a_bag_become_a_capture_whose_calibration_serves_again(tmp_path, monkeypatch):
    sources = [tmp_path / "walk.insv", recorded_walk().save(tmp_path / "bag")]
    sources[0].touch()

    for out, ahead, known in (("first", 1.0, None), ("second", 5.0, tmp_path / "first/rig_calibration.json")):
        pictures, times = photograph(WALK, ahead=ahead - START, readout=0.03)
        monkeypatch.setattr(
            "plumbsplat.prepare.walk.convert.prepare_pictures", lambda _, out, own=pictures, **__: write_model(own, out)
        )
        prepare(sources, tmp_path / out, robot=known and Robot(calibration=known), quiet=True)
        capture = load_capture(tmp_path / out)
        assert sorted(path.name for path in capture.path.glob("[!.]*")) == sorted(
            ["capture.json", "images", "lidar", "rig_calibration.json", "sparse"]
        )
        assert {photo.path.parent.name for photo in capture.photos} == {"front"} and len(capture.points) > 200
        np.testing.assert_allclose([photo.time for photo in capture.photos], times, rtol=0, atol=0.003)
        assert capture.units == "metres" and capture.readout == pytest.approx(0.03, abs=0.005)
        np.testing.assert_allclose(capture.up, [0, 0, 1], atol=0.02)
        lidar = read_trajectory(capture.scans / "trajectory.txt").at([capture.photos[9].time])[0]
        assert_mounted(np.linalg.solve(lidar, capture.photos[9].camera.world_from_camera), degrees=0.15)
    first, second = (json.loads((tmp_path / out / "rig_calibration.json").read_text()) for out in ("first", "second"))
    np.testing.assert_allclose(*(each["cameras"][0]["lidar_from_camera"] for each in (first, second)), atol=1e-8)

    (tmp_path / "photos").mkdir()
    for number in range(4):
        Image.new("RGB", (32, 32)).save(tmp_path / f"photos/IMG_{number}.jpg")
    monkeypatch.undo()
    with pytest.raises(InputError, match="pictures need times on one clock"):
        prepare([tmp_path / "photos", sources[1]], tmp_path / "third", quiet=True)


def test_a_bag_s_own_images_are_calibrated_and_keep_their_topic_and_delay(tmp_path, monkeypatch, capsys):
    bag, rng = recorded_walk(), np.random.default_rng(0)
    pictures, times = photograph(WALK, ahead=0.04)
    stamps = pictures.times[:10]
    for number, stamp in enumerate(stamps):
        pixels = rng.integers(0, 256, (24, 24, 3), np.uint8)
        bag.compressed("/rig/front/image_raw/compressed", stamp, "a", encoded(pixels)[: 90 if number == 3 else None])
        bag.image("/rig/front/image_rect", stamp, "a", pixels, "rgb8")
        bag.image("/rig/depth/image_raw", stamp, "a", pixels[..., 0], "mono8")
        for delay in (0.01, 0.2):
            bag.image("/rig/side/image_raw", stamp + delay, "b", pixels[..., 0], "mono8")

    def pose(sources, out, **_):
        written = {name: sorted((sources[0] / "images" / name).iterdir()) for name in ("front", "side")}
        assert len(list((sources[0] / "images").iterdir())) == 2
        for paths, delay in zip(written.values(), (0, 0.01), strict=True):
            found = [float(path.stem) for path in paths]
            np.testing.assert_allclose(found, np.delete(stamps, 3) + delay, rtol=0, atol=1e-5)
        write_model(pictures, out)

    monkeypatch.setattr("plumbsplat.prepare.walk.convert.prepare_pictures", pose)
    prepare(path := bag.save(tmp_path / "bag"), tmp_path / "first")
    assert "Not used: /rig/depth/image_raw, /rig/front/image_rect (" in capsys.readouterr().err
    prepare([path, tmp_path / "first/rig_calibration.json"], tmp_path / "second", quiet=True)
    first, second = (load_capture(tmp_path / name).photos for name in ("first", "second"))
    np.testing.assert_allclose([photo.time for photo in first], times, rtol=0, atol=0.003)
    assert second[0].time == pytest.approx(times[0], abs=0.003)
    assert_mounted(second[0].camera.world_from_camera, first[0].camera.world_from_camera)
