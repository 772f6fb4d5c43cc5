"""Keeping whole sectors of some scans back, to score the result against."""

from dataclasses import replace

import numpy as np

from plumbsplat.lidar.scans import Scans, Sweep, lengths

_SHARE, _MOST_RETURNS, _MOST_SECTORS, _MOST_OF_A_SWEEP = 0.025, 200_000, 8, 0.12


def withhold(scans: Scans) -> tuple[Scans, Scans]:
    """The scans to train on, and those withheld. The choice is the same for every run, so that runs compare."""
    sweeps, withheld, rng = list(scans.sweeps), [], np.random.default_rng(0)
    sectors = min(len(sweeps), _MOST_SECTORS) if scans.has_origins else 0
    for index in ((np.arange(sectors) + 0.5) * len(sweeps) / max(sectors, 1)).astype(int):
        sweep = sweeps[index]
        count = int(min(min(_SHARE * scans.count, _MOST_RETURNS) / sectors, _MOST_OF_A_SWEEP * sweep.count))
        if count:
            order = np.argsort(_azimuths(sweep), kind="stable")
            inside = np.zeros(sweep.count, bool)
            inside[order[rng.integers(sweep.count - count) :][:count]] = True
            sweeps[index] = sweep.take(~inside)
            withheld.append(sweep.take(inside))
    return replace(scans, sweeps=tuple(sweeps)), replace(scans, sweeps=tuple(withheld), notes=())


def _azimuths(sweep: Sweep) -> np.ndarray:
    """About the axis that the beams spread least along, which is a spinning sensor's own, from a middle beam."""
    directions = sweep.offsets / lengths(sweep.offsets)[:, None]
    axis = np.linalg.eigh(directions.T.astype(float) @ directions)[1][:, 0]
    left = np.cross(axis * np.sign(axis[np.abs(axis).argmax()]), directions[sweep.count // 2])
    return np.arctan2(directions @ left, directions @ np.cross(left, axis))
