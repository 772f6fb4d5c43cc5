import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from plumbsplat.demo import demo_cameras, make_world
from plumbsplat.demo.geometry import Geometry, Solid
from plumbsplat.demo.shapes import SHAPES
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera, make_lens

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def world():
    return make_world()


def cast_at_triangles(mesh, origin, directions):
    """Distances and normals of the first front faces, by solving for each ray in each triangle's corners."""
    normals = mesh.face_normals
    facing = np.vecdot(normals, mesh.triangles[:, 0] - origin) < -1e-9
    weights = np.linalg.inv((mesh.triangles[facing] - origin).mT) @ directions.T
    distances = np.where((weights >= 0).all(axis=1), 1 / weights.sum(axis=1), np.inf)
    return distances.min(axis=0), normals[facing][distances.argmin(axis=0)]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: f"{type(shape).__name__}{getattr(shape, 'foot', '')}")
@settings(max_examples=8, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32))
def test_each_shape_agrees_with_its_mesh(shape, seed):
    rng, pose = np.random.default_rng(seed), np.eye(4)
    pose[:3] = np.column_stack([Rotation.random(None, rng).as_matrix() * rng.uniform(0.5, 1, 3), rng.normal(size=3)])
    geometry = Geometry([Solid(shape, pose, "plaster", (1, 1, 1))])
    mesh = geometry.mesh()
    origin = pose[:3, 3] + Rotation.random(None, rng).apply([0, 0, 4])
    directions = pose[:3, 3] + rng.uniform(-0.7, 0.7, (300, 3)) - origin

    distances, solids = geometry.cast(origin[:, None], directions.T)
    expected, expected_normals = cast_at_triangles(mesh, origin, directions)
    assert mesh.is_volume
    assert np.isclose(distances, expected, rtol=0.01).mean() > 0.96  # facets differ from curves at the outline
    hit = np.isfinite(distances + expected)
    normals = geometry.normals((origin + distances[hit, None] * directions[hit]).T, solids[hit])
    assert (np.vecdot(normals.T, expected_normals[hit]) > 0.97).mean() > 0.95
    assert_allclose(geometry.voxels(0.08)[0].sum() * 0.08**3, mesh.volume, rtol=0.05)


@pytest.mark.parametrize("time", [0, 13])
def test_casting_agrees_with_the_mesh(world, time):
    origin, directions = world.world_from_rig(time)[:3, 3], np.random.default_rng(0).normal(size=(4, 25, 3))
    mesh = world.mesh()
    expected = [cast_at_triangles(mesh, origin, batch)[0] for batch in directions]
    assert np.isclose(world.cast(origin, directions), expected, rtol=0.002).mean() >= 0.98


def test_the_tree_loses_no_hit(world):
    rng, geometry = np.random.default_rng(0), world._geometry
    origins, directions = rng.uniform(-8, 8, (3, 2000)), rng.normal(size=(3, 2000))
    one_by_one = [Geometry([solid]).cast(origins, directions)[0] for solid in geometry.solids]
    assert_allclose(geometry.cast(origins, directions)[0], np.min(one_by_one, axis=0), rtol=1e-3)


def test_rays_along_the_axes(world):
    distances = world.cast([3, -2, 2.9], [[0, 0, -1], [0, 0, -2], [0, 0, 1], [-1, 0, 0]])
    assert_allclose(distances, [2.9, 1.45, np.inf, 10.2], rtol=1e-6)
    assert world.cast([0, 0, 9], np.empty((0, 3))).shape == (0,)


@pytest.mark.parametrize("courts", [1, 3])
def test_the_walk_is_a_smooth_loop_that_touches_nothing(courts):
    world = make_world(courts=courts)
    poses = world.world_from_rig(np.arange(-1, world.duration + 1, 0.1))
    places, turns = poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3])
    assert_allclose(world.world_from_rig(1.5), world.world_from_rig(1.5 + world.duration), atol=1e-9)
    assert np.linalg.norm(np.diff(places, 2, axis=0), axis=1).max() < 0.02
    assert (turns[1:] * turns[:-1].inv()).magnitude().max() < 0.15
    assert np.ptp(places[:, 2]) > 0.5
    assert np.ptp(places[:, 0]) > 14.4 * courts - 5
    assert world.cast(places[:, None], Rotation.random(100, np.random.default_rng(0)).apply([0, 0, 1])).min() > 0.5


def test_samples_lie_on_surfaces_in_every_court():
    world = make_world(courts=2)
    points, normals, colours = world.sample_surface(3000, 1)
    assert points.shape == normals.shape == colours.shape == (3000, 3)
    assert_allclose(np.linalg.norm(normals, axis=1), 1, rtol=1e-5)
    assert np.isclose(world.cast(points + 0.005 * normals, -normals), 0.005, atol=1e-4).mean() > 0.99
    assert 0.4 < (points[:, 0] > 7.2).mean() < 0.6
    np.testing.assert_array_equal(world.sample_surface(3000, 1)[0], points)


def test_photos_show_the_samples_colours(world):
    lens = make_lens("PINHOLE", 300, 200, [400, 400, 150, 100])
    camera = Camera("narrow", lens, demo_cameras(world)[0].world_from_camera)
    targets = world.sample_surface(3000, 0)[0]
    targets = targets[camera.sees(targets)[1]]
    points, _, colours = world.observe(np.broadcast_to(camera.position, targets.shape), targets)
    columns, rows = camera.sees(points)[0].astype(int).T
    shown = world.photograph(camera)[rows, columns]
    assert np.corrcoef(shown.ravel(), colours.ravel())[0, 1] > 0.9


def test_a_photo_resembles_a_larger_one_scaled_down(world):
    small, large = (demo_cameras(world, size=size)[0] for size in (80, 240))
    photo, valid = world.photograph(small), small.lens.rays()[1]
    shrunk = (world.photograph(large) ** 2.2).reshape(80, 3, 80, 3, 3).mean(axis=(1, 3)) ** (1 / 2.2)
    assert np.abs(photo - shrunk)[valid].mean() < 0.02
    assert (photo.any(axis=2) == valid).all()


def test_a_photo_of_only_sky(world):
    pose = np.eye(4)
    pose[2, 3] = 20
    photo = world.photograph(Camera("up", make_lens("PINHOLE", 8, 6, [8, 8, 4, 3]), pose))
    assert (photo[..., 2] > photo[..., 0]).all()


def test_impossible_sizes_are_refused(world):
    with pytest.raises(InputError, match="0 courts"):
        make_world(courts=0)
    with pytest.raises(InputError, match="0 stops"):
        demo_cameras(world, stops=0)
