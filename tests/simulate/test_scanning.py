"""Simulated LiDARs, against planes whose places are known."""

import json
import shutil

import numpy as np
import pytest
from doorway import FAR_WALL, doorway, moved
from scipy.spatial.transform import Rotation

from plumbsplat import InputError, reconstruct, simulate
from plumbsplat.cli.scan import scan
from plumbsplat.demo.lidar import write_trajectory
from plumbsplat.lidar import Trajectory, read_cloud, read_scans
from plumbsplat.placement import store_placement


def drive(path, *, start=1.7e9, seconds=0.2, scale=1.0, shift=(0, 0, 0)):
    """At 3 m/s, turning by 150° a second."""
    turns = Rotation.from_euler("ZX", [[10, 5], [10 + 150 * seconds, 0]], degrees=True).as_quat()
    places = scale * np.array([[0.6, 0, 1], [0.6 + 3 * seconds, 0.1, 1]]) + shift
    np.savetxt(path, np.column_stack([[start, start + seconds], places, turns]), fmt="%.9f")
    return path


def off_the_planes(points):
    x, y, z = points.T
    return np.min(np.abs([z, x - FAR_WALL, np.abs(y) - 0.5]), axis=0)


@pytest.mark.parametrize("sensor", ["QT64", "ouster-os1-64", "Livox Mid-360"])
def test_a_moving_scan_reads_back_onto_the_surfaces(tmp_path, sensor):
    doorway().save(tmp_path / "run")
    scan(tmp_path / "run", sensor, drive(tmp_path / "path.txt"), tmp_path / "lidar")
    scans = read_scans(tmp_path / "lidar")
    errors = off_the_planes(np.concatenate([sweep.points for sweep in scans.sweeps]))
    assert len(scans.sweeps) == 2 and len(errors) > 5000
    assert np.quantile(errors, 0.9) < 0.01


def test_a_scaled_scene_far_from_the_origin_is_scanned_in_metres(tmp_path):
    shift = np.array([5e5, 4.5e6, 100])
    moved(doorway(), Rotation.identity(), 4, shift).save(tmp_path / "run")
    arguments = tmp_path / "run", "qt64", drive(tmp_path / "path.txt", scale=4, shift=shift), tmp_path / "lidar"
    with pytest.raises(InputError, match="unscaled"):
        scan(*arguments)
    store_placement(tmp_path / "run", metres_per_unit=0.25)
    scan(*arguments)
    assert np.quantile(off_the_planes(read_scans(tmp_path / "lidar").sweeps[0].points - shift / 4), 0.9) < 0.01


def test_noise_and_range_limits():
    pose, lidar = np.eye(4), simulate.Spinner(elevations=np.array([-90.0, -60, -30]), near=0.55, far=0.9)
    pose[:3, 3] = 1, 0, 0.5
    swept = simulate.scan(doorway(), lidar, pose, noise=0.02)
    ranges = np.linalg.norm(swept.points, axis=1)
    assert set(swept.rings) == {1}
    assert (ranges.mean(), ranges.std()) == pytest.approx((0.5 / np.sin(np.pi / 3), 0.02), abs=0.002)


def test_only_an_earlier_simulation_is_overwritten(tmp_path):
    doorway().save(tmp_path / "run")
    out, path = tmp_path / "lidar", tmp_path / "path.txt"
    scan(tmp_path / "run", "vlp16", drive(path), out, columns=64)
    with pytest.raises(InputError, match="--overwrite"):
        scan(tmp_path / "run", "vlp16", path, out)
    path.write_text("5 0.6 0 1 0 0 0 1\n")
    scan(tmp_path / "run", "vlp16", path, out, columns=64, overwrite=True)
    assert [float(file.stem) for file in out.glob("*.pcd")] == [5]
    shutil.copy(path, out / "trajectory.txt")
    with pytest.raises(InputError, match="did not write"):
        scan(tmp_path / "run", "vlp16", path, out, overwrite=True)
    with pytest.raises(InputError, match="limit"):
        scan(tmp_path / "run", "vlp16", drive(path, start=0, seconds=1e6), tmp_path / "other")


