"""One moving sweep, written in every way that we read, must give the same beams."""

import laspy
import numpy as np
import pye57
import pytest
import trimesh
from pypcd4 import Encoding, PointCloud
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError
from plumbsplat.lidar import read_cloud, read_scans

STAMP = 1_700_000_000.5
START = np.array([500_000.0, 4_500_000.0, 30.0])  # UTM
POINTS = np.float32(np.random.default_rng(0).normal(0, 8, (3000, 3)))
TIMES = np.linspace(0, 0.1, len(POINTS))


def pose(seconds):
    """Driving at 10 m/s while turning at 1 rad/s; `seconds` are from STAMP."""
    seconds = np.reshape(seconds, (-1, 1))
    return Rotation.from_rotvec(seconds * [0, 0, 1]), START + seconds * [10, 0, 0]


@pytest.fixture
def folder(tmp_path):
    seconds = np.arange(-1, 1.01, 0.25)
    turns, places = pose(seconds)
    np.savetxt(tmp_path / "trajectory.txt", np.column_stack([STAMP + seconds, places, turns.as_quat()]), "%.9f")
    return tmp_path


def write_pcd(path, points, encoding=Encoding.BINARY, **more):
    columns = dict(zip("xyz", points.T, strict=True)) | more
    PointCloud.from_points(list(columns.values()), list(columns), [c.dtype.type for c in columns.values()]).save(
        path, encoding
    )


def assert_beams(folder, seconds):
    (sweep,) = read_scans(folder, noise=0.02).sweeps
    turns, places = pose(np.broadcast_to(seconds, len(POINTS)))
    np.testing.assert_allclose(sweep.points, turns.apply(POINTS) + places, rtol=0, atol=1e-3)
    assert np.linalg.norm(sweep.origins[sweep.origin_of] - places, axis=1).max() <= 0.0201
    assert len(sweep.origins) <= 26


@pytest.mark.parametrize(
    ("name", "stored", "seconds"),
    [
        ("time", np.float32(TIMES), TIMES),
        ("t", np.uint32(TIMES * 1e9), TIMES),
        ("offset_time", np.uint32(TIMES * 1e6), TIMES),
        ("timestamp", STAMP + TIMES, TIMES),
        ("timestamp", (STAMP + TIMES) * 1e9, TIMES),
        ("time", np.float32(TIMES - 0.1), TIMES - 0.1),
        ("intensity", np.float32(TIMES), 0),
    ],
)
def test_point_times_in_any_name_unit_and_clock(folder, name, stored, seconds):
    write_pcd(folder / f"{STAMP}.pcd", POINTS, **{name: stored})
    assert_beams(folder, seconds)


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_no_returns_and_padding_are_dropped_in_every_encoding(folder, encoding):
    organised = np.insert(POINTS, [5, 5, 900], np.float32([[np.nan] * 3, [0] * 3, [np.nan, 1, 1]]), axis=0)
    times = np.insert(np.float32(TIMES), [5, 5, 900], 0)
    write_pcd(folder / f"{STAMP}.pcd", organised, encoding, _=np.zeros(len(times), np.uint8), time=times)
    assert_beams(folder, TIMES)


@pytest.mark.parametrize("suffix", ["ply", "bin", "las", "laz"])
def test_other_formats(folder, suffix):
    path = folder / f"{int(STAMP * 10) * 10**8}.{suffix}"  # named in nanoseconds
    if suffix == "ply":
        trimesh.PointCloud(POINTS).export(path)
    elif suffix == "bin":
        np.pad(POINTS, ((0, 0), (0, 1))).tofile(path)
    else:
        las = laspy.create(point_format=1)
        las.header.scales = [1e-4] * 3
        las.x, las.y, las.z, las.gps_time = *POINTS.T, STAMP + TIMES
        las.write(path)
    assert_beams(folder, TIMES if suffix.startswith("la") else 0)


def test_e57_stations_keep_their_poses(tmp_path):
    turns, places = pose([0.3, 0.9])
    with pye57.E57(str(tmp_path / "survey.e57"), mode="w") as file:
        for turn, place in zip(turns.as_quat(scalar_first=True), places, strict=True):
            columns = {f"cartesian{axis}": np.float64(values) for axis, values in zip("XYZ", POINTS.T, strict=True)}
            file.write_scan_raw(columns, rotation=turn, translation=place)
    scans = read_scans(tmp_path)
    assert scans.has_origins
    for k, sweep in enumerate(scans.sweeps):
        np.testing.assert_allclose(sweep.origins, places[[k]], rtol=0, atol=1e-6)
        np.testing.assert_allclose(sweep.points, turns[k].apply(POINTS) + places[k], rtol=0, atol=1e-3)


def test_a_text_pcd_with_stray_spaces(folder):
    write_pcd(path := folder / f"{STAMP}.pcd", POINTS, Encoding.ASCII)
    path.write_bytes(path.read_bytes().replace(b"\n", b" \r\n") + b"  \n")
    assert_beams(folder, 0)


def test_a_merged_cloud_has_no_origins_and_says_so(tmp_path):
    write_pcd(tmp_path / "map.pcd", POINTS + START)
    scans = read_scans(tmp_path)
    assert not scans.has_origins
    assert "free space is unknown" in scans.notes[0]
    np.testing.assert_allclose(scans.sweeps[0].points, POINTS + START, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: t.replace("\n", "\r\n"),
        lambda t: "\ufeff" + t,
        lambda t: t.replace(" ", ", "),
        lambda t: "# poses\n\n" + t.replace(" ", "\t"),
    ],
)
def test_a_trajectory_as_people_save_it(folder, edit):
    write_pcd(folder / f"{STAMP}.pcd", POINTS)
    (folder / "trajectory.txt").write_bytes(edit((folder / "trajectory.txt").read_text()).encode())
    assert_beams(folder, 0)


def test_a_scan_outside_the_trajectory_is_refused_with_the_cause(folder):
    write_pcd(folder / f"{STAMP + 3}.pcd", POINTS)
    with pytest.raises(InputError, match=r"1700000003\.5\.pcd.* 2\.000 s outside the trajectory"):
        read_scans(folder)


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_a_truncated_scan_is_named(folder, encoding):
    write_pcd(path := folder / f"{STAMP}.pcd", POINTS, encoding)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=path.name):
        read_scans(folder)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("opencalib/calib.pcd", 85546),
        ("e57/pumpAVisualReferenceImage.e57", 155201),
        ("pdal/1.2-with-color.las", 1065),
        ("pdal/1.2-with-color.copc.laz", 1065),
    ],
)
def test_files_from_other_tools(shared_data, name, count):
    assert read_cloud(shared_data / "formats/points" / name).shape == (count, 3)
