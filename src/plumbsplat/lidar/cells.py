"""Averaging points over cubic cells whose size varies from place to place."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# Mix a cell's three indices and its size into one key. Sums wrap, and two cells all but never share a key.
_MIX = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64)


@dataclass(frozen=True, eq=False)
class Cells:
    """Points that each stand for `counts` returns."""

    points: np.ndarray  # (N, 3)
    counts: np.ndarray  # (N,)
    to_sensor: np.ndarray  # (N, 3) the mean of unit vectors back along the beams
    sizes: np.ndarray  # (N,) of the cells; on a ladder of few values, since only equal sizes share a grid

    def __len__(self) -> int:
        return len(self.points)

    def merged(self, sizes: np.ndarray) -> tuple[Self, np.ndarray]:
        """The means over cells of other sizes (N,), and which of those each point went into (N,)."""
        firsts, cell_of = group(self.points, sizes)
        counts = np.bincount(cell_of, self.counts)

        def mean(vectors: np.ndarray) -> np.ndarray:
            return np.stack([np.bincount(cell_of, self.counts * axis) / counts for axis in vectors.T], axis=1)

        return type(self)(mean(self.points), counts, mean(self.to_sensor), sizes[firsts]), cell_of


def on_ladder(sizes: np.ndarray) -> np.ndarray:
    """Sizes rounded to powers of √2."""
    return np.exp2(np.round(2 * np.log2(sizes)) / 2)


def group(points: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One point of each occupied cell (C,), and each point's cell (N,), for points (N, 3) and cell sizes (N,)."""
    indices = np.floor(points / sizes[:, None]).astype(np.int64).view(np.uint64)
    keys = indices @ _MIX[:3] + np.round(64 * np.log2(sizes)).astype(np.int64).view(np.uint64) * _MIX[3]
    distinct, cell_of = np.unique(keys, return_inverse=True)
    members = np.empty(len(distinct), int)
    members[cell_of] = np.arange(len(points))
    return members, cell_of
