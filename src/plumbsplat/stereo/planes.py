"""Finding the floors, ceilings and walls among measured points, also those that only a few edges lie on.

Only level and upright planes are kept. Any two parallel edges span a plane, and nearly all that slant are false.
"""

import numpy as np

from plumbsplat.points import fit_planes, one_per_cell, random_subset
from plumbsplat.stereo.evidence import Observations

_MOST_POINTS, _MOST_PLANES = 12_000, 40
_THINNING = 0.02
"""Points are thinned to about this angle apart, so that a plane counts by its area."""
_TRIALS, _NEIGHBOURS = 80, (24, 100)
_LEAST_SCORE, _SIGNIFICANT = 20, 4.5
_PARALLEL, _ALIGNED, _FLOOR = np.cos(np.radians([6, 2, 20]))
_PLUMB = np.sin(np.radians(4))
_MOST_WALLS, _OFFSETS = 5, 1500
"""The directions of so many walls, and those square to them, are tried at so many offsets."""


def find_planes(evidence: Observations, up: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(P, 4), the best first: each a unit normal towards the eyes, and the offset that makes it zero on the plane."""
    evidence = evidence.take(np.argsort(evidence.noise))
    sizes = _THINNING * evidence.ranges + 1e-9
    evidence = evidence.take(random_subset(one_per_cell(evidence.points, sizes), _MOST_POINTS))
    if len(evidence.points) < max(_NEIGHBOURS):
        return np.zeros((0, 4))
    local = _choose(evidence, _local_planes(evidence, rng))
    levels = local[np.abs(local[:, :3] @ up) > _FLOOR, :3]
    up = levels[0] if len(levels) else up
    walls = local[np.abs(local[:, :3] @ up) < _PLUMB]
    return _choose(evidence, _aligned_planes(evidence, up, walls[:, :3]))


def _local_planes(evidence: Observations, rng: np.random.Generator) -> np.ndarray:
    """Through the points round random ones, where those are flat."""
    trials = []
    for neighbours in _NEIGHBOURS:
        rows = rng.integers(len(evidence.points), size=_TRIALS)
        points, normals, deviations = fit_planes(evidence.points[rows], evidence.points, neighbours)
        normals *= np.sign(np.vecdot(evidence.eyes[rows] - points, normals))[:, None]
        trials.append(
            np.column_stack([normals, -np.vecdot(normals, points)])[deviations[:, 0] < 0.4 * deviations[:, 1]]
        )
    return _refitted(evidence, _refitted(evidence, np.concatenate(trials), 3), 1.5)


def _aligned_planes(evidence: Observations, up: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """Level, or parallel or square to `walls` (W, 3), at the offsets where points crowd."""
    axes = [up]
    for along in np.cross(up, walls):
        along /= np.linalg.norm(along)
        if len(axes) <= 2 * _MOST_WALLS and np.abs(axes @ along).max() < _PARALLEL:
            axes += [along, np.cross(along, up)]
    trials = [np.zeros((0, 4))]
    for normal in [*axes, *np.negative(axes)]:
        heights = evidence.points @ normal
        faces = evidence.eyes @ normal > heights + 3 * evidence.noise
        if faces.sum() >= _LEAST_SCORE:
            low, high, noise = *np.quantile(heights[faces], [0.002, 0.998]), np.median(evidence.noise[faces])
            edges = np.linspace(low - 3 * noise, high + 3 * noise, _OFFSETS)
            lags = np.arange(-_OFFSETS // 2 + 1, _OFFSETS // 2) * (edges[1] - edges[0]) / noise
            crowding = np.convolve(np.histogram(heights[faces], edges)[0], _ridge(lags), "same")
            peaks = np.flatnonzero((np.diff(np.sign(np.diff(crowding))) < 0) & (crowding[1:-1] > _LEAST_SCORE / 2)) + 1
            trials.append(np.column_stack([np.tile(normal, (len(peaks), 1)), -(edges[peaks] + edges[peaks + 1]) / 2]))
    return np.concatenate(trials)


def _choose(evidence: Observations, trials: np.ndarray) -> np.ndarray:
    """The best trials in turn. A point counts once among nearly parallel planes, and less for each other."""
    found, votes = list[np.ndarray](), _ridge(evidence.heights(trials))
    while len(found) < _MOST_PLANES and len(trials):
        scores = votes.sum(axis=1)
        best = int(scores.argmax())
        if scores[best] < _LEAST_SCORE:
            break
        if scores[best] > _SIGNIFICANT * np.linalg.norm(votes[best]):
            found.append(plane := _settled(evidence, trials[best]))
            discounts = np.where(trials[:, :3] @ plane[:3] > 0.7, 0, 0.5).astype(np.float32)
            votes[:, np.abs(evidence.heights(plane)) < 3] *= discounts[:, None]
        votes[best] = 0
    return np.reshape(found, (-1, 4))


def _settled(evidence: Observations, plane: np.ndarray) -> np.ndarray:
    """Fitted closely. It turns only if that is clearly better, since points in a row fit any plane through them."""
    turned, slid = plane[None], plane.copy()
    for width in (1.5, 1.2, 1.0, 1.0):
        turned = _refitted(evidence, turned, width)
        slid[3] = -_weights(evidence, slid, width) @ evidence.points @ slid[:3]
    turning, sliding = _ridge(evidence.heights(np.vstack([turned, slid]))).sum(axis=1)
    return turned[0] if turned[0, :3] @ plane[:3] > _ALIGNED and turning > 1.05 * sliding else slid


def _weights(evidence: Observations, planes: np.ndarray, width: float) -> np.ndarray:
    """(..., N), which add up to 1 for each plane, of the points within about `width` deviations."""
    weights = (1 - (evidence.heights(planes) / (2.5 * width)) ** 2).clip(0) ** 2 / evidence.noise**2
    return weights / (weights.sum(axis=-1, keepdims=True) + 1e-300)


def _refitted(evidence: Observations, planes: np.ndarray, width: float) -> np.ndarray:
    """One step of a robust fit of planes (P, 4)."""
    weights, points = _weights(evidence, planes, width), evidence.points
    centres, squares = weights @ points, weights @ (points[:, None] * points[..., None]).reshape(-1, 9)
    normals = np.linalg.eigh(squares.reshape(-1, 3, 3) - centres[:, None] * centres[..., None])[1][..., 0]
    normals *= np.where(np.vecdot(normals, planes[:, :3]) < 0, -1, 1)[:, None]
    return np.column_stack([normals, -np.vecdot(normals, centres)])


def _ridge(heights: np.ndarray) -> np.ndarray:
    """A point's vote for a plane. It is negative a little way off, so that clutter adds up to nothing."""
    squares = np.minimum(heights * heights / 2, 50)
    return (1 - squares) * np.exp(-squares / 2)
