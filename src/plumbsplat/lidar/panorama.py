"""A scan as a coarse range image over all directions, whatever its beam pattern."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from plumbsplat.lidar.scans import Sweep, lengths
from plumbsplat.sensors import make_lens

_ROWS = (720, 360, 180, 120, 90, 60, 45)


def locate(offsets: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each of the offsets (N, 3) in a panorama of `rows` × 2 `rows`, with z at its poles."""
    lens = make_lens("EQUIRECTANGULAR", 2 * rows, rows, [2 * rows, rows])
    columns, lines = lens.project(offsets[:, [1, 2, 0]])[0].astype(np.int32).T
    return lines, columns


def range_image(offsets: np.ndarray, rows: int, *, nearest: bool = False) -> np.ndarray:
    """The farthest or the nearest range in each cell, and 0 where there is none."""
    image = np.full((rows, 2 * rows), np.inf if nearest else 0, np.float32)
    (np.minimum if nearest else np.maximum).at(image, locate(offsets, rows), lengths(offsets))
    return np.nan_to_num(image, posinf=0)


def seen_from_centre(scan: Sequence[Sweep]) -> tuple[np.ndarray, np.ndarray]:
    """The middle of a scan's origins, and all its returns (N, 3) as offsets from there."""
    return scan[0].centre, np.concatenate([sweep.seen_from(scan[0].centre) for sweep in scan])


@dataclass(frozen=True, eq=False)
class Witness:
    """What one scan can swear to: in each direction, the surface lay between these ranges. Both are 0 if unknown."""

    position: np.ndarray
    nearest: np.ndarray
    farthest: np.ndarray

    @classmethod
    def of(cls, scan: Sequence[Sweep]) -> Self:
        """Cells are as fine as leaves no gaps between the beams, and each speaks for its neighbours too."""
        position, offsets = seen_from_centre(scan)
        offsets = offsets[np.random.default_rng(0).permutation(len(offsets))[:300_000]]
        for rows in _ROWS:
            image = range_image(offsets, rows, nearest=True)
            nearest = minimum_filter(image, 3, mode=("nearest", "wrap"))
            if np.count_nonzero(nearest) > 0.6 * np.count_nonzero(image):
                break
        farthest = maximum_filter(range_image(offsets, rows), 3, mode=("nearest", "wrap"))
        return cls(position, nearest, farthest * (nearest > 0))

    def testify(self, offsets: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
        """For points (N, 3) less our position: whether we clearly saw through each, and whether we saw it."""
        cells, ranges = locate(offsets, len(self.nearest)), lengths(offsets)
        slack = 4 * noise + 0.04 * ranges
        through = ranges + slack < self.nearest[cells]
        return through, ~through & (ranges - slack < self.farthest[cells])
