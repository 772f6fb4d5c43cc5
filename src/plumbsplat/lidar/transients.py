"""Dropping the returns that other scans see through: passers-by, cars, a door that was opened."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from plumbsplat.lidar.angles import scan_axes, to_angles
from plumbsplat.lidar.scans import Scans, Sweep, evenly_spread, lengths, whole_scans

IMAGES = 256  # the most scans that serve as witnesses, spread over the capture
NEAREST = 24  # of those, a scan's witnesses are spread over this many: next-door scans show the same passer-by
WITNESSES = 8
ROWS = (256, 181, 128, 91, 64, 45, 32)  # of a range image, over 180°; the first that the beams fill is used
NOTABLE = 0.001  # the share of returns dropped that the user is told about


@dataclass(frozen=True, eq=False)
class _RangeImage:
    """What one scan proves, by elevation and azimuth from `centre`."""

    centre: np.ndarray  # (3,)
    axes: np.ndarray  # (3, 3)
    nearest: np.ndarray  # (R, 2R) the shortest range in each cell; infinite if it has none
    clear: np.ndarray  # (R, 2R) the shortest in the 3×3 cells around it; 0 unless all nine have one

    def votes(self, sweep: Sweep, *, noise: float) -> tuple[np.ndarray, np.ndarray]:
        """Which of a sweep's returns (N,) this scan sees through, and which it sees too."""
        azimuths, elevations, ranges = to_angles(sweep.seen_from(self.centre), self.axes)
        cells = _cells(azimuths, elevations, rows=len(self.clear))
        margin = 0.05 + 4 * noise + 0.02 * ranges  # metres, with room for errors in the poses
        return self.clear.take(cells) > ranges + margin, np.abs(self.nearest.take(cells) - ranges) < margin


def drop_transients(scans: Scans) -> Scans:
    """The scans without the returns that at least two others see through, and more than see them too.

    A scan sees through a point only if its beams on all sides end well beyond it, which spares edges and grazing floors.
    """
    whole = whole_scans(scans.sweeps)
    if not scans.has_origins or len(whole) < 3:
        return scans
    imaged = evenly_spread(len(whole), most=IMAGES)
    images = [_range_image(whole[index]) for index in imaged]
    centres = np.array([image.centre for image in images])

    sweeps: list[Sweep] = []
    for index, parts in enumerate(whole):
        by_distance = np.argsort(lengths(centres - parts[0].centre).round(3), kind="stable")
        others = by_distance[imaged[by_distance] != index][:NEAREST]
        witnesses = [images[other] for other in others[evenly_spread(len(others), most=WITNESSES)]]
        sweeps += [_without_transients(part, witnesses, scans.noise) for part in parts]

    kept = replace(scans, sweeps=tuple(sweep for sweep in sweeps if sweep.count))
    dropped = scans.count - kept.count
    if dropped <= NOTABLE * scans.count:
        return kept
    note = f"{dropped:,} LiDAR returns ({dropped / scans.count:.1%}) are ignored as moving: other scans see through them."
    return replace(kept, notes=(*scans.notes, note))


def _without_transients(sweep: Sweep, witnesses: list[_RangeImage], noise: float) -> Sweep:
    through, seen = sum(np.array(witness.votes(sweep, noise=noise), np.uint8) for witness in witnesses)
    transient = (through >= 2) & (through > seen)
    return sweep.take(~transient) if transient.any() else sweep


def _range_image(parts: list[Sweep]) -> _RangeImage:
    """The finest image in which most occupied cells have all eight neighbours occupied."""
    centre, axes = parts[0].centre, scan_axes(parts)
    for rows in ROWS:
        nearest = np.full((rows, 2 * rows), np.inf, np.float32)
        for part in parts:
            azimuths, elevations, ranges = to_angles(part.seen_from(centre), axes)
            np.minimum.at(nearest.ravel(), _cells(azimuths, elevations, rows=rows), ranges)
        empty = np.isinf(nearest)
        by_empty = maximum_filter(empty, 3, mode=("nearest", "wrap"))
        if np.count_nonzero(~by_empty) > 0.6 * np.count_nonzero(~empty):
            break
    clear = np.where(by_empty, 0, minimum_filter(nearest, 3, mode=("nearest", "wrap")))
    return _RangeImage(centre, axes, nearest, clear)


def _cells(azimuths: np.ndarray, elevations: np.ndarray, *, rows: int) -> np.ndarray:
    """Flat indices into an image of `rows` by twice as many columns."""
    per_radian = rows / np.pi * (1 - 1e-6)  # so that +π falls in the last cell
    row = ((elevations + np.pi / 2) * per_radian).astype(np.int32)
    return row * (2 * rows) + ((azimuths + np.pi) * per_radian).astype(np.int32)
