"""Deciding whether a trajectory drifted, and saying by how much."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.read import ScanFolder
from plumbsplat.lidar.scans import lengths
from plumbsplat.lidar.times import file_time
from plumbsplat.registration.matching import OUTLYING, Matches, agreement, measure, pair_numbers
from plumbsplat.registration.patches import Patches, TimedScan
from plumbsplat.registration.refine import key_scans, refine_trajectory

_MIN_PAIR_MATCHES = 10  # between two scans, for their disagreement to count
_WORST_PAIRS = 5  # the disagreement is that of the best of so many worst pairs, so that no single pair decides
_MIN_DISAGREEMENT = 0.03  # metres; a surface of Gaussians takes up less
_CLEARLY = 2.5  # times the disagreement that remains


@dataclass(frozen=True, eq=False)
class Drift:
    """A trajectory that was found wrong, and its correction in the same frame.

    `before` and `after` are the metres by which the worst pairs of scans disagree on each.
    """

    given: Trajectory
    corrected: Trajectory
    before: float
    after: float

    def motions(self, times: np.ndarray) -> np.ndarray:
        """Return the motions (N, 4, 4) in the world that correct whatever rode with the LiDAR at these times (N,)."""
        return self.corrected.at(times) @ np.linalg.inv(self.given.at(times))

    def metrics(self) -> dict[str, float]:
        """Say how far the poses moved, and how well the scans agree."""
        given, corrected = self.given.at(self.given.times), self.corrected.at(self.given.times)
        shifts = lengths(corrected[:, :3, 3] - given[:, :3, 3])
        turns = Rotation.from_matrix(given[:, :3, :3].mT @ corrected[:, :3, :3]).magnitude()
        figures = {
            "shift_rms_cm": 100 * np.sqrt(np.mean(shifts**2)),
            "shift_max_cm": 100 * shifts.max(),
            "turn_max_degrees": np.degrees(turns.max()),
            "disagreement_before_cm": 100 * self.before,
            "disagreement_after_cm": 100 * self.after,
        }
        return {name: round(float(value), 2) for name, value in figures.items()}

    def __str__(self) -> str:
        return (
            "The LiDAR's trajectory drifted: its scans disagreed by up to {disagreement_before_cm:.1f} cm, and now do "
            "by {disagreement_after_cm:.1f} cm. Its poses are moved by {shift_rms_cm:.1f} cm RMS, and at most "
            "{shift_max_cm:.1f} cm and {turn_max_degrees:.2f}°."
        ).format(**self.metrics())


def folder_drift(folder: ScanFolder) -> Drift | None:
    """Find the drift of a folder's `trajectory.txt`, if that places all its scans."""
    files, times = folder.files, [file_time(path) for path in folder.files.paths]
    if files.trajectory is None or None in times:
        return None
    scans = []
    for path in (files.paths[index] for index in key_scans(np.array(times), files.trajectory)):
        for cloud in islice(files.clouds(path), 1):
            if cloud.world_from_cloud is not None:
                return None
            scans.append(TimedScan(*files.in_sensor_frame(path, cloud)).thinned())
    return find_drift(scans, files.trajectory)


def find_drift(scans: Sequence[TimedScan], given: Trajectory) -> Drift | None:
    """Correct the trajectory of `thinned` scans, or return None if they show nothing wrong with it.

    Noise, and faults of the sensor itself, always leave something to gain by bending a path. So it is corrected only
    if that removes most of the disagreement, and if more of the surface then agrees.
    """
    if (refined := refine_trajectory(scans, given)) is None:
        return None
    corrected, patches, matches = refined
    before, after = (_disagreement(patches, each, matches) for each in (given, corrected))
    if before < max(_MIN_DISAGREEMENT, _CLEARLY * after):
        return None
    if agreement(patches, corrected) < agreement(patches, given):
        return None
    return Drift(given, corrected, before, after)


def improved(scans: Sequence[TimedScan], odometry: Trajectory) -> Trajectory:
    """Refine a trajectory that nobody vouches for, however little that changes, if more of the surface then agrees."""
    refined = refine_trajectory(scans, odometry)
    if refined and agreement(refined.patches, refined.trajectory) > agreement(refined.patches, odometry):
        return refined.trajectory
    return odometry


def _disagreement(patches: Patches, trajectory: Trajectory, matches: Matches) -> float:
    """Return the root mean square gap of the worst pairs of scans, between the patches that were found to meet."""
    meet = np.abs(matches.gaps) < OUTLYING * matches.deviations
    first, second = matches.first[meet], matches.second[meet]
    gaps = measure(patches, *patches.placed(trajectory), first, second).gaps
    pair_of = pair_numbers(patches.scans[first], patches.scans[second])
    weights = matches.deviations[meet] ** -2
    squares = np.bincount(pair_of, weights * gaps**2) / np.bincount(pair_of, weights)
    squares = np.sort(squares[np.bincount(pair_of) >= _MIN_PAIR_MATCHES])
    return float(np.sqrt(squares[-_WORST_PAIRS:][0])) if len(squares) else 0.0
