"""What a run keeps of its scans for the mesh: a sample of the returns, and `stations.npz`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from plumbsplat.files import stored_arrays
from plumbsplat.lidar import Scans
from plumbsplat.lidar.panorama import locate, range_image, seen_from_centre
from plumbsplat.lidar.scans import evenly_spread, thinned, whole_scans

_VERSION = 1
_MOST_STATIONS = 64
_MOST_RETURNS = 1_000_000
_ROWS = 90


@dataclass(frozen=True, eq=False)
class Station:
    """A place where the scanner stood. As a view of the Gaussians, it sees only as far as its beams reached."""

    position: np.ndarray
    ranges: np.ndarray
    """(90, 180): a panorama of how far its beams reached, about the world's axes; 0 where there were none."""

    def about(self, origin: np.ndarray) -> Self:
        return replace(self, position=self.position - origin)

    def ranges_towards(self, directions: np.ndarray) -> np.ndarray:
        """Look up how far its beams reached (...) in directions (..., 3)."""
        return self.ranges[locate(directions.reshape(-1, 3), _ROWS)].reshape(directions.shape[:-1])


def find_stations(scans: Scans) -> tuple[Station, ...]:
    """One for each scan, or for some spread through the capture, at the middle of its origins."""
    whole = whole_scans(scans.sweeps) if scans.has_origins else []
    views = (seen_from_centre(whole[index]) for index in evenly_spread(len(whole), most=_MOST_STATIONS))
    return tuple(Station(position, range_image(offsets, _ROWS)) for position, offsets in views)


def sample_returns(scans: Scans) -> np.ndarray:
    """Give (N, 3) the end points of all the beams, or of a random share if they are very many."""
    sample = thinned(scans.sweeps, most=_MOST_RETURNS, rng=np.random.default_rng(0))
    return np.concatenate([sweep.points for sweep in sample])


def write_stations(path: Path, stations: Sequence[Station]) -> None:
    positions, ranges = [station.position for station in stations], [station.ranges for station in stations]
    np.savez_compressed(path, version=_VERSION, positions=positions, ranges=ranges)


def read_stations(path: Path) -> tuple[Station, ...]:
    with stored_arrays(path, _VERSION, remedy="delete it to mesh from the photos' views alone") as stored:
        ranges = stored["ranges"].reshape(-1, _ROWS, 2 * _ROWS)
        return tuple(Station(*pair) for pair in zip(stored["positions"].reshape(-1, 3), ranges, strict=True))
