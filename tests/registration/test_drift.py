"""A trajectory that drifts is corrected, with its cameras, and one that is right is left alone."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import laspy
import numpy as np
import pytest
from building import START, Walk, drifted, path_error, ring, sweep
from drive import LENS as FISHEYE
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from recordings import rigid, seven, write_kalibr
from scipy.spatial import KDTree

from plumbsplat.capture import Capture, Photo
from plumbsplat.errors import InputError
from plumbsplat.lidar import Trajectory, read_scans, read_trajectory
from plumbsplat.lidar.read import ScanFolder
from plumbsplat.pipeline.inputs import read_inputs
from plumbsplat.pipeline.recipe import Recipe
from plumbsplat.prepare import Robot, prepare
from plumbsplat.progress import Reporter
from plumbsplat.registration import Drift, Riders, TimedScan, find_drift, folder_drift
from plumbsplat.sensors import Camera, make_lens
from plumbsplat.train import Settings

WALK, BOXES = Walk.round(), ring()
TIMES = START + np.arange(0, WALK.seconds, 0.05)
STAMPS = TIMES[:-4:16]
TRUE, ODOMETRY = WALK.at(TIMES), drifted(WALK.at(TIMES), strength=1.5)
LENS = make_lens("PINHOLE", 32, 24, [20, 20, 16, 12])
MOUNTING = rigid([1.2, -1.2, 1.2], [0.1, 0.05, 0.3])


@cache
def sweeps():
    return [sweep(BOXES, WALK.at, stamp) for stamp in STAMPS]


def scans():
    return [TimedScan(*each).thinned() for each in sweeps()]


def in_world(poses, points, times):
    at = Trajectory.of(TIMES, poses).at(times)
    return np.einsum("nij,nj->ni", at[:, :3, :3], points) + at[:, :3, 3]


def write_poses(folder, poses, times=TIMES):
    folder.mkdir(exist_ok=True)
    np.savetxt(folder / "trajectory.txt", [[time, *seven(pose)] for time, pose in zip(times, poses, strict=True)])


def write_las(path, points, times):
    header = laspy.LasHeader(point_format=6)
    header.scales = [1e-4] * 3
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z, cloud.gps_time = *points.T, times
    cloud.write(path)


def write_walk(folder, poses, *, name="walk.las", clock=0.0):
    """One cloud in the world's frame, sorted by place as a viewer's octree leaves it."""
    write_poses(folder, poses)
    points, times = map(np.concatenate, zip(*sweeps(), strict=True))
    points = in_world(poses, points, times)
    order = np.argsort(points[:, 0])
    write_las(folder / name, points[order], times[order] + clock)
    return points, times


def photos(poses, *, timed=True, clock=0.0):
    return [
        Photo(Camera(f"{row}.png", LENS, poses[row] @ MOUNTING), Path(f"{row}.png"), None, row, time if timed else None)
        for row, time in list(enumerate(TIMES + clock))[::20]
    ]


def test_drift_is_taken_out_and_the_frame_is_kept():
    far = rigid([0, 0, 0.3], [4e5, 5e6, 100])
    drift = find_drift(scans(), Trajectory.of(TIMES, far @ ODOMETRY))
    poses = np.linalg.solve(far, drift.corrected.at(TIMES))
    assert path_error(ODOMETRY, TRUE) > 0.06 and path_error(poses, TRUE) < 0.01
    assert np.abs((poses - ODOMETRY)[:, :3, 3].mean(axis=0)).max() < 0.01
    assert drift.metrics()["shift_rms_cm"] == pytest.approx(100 * path_error(ODOMETRY, TRUE), rel=0.15)


def test_a_path_that_is_right_is_left_alone():
    assert find_drift(scans(), Trajectory.of(TIMES, TRUE)) is None


def test_a_jump_is_taken_out():
    jumped = np.concatenate([TRUE[:250], rigid([0, 0, 0.01], [0.15, -0.1, 0.1]) @ TRUE[250:]])
    drift = find_drift(scans(), Trajectory.of(TIMES, jumped))
    assert path_error(drift.corrected.at(STAMPS), WALK.at(STAMPS)) < 0.01


@pytest.mark.parametrize("name", ["office", "flat", "kitchen", "street"])
def test_outside_captures_keep_their_paths(shared_data, name):
    assert folder_drift(ScanFolder.open(shared_data / name / "lidar")) is None


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 400), max_size=5), st.integers(1, 4), st.integers(0, 2**16))
def test_scans_that_show_nothing_change_nothing(counts, poses, seed):
    rng = np.random.default_rng(seed)
    noise = [TimedScan(rng.normal(0, 3, (count, 3)), START + rng.integers(3, size=1)).thinned() for count in counts]
    assert find_drift(noise, Trajectory.of(TIMES[::20][:poses], TRUE[::20][:poses])) is None


@pytest.mark.parametrize("options", [{}, {"timed": False}, {"clock": 1000.0}])
def test_cameras_move_only_if_the_drift_posed_them(options):
    drift = Drift(Trajectory.of(TIMES, ODOMETRY), Trajectory.of(TIMES, TRUE), 0.1, 0.01)
    for poses in (ODOMETRY, TRUE):
        own = photos(poses, **options)
        riders = Riders(own, drift)
        moved = [riders.camera(photo.camera).world_from_camera for photo in own]
        np.testing.assert_allclose(moved, TRUE[::20] @ MOUNTING, atol=2e-3)


def test_sparse_points_move_with_their_cameras():
    drift = Drift(Trajectory.of(TIMES, ODOMETRY), Trajectory.of(TIMES, TRUE), 0.1, 0.01)
    own, ahead = photos(ODOMETRY)[:20], MOUNTING @ [0, 0, 0.2, 1]
    capture = Riders(own, drift).capture(Capture(Path(), tuple(own), (ODOMETRY[::20][:20] @ ahead)[:, :3]))
    np.testing.assert_allclose(capture.points, (TRUE[::20][:20] @ ahead)[:, :3], atol=1e-6)


def test_a_run_trains_on_the_corrected_path_unless_it_began_without(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "plumbsplat.pipeline.inputs.check_capture", lambda *_, **__: type("Found", (), {"warnings": []})
    )
    write_walk(tmp_path / "lidar", ODOMETRY)
    capture = Capture(tmp_path, tuple(photos(ODOMETRY)), np.zeros((0, 3)), scans=tmp_path / "lidar")
    inputs = read_inputs(capture, Recipe(hold_out=8), Reporter(quiet=True))
    cameras = sorted([*inputs.cameras, *inputs.withheld], key=lambda camera: int(Path(camera.name).stem))
    poses = np.array([camera.world_from_camera for camera in cameras])
    assert path_error(poses, TRUE[::20] @ MOUNTING) < 0.01
    true_from_run = TRUE[300] @ MOUNTING @ np.linalg.inv(poses[15])
    points = np.concatenate([each.points for each in inputs.scans.sweeps])
    heights = points @ true_from_run[2, :3] + true_from_run[2, 3]
    assert -0.03 < np.quantile(heights, 0.001) < 0 and inputs.capture is capture

    stored = json.loads(json.dumps(Recipe(shrink=1.0).stored() | {"inputs": {}}))
    assert Recipe.from_stored(stored).corrects_drift
    del stored["corrects_drift"]
    for recipe in (Recipe.from_stored(stored), replace(Recipe(), settings=Settings(refine_until=0))):
        assert read_inputs(capture, recipe, Reporter(quiet=True)).drift is None


@pytest.mark.parametrize(
    ("name", "clock"),
    [("walk.las", 0), ("2024.laz", 0), ("walk.laz", 18 - 315_964_800 - 1e9), ("walk.las", -2810 * 604_800)],
)
def test_a_walks_one_cloud_becomes_beams(tmp_path, name, clock):
    points, times = write_walk(tmp_path, TRUE, name=name, clock=clock)
    read = read_scans(tmp_path)
    assert read.has_origins and read.count == len(points) and len(read.sweeps) >= len(STAMPS)
    ends, origins = (
        np.concatenate(each) for each in zip(*((s.points, s.origins[s.origin_of]) for s in read.sweeps), strict=True)
    )
    ours, theirs = (np.lexsort(np.round(each * 1e4).T) for each in (ends, points))
    np.testing.assert_allclose(ends[ours], points[theirs], atol=1e-4)
    assert np.abs(origins[ours] - WALK.at(times[theirs])[:, :3, 3]).max() < 0.02


def test_a_walks_cloud_with_another_trajectory_is_refused(tmp_path):
    write_walk(tmp_path, TRUE)
    write_poses(tmp_path, TRUE, TIMES + 500)
    with pytest.raises(InputError, match=r"walk\.las: its points were taken from 1700000000\.000 to .* same clock"):
        read_scans(tmp_path)
    write_poses(tmp_path, rigid([0, 0, 0], [4e5, 5e6, 0]) @ TRUE)
    assert read_trajectory(tmp_path / "trajectory.txt").positions.max() > 4e6
    with pytest.raises(InputError, match="give the trajectory in the cloud's frame"):
        read_scans(tmp_path)


def test_sweeps_in_las_files_are_not_taken_for_a_walk(tmp_path):
    write_poses(tmp_path, TRUE)
    for stamp, (points, times) in zip(STAMPS[:3], sweeps(), strict=False):
        write_las(tmp_path / f"{stamp:.3f}.las", points, 1e6 * (times - stamp))
    np.testing.assert_allclose(read_scans(tmp_path).sweeps[1].points, in_world(TRUE, *sweeps()[1]), atol=1e-3)


def test_prepare_takes_a_walks_cloud_back_to_its_scans(tmp_path):
    points, _ = write_walk(tmp_path, TRUE)
    (tmp_path / "cam0").mkdir()
    Image.new("RGB", (32, 24)).save(tmp_path / f"cam0/{STAMPS[2]:.3f}.png")
    write_kalibr(tmp_path / "k.yaml", [(FISHEYE, np.eye(4), "/cam0/image_raw", 0)])
    sources, mounts = [tmp_path / name for name in ("cam0", "walk.las", "k.yaml")], ["lidar cam0 0 0 0 0 0 0 1"]
    with pytest.raises(InputError, match="needs its scanner's trajectory"):
        prepare(sources, tmp_path / "out", robot=Robot(mounts=mounts), quiet=True)
    robot = Robot(poses=tmp_path / "trajectory.txt", poses_of="lidar", mounts=mounts, spacing=0)
    prepare(sources, tmp_path / "out", robot=robot, quiet=True)
    ends = np.concatenate([each.points for each in read_scans(tmp_path / "out/lidar").sweeps])
    assert len(ends) == len(points) and KDTree(points).query(ends)[0].max() < 1e-3
