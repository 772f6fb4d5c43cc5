"""How finely the surface is sampled: by the grain at thin parts, less so at bends, and coarsely where it is flat."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.mesh.depths import GRAIN_STEPS, DepthMap, lens_rays
from plumbsplat.mesh.octree import Cube, Octree, grow_octree
from plumbsplat.mesh.parallel import in_parallel
from plumbsplat.points import random_subset

_HORIZON = 300
"""The mesh ends at this multiple of the Gaussians' median distance from their nearest view."""
_STRIDE, _STEP = 2, 2
"""Pixels from one sample to the next, and samples from one to those that it is compared with."""
_GAP, _BEND = 5.0, 3.5
"""In grains: a part is thin if it stands so far before both its sides, and bent if it leaves its tangent by so much."""
_THIN, _BENT, _CURVED = 1.0, 2.2, 3.5
"""The widths of their leaves, and of those where it bends so much over three times the distance, in grains."""
_FLAT = 7.0
"""The width of the other leaves, in pixels."""
_FEWEST, _SHARE = 2, 0.25
"""So many of the samples in a leaf must want it, so that one stray Gaussian costs no time."""


def cube_round(positions: np.ndarray, eyes: np.ndarray) -> Cube:
    """Give the space to mesh, from the positions of the Gaussians (N, 3) and of the views (E, 3)."""
    centre = np.median(eyes, axis=0)
    usual = np.median(KDTree(eyes).query(random_subset(positions, 10_000))[0]) if len(positions) else 1
    return Cube(centre, float(np.abs(eyes - centre).max() + _HORIZON * usual))


def octree_for(maps: Sequence[DepthMap], cube: Cube) -> Octree:
    codes, widths = map(np.concatenate, zip(*in_parallel(partial(_samples, cube), maps), strict=True))
    return grow_octree(cube, codes, widths, fewest=_FEWEST, share=_SHARE)


def _samples(cube: Cube, view: DepthMap) -> tuple[np.ndarray, np.ndarray]:
    """Give the codes of some of the points where a view's rays stop, and the leaves' widths that they want."""
    camera, some = view.camera, np.s_[::_STRIDE, ::_STRIDE]
    depth = view.depth[some]
    is_met = (depth > 0) & (depth < np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        nearness = np.where(depth > 0, 1 / depth, np.nan)
        gaps, bends = (each[is_met] for each in _relief(nearness, camera.lens.focal, _STEP))
        curves = _relief(nearness, camera.lens.focal, 3 * _STEP)[1][is_met]
    depth, grain = depth[is_met], view.grain[some][is_met] / np.float32(GRAIN_STEPS)
    kinds = [gaps > _GAP * grain, bends > _BEND * grain, curves > _BEND * grain]
    pixels = np.select(kinds, [_THIN * grain, _BENT * grain, _CURVED * grain], np.maximum(_CURVED * grain, _FLAT))
    points = (lens_rays(camera.lens)[0][some][is_met] * depth[:, None]) @ camera.rotation.T + camera.position
    inside = cube.holds(points)
    return cube.encode(points.compress(inside, axis=0)), (pixels * depth / np.float32(camera.lens.focal))[inside]


def _relief(nearness: np.ndarray, focal: float, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Measure (H, W) in pixels how far each sample stands before both its sides, and how far the surface bends."""
    span = step * _STRIDE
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
