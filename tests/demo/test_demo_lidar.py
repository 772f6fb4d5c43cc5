import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation, Slerp

from plumbsplat.demo import make_capture, make_world, scan


@pytest.fixture(scope="module")
def world():
    return make_world()


def read_sweep(path):
    header, body = path.read_bytes().split(b"DATA binary\n")
    table = np.frombuffer(body, "<f4").reshape(-1, 4).astype(float)
    assert f"POINTS {len(table)}\n".encode() in header
    return table[:, :3], float(path.stem) + table[:, 3]


def test_the_files_put_returns_on_the_surface_with_2_cm_of_noise(tmp_path):
    world = make_capture(tmp_path, size=48, stops=3)
    poses, paths = np.loadtxt(tmp_path / "lidar/trajectory.txt"), sorted(tmp_path.glob("lidar/*.pcd"))
    assert [path.stem for path in paths] == sorted(path.stem for path in tmp_path.glob("images/front/*"))
    points, times = map(np.concatenate, zip(*map(read_sweep, paths), strict=True))
    origins = np.column_stack([np.interp(times, poses[:, 0], axis) for axis in poses[:, 1:4].T])
    offsets = Slerp(poses[:, 0], Rotation.from_quat(poses[:, 4:]))(times).apply(points)
    errors = (1 - world.cast(origins, offsets)) * np.linalg.norm(offsets, axis=1)
    assert (np.abs(errors) < 0.08).mean() > 0.998
    assert errors[np.abs(errors) < 0.08].std() == pytest.approx(0.02, rel=0.05)

    surface = np.asarray(trimesh.load(tmp_path / "truth/surface.ply").vertices)
    assert_allclose(surface, world.sample_surface(len(surface))[0])


def test_a_sweep_moves_and_misses_the_sky_and_what_is_overhead(world):
    sweep = scan(world, 5.0, beams=16, columns=100, noise=0)
    ranges = np.linalg.norm(sweep.points, axis=1)
    assert 1200 < len(ranges) < 1600
    assert 0.07 < np.linalg.norm(sweep.origins[-1] - sweep.origins[0]) < 0.13
    assert np.degrees(np.arcsin(np.abs(sweep.points[:, 2] / ranges).max())) == pytest.approx(25, abs=1e-3)
    assert_allclose(np.linalg.norm(sweep.ends - sweep.origins, axis=1), ranges, rtol=1e-6)
    assert np.isclose(world.cast(sweep.origins, sweep.ends - sweep.origins), 1, atol=1e-3).mean() > 0.998


def test_a_new_capture_leaves_nothing_of_an_earlier_one(tmp_path):
    make_capture(tmp_path / "used", size=16, stops=3)
    for folder in ("used", "fresh"):
        make_capture(tmp_path / folder, size=16, stops=2, lidar=False)
    used, fresh = ({path.relative_to(top) for path in top.rglob("*")} for top in tmp_path.iterdir())
    assert used == fresh
    assert not (tmp_path / "used/lidar").exists()
