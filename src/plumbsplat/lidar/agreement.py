"""Refusing scans that are plainly not in the cameras' frame or unit."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.errors import InputError
from plumbsplat.lidar.panorama import Witness
from plumbsplat.lidar.scans import Scans, evenly_spread, lengths, thinned, whole_scans
from plumbsplat.points import fit_planes
from plumbsplat.sensors import Camera

_REMEDY = "bring the scans, their trajectory and the COLMAP model into one frame, in metres, or give --no-lidar"
_LONGEST_USUAL_RANGE = 300.0
_LEAST_ON = 0.5
"""Of the points near the scans. Aligned, over 0.9 are on them; by chance, about 0.4."""


def check_scans(scans: Scans, cameras: Sequence[Camera], points: np.ndarray) -> None:
    """`points` (N, 3) are the model's sparse ones. Without them only gross mismatches show."""
    if cause := _mismatch(scans, np.array([camera.position for camera in cameras]), points):
        raise InputError(f"lidar/: {cause}; {_REMEDY}")


def _mismatch(scans: Scans, positions: np.ndarray, points: np.ndarray) -> str | None:
    sample = thinned(scans.sweeps, most=200_000, rng=np.random.default_rng(0))
    returns, ranges = np.concatenate([s.points for s in sample]), np.concatenate([lengths(s.offsets) for s in sample])
    usual, reach = np.quantile(ranges, [0.5, 0.98])
    if scans.has_origins and usual > _LONGEST_USUAL_RANGE:
        return f"half the returns are over {usual:,.0f} m away, so they are probably in millimetres or centimetres"

    tree = KDTree(returns, balanced_tree=False)
    apart = tree.query(positions)[0]
    if np.quantile(apart, 0.1) > 2 * reach:
        return f"the cameras are {np.median(apart):,.0f} m from the nearest return, so the frames or the units differ"
    walked, scanned = (float(np.linalg.norm(np.ptp(each, axis=0))) for each in (positions, returns))
    if walked > 30 * scanned or (not scans.has_origins and np.median(apart) > 100 * walked > 0):
        return f"the cameras span {walked:,.3g} and the scans {scanned:,.3g}, so the units differ"

    if len(points) < 50:
        return None
    points = points[evenly_spread(len(points), most=5000)]
    if scans.has_origins:
        whole = whole_scans(scans.sweeps)
        witnesses = [Witness.of(whole[index]) for index in evenly_spread(len(whole), most=8)]
        through, on = np.sum([w.testify(points - w.position, scans.noise) for w in witnesses], axis=0)
        if (free := np.mean(through > on)) > max(0.05, 0.5 * np.mean(on > through)):
            return f"the beams pass through {free:.0%} of the model's points, so the frames or the scales differ"

    # However little of the site was scanned, the points that are near the scans should be on them. So should those
    # off the commonest kind of surface, for a floor still fits after a wrong turn or scale.
    moved, normals, deviations = fit_planes(points, returns, 12)
    slack = 3 * scans.noise + 0.015 * KDTree(positions).query(points)[0]
    near = (tree.query(points)[0] < 8 * slack) & (deviations[:, 0] < 0.4 * deviations[:, 1])
    on = np.linalg.norm(moved - points, axis=1) < slack
    if np.mean(near & on) < 0.01:
        return "hardly any of the model's points lie on the scans, so the frames or the scales differ"
    commonest = np.linalg.eigh(normals[near & on].T @ normals[near & on])[1][:, 2]
    others = near & (np.abs(normals @ commonest) < 0.7)
    for group in (near, others):
        if group.sum() >= 50 and (share := np.mean(on[group])) < _LEAST_ON:
            return (
                f"only {share:.0%} of the model's points near the scans lie on them, so the frames or the scales differ"
            )
    return None
