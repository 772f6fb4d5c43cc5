"""Flattening what is flat but for its noise.

Planes are fitted to overlapping patches, from small to large, and each vertex moves onto a blend of those that it
belongs to. Nothing is cut into regions, so there are no steps between them, and gentle slopes and bends remain.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.mesh.smoothing import likeness, relaxed
from plumbsplat.mesh.surface import Surface, adjacency, unit, vertex_normals
from plumbsplat.points import one_per_cell

_SPACINGS = (4, 10, 25)
"""In pixels, between the points that planes are fitted to. A patch is about seven times as wide."""
_PATCH, _BLENDED = 40, 4
_SEED_SPACING = 2.0
_ROUGHEST = 0.08
"""A patch is flat if its points' scatter is under this share of its radius."""
_INLIER = 4.0
"""In scatters."""
_FINEST = 0.1
"""In pixels: no scatter is taken to be less."""
_CURVED = 0.85
_USUAL = 4
_LEAST_TRUST = 0.05
_FACING = 0.5
_SPREAD = 2


class _Planes(NamedTuple):
    centres: np.ndarray
    normals: np.ndarray
    radii: np.ndarray
    scatters: np.ndarray
    trust: np.ndarray


def flattened(surface: Surface, threads: int) -> np.ndarray:
    """Give the vertices (V, 3), with those on flat patches moved onto them."""
    neighbours = adjacency(surface.faces, len(surface.vertices))
    for spacing in _SPACINGS:
        vertices, pixels = surface.vertices, surface.pixels
        normals = unit(neighbours @ (neighbours @ vertex_normals(surface)))
        # A point stands off its surface, so that the two sides of a thin wall are not neighbours.
        lifted = vertices + spacing * pixels[:, None] * normals
        points = one_per_cell(lifted, spacing * pixels)
        seeds = points[one_per_cell(lifted[points], _SEED_SPACING * spacing * pixels[points])]
        if len(points) < _PATCH or len(seeds) <= _BLENDED:
            break
        patches = points[KDTree(lifted[points]).query(lifted[seeds], _PATCH, workers=threads)[1]]
        planes = _fit(vertices[patches], normals[patches], _FINEST * pixels[seeds])
        planes = _Planes(*(each[planes.trust > _LEAST_TRUST] for each in planes))
        if len(planes.trust) > _BLENDED:
            surface = replace(surface, vertices=_onto(planes, surface, normals, threads))
    return surface.vertices


def _fit(points: np.ndarray, normals: np.ndarray, least: np.ndarray) -> _Planes:
    """Fit a plane to each patch (S, K, 3), robustly, starting from its first point."""
    offsets = (points - points[:, :1]).astype(np.float64)
    radii = np.sqrt(2 * np.mean(np.vecdot(offsets, offsets), axis=1)) + least
    # The start is the tangent plane, at one of a few points, that most of the others lie near.
    tries = np.s_[:, :: _PATCH // 8]
    guesses = unit(likeness(normals[tries][:, :, None], normals[:, None]) @ normals)
    heights = guesses @ offsets.mT - np.vecdot(guesses, offsets[tries])[..., None]
    best = np.arange(len(points)), np.partition(np.abs(heights), _PATCH // 2)[..., _PATCH // 2].argmin(axis=1)
    heights, normal = heights[best], guesses[best]
    facing = np.clip(2 * np.vecdot(normals, normal[:, None]) - 0.6, 1e-3, 1)
    for _ in range(3):
        scatters = np.maximum(1.48 * np.median(np.abs(heights), axis=1), least)
        weights = facing * _bump(heights / (_INLIER * scatters[:, None]))
        weights /= weights.sum(axis=1, keepdims=True)
        centres = weights[:, None] @ offsets
        spread = offsets - centres
        variances, axes = np.linalg.eigh((weights[..., None] * spread).mT @ spread)
        local = spread @ axes
        heights = local[..., 0]
    normal = axes[..., 0] * np.sign(np.vecdot(axes[..., 0], normal))[:, None]
    scatters = np.maximum(1.48 * np.median(np.abs(heights), axis=1), least)

    # What a paraboloid explains is shape, not noise.
    u, v = local[..., 1] / radii[:, None], local[..., 2] / radii[:, None]
    terms = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=1)
    sums = (terms * weights[:, None]) @ heights[..., None]
    bend = np.vecdot(
        sums[..., 0], np.linalg.solve((terms * weights[:, None]) @ terms.mT + 1e-6 * np.eye(6), sums)[..., 0]
    )
    is_noise = np.clip((_CURVED - bend / (variances[:, 0] + 1e-4 * least**2)) / 0.2, 0, 1)
    width = 2 * np.sqrt(variances[:, 1].clip(0))
    trust = _bump(scatters / (2 * _ROUGHEST * width + 1e-30)) * is_noise * (width > 0.3 * radii)
    trust *= _bump(scatters / least / (_USUAL * np.median(scatters / least)))
    return _Planes(
        *(each.astype(np.float32) for each in (points[:, 0] + centres[:, 0], normal, radii, scatters, trust))
    )


def _onto(planes: _Planes, surface: Surface, normals: np.ndarray, threads: int) -> np.ndarray:
    """Give the vertices moved onto the planes that they belong to. Between two, that is onto their crease."""
    distances, nearest = KDTree(planes.centres).query(surface.vertices, _BLENDED + 1, workers=threads)
    distances = distances.astype(np.float32)
    centres, facing, radii, scatters, trust = (each.take(nearest[:, :-1], axis=0) for each in planes)

    def heights(vertices: np.ndarray) -> np.ndarray:
        return np.einsum("vki,vki->vk", vertices[:, None] - centres, facing)

    belongs = trust * _bump((heights(surface.vertices) / (_INLIER * scatters)) ** 2)
    belongs *= _bump((distances[:, :-1] / (1.3 * radii)) ** 2)
    belongs *= np.clip(2 * np.einsum("vi,vki->vk", normals, facing) + _FACING, 0, 1)
    weights = belongs * (1.01 - distances[:, :-1] / (distances[:, -1:] + 1e-30))
    weights /= weights.sum(axis=1, keepdims=True) + 1e-9
    shares = np.minimum(1.5 * belongs.max(axis=1), 1)

    # Flattening would fold what overhangs, unless the vertices are spread out first.
    start = vertices = relaxed(surface, shares**2, _SPREAD, shares**4)
    for _ in range(3):
        vertices = vertices - np.einsum("vk,vki->vi", weights * heights(vertices), facing)
    return start + shares[:, None] * (vertices - start)


def _bump(values: np.ndarray) -> np.ndarray:
    """Tukey's weight: 1 at zero, and 0 from ±1 on."""
    return np.maximum(1 - np.minimum(np.abs(values), 1) ** 2, 0) ** 2
