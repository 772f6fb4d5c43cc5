"""The octree, its contour and decimation, on fields with known surfaces."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from plumbsplat.mesh.contour import contour
from plumbsplat.mesh.decimation import decimated
from plumbsplat.mesh.octree import Cube, Octree, grow_octree
from plumbsplat.mesh.planes import flattened
from plumbsplat.mesh.surface import Surface
from plumbsplat.mesh.trimming import trimmed

CUBE = Cube(np.array([0.1, -0.2, 0.3]), 8.0)


def tree_round(points, widths):
    return grow_octree(CUBE, CUBE.encode(points), widths, fewest=1, share=0)


def random_tree(rng):
    return tree_round(rng.uniform(-1, 1, (30, 3)), np.exp(rng.uniform(-3.5, -1, 30)))


def as_surface(vertices, faces, pixel):
    count = len(vertices)
    colours, pixels = np.zeros((count, 3), np.uint8), np.full(count, pixel, np.float32)
    return Surface(np.int32(faces), np.float32(vertices), colours, pixels, np.arange(count))


def assert_manifold(faces):
    """No edge is run along twice in one direction, and the faces round each vertex form one fan."""
    sides = [(a, b, c) for face in faces.tolist() for a, b, c in (face, face[1:] + face[:1], face[2:] + face[:2])]
    following = {(a, b): c for a, b, c in sides}
    assert len(following) == len(sides)
    fans = 0
    for a, b in sorted(following, key=lambda edge: edge[::-1] in following):  # open fans, from their starts, go first
        fans += (a, b) in following
        while (a, b) in following:
            b = following.pop((a, b))
    assert fans == len(np.unique(faces))


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_leaves_fill_the_cube_and_hold_the_points_that_they_are_found_for(seed):
    rng = np.random.default_rng(seed)
    first, second, points = random_tree(rng), random_tree(rng), rng.uniform(-1.5, 1.5, (500, 3))
    pruned = first.pruned(lambda centres, widths: centres[:, 0] - widths / 2 < 0)
    assert len(pruned.codes) < len(first.codes)
    widths = []
    for tree in (first, second, Octree(CUBE, np.union1d(first.codes, second.codes)), pruned):
        found = tree.find(CUBE.encode(points))
        assert np.sum(np.float64(tree.widths) ** 3) == pytest.approx(16**3)
        assert (np.abs(tree.centres[found] - points).max(axis=1) <= tree.widths[found] / 2 + 1e-6).all()
        widths.append(tree.widths[found])
    np.testing.assert_array_equal(widths[2], np.minimum(widths[0], widths[1]))
    np.testing.assert_array_equal(widths[3][points[:, 0] < 0], widths[0][points[:, 0] < 0])


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0.2, 0.8))
def test_any_solid_leaves_give_a_closed_manifold_that_trimming_and_decimation_keep(seed, share):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng)
    leaves, faces = contour(tree, (rng.random(len(tree.codes)) < share) | (np.abs(tree.centres).max(axis=1) > 1))
    surface = as_surface(tree.centres[leaves].mean(axis=1), faces, 0.01)
    assert trimesh.Trimesh(surface.vertices, faces, process=False).is_watertight
    assert_manifold(faces)
    cut = trimmed(surface, surface.vertices[:, 0] + rng.normal(0, 0.2, len(leaves)) < 0)
    assert 0.2 < len(cut.faces) / len(faces) < 0.8
    assert_manifold(cut.faces)
    light = decimated(as_surface(cut.vertices, cut.faces, 1.0), np.zeros(len(cut.vertices), bool))
    assert len(light.faces) < 0.7 * len(cut.faces)
    assert_manifold(light.faces)


def test_a_ball_in_leaves_of_many_sizes_is_round_and_faces_outwards():
    points = trimesh.creation.icosphere(4).vertices
    tree = tree_round(points, 0.08 * 2 ** (1.2 * points[:, 2]))
    leaves, faces = contour(tree, np.linalg.norm(tree.centres, axis=1) > 1)
    mesh = trimesh.Trimesh(tree.centres[leaves].mean(axis=1), faces, process=False)
    assert len(np.unique(tree.levels[leaves])) >= 3
    assert (mesh.is_watertight, mesh.euler_number) == (True, 2)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi, rel=0.04)


def test_decimation_keeps_a_boxs_creases_and_its_locked_vertices():
    box = trimesh.creation.box([1, 1, 1]).subdivide().subdivide().subdivide().subdivide().subdivide()
    locked = np.arange(len(box.vertices)) % 500 == 0
    light = decimated(as_surface(box.vertices, box.faces, 0.01), locked)
    mesh = trimesh.Trimesh(light.vertices, light.faces, process=False)
    assert len(light.faces) < len(box.faces) / 15
    assert (mesh.volume, mesh.area) == pytest.approx((1, 6))
    assert set(np.flatnonzero(locked)) <= set(light.names)


def test_flattening_takes_the_noise_and_the_bevels_off_a_box():
    box = trimesh.creation.box([1, 1, 1]).subdivide_to_size(0.025)
    inner = box.vertices.clip(-0.475, 0.475)
    outwards = trimesh.unitize(box.vertices - inner)
    rough = inner + (0.025 + np.random.default_rng(0).normal(0, 0.001, (len(inner), 1))) * outwards
    flat = flattened(as_surface(rough, box.faces, 0.005)).vertices
    on_creases = np.sort(np.abs(box.vertices))[:, 1] == 0.5
    before, after = (0.5 - np.sort(np.abs(each)) for each in (rough, flat))
    assert np.median(np.abs(after[:, 2])) < 0.3 * np.median(np.abs(before[:, 2]))
    assert np.median(after[on_creases, 1]) < 0.3 * np.median(before[on_creases, 1])
