"""The range noise, from how far returns scatter about small planes."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtri

from plumbsplat.lidar.scans import Sweep, evenly_spread, lengths, thinned

LEAST_NOISE = 0.001  # metres: thresholds are multiples of the noise, so exact data needs some too
USUAL_NOISE = 0.02  # assumed where there are too few returns to tell
SWEEPS = 6  # looked at
PATCHES = 600  # in each
NEIGHBOURS = 12  # in each patch
QUANTILE = 0.1  # of the patches' scatter: low, since those on edges and foliage scatter more than the sensor does


def estimate_noise(sweeps: Sequence[Sweep], *, has_origins: bool) -> float:
    """The standard deviation of a range; without origins, that of the distance from the surface."""
    scatter = _along_beams if has_origins else _across_surface
    usable = [sweep for sweep in sweeps if sweep.count >= 10 * NEIGHBOURS]
    if not usable:
        return USUAL_NOISE
    squares = np.concatenate([scatter(usable[index]) for index in evenly_spread(len(usable), most=SWEEPS)])
    expected = chdtri(NEIGHBOURS - 3, 1 - QUANTILE)  # the same quantile for unit noise; a plane has three parameters
    return max(LEAST_NOISE, float(np.sqrt(max(0, np.quantile(squares, QUANTILE)) / expected)))


def scatter_between_scans(sweeps: Sequence[Sweep]) -> float:
    """How thick a surface is in all scans together. Errors in their poses can make it thicker than the noise does."""
    some = thinned(sweeps, most=200_000, rng=np.random.default_rng(0))
    merged = np.concatenate([sweep.seen_from(sweeps[0].centre) for sweep in some])
    if len(merged) < 100 * NEIGHBOURS:
        return 0.0
    return estimate_noise([Sweep.from_origin(sweeps[0].centre, merged)], has_origins=False)


def _patches(keys: np.ndarray) -> np.ndarray:
    """The indices (P, NEIGHBOURS) of the nearest neighbours of some of the keys (N, 3)."""
    centres = np.random.default_rng(0).integers(len(keys), size=PATCHES)
    return KDTree(keys, balanced_tree=False, compact_nodes=False).query(keys[centres], NEIGHBOURS)[1]


def _along_beams(sweep: Sweep) -> np.ndarray:
    """Each patch's sum of squared range residuals. Neighbours are chosen by direction, which the noise leaves alone."""
    beams = sweep.seen_from(sweep.centre).astype(np.float64)
    ranges = np.maximum(lengths(beams), 1e-9)[:, None]
    directions = beams / ranges
    patches = _patches(directions)
    directions, ranges = directions[patches], ranges[patches]
    # On a plane 1/range is linear in the direction, and a change in it is one in range over -range².
    design = directions * ranges**2
    residuals = design @ (np.linalg.pinv(design) @ ranges) - ranges
    return (residuals**2).sum(axis=(1, 2))


def _across_surface(sweep: Sweep) -> np.ndarray:
    """Each patch's sum of squared distances from its plane, in a cloud thinned until patches are wider than thick."""
    points = np.random.default_rng(0).permutation(sweep.offsets).astype(np.float64)
    while True:
        patches = points[_patches(points)]
        patches -= patches.mean(axis=1, keepdims=True)
        thickness, width, _ = np.linalg.eigvalsh(patches.mT @ patches).T
        if np.mean(thickness < 0.05 * width) > 0.3 or len(points) < 100 * NEIGHBOURS:
            return thickness
        points = points[: len(points) // 3]
