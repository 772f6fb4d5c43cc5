"""Flattening what is flat but for its noise.

Planes are fitted to overlapping patches, from small to large, and each vertex moves onto a blend of those that it
belongs to. Nothing is cut into regions, so there are no steps between them, and gentle slopes and bends remain.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh.parallel import in_parallel, stretches, threads
from plumbsplat.mesh.smoothing import likeness, relaxed
from plumbsplat.mesh.surface import Surface, dot, sums_by, unit
from plumbsplat.points import cell_keys, one_per_cell

# Lengths are in grains, unless they are said to be otherwise.
_SPACINGS = (5, 12, 30)
"""Between the points that planes are fitted to. A patch is about seven times as wide."""
_PATCH, _TRIES, _BLENDED = 40, 8, 4
"""The points in a patch, those whose tangent planes are tried as a start, and the planes that a vertex looks at."""
_LEAST_SCATTER, _MOST_SCATTER = 0.15, 1.6
"""Of a patch's points about their plane. With the most, a patch is no plane at all."""
_INLIER, _FARTHEST = 4.0, 2.5
"""A vertex belongs to a plane within so many times its scatter, but within so many grains at most."""
_ROUGHEST = 0.16
"""A patch is no plane if its scatter is this share of its width."""
_CURVED = 0.85
"""Nor is it if a paraboloid explains this share of its scatter."""
_LEAST_TRUST = 0.05
_CREASE = 0.7
"""The greatest cosine between two planes that meet in a crease."""
_PIT_RADIUS, _HIGHEST_BUMP = 9.0, 2.5
"""A blemish in a plane that is smaller than this is filled in, or is pressed down."""


class _Planes(NamedTuple):
    centres: np.ndarray
    normals: np.ndarray
    radii: np.ndarray
    margins: np.ndarray
    trust: np.ndarray
    """From 0 to 1: how like a plane the patch is."""


def flattened(surface: Surface) -> Surface:
    """Move the vertices of flat patches onto their planes."""
    for spacing in _SPACINGS:
        normals = unit(surface.neighbours @ (surface.neighbours @ surface.normals))
        planes = _find_planes(surface, normals, spacing)
        if planes is not None:
            surface = _onto(planes, surface, normals)
    return surface


def _find_planes(surface: Surface, normals: np.ndarray, spacing: float) -> _Planes | None:
    vertices, grains = surface.vertices, surface.grains
    # A point stands off its surface, so that the two sides of a thin wall are not neighbours.
    lifted = vertices + spacing * grains[:, None] * normals
    # Each cell has a point for each way that its surface faces: the flattest, since a bevel would tilt the planes.
    order = np.argsort(-dot(normals, surface.neighbours @ normals) / surface.neighbours.sum(axis=1))
    sides = np.hstack([normals, -normals]).argmax(axis=1)
    points = order[np.unique((cell_keys(vertices, spacing * grains) + (sides << 20))[order], return_index=True)[1]]
    if len(points) < _PATCH:
        return None
    seeds, tree = points[one_per_cell(lifted[points], 2 * spacing * grains[points])], KDTree(lifted[points])

    def fit(part: slice) -> _Planes:
        patches = points[tree.query(lifted[seeds[part]], _PATCH)[1]]
        return _fit(vertices[patches], normals[patches], grains[seeds[part]])

    planes = _Planes(*map(np.concatenate, zip(*in_parallel(fit, stretches(len(seeds), 1024)), strict=True)))
    is_plane = planes.trust > _LEAST_TRUST
    return _Planes(*(each[is_plane].astype(np.float32) for each in planes)) if is_plane.sum() > _BLENDED else None


