"""Draw a demo run's mesh in grey, with its triangles on the right.

pip install point-cloud-utils
plumbsplat demo --out demo --size 384 --steps 900
python docs/images/mesh.py demo
"""

import sys
from pathlib import Path

import numpy as np
import point_cloud_utils as pcu
from PIL import Image
from scipy.spatial.transform import Rotation

import plumbsplat
from plumbsplat import simulate
from plumbsplat.mesh.surface import area_vectors, unit

WIDTH, HEIGHT, EYE = 2800, 1200, np.array([-5.6, -1.2, 1.6])

mesh = plumbsplat.Mesh.read(Path(sys.argv[1]) / "mesh.ply")
rotation = Rotation.from_euler("ZY", [24, 0], degrees=True).as_matrix() @ simulate.BODY_FROM_CAMERA[:3, :3]
rays = simulate.choose_lens("pinhole", size=(WIDTH, HEIGHT), degrees=92).rays()[0].reshape(-1, 3) @ rotation.T
met = pcu.ray_mesh_intersection(np.float64(mesh.vertices), np.int32(mesh.faces), EYE - mesh.origin, rays)[0]
faces = met.reshape(HEIGHT, WIDTH)

grey = 0.58 + 0.36 * (unit(area_vectors(mesh.vertices, mesh.faces)) @ unit(np.array([-0.35, 0.7, 0.6])))[faces]
on_edge = (faces != np.roll(faces, 1, axis=0)) | (faces != np.roll(faces, 1, axis=1))
grey[on_edge & (np.arange(WIDTH) > 0.68 * WIDTH)] *= 0.55
picture = np.where(faces[..., None] < 0, [0.08, 0.09, 0.11], grey[..., None])
Image.fromarray(np.uint8(255 * picture)).reduce(2).save(Path(__file__).with_name("mesh.jpg"), quality=84, optimize=True)
