"""Telling a truth in the wrong frame from a reconstruction that is only poor or partial.

Low scores cannot tell them apart. But an aligned run fits the truth better than it would if it were turned, and
neither a small move nor other axes or units make it fit much better. Distances are shares of the smaller cloud's size.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from plumbsplat.evaluate.clouds import build_tree
from plumbsplat.points import random_subset

_PROBES = 2000
_NEAR = 0.02  # of the smaller cloud's size
_MIN_OVERLAP = 0.03  # less is no alignment, however rarely it comes by chance
_AMPLE_OVERLAP = 0.6  # more does not come by chance
_CLEARLY = 1.5  # one overlap over another
_TURNS = 9  # random ones, to measure the overlap that comes by chance
_ICP_ROUNDS = 40


def misalignment(run: np.ndarray, truth: KDTree) -> str | None:
    """Say why the run's points (N, 3) are plainly not in the truth's frame, or return None if they may be."""
    run_tree = build_tree(run)
    probes, truth_probes = random_subset(run, _PROBES), random_subset(truth.data, _PROBES)
    (centre, size), (truth_centre, truth_size) = _extent(probes), _extent(truth_probes)
    near = _NEAR * min(size, truth_size)
    sizes = f"the run is {size:.3g} across, the truth {truth_size:.3g}"

    def overlaps(turn: Rotation, scale: float = 1, to: np.ndarray = centre) -> tuple[float, float]:
        """Return the shares of the run and of the truth that are near the other, once the run is moved."""
        moved = turn.apply(probes - centre) * scale
        moved_back = turn.inv().apply(truth_probes - to) / scale
        within = _NEAR * min(scale * size, truth_size)
        return _share_near(truth, moved + to, within), _share_near(run_tree, moved_back + centre, within / scale)

    found = max(overlaps(Rotation.identity()))  # either cloud may be a part of the other
    if found < _AMPLE_OVERLAP:
        by_chance = np.median([max(overlaps(turn)) for turn in Rotation.random(_TURNS, np.random.default_rng(0))])
        if found < max(_CLEARLY * by_chance, _MIN_OVERLAP):
            apart = np.linalg.norm(centre - truth_centre)
            return f"only {found:.0%} of their surfaces meet ({sizes}, and their centres are {apart:,.1f} apart)"
        scales = (1, truth_size / size)
        best = max(min(overlaps(turn, scale, truth_centre)) for turn in Rotation.create_group("O") for scale in scales)
        if best > max(_CLEARLY * found, _AMPLE_OVERLAP):
            return f"{found:.0%} of their surfaces meet, but {best:.0%} would in other axes, origin or units ({sizes})"

    registered = _icp(probes, truth, reach=8 * near)
    move = np.median(np.linalg.norm(registered - probes, axis=1))
    before, after = (_share_near(truth, points, near / 2) for points in (probes, registered))
    if move > near and after > max(_CLEARLY * before, _AMPLE_OVERLAP):
        return f"moving the run by {move:.2g} would put {after:.0%} of it on the truth, instead of {before:.0%}"
    return None


def _extent(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre (3,) and the diagonal of a box that leaves out stray points."""
    low, high = np.quantile(points, [0.05, 0.95], axis=0)
    return (low + high) / 2, float(np.linalg.norm(high - low))


def _share_near(tree: KDTree, points: np.ndarray, distance: float) -> float:
    return float(np.isfinite(tree.query(points, distance_upper_bound=distance)[0]).mean())


def _icp(points: np.ndarray, truth: KDTree, *, reach: float) -> np.ndarray:
    """Move the points (N, 3) onto the truth by rigid ICP. This only diagnoses: scores never use it."""
    for _ in range(_ICP_ROUNDS):
        distances, indices = truth.query(points, eps=0.1, distance_upper_bound=reach)
        if (paired := np.isfinite(distances)).sum() < 3:
            break
        from trimesh.registration import procrustes  # slow to import

        step = procrustes(points[paired], truth.data[indices[paired]], reflection=False, scale=False)[0]
        points = points @ step[:3, :3].T + step[:3, 3]
    return points
