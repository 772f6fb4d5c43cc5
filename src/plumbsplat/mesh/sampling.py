"""How finely the surface is sampled: by the pixel at its outlines and bends, and coarsely where it is flat."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.mesh.depths import DepthMap, lens_rays
from plumbsplat.mesh.octree import Cube, Octree, grow_octree
from plumbsplat.points import random_subset

_STRIDE = 2
_FINEST, _COARSEST = 1.0, 5.0
"""The widths of leaves, in pixels."""
_GAP, _NOISES, _STEP = 4.0, 6.0, 2
_BEND = 2.5
"""In pixels: a surface that leaves its tangent by more is not flat."""
_FEWEST, _SHARE = 3, 0.3


_HORIZON = 300
"""The mesh ends at this multiple of the Gaussians' median distance from their nearest camera."""


def cube_round(positions: np.ndarray, eyes: np.ndarray) -> Cube:
    """Give the space to mesh, from the positions of the Gaussians (N, 3) and of the views (E, 3)."""
    centre = np.median(eyes, axis=0)
    usual = np.median(KDTree(eyes).query(random_subset(positions, 10_000))[0]) if len(positions) else 1
    return Cube(centre, float(np.abs(eyes - centre).max() + _HORIZON * usual))


def octree_for(maps: Sequence[DepthMap], cube: Cube) -> Octree:
    codes, widths = map(np.concatenate, zip(*(_samples(view, cube) for view in maps), strict=True))
    return grow_octree(cube, codes, widths, fewest=_FEWEST, share=_SHARE)


def _samples(view: DepthMap, cube: Cube) -> tuple[np.ndarray, np.ndarray]:
    """Give the codes of some of the points where a view's rays stop, and the leaves' widths that they want."""
    camera, some = view.camera, np.s_[::_STRIDE, ::_STRIDE]
    depth = view.depth[some]
    met = (depth > 0) & (depth < np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        nearness = np.where(depth > 0, 1 / depth, np.nan)
        gaps, bends = (values[met] for values in _relief(nearness, camera.lens.focal))
    noise = np.median(bends) if len(bends) else 0
    pixel = depth[met] / np.float32(camera.lens.focal)
    is_thin, is_bent = gaps > max(_GAP, _NOISES * noise), bends > max(_BEND, _NOISES * noise)
    widths = pixel * np.select([is_thin, is_bent], [_FINEST, 2 * _FINEST], _COARSEST).astype(np.float32)
    points = (lens_rays(camera.lens)[0][some][met] * depth[met, None]) @ camera.rotation.T + camera.position
    inside = cube.holds(points)
    return cube.encode(points.compress(inside, axis=0)), widths[inside]


def _relief(nearness: np.ndarray, focal: float) -> tuple[np.ndarray, np.ndarray]:
    """Measure (H, W) in pixels how far each sample stands before both of its sides, and how far the surface bends."""
    step, span = _STEP, _STEP * _STRIDE
    padded = np.pad(nearness, step, constant_values=np.nan)
    gaps, bends = np.zeros((2, *nearness.shape), np.float32)
    rows, columns = padded[step:-step], padded[:, step:-step]
    for sides in ((rows[:, : -2 * step], rows[:, 2 * step :]), (columns[: -2 * step], columns[2 * step :])):
        before, after = ((1 - side / nearness) * focal for side in sides)  # how far behind each lies
        slope = np.minimum(np.abs(before), np.abs(after)) / span
        bend = (before + after) / np.sqrt(1 + slope * slope)
        gaps = np.fmax(gaps, np.minimum(before, after))
        bends = np.fmax(bends, np.where(bend > -3 * span, np.abs(bend), 0))  # past that, another object is in front
    return gaps, bends
