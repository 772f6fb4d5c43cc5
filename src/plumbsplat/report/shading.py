"""A picture of a mesh in plain grey, which shows its shape with no colours to hide behind."""

import numpy as np
from PIL import Image

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh import Mesh
from plumbsplat.report.palette import to_bytes
from plumbsplat.sensors import Camera
from plumbsplat.texture.atlas import whole_numbers

_LAMP = np.array([0.35, 0.6, 0.72])  # in the camera's frame, shining from above its left shoulder
_EMPTY = 0.62, 0.76, 0.92
_OVERSAMPLING = 2
_FACES_AT_ONCE = 1 << 14


def shade_mesh(mesh: Mesh, camera: Camera) -> np.ndarray:
    """Draw colours (H, W, 3) through a pinhole camera. Where there is no surface they are pale blue."""
    lens, camera = camera.lens.with_longer_side(_OVERSAMPLING * camera.lens.width), camera.about(mesh.origin)
    local = (mesh.vertices - camera.position) @ camera.rotation
    pixel_from_camera = np.array([[lens.fx, 0, lens.cx - 0.5], [0, lens.fy, lens.cy - 0.5], [0, 0, 1]])
    seen = nearest_faces(local @ pixel_from_camera.T, mesh.faces, lens.width, lens.height)
    faces, inverse = np.unique(seen, return_inverse=True)
    a, b, c = local[mesh.faces[faces].T]
    normals = np.cross(b - a, c - a)
    normals = (normals / (lengths(normals)[:, None] + 1e-300)).astype(np.float32).take(inverse, axis=0)
    facing = np.abs(np.einsum("hwi,hwi->hw", normals, lens.rays()[0]))  # this shades across planes, too
    greys = 0.12 + 0.45 * np.abs(normals @ _LAMP) + 0.43 * facing
    colours = to_bytes(np.where(seen[..., None] < 0, _EMPTY, greys[..., None]))
    return np.asarray(Image.fromarray(colours).reduce(_OVERSAMPLING)) / np.float32(255)


def nearest_faces(vertices: np.ndarray, faces: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the face (H, W) that each pixel sees, or -1. A vertex is (xz, yz, z) for a pixel's x and y.

    Pixels are tested against the planes through the eye and each edge, so faces that pass the eye need no clipping.
    """
    xz, yz, z = vertices.T
    outside = np.packbits([z <= 0, xz < 0, yz < 0, xz > width * z, yz > height * z], axis=0)[0]
    candidates = np.flatnonzero(np.bitwise_and.reduce(outside[faces.T]) == 0)
    best = np.zeros(height * width, np.int64)  # 1 / z as a float's bits, above 1 + the face
    for first in range(0, len(candidates), _FACES_AT_ONCE):
        chosen = candidates[first : first + _FACES_AT_ONCE]
        corners = vertices[faces[chosen].T]
        with np.errstate(all="ignore"):
            edges = np.cross(corners[[1, 2, 0]], corners[[2, 0, 1]])
            edges = np.nan_to_num(edges / np.vecdot(edges[0], corners[0])[:, None], posinf=0, neginf=0)
            ys = np.where((corners[..., 2] > 0).all(axis=0), corners[..., 1] / corners[..., 2], [[0], [0], [height]])
            owners, rows = whole_numbers(ys.min(axis=0).clip(0, height), ys.max(axis=0).clip(-1, height - 1))
            slopes, offsets = edges[:, owners, 0], edges[:, owners, 1] * rows + edges[:, owners, 2]
            limits = np.nan_to_num(-offsets / (slopes + 0.0))
        left, right = np.where(slopes >= 0, limits, 0).max(axis=0), np.where(slopes < 0, limits, width).min(axis=0)
        spans, columns = whole_numbers(left.clip(0, width), right.clip(-1, width - 1))
        nearness = (slopes.sum(axis=0)[spans] * columns + offsets.sum(axis=0)[spans]).astype(np.float32)
        keys = nearness.view(np.int32).astype(np.int64) << 32 | 1 + chosen[owners[spans]]
        np.maximum.at(best, rows[spans] * width + columns, np.where(nearness > 0, keys, 0))
    return ((best & 0xFFFFFFFF) - 1).reshape(height, width)
