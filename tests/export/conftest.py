"""A run to export: a floor and a wall with a doorway, stored tilted, in other units and at map coordinates."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scenes import discs
from scipy.spatial.transform import Rotation

from plumbsplat import Camera, Mesh, Scene, make_lens
from plumbsplat.capture import CameraFile
from plumbsplat.placement import store_placement
from plumbsplat.splats import transformed

TILT = Rotation.from_rotvec([0.5, -0.3, 0]).as_matrix()  # about a level axis, so standing it up keeps its heading
METRES_PER_UNIT = 2.5
ORIGIN = np.array([500_000.0, 4_500_000, 100])


@dataclass
class Rooms:
    folder: Path
    scene: Scene
    mesh: Mesh
    """Upright and in metres: the floor is z = 0, and the doorway is in x = 0, between y = -0.5 and 0.5."""
    linear: np.ndarray
    """(3, 3): from there to the scene's frame, about its origin."""


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    rng = np.random.default_rng(0)
    floor = trimesh.Trimesh([[-2, -1.5, 0], [2, -1.5, 0], [2, 1.5, 0], [-2, 1.5, 0]], [[0, 1, 2], [0, 2, 3]])
    solids = [[-0.06, -1.5, 0, 0.06, -0.5, 1.6], [-0.06, 0.5, 0, 0.06, 1.5, 1.6], [-0.06, -0.5, 1.3, 0.06, 0.5, 1.6]]
    solids += [[1, 0.7, 0.6, 1.8, 1.3, 0.64], [0, 0, 0.5, 0.04, 0.04, 0.54]]  # a table top, and a floater
    parts = [trimesh.creation.box(bounds=np.reshape(bounds, (2, 3))) for bounds in solids]
    shape = trimesh.util.concatenate([floor.subdivide(iterations=6), *(part.subdivide(iterations=3) for part in parts)])
    vertices = shape.vertices + rng.normal(0, 0.002, shape.vertices.shape)
    colours = np.uint8(128 + 100 * np.sin(2 * vertices))
    mesh = Mesh(np.float32(vertices), np.array(shape.faces), colours, np.zeros(3))

    points, faces = trimesh.sample.sample_surface(shape, 3000, seed=0)
    splats = discs(points, shape.face_normals[faces], 0.08, opacity_logit=1.0)
    splats.harmonics[:, 0] = np.sin(2 * points)
    splats.harmonics[:, 1:] = rng.normal(0, 0.1, (15, 3))
    linear = TILT / METRES_PER_UNIT
    cameras = []
    for x in (-1.7, 0.2, 1.5):
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = TILT @ [[0, 0, 1], [-1, 0, 0], [0, -1, 0]], linear @ [x, 0, 0.9] + ORIGIN
        cameras.append(Camera(f"{len(cameras)}.png", make_lens("PINHOLE", 160, 120, [80, 80, 80, 60]), pose))
    scene = Scene(replace(transformed(splats, linear), origin=ORIGIN), views=CameraFile(tuple(cameras)))
    scene.save(folder := tmp_path_factory.mktemp("rooms") / "<img src=x onerror='1'> & é")
    replace(mesh, vertices=np.float32(vertices @ linear.T), origin=ORIGIN).save(folder / "mesh.ply")
    store_placement(folder, metres_per_unit=METRES_PER_UNIT, up=TILT[:, 2])
    return Rooms(folder, scene, mesh, linear)
