"""Meshes of splats that are laid on known surfaces."""

from dataclasses import replace

import numpy as np
import trimesh
from scenes import LENSES, discs

from plumbsplat import Camera, Scene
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
