"""Meshes of splats that are laid on known surfaces."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scenes import LENSES, discs
from scipy.spatial import KDTree

from plumbsplat import Camera, Scene, Splats
from plumbsplat.capture import CameraFile
from plumbsplat.mesh.stations import Station

PANORAMA = LENSES["panorama"].resized(600, 300)


def camera_at(position, lens=PANORAMA):
    pose = np.eye(4)
    pose[:3, 3] = position
    return Camera(f"{position}.png", lens, pose)


def ball(centre, radius, colour, count=2500):
    k = np.arange(count) + 0.5
    z, turn = 1 - 2 * k / count, 2.399963 * k
    normals = np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])
    return discs(centre + radius * normals, normals, 2.6 * radius / count**0.5, colour=colour)


def test_a_small_ball_close_to_the_cameras_under_an_open_sky_is_all_that_is_meshed():
    cameras = tuple(camera_at(0.15 * axis) for axis in np.concatenate([np.eye(3), -np.eye(3)]))
    mesh = Scene(ball(np.zeros(3), 0.05, [0.9, 0.2, 0.1]), views=CameraFile(cameras)).mesh()
    read = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    np.testing.assert_allclose(np.linalg.norm(mesh.vertices, axis=1), 0.05, atol=0.002)
    assert read.is_watertight
    assert abs(read.volume / (4 / 3 * np.pi * 0.05**3) - 1) < 0.06
    assert np.abs(mesh.colours - np.array([230, 51, 26])).max() <= 3


def test_a_room_faces_inwards_and_keeps_map_coordinates(tmp_path):
    origin = np.array([500_000.0, 4_500_000.0, 100.0])
    splats = replace(ball(np.zeros(3), 2.0, [0.5, 0.5, 0.5]), origin=origin)
    Scene(splats, views=CameraFile((camera_at(origin + 0.3),))).mesh().save(tmp_path / "mesh.ply")
    read = trimesh.load(tmp_path / "mesh.ply", process=False)
    assert b"comment plumbsplat origin 500000.0 4500000.0 100.0\n" in (tmp_path / "mesh.ply").read_bytes()
    assert abs(read.volume / (4 / 3 * np.pi * 2**3) + 1) < 0.05


def test_a_scanner_carves_the_side_that_no_camera_saw():
    scene = Scene(ball(np.zeros(3), 0.5, [0.5, 0.5, 0.5]), views=CameraFile((camera_at(np.array([2.0, 0, 0])),)))

    def has_far_side(scene):
        mesh = scene.mesh()
        read = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
        return trimesh.proximity.closest_point_naive(read, [[-0.5, 0, 0]])[1][0] < 0.01

    assert not has_far_side(scene)
    assert has_far_side(replace(scene, stations=(Station(np.array([-2.0, 0, 0]), np.full((90, 180), 3.0)),)))


def sheet(corner, across, along, spacing=0.03):
    """Points on a parallelogram, and its normal."""
    u, v = np.meshgrid(*(np.linspace(0, 1, round(np.linalg.norm(side) / spacing)) for side in (across, along)))
    return corner + np.outer(u, across) + np.outer(v, along), np.cross(across, along) / np.linalg.norm(
        np.cross(across, along)
    )


def corner_of_a_room(scale=1.0, *, bias=0.0):
    """A floor at z = 0 with a small hole, a wall at x = 1, and a pole 2 cm thick. The first two are 4 mm rough."""
    rng = np.random.default_rng(0)
    floor, wall = sheet([-1, -1, 0], [2, 0, 0], [0, 2, 0]), sheet([1, -1, 0], [0, 0, 1.2], [0, 2, 0])
    floor = floor[0][np.linalg.norm(floor[0] - [-0.3, 0.5, 0], axis=1) > 0.06], floor[1]
    parts = [
        discs(scale * (points + rng.normal(bias, 0.004, (len(points), 1)) * normal), normal, scale * 0.022)
        for points, normal in (floor, wall)
    ]
    turns = 2.4 * np.arange(1500)
    outwards = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
    parts.append(
        discs(
            scale * ([0.4, 0, 0] + 0.01 * outwards + np.outer(turns / turns[-1], [0, 0, 0.8])), outwards, scale * 0.005
        )
    )
    eyes = [[-0.8, -0.7, 1.0], [-0.9, 0, 0.8], [-0.7, 0.8, 0.9], [0.1, 0.9, 1.1], [0.2, -0.9, 0.7]]
    return Scene(Splats.joined(parts), views=CameraFile(tuple(camera_at(scale * np.array(eye)) for eye in eyes)))


def distances(mesh, points):
    samples = trimesh.sample.sample_surface(trimesh.Trimesh(mesh.vertices, mesh.faces), 300_000, seed=0)[0]
    return KDTree(samples).query(points)[0]


def test_rough_planes_come_out_flat_and_light_with_no_hole_and_a_thin_pole_is_kept():
    scale = 300
    mesh = corner_of_a_room(scale).mesh()
    mesh = replace(mesh, vertices=mesh.vertices / scale)
    read = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    on_planes = np.maximum(read.face_normals[:, 2], -read.face_normals[:, 0]) > np.cos(np.radians(3))
    assert np.average(on_planes, weights=read.area_faces) > 0.85
    assert len(mesh.faces) < 8000
    assert read.area == pytest.approx(2 * 2 + 2 * 1.2, rel=0.12)  # with no back, which nothing saw
    assert distances(mesh, np.linspace([0.4, 0, 0.05], [0.4, 0, 0.75])).max() < 0.02
    borders = read.edges[trimesh.grouping.group_rows(read.edges_sorted, require_count=1)]
    assert np.linalg.norm(mesh.vertices[borders] - [-0.3, 0.5, 0], axis=2).min() > 0.3


def test_noisy_returns_take_out_the_splats_bias():
    scene, rng = corner_of_a_room(bias=0.015), np.random.default_rng(1)
    returns = rng.uniform([-1, -1, 0], [1, 1, 0], (20_000, 3)) + rng.normal(0, 0.02, (20_000, 3))

    def floor_height(scene):
        x, y, z = scene.mesh().vertices.T
        return np.median(z[(np.abs(x) < 0.8) & (np.abs(y) < 0.8) & (np.hypot(x - 0.4, y) > 0.1)])

    assert floor_height(scene) > 0.012
    assert abs(floor_height(replace(scene, returns=returns))) < 0.002


def test_splats_that_stop_no_ray_give_an_empty_mesh():
    faint = discs(np.eye(3), np.eye(3), 0.1, opacity_logit=-3)
    for splats in (faint, faint.take(slice(0))):
        mesh = Scene(splats, views=CameraFile((camera_at(np.zeros(3)),)), returns=np.eye(3)).mesh()
        assert (mesh.vertices.shape, mesh.faces.shape, mesh.colours.shape) == ((0, 3),) * 3
