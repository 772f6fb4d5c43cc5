"""Evenly spread, denoised points of the measured surface, with normals: where flat Gaussians start."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar.cells import Cells, group, on_ladder
from plumbsplat.lidar.planes import REACH, fit_planes
from plumbsplat.lidar.scans import Scans, lengths, thinned

RETURNS = (1_000_000, 4_000_000)  # the bounds on how many are looked at
RETURNS_A_SAMPLE = 16
CELLS_A_SAMPLE = 3
CROWDED = 0.6  # of the spacing: of two samples nearer than this, one goes


@dataclass(frozen=True, eq=False)
class SurfaceSamples:
    """S points on the measured surface."""

    points: np.ndarray  # (S, 3) float64
    normals: np.ndarray  # (S, 3) unit, facing the sensor where that is known
    spacing: np.ndarray  # (S,) to the neighbouring samples, or to the next scan line if that is farther
    flat: np.ndarray  # (S,) whether the neighbourhood is planar to within the noise


def surface_samples(
    scans: Scans, *, spacing: Callable[[np.ndarray], np.ndarray], most: int, rng: np.random.Generator
) -> SurfaceSamples:
    """Sample the surface at `spacing(points (N, 3)) -> (N,)`, coarsened everywhere alike to give at most `most`."""
    if not scans.count or most < 1:
        return SurfaceSamples(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty(0, bool))
    origin = scans.sweeps[0].origins[0] + rng.random(3)  # of the grids, which should not line up with the walls
    returns = _returns(scans.about(origin), most=int(np.clip(RETURNS_A_SAMPLE * most, *RETURNS)), rng=rng)
    wanted = _wanted_sizes(returns.points, lambda points: spacing(points + origin), noise=scans.noise)
    cells, _ = returns.merged(_coarsened(returns.points, wanted, most=CELLS_A_SAMPLE * most))

    planes = fit_planes(cells, noise=scans.noise)
    # A point far from its plane is a detail that the plane missed, and stays where it was measured.
    heights = np.where(np.abs(planes.heights) < REACH * scans.noise, planes.heights, 0)
    points = cells.points - heights[:, None] * planes.normals
    away = np.einsum("ni,ni->n", planes.normals, cells.to_sensor) < 0
    normals = np.where(away[:, None], -planes.normals, planes.normals)

    # Discs as wide as the gap between scan lines would pile up along them, so those are sampled more thinly.
    gaps = np.where(planes.flat, planes.gaps, 0)
    sizes = np.where(gaps > 3 * cells.sizes, on_ladder(np.maximum(gaps / 2, cells.sizes)), cells.sizes)
    kept, apart = _spread(points, sizes, merit=cells.counts + rng.random(len(cells)), most=most)
    return SurfaceSamples(points[kept] + origin, normals[kept], np.maximum(apart, gaps[kept]), planes.flat[kept])


def _returns(scans: Scans, *, most: int, rng: np.random.Generator) -> Cells:
    sweeps = thinned(scans.sweeps, most=most, rng=rng)
    points = np.concatenate([sweep.points for sweep in sweeps])
    beams = np.concatenate([sweep.offsets for sweep in sweeps])
    to_sensor = -beams / np.maximum(lengths(beams), 1e-9)[:, None] if scans.has_origins else np.zeros_like(beams)
    return Cells(points, np.ones(len(points)), to_sensor, np.zeros(len(points)))


def _wanted_sizes(points: np.ndarray, spacing: Callable[[np.ndarray], np.ndarray], *, noise: float) -> np.ndarray:
    """The spacing at each point (N,), on the ladder. It varies slowly, so it is asked for once in each small cell."""
    members, cell_of = group(points, np.full(len(points), 8 * noise))
    return on_ladder(np.maximum(spacing(points[members]), noise / 2))[cell_of]


def _coarsened(points: np.ndarray, sizes: np.ndarray, *, most: int) -> np.ndarray:
    """The sizes, all grown by one factor if need be, until the points fill at most `most` cells."""
    while (count := len(group(points, sizes)[0])) > max(most, 64):
        sizes = sizes * max(1.1, np.sqrt(count / most))
    return sizes


def _spread(points: np.ndarray, sizes: np.ndarray, *, merit: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of at most `most` points, about `sizes` apart or uniformly more, and how far apart each really is.

    Points are chosen rather than averaged, which would round off corners.
    """
    while True:
        kept = _best_of_cells(points, sizes, merit)
        distances, neighbours = _neighbours(points[kept])
        crowded = (distances < CROWDED * sizes[kept, None]) & (merit[kept][neighbours] > merit[kept, None])
        kept = kept[~crowded.any(axis=1)]
        if len(kept) <= most:
            return kept, np.clip(_neighbours(points[kept])[0].mean(axis=1), CROWDED * sizes[kept], 4 * sizes[kept])
        sizes = sizes * max(1.05, (len(kept) / most) ** 0.6)


def _best_of_cells(points: np.ndarray, sizes: np.ndarray, merit: np.ndarray) -> np.ndarray:
    members, cell_of = group(points, sizes)
    best = np.zeros(len(members))
    np.maximum.at(best, cell_of, merit)
    return np.flatnonzero(merit == best[cell_of])


def _neighbours(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances and indices (N, 4) of each point's nearest others. Missing ones are infinitely far."""
    distances, indices = KDTree(points, balanced_tree=False, compact_nodes=False).query(points, 5, workers=-1)
    return distances[:, 1:], np.minimum(indices[:, 1:], len(points) - 1)
