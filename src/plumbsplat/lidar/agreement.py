"""Refusing scans that are plainly not in the cameras' frame or unit."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.errors import InputError
from plumbsplat.lidar.panorama import Witness
from plumbsplat.lidar.scans import Scans, evenly_spread, lengths, thinned, whole_scans
from plumbsplat.sensors import Camera

_REMEDY = "bring the scans, their trajectory and the COLMAP model into one frame, in metres, or give --no-lidar"
_LONGEST_USUAL_RANGE = 300.0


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
        free, agreeing = np.mean(through > on), np.mean(on > through)
        if free > 0.05 and free > 0.5 * agreeing:
            return f"the beams pass through {free:.0%} of the model's points, so the frames or the scales differ"
    else:
        agreeing = np.mean(tree.query(points)[0] < 4 * scans.noise + 0.04 * KDTree(positions).query(points)[0])
    if agreeing < 0.02:
        return f"only {agreeing:.1%} of the model's points lie on the scans, so the frames or the scales differ"
    return None
