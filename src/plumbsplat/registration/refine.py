"""The trajectory on which scans agree best: match their patches, bend the path, and repeat with less slack."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.lidar import Trajectory
from plumbsplat.registration.bending import bend, travelled
from plumbsplat.registration.matching import Matches, choose_partners, match
from plumbsplat.registration.patches import Patches, TimedScan

_MOST_SCANS = 1000
_MIN_SPACING = 0.1  # metres or radians between the scans that are compared
_MIN_MATCHES = 100  # fewer say nothing of a path
_SLACK, _SHRINKING = 0.5, 0.55  # the metres by which any two scans may disagree at first, and its factor each round
_LOCAL_ROUNDS, _ROUNDS = 3, 12  # loops get their slack only once neighbours agree, which takes out most of the drift
_LOOP_SLACK_SHARE, _MAX_LOOP_SLACK = 0.015, 1.5  # of the way between two scans, and metres: well short of a storey
_SOUGHT_PER_SCAN, _FINE_ROUNDS = 150, 2  # patches, until the last rounds, which seek them all
_LEVER = 1.0  # metres at which a turn is weighed against a shift, in keeping the frame


class Refined(NamedTuple):
    """A trajectory, with the patches and the last matches that it rests on."""

    trajectory: Trajectory
    patches: Patches
    matches: Matches


def motion_along(poses: np.ndarray) -> np.ndarray:
    """Return the metres plus the radians (N,) by which a sensor has moved since the first of its poses (N, 4, 4)."""
    turns = Rotation.from_matrix(poses[:-1, :3, :3].mT @ poses[1:, :3, :3]).magnitude() if len(poses) > 1 else []
    return travelled(poses[:, :3, 3]) + np.append(0, np.cumsum(turns))


def key_scans(times: np.ndarray, trajectory: Trajectory) -> np.ndarray:
    """Choose, by their rising indices, the scans to compare among those at `times` (S,). They are spread by motion."""
    motion = motion_along(trajectory.at(times))
    return np.unique(motion // max(_MIN_SPACING, motion[-1] / _MOST_SCANS), return_index=True)[1]


def refine_trajectory(scans: Sequence[TimedScan], given: Trajectory) -> Refined | None:
    """Refine the trajectory of `thinned` scans, in its own frame. Return None if they share too little surface."""
    scans = sorted((scan for scan in scans if len(scan.points)), key=lambda scan: scan.middle)
    middles = np.array([scan.middle for scan in scans])
    if len(np.unique(middles)) < 2 or len(given.times) < 2:
        return None
    given = given.subdivided(round(np.median(np.diff(given.times)) / np.median(np.diff(np.unique(middles)))))
    knots = given.times[np.unique(np.interp(middles, given.times, np.arange(len(given.times))).round().astype(int))]
    patches = Patches.of(scans, given)
    if len(knots) < 2 or len(np.unique(patches.scans)) < 2:
        return None

    along = travelled(given.at(middles)[:, :3, 3])
    trajectory, rng = given, np.random.default_rng(0)
    for number in range(_ROUNDS):
        share = 1.0 if number >= _ROUNDS - _FINE_ROUNDS else _SOUGHT_PER_SCAN * len(scans) / len(patches)
        rows = np.flatnonzero(rng.random(len(patches)) < share)
        partners = choose_partners(patches, trajectory, rows)
        slack = _slack(number, np.abs(along[partners] - along[patches.scans[rows]]))
        matches, is_found = match(patches, trajectory, rows, partners, slack)
        if len(matches.gaps) < _MIN_MATCHES:
            return None
        trajectory = bend(trajectory, given, knots, matches, patches.times, slack[is_found])
    return Refined(_in_frame_of(given, trajectory, knots), patches, matches)


def _slack(number: int, apart: np.ndarray) -> np.ndarray:
    """Return the metres (R,) by which scans that are so far `apart` (R,) along the path may disagree in a round."""
    loops = np.minimum(_LOOP_SLACK_SHARE * apart, _MAX_LOOP_SLACK) * _SHRINKING ** (number - _LOCAL_ROUNDS)
    return np.maximum(_SLACK * _SHRINKING**number, loops * (number >= _LOCAL_ROUNDS))


def _in_frame_of(given: Trajectory, trajectory: Trajectory, times: np.ndarray) -> Trajectory:
    """Move a trajectory rigidly to where it is nearest the given one, in place and in attitude."""
    arms = np.vstack([_LEVER * np.hstack([np.eye(3), -np.eye(3)]), np.ones(6)])
    theirs, ours = ((each.at(times) @ arms)[:, :3].mT.reshape(-1, 3) for each in (given, trajectory))
    their_centre, our_centre = theirs.mean(axis=0), ours.mean(axis=0)
    turn = Rotation.align_vectors(theirs - their_centre, ours - our_centre)[0]
    positions = turn.apply(trajectory.positions - our_centre) + their_centre
    return replace(trajectory, positions=positions, xyzw=(turn * Rotation.from_quat(trajectory.xyzw)).as_quat())
