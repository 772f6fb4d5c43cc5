"""Delaunay blocks and marching tetrahedra, on fields with known surfaces."""

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import Delaunay

from plumbsplat.mesh.delaunay import EDGES, crossing_tetrahedra
from plumbsplat.mesh.marching import bisect, march


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([100, 700]))
def test_blocks_give_exactly_the_whole_triangulation(seed, block_size):
    rng = np.random.default_rng(seed)
    points = np.float32(rng.normal(size=(2500, 3)) * [1, 1, rng.choice([0.02, 1])])
    reaches, empty = np.exp(rng.normal(-1.8, 0.8, 2500)), rng.random(2500) < 0.5
    whole = Delaunay(points).simplices
    ends = whole[:, EDGES]
    short = (
        np.linalg.norm(np.diff(np.float64(points)[ends], axis=2)[:, :, 0], axis=2) <= reaches[ends].sum(axis=2)
    ).all(axis=1)
    expected = whole[short & empty[whole].any(axis=1) & ~empty[whole].all(axis=1)]
    found = crossing_tetrahedra(points, reaches, empty, threads=2, block_size=block_size)
    assert len(expected) > 1000
    assert sorted(np.sort(found).tolist()) == sorted(np.sort(expected).tolist())


def test_a_ball_comes_out_closed_round_and_facing_outwards():
    points = np.float32(np.random.default_rng(0).uniform(-1.5, 1.5, (20_000, 3)))

    def is_empty(points):
        return np.linalg.norm(points, axis=1) > 1

    tetrahedra = crossing_tetrahedra(points, np.full(len(points), 0.3), is_empty(points), threads=2, block_size=3000)
    edges, faces = march(tetrahedra, is_empty(points))
    vertices = bisect(
        *points[edges.T], np.full(len(edges), 1e-3), [lambda points: np.linalg.norm(points, axis=1) > 1.02, is_empty]
    )
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    assert mesh.is_watertight
    assert mesh.is_winding_consistent
    assert mesh.volume == pytest.approx(4 / 3 * np.pi, rel=0.02)
    np.testing.assert_allclose(np.linalg.norm(vertices, axis=1), 1, atol=1.1e-3)