def test_simulated_scans_are_not_put_among_real_ones(tmp_path):
    (tmp_path / "cloud_0.pcd").touch()
    with pytest.raises(InputError, match="did not write"):
        simulate.write_scans(tmp_path, [], Trajectory.of([0], [np.eye(4)]), overwrite=True)


def test_reconstruct_trains_on_simulated_scans(small_capture, small_run, tmp_path):
    shutil.copytree(small_capture[0], tmp_path / "capture", ignore=shutil.ignore_patterns("lidar", "truth"))
    write_trajectory(tmp_path / "path.txt", small_capture[1])
    scan(small_run[0], "os1-64", tmp_path / "path.txt", tmp_path / "capture/lidar", every=60, columns=128)
    scene = reconstruct(tmp_path / "capture", steps=10, quiet=True)
    assert len(scene.returns) > 10_000 and scene.metrics["withheld_beams"] > 0


def test_a_livox_fills_its_field_in():
    sweeps = [simulate.LIDARS["livox-mid360"].beams(1.7e9 + 0.1 * index).directions for index in range(10)]
    x, y, z = np.concatenate(sweeps).T
    cells = np.histogram2d(np.arctan2(y, x), np.degrees(np.arcsin(z)), (360, 59), [(-np.pi, np.pi), (-7, 52)])[0]
    assert cells.sum() == 200_000 and cells.min() > 0


def test_the_qt64_has_a_real_ones_rings(shared_data):
    points = read_cloud(shared_data / "formats/points/nebula/1673401196087570870.pcd")
    real = np.degrees(np.arcsin(points[:, 2] / np.linalg.norm(points, axis=1)))
    assert np.median(np.abs(real[:, None] - simulate.LIDARS["hesai-qt64"].elevations).min(axis=1)) < 0.2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hesai.csv", "Laser id,Elevation,Azimuth\n1,-10.5,90\n2,20,0\n"),
        ("excel.csv", '\ufeffMy sensor\r\n\r\n"Azimuth (deg)";"elevation (deg)"\r\n90;-10,5\r\n;\r\n0;20\r\n'),
        ("summed.csv", "Channel,Elevation,Horizontal angle\n1,-10.5,90\n2,20,0\nTotal,9.5,90\n"),
        ("ouster.json", json.dumps({"beam_altitude_angles": [-10.5, 20], "beam_azimuth_angles": [90, 0]})),
    ],
)
def test_beam_tables_with_clockwise_azimuths(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    low, high = np.radians([-10.5, 20])
    expected = [[0, -np.cos(low), np.sin(low)], [np.cos(high), 0, np.sin(high)]]
    beams = simulate.find_lidar(tmp_path / name).beams(0)
    np.testing.assert_allclose(beams.directions[beams.times == 0], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n", "no Elevation"),
        ("elevation\n", "0 lasers"),
        ("elevation\n1\nup\n", "line 3"),
        ("elevation\n1,5\n", "line 2"),
        ("id,elevation\n1\n", "1 values under 2 names"),
        ("id,name,kind;elevation\n1,a,b;2\n", "mixes separators"),
        ("elevation\nnan\n", "within"),
        ("elevation_rad\n0.1\n", "radians"),
    ],
)
def test_bad_beam_tables_name_the_cause(tmp_path, text, cause):
    (tmp_path / "beams.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        simulate.find_lidar(tmp_path / "beams.csv")


@pytest.mark.parametrize("mode", ["0x10", "1024x-10"])
def test_an_ouster_with_no_sweep_is_refused(tmp_path, mode):
    document = {"beam_altitude_angles": [0], "beam_azimuth_angles": [0], "lidar_mode": mode}
    (tmp_path / "ouster.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="lidar_mode"):
        simulate.find_lidar(tmp_path / "ouster.json")
