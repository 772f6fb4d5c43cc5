"""Cutting a whole walk's cloud, as handheld scanners deliver it, back into sweeps by its points' times."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.lidar.cloud import METRES, Cloud
from plumbsplat.lidar.formats import read_parts
from plumbsplat.lidar.scans import lengths
from plumbsplat.lidar.times import epoch_unit, file_time
from plumbsplat.lidar.trajectory import SAME_INSTANT, Trajectory
from plumbsplat.limits import host_memory

_BYTES_PER_RETURN, _MEMORY_SHARE = 80, 0.25  # at the peak, while a walk's returns are sorted by time
_MAX_TILE_NUMBER = 1e8  # a larger number in a file's name is a time
_LONGEST_SWEEP = 3.0  # seconds
_RETURNS_PER_SWEEP, _SWEEP_SECONDS = 30_000, (0.1, 0.5)  # sweeps get about so many returns, within these durations
_MIN_COVERED = 0.9  # of the returns, by the trajectory's span
_MAX_MEDIAN_RANGE, _MAX_NEAR_RANGE = 300.0, 150.0  # metres, for half of the returns and for the nearest hundredth
_ADJUSTED, _WEEK = 1e9, 604_800  # seconds: LAS stores GPS time less the first, or since the start of the week
_GPS_TO_UNIX = 315_964_800 - 18  # with the leap seconds since 2017


@dataclass(frozen=True, eq=False)
class Walk:
    """Sweeps in the world's frame, each under the name that a file of its own would have, and notes for the user."""

    sweeps: dict[Path, Cloud]
    notes: list[str]


def is_walk(paths: Sequence[Path]) -> bool:
    """Tell whether the files beside a trajectory are a walk's cloud or its tiles, and not sweeps named by time."""
    path, stamp = paths[0], file_time(paths[0])
    is_named = stamp is not None
    may_be_tile = len(paths) == 1 or (stamp is not None and stamp.is_integer() and stamp < _MAX_TILE_NUMBER)
    if is_named and not (may_be_tile and path.suffix.lower() in (".las", ".laz")):  # only LAS has a unit of time
        return False
    for cloud in islice(read_parts(path), 1):
        if cloud.times is not None and cloud.world_from_cloud is None and (span := np.ptp(cloud.times)) > 0:
            return not is_named or bool(span * epoch_unit(cloud.times.max()) > _LONGEST_SWEEP)
    return False


def read_walk(paths: Sequence[Path], trajectory: Trajectory) -> Walk:
    """Read a cloud or its tiles, whose points may be in any order. If memory is short, an even share is kept."""
    most = int(_MEMORY_SHARE * host_memory() / _BYTES_PER_RETURN)
    points, times, share, units = _gather(_timed_parts(paths), most)
    times = _on_clock(times * epoch_unit(times.max()), trajectory, paths[0])
    order = np.flatnonzero(_is_covered(times, trajectory))
    notes = ["The cloud is cut into sweeps by its points' times, and the trajectory says where the beams start."]
    if share < 1:
        notes.append(f"The cloud would not fit in memory, so one return in {1 / share:.0f} is used.")
    if outside := len(times) - len(order):
        notes.append(f"{outside / len(times):.1%} of the returns are from before or after the trajectory, and unused.")
    order = order[np.argsort(times[order], kind="stable")]
    sample = order[:: len(order) // 1000 + 1]
    _check_ranges(lengths(points[sample] - trajectory.at(times[sample])[:, :3, 3]), paths[0], units)

    times = times[order]
    seconds = np.clip(np.ptp(times) * _RETURNS_PER_SWEEP / len(times), *_SWEEP_SECONDS)
    cuts = np.flatnonzero(np.diff((times - times[0]) // seconds)) + 1
    sweeps = {}
    for rows, own in zip(np.split(order, cuts), np.split(times, cuts), strict=True):
        name = f"{own[0]:.6f}"
        cloud = Cloud(points[rows], own - float(name), metres_per_unit=units)
        sweeps[paths[0].with_name(name + paths[0].suffix)] = cloud
    return Walk(sweeps, notes)


def _timed_parts(paths: Sequence[Path]) -> Iterator[tuple[Cloud, np.ndarray]]:
    for path in paths:
        for cloud in read_parts(path):
            if cloud.times is None or not np.isfinite(cloud.times).all():
                raise InputError(f"{path}: it lacks the point times that {paths[0].name} has; export it with them")
            if np.spacing(np.abs(cloud.times).max()) > SAME_INSTANT and cloud.times.dtype == np.float32:
                raise InputError(
                    f"{path}: its point times are too large for float32; export them as float64, or as LAS"
                )
            yield cloud, cloud.times.astype(np.float64)


def _gather(
    parts: Iterable[tuple[Cloud, np.ndarray]], most: int
) -> tuple[np.ndarray, np.ndarray, float, tuple[float, float, float]]:
    """Return the points (N, 3), their times (N,), the share of all that they are, and the files' units."""
    tables: list[np.ndarray] = []
    share, units, rng = 1.0, METRES, np.random.default_rng(0)
    for cloud, times in parts:
        tables.append(np.column_stack([cloud.points, times])[rng.random(len(times)) < share])
        units = cloud.metres_per_unit
        while sum(map(len, tables)) > most:
            tables, share = [table[rng.random(len(table)) < 0.5] for table in tables], share / 2
    table = np.concatenate(tables)
    return table[:, :3], table[:, 3], share, units


def _is_covered(times: np.ndarray, trajectory: Trajectory) -> np.ndarray:
    return np.abs(times - times.clip(*trajectory.times[[0, -1]])) <= SAME_INSTANT


def _on_clock(times: np.ndarray, trajectory: Trajectory, path: Path) -> np.ndarray:
    """Convert times (N,) to the trajectory's clock, if the two count GPS time from different starts."""
    starts = (0, _ADJUSTED, _ADJUSTED + _GPS_TO_UNIX)
    weeks = [_WEEK * np.round((trajectory.times[0] - times.min() - start) / _WEEK) + start for start in (0, _ADJUSTED)]
    for shift in (*starts, *weeks):
        if np.mean(_is_covered(times + shift, trajectory)) >= _MIN_COVERED:
            return times + shift
    raise InputError(
        f"{path}: its points were taken from {times.min():.3f} to {times.max():.3f} s, but the trajectory runs from "
        f"{trajectory.times[0]:.3f} to {trajectory.times[-1]:.3f} s; give this walk's trajectory on the same clock, or "
        "remove trajectory.txt to use the cloud as a surface alone"
    )


def _check_ranges(ranges: np.ndarray, path: Path, units: tuple[float, float, float]) -> None:
    near, median = np.quantile(ranges, [0.01, 0.5])
    if near > _MAX_NEAR_RANGE or median > _MAX_MEDIAN_RANGE:
        converted = "" if units == METRES else ", to which the cloud's own unit was converted"
        raise InputError(
            f"{path}: its returns are {median:,.0f} m from where the trajectory has the sensor; give the trajectory in "
            f"the cloud's frame and in metres{converted}"
        )