def _fit(points: np.ndarray, normals: np.ndarray, grains: np.ndarray) -> _Planes:
    """Fit a plane to the greater part of each patch (S, K, 3), whose points are in order of distance from its first."""
    offsets = (points - points[:, :1]).astype(np.float64) / grains[:, None, None]
    radii = np.sqrt(2 * dot(offsets, offsets).mean(axis=1)) + _LEAST_SCATTER
    tries = np.s_[:, :: _PATCH // _TRIES]
    guesses = unit(likeness(normals[tries][:, :, None], normals[:, None]) @ normals)
    heights = guesses @ offsets.mT - dot(guesses, offsets[tries])[..., None]
    best = np.arange(len(points)), _scatters(heights).argmin(axis=1)
    heights, guess = heights[best], guesses[best]

    facing = np.clip(dot(normals, guess[:, None]), 0.1, 1) ** 8
    for _ in range(3):
        weights = facing * _bump(heights / (_INLIER * _scatters(heights)[:, None]))
        weights /= weights.sum(axis=1, keepdims=True)
        centres = weights[:, None] @ offsets
        variances, axes = np.linalg.eigh((weights[..., None] * (offsets - centres)).mT @ (offsets - centres))
        heights, u, v = np.moveaxis((offsets - centres) @ axes, 2, 0)

    scatters, widths = _scatters(heights), 2 * np.sqrt(variances[:, 1].clip(1e-12))
    trust = _bump(scatters / _MOST_SCATTER) * _bump(scatters / (_ROUGHEST * widths)) * (widths > 0.3 * radii)
    curved = _explained(heights, u / radii[:, None], v / radii[:, None], weights) / (variances[:, 0] + 1e-6)
    return _Planes(
        centres=points[:, 0] + centres[:, 0] * grains[:, None],
        normals=axes[..., 0] * np.sign(dot(axes[..., 0], guess))[:, None],
        radii=radii * grains,
        margins=np.minimum(_INLIER * scatters, _FARTHEST) * grains,
        trust=trust * np.clip(5 * (_CURVED - curved), 0, 1),
    )


def _scatters(heights: np.ndarray) -> np.ndarray:
    """Estimate standard deviations along the last axis, from medians."""
    return np.maximum(1.48 * np.sort(np.abs(heights))[..., _PATCH // 2], _LEAST_SCATTER)


def _explained(heights: np.ndarray, u: np.ndarray, v: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the variance (S,) of the paraboloid that fits each patch's heights (S, K) best."""
    terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=1)
    sums = (terms * weights[:, None]) @ heights[..., None]
    return (sums.mT @ np.linalg.solve((terms * weights[:, None]) @ terms.mT + 1e-6 * np.eye(6), sums))[:, 0, 0]


def _onto(planes: _Planes, surface: Surface, normals: np.ndarray) -> Surface:
    """Move vertices onto the planes that they belong to. Between two, that is onto their crease."""
    distances, nearest = KDTree(planes.centres).query(surface.vertices, _BLENDED + 1, workers=threads())
    distances, nearest = distances.T.astype(np.float32), nearest.T[:-1]
    centres, facing, radii, margins, trust = (each.take(nearest, axis=0) for each in planes)

    heights = dot(surface.vertices - centres, facing)
    covers = trust * _bump((distances[:-1] / (1.3 * radii)) ** 2)
    # The leaves have bevelled each crease, by more than the planes' own scatter.
    is_near = (np.abs(heights) < _FARTHEST * surface.grains) & (covers > _LEAST_TRUST)
    pairs = itertools.combinations(range(_BLENDED), 2)
    at_crease = np.any(
        [is_near[i] & is_near[j] & (np.abs(dot(facing[i], facing[j])) < _CREASE) for i, j in pairs], axis=0
    )
    margins = np.where(at_crease, _FARTHEST * surface.grains, margins)
    belongs = covers * _bump((heights / margins) ** 2)
    belongs *= np.clip(2 * dot(normals, facing) + np.where(at_crease, -0.4, 0.5), 0, 1)
    shares = np.minimum(1.5 * belongs.max(axis=0), 1)
    blemishes = _blemishes(surface, shares < 0.5, np.where(covers[0] > 0.3, heights[0], np.inf))
    belongs[0, blemishes] = shares[blemishes] = 1
    weights = belongs * (1.01 - distances[:-1] / (distances[-1] + 1e-30))  # a plane fades out as the next comes in
    weights /= weights.sum(axis=0) + 1e-9

    # Flattening would fold what overhangs, unless the vertices are spread out first.
    surface = relaxed(surface, rounds=12, rates=np.minimum(surface.neighbours @ blemishes, 1), across=1)
    start = vertices = relaxed(surface, rounds=2, rates=shares**4 * ~at_crease, across=shares**2).vertices
    for _ in range(3):
        vertices = vertices - np.einsum("kv,kvi->vi", weights * dot(vertices - centres, facing), facing)
    return surface.moved_to(start + shares[:, None] * (vertices - start))


def _blemishes(surface: Surface, is_off: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Tell which of the vertices that are off their planes (V,), by these heights (V,), form small pits or bumps."""
    off = np.flatnonzero(is_off)
    islands = connected_components(surface.neighbours[off][:, off], directed=False)[1]
    vertices, grains, heights = surface.vertices[off], surface.grains[off], heights[off]
    centres = sums_by(islands, vertices) / np.bincount(islands)[:, None]
    is_large = (lengths(vertices - centres[islands]) > _PIT_RADIUS * grains) | (heights > _HIGHEST_BUMP * grains)
    is_blemish = np.zeros(len(is_off), bool)
    is_blemish[off] = np.bincount(islands, is_large)[islands] == 0
    return is_blemish


def _bump(values: np.ndarray) -> np.ndarray:
    """Tukey's weight: 1 at zero, and 0 from ±1 on."""
    return (1 - np.minimum(np.abs(values), 1) ** 2) ** 2
