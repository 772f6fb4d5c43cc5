"""The scans as a surface: evenly spread, denoised points with normals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar.scans import Scans, thinned
from plumbsplat.points import cell_keys, fit_planes, one_per_cell

_MOST_RETURNS = 2_000_000
_NEIGHBOURS = 12
_COARSER = (1, 3, 9)


@dataclass(frozen=True, eq=False)
class SurfaceSamples:
    points: np.ndarray
    normals: np.ndarray
    """Unit vectors, to either side."""
    spacing: np.ndarray
    """The distance to neighbouring samples."""
    flat: np.ndarray
    """Whether the returns round it form a plane, to within their noise."""


def surface_samples(
    scans: Scans, *, spacing: Callable[[np.ndarray], np.ndarray], most: int, rng: np.random.Generator
) -> SurfaceSamples:
    """At most `most` samples, about as far apart as `spacing` wants them at given points (N, 3)."""
    returns = np.concatenate([sweep.points for sweep in thinned(scans.sweeps, most=_MOST_RETURNS, rng=rng)])
    cells = spacing(returns)
    while len((means := _cell_means(returns, cells))[0]) > most:
        cells = cells * max(len(means[0]) / most, 1.2) ** 0.5
    points, _, sizes = means

    # A far scan line is no plane by itself. Where the neighbours lie in a row, look again in a coarser grid.
    normals, flat, unsure = np.zeros(points.shape), np.zeros(len(points), bool), np.arange(len(points))
    for coarser in _COARSER:
        cloud, counts, _ = means if coarser == 1 else _cell_means(returns, coarser * cells)
        moved, normals[unsure], deviations = fit_planes(points[unsure], cloud, _NEIGHBOURS, counts)
        across, width, length = deviations.T
        wide = (width > 0.25 * length) & (width > 1.5 * scans.noise)
        planar = wide & (across < 0.7 * scans.noise + 0.04 * width)
        flat[unsure[planar]], points[unsure[planar]] = True, moved[planar]
        sizes[unsure[planar]] = np.maximum(sizes[unsure[planar]], (0.6 if coarser == 1 else 1.0) * width[planar])
        unsure = unsure[~wide]
        if not len(unsure):
            break

    # Noise spreads a plane's returns over two layers of cells, which have now come together.
    kept = one_per_cell(points, sizes)
    gaps = KDTree(points[kept]).query(points[kept], [2, 3, 4, 5], workers=-1)[0].mean(axis=1)
    return SurfaceSamples(points[kept], normals[kept], np.clip(gaps, sizes[kept], 3 * sizes[kept]), flat[kept])


def _cell_means(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each occupied cell's mean point, its count and its size."""
    _, cells, counts = np.unique(cell_keys(points, sizes), return_inverse=True, return_counts=True)
    x, y, z, size = (np.bincount(cells, values) / counts for values in (*points.T, sizes))
    return np.column_stack([x, y, z]), counts, size
