"""Pairing each patch with the same piece of surface in another scan."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import lengths
from plumbsplat.registration.patches import Patches

OUTLYING = 3.0  # standard deviations, beyond which a residual soon loses its weight
_MIN_OVERLAP = 0.35  # of the patches sought in a scan; with fewer found, it may be of the room next door
_METRES_PER_RADIAN = 1.0  # at which a difference of normals is weighed against a distance, in the search
_MIN_COSINE = 0.9  # between the normals of a match
_APART = 1e4  # metres between scans along a further axis of the search, so that one tree serves them all
_REACH = 2.0  # in usual ranges: scans that are further apart share too little
_NORMAL_ERROR = 0.02  # radians, which makes a gap uncertain if the two patches lie side by side
_MIN_DEVIATION = 0.002  # metres, for a gap between patches that have no noise


@dataclass(frozen=True, eq=False)
class Matches:
    """Pairs of patches, by their rows, as one trajectory places them."""

    first: np.ndarray  # (M,)
    second: np.ndarray  # (M,)
    middles: np.ndarray  # (M, 3)
    normals: np.ndarray  # (M, 3), the mean of the two, which makes the gap right on a curved surface too
    gaps: np.ndarray  # (M,) metres along the normal, from the second to the first
    deviations: np.ndarray  # (M,) the gaps' standard deviations, if the trajectory is right


def choose_partners(patches: Patches, trajectory: Trajectory, rows: np.ndarray) -> np.ndarray:
    """Choose another scan (R,) for each of the patches in `rows` (R,) to be sought in.

    A scan's patches are shared out among its partners. Those are the nearest scans among the ones 1, 2 to 3, 4 to 7
    and so on before it and after it, so neighbours hold the path together and a second visit closes a loop.
    """
    numbers, firsts, scan_of = np.unique(patches.scans, return_index=True, return_inverse=True)
    counts = np.bincount(scan_of)
    poses = trajectory.at(np.add.reduceat(patches.times, firsts) / counts)
    ranges = lengths(patches.centres)
    usual_range = np.median(ranges)
    views = np.add.reduceat(patches.centres / ranges[:, None], firsts) / counts[:, None]
    places = poses[:, :3, 3] + usual_range * np.vecdot(poses[:, :3, :3], views[:, None])  # ahead of a narrow sensor
    distances = cdist(places, places)

    own = np.arange(len(numbers))
    steps = own - own[:, None]
    octaves = np.sign(steps) * np.frexp(np.abs(steps))[1]
    partners, is_near = [], []
    for octave in np.setdiff1d(octaves[[0, -1]], [0]):
        among = np.where(octaves == octave, distances * (abs(octave) > 1), np.inf)
        partners.append(among.argmin(axis=1))
        is_near.append(among.min(axis=1) < _REACH * usual_range)
    near_first = np.take_along_axis(np.array(partners), np.argsort(~np.array(is_near), axis=0, kind="stable"), axis=0)
    scans = scan_of[rows]
    return numbers[near_first[np.arange(len(rows)) % np.sum(is_near, axis=0)[scans], scans]]


def match(
    patches: Patches, trajectory: Trajectory, rows: np.ndarray, partners: np.ndarray, reach: np.ndarray | float
) -> tuple[Matches, np.ndarray]:
    """Seek the patches in `rows` (R,) in their `partners` (R,), up to `reach` metres beyond the patches' edges.

    Also returns which (R,) were found.
    """
    centres, normals = patches.placed(trajectory)
    keys = np.column_stack([centres, _METRES_PER_RADIAN * normals, _APART * patches.scans])
    sought = np.column_stack([keys[rows, :6], _APART * partners])
    farthest = np.max(reach) + 2 * np.quantile(patches.radii, 0.9)
    tree = KDTree(keys, balanced_tree=False, compact_nodes=False)
    nearest = tree.query(sought, eps=0.5, distance_upper_bound=farthest, workers=-1)[1]
    is_found = nearest < len(patches)
    nearest[~is_found] = 0
    is_found &= lengths(centres[rows] - centres[nearest]) < reach + patches.radii[rows] + patches.radii[nearest]
    is_found &= np.vecdot(normals[rows], normals[nearest]) > _MIN_COSINE
    pair_of = pair_numbers(patches.scans[rows], partners)
    is_found &= (np.bincount(pair_of, is_found) > _MIN_OVERLAP * np.bincount(pair_of))[pair_of]
    return measure(patches, centres, normals, rows[is_found], nearest[is_found]), is_found


def measure(
    patches: Patches, centres: np.ndarray, normals: np.ndarray, first: np.ndarray, second: np.ndarray
) -> Matches:
    """Measure the gaps between the patches in rows `first` (M,) and `second` (M,), given where all are `placed`."""
    between, shared = centres[first] - centres[second], normals[first] + normals[second]
    shared /= lengths(shared)[:, None]
    gaps = np.vecdot(between, shared)
    sideways = np.vecdot(between, between) - gaps**2
    variances = patches.variances[first] + patches.variances[second] + _NORMAL_ERROR**2 * sideways + _MIN_DEVIATION**2
    return Matches(first, second, centres[second] + between / 2, shared, gaps, np.sqrt(variances))


def agreement(patches: Patches, trajectory: Trajectory) -> float:
    """Return the share of the patches that lie on another scan's, within about their noise."""
    rows = np.arange(len(patches))
    matches, _ = match(patches, trajectory, rows, choose_partners(patches, trajectory, rows), 0.0)
    return float(np.sum(1 / (1 + (matches.gaps / matches.deviations) ** 2))) / len(patches)


def pair_numbers(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the distinct pairs of scans (M,) and (M,) from 0, and return each one's number (M,)."""
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]
