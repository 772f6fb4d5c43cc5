"""Times for a spinning LiDAR's returns from their azimuths, where its driver gave none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.scans import lengths
from plumbsplat.registration.matching import agreement
from plumbsplat.registration.patches import TimedScan
from plumbsplat.registration.refine import motion_along, refine_trajectory

_PERIODS, _USUAL_PERIOD = (0.04, 0.21), 0.1  # seconds; scans that come at another rate were not all kept
_MAX_ELEVATION = 0.6  # the median sine; a depth camera looks along its z axis instead
_TRIED_SCANS = 24
_MIN_SMEAR = 0.03  # metres or radians that the sensor must move in a sweep, for times to matter
_MIN_GAIN, _MIN_FURTHER_GAIN = 1.015, 1.01  # factors of the scans' agreement: over no times, and over a likelier spin
_SEAMS = np.pi, 0.0, np.pi / 2, -np.pi / 2  # the azimuths at which drivers cut sweeps, the usual one first
_IN_ORDER = 0.05  # turns by which the returns of a sweep that is stored as it was fired may run backwards


@dataclass(frozen=True)
class Spin:
    """How a LiDAR turns about its z axis. A sweep starts at the azimuth `seam`, or else at its first return's."""

    period: float
    is_clockwise: bool
    seam: float | None

    def timed(self, scan: TimedScan) -> TimedScan:
        """Give each return its time. The scan's one time becomes the middle of the sweep."""
        if not len(scan.points):
            return scan
        return TimedScan(scan.points, scan.middle + self.period * (self._turns(scan.points) - 0.5))

    def _turns(self, points: np.ndarray) -> np.ndarray:
        azimuths = np.arctan2(points[:, 1], points[:, 0], dtype=np.float64) * (-1 if self.is_clockwise else 1)
        if self.seam is not None:
            return (azimuths - self.seam * (-1 if self.is_clockwise else 1)) / (2 * np.pi) % 1
        return (np.unwrap(azimuths) - azimuths[0]) / (2 * np.pi)

    def fits_order(self, scan: TimedScan) -> bool:
        """Tell whether a scan's returns are stored in the order in which this spin would fire them."""
        turns = self._turns(scan.points)
        return bool(0.5 < turns[-1] < 1.1 and (np.maximum.accumulate(turns) - turns).max() < _IN_ORDER)

    def __str__(self) -> str:
        start = "its first return" if self.seam is None else f"an azimuth of {np.degrees(self.seam):.0f}°"
        return f"{'' if self.is_clockwise else 'anti'}clockwise from {start}, in {1000 * self.period:.0f} ms"


def find_spin(scans: Sequence[TimedScan], trajectory: Trajectory, interval: float) -> Spin | None:
    """Find the spin under which `thinned` scans with one time each agree clearly better, if there is one.

    The driver gave a scan every `interval` seconds. Scans that it had straightened already agree best as they are.
    """
    scans = [scan for scan in scans if len(scan.points)]
    if len(scans) < 3 or any(np.ptp(scan.times) for scan in scans):
        return None
    if np.median(np.abs(scans[0].points[:, 2]) / lengths(scans[0].points)) > _MAX_ELEVATION:
        return None
    period = interval if _PERIODS[0] < interval < _PERIODS[1] else _USUAL_PERIOD
    times, count = np.array([scan.middle for scan in scans]), min(len(scans), _TRIED_SCANS)
    motion = motion_along(trajectory.at(times))
    speeds = (motion[count - 1 :] - motion[: 1 - count]) / (times[count - 1 :] - times[: 1 - count])
    if speeds.max() * period < _MIN_SMEAR:
        return None
    fastest = scans[speeds.argmax() :][:count]

    def score(tried: Sequence[TimedScan]) -> float:
        refined = refine_trajectory(tried, trajectory)
        return agreement(refined.patches, refined.trajectory) if refined else 0.0

    as_stored = [Spin(period, is_clockwise, None) for is_clockwise in (True, False)]
    spins = [spin for spin in as_stored if all(map(spin.fits_order, fastest))]
    best, to_beat = None, _MIN_GAIN * score(fastest)
    for spin in spins or [Spin(period, is_clockwise, seam) for seam in _SEAMS for is_clockwise in (True, False)]:
        if (own := score([spin.timed(scan) for scan in fastest])) > to_beat:
            best, to_beat = spin, _MIN_FURTHER_GAIN * own
    return best
