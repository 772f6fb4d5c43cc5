"""Poses from scans and a gyroscope, point times from azimuths, and both through `prepare`."""

import numpy as np
import pytest
from building import START, Walk, drifted, path_error, ring, sweep
from drive import LENS
from recordings import Recorder, rigid, seven, write_kalibr
from scipy.spatial.transform import Rotation

from plumbsplat.capture import read_cameras
from plumbsplat.lidar import Trajectory, read_scans, read_trajectory
from plumbsplat.prepare import Robot, prepare
from plumbsplat.registration import TimedScan
from plumbsplat.registration.gyro import Gyro
from plumbsplat.registration.odometry import Odometry
from plumbsplat.registration.spin import find_spin

BOXES = ring()
LIDAR_FROM_IMU = Rotation.from_rotvec([0.4, -1.1, 2.0])


def rates(poses_at, times):
    before, after = (Rotation.from_matrix(poses_at(times + side * 1e-3)[:, :3, :3]) for side in (-1, 1))
    return LIDAR_FROM_IMU.inv().apply((before.inv() * after).as_rotvec() / 2e-3)


def follow(poses_at, count, gyro=None):
    """The largest errors in metres and degrees, from the third sweep's pose on."""
    odometry = Odometry(gyro)
    for stamp in START + np.arange(count) / 10:
        odometry.add(TimedScan(*sweep(BOXES, poses_at, stamp, rings=24, field=0.7)))
    times = START + np.arange(0.25, count / 10 - 0.05, 0.01)
    found, true = (np.linalg.solve(poses[0], poses) for poses in (odometry.trajectory.at(times), poses_at(times)))
    turns = Rotation.from_matrix(found[:, :3, :3].mT @ true[:, :3, :3]).magnitude()
    return np.linalg.norm((found - true)[:, :3, 3], axis=1).max(), np.degrees(turns.max())


def shaking(times):
    poses, t = Walk.round().at(times), np.asarray(times) - START
    poses[:, :3, :3] @= Rotation.from_rotvec(0.1 * np.sin(np.outer(t, [23, 17, 29]))).as_matrix()
    return poses


def test_odometry_starts_at_speed():
    metres, degrees = follow(Walk([(-4.5, -2.5, 1.4), (0, -2.5, 1.4), (4.5, -2.5, 1.4)], speed=5, sway=0.3).at, 8)
    assert metres < 0.03 and degrees < 0.5


def test_a_gyroscope_follows_a_shaking_hand():
    times = START + np.arange(-0.1, 1.2, 0.005)
    gyro = Gyro(times, rates(shaking, times) + 0.01, LIDAR_FROM_IMU.as_matrix())
    metres, degrees = follow(shaking, 10, gyro)
    assert metres < 0.04 and degrees < 0.6 and gyro.is_trusted


@pytest.mark.parametrize(("mounting", "factor"), [(None, 1), (np.eye(3), 1), (None, 57.3), (np.eye(3), 0)])
def test_a_gyroscope_is_believed_once_it_has_proved_itself(mounting, factor):
    poses_at = shaking if factor == 1 else Walk.round().at
    times = START + np.arange(0, 4, 0.005)
    gyro, steady = Gyro(times, factor * rates(poses_at, times), mounting), Rotation.identity()
    for stamp in START + np.arange(0.1, 3.5, 0.1):
        step = stamp + np.array([0, 0.1])
        own, found = gyro.turns(step)[1], Rotation.from_matrix(np.linalg.solve(*poses_at(step))[:3, :3])
        gyro.learn(own, steady, found)
        steady = found
    assert gyro.is_trusted == (factor == 1) == ((own.inv() * found).magnitude() < 0.002)
    assert gyro.turns(START + np.array([3.9, 4.3])) is None


def test_times_come_from_azimuths_only_if_the_scans_then_agree_better():
    walk, stamps = Walk.round(speed=3, sway=2), START + 1 + np.arange(8) / 5
    times = START + np.arange(0, 4, 0.02)
    trajectory, swept = Trajectory.of(times, walk.at(times)), [sweep(BOXES, walk.at, t - 0.05) for t in stamps]
    for order in (slice(None), np.random.default_rng(0).permutation(2000)):
        scans = [TimedScan(points[order], np.array([t])) for (points, _), t in zip(swept, stamps, strict=True)]
        spin = find_spin([scan.thinned() for scan in scans], trajectory, 0.1)
        assert np.quantile(np.abs(spin.timed(scans[3]).times - swept[3][1][order]), 0.99) < 1e-3
    straightened = [TimedScan(sweep(BOXES, walk.at, t, seconds=0)[0], np.array([t])).thinned() for t in stamps]
    assert find_spin(straightened, trajectory, 0.1) is None


@pytest.mark.parametrize("frame", ["laser", "odom"])
def test_prepare_corrects_a_bags_odometry_and_poses_the_photos_by_it(tmp_path, capsys, frame):
    walk, bag = Walk.round(), Recorder("mcap")
    times = START + np.arange(0, walk.seconds, 0.1)
    base_from_lidar, lidar_from_camera = rigid([0, 0, 1], [0.2, 0, 0.4]), rigid([1.2, -1.2, 1.2], [0, 0.1, 0.1])
    odometry = drifted(walk.at(times), strength=1.5)
    bag.static(START, "base_link", "laser", base_from_lidar)
    for index, (time, pose) in enumerate(zip(times, odometry, strict=True)):
        bag.odometry("/odom", time, "odom", "base_link", pose @ np.linalg.inv(base_from_lidar))
        if index % 8 == 0:
            points = sweep(BOXES, walk.at, time, seconds=0)[0]
            bag.cloud("/points", time, frame, points if frame == "laser" else points @ pose[:3, :3].T + pose[:3, 3])
            bag.image("/cam0/image_raw", time, "optical", np.zeros((24, 32), np.uint8), "mono8")
    write_kalibr(tmp_path / "k.yaml", [(LENS, np.eye(4), "/cam0/image_raw", 0)])
    links = {"lidar cam0": lidar_from_camera, "base_link lidar": base_from_lidar}
    mounts = [f"{frames} {' '.join(map(str, seven(pose)))}" for frames, pose in links.items()]
    prepare([bag.save(tmp_path / "bag"), tmp_path / "k.yaml"], tmp_path / "out", robot=Robot(mounts=mounts))

    assert "trajectory drifted" in capsys.readouterr().err
    cameras = np.array([camera.world_from_camera for camera in read_cameras(tmp_path / "out")])
    assert path_error(cameras, walk.at(times[::8]) @ lidar_from_camera) < 0.012
    np.testing.assert_allclose(
        cameras, read_trajectory(tmp_path / "out/lidar/trajectory.txt").at(times[::8]) @ lidar_from_camera, atol=1e-4
    )
    assert read_scans(tmp_path / "out/lidar").noise < 0.015
