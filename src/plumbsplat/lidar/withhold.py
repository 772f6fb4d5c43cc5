"""Setting aside whole sectors of scans, to measure range error on beams that training never saw."""

import math
from dataclasses import replace

import numpy as np

from plumbsplat.lidar.angles import scan_axes, to_angles
from plumbsplat.lidar.scans import Scans, Sweep, whole_scans

SHARE = 0.025  # of all returns
MOST_RETURNS = 200_000
SECTOR_SHARE = 1 / 12  # of one scan: 30° of a full turn, where returns are even
SECTORS = (4, 32)  # the fewest, so that no one object decides the figure, and the most


def withhold(scans: Scans, *, seed: int = 0) -> tuple[Scans, Scans]:
    """The scans to train on, and the sectors withheld from them. A cloud without origins has no beams to withhold."""
    wanted = min(SHARE * scans.count, MOST_RETURNS)
    if not scans.has_origins or not wanted:
        return scans, replace(scans, sweeps=(), notes=())
    rng = np.random.default_rng(seed)
    whole = whole_scans(scans.sweeps)
    count = int(np.clip(math.ceil(wanted / (SECTOR_SHARE * scans.count / len(whole))), *SECTORS))
    # One sector in each equal stretch of the returns, so that they are spread over the capture.
    ends = np.cumsum([sum(part.count for part in parts) for parts in whole])
    owners = np.searchsorted(ends, (np.arange(count) + rng.random(count)) / count * scans.count, side="right")

    training: list[Sweep] = []
    withheld: list[Sweep] = []
    for parts, sectors in zip(whole, np.bincount(owners, minlength=len(whole)), strict=True):
        if not sectors:
            training += parts
            continue
        for part, inside in zip(parts, _sectors(parts, count=sectors, size=wanted / count, rng=rng), strict=True):
            training.append(part.take(~inside) if inside.any() else part)
            withheld.append(replace(part.take(inside), continues=False))
    training, withheld = ([sweep for sweep in sweeps if sweep.count] for sweeps in (training, withheld))
    return replace(scans, sweeps=tuple(training)), replace(scans, sweeps=tuple(withheld), notes=())


def _sectors(parts: list[Sweep], *, count: int, size: float, rng: np.random.Generator) -> list[np.ndarray]:
    """For each part of a scan, which returns lie in `count` separate sectors of about `size` returns each."""
    axes = scan_axes(parts)
    azimuths = [to_angles(part.offsets, axes)[0] for part in parts]
    share = min(size / sum(map(len, azimuths)), 0.5 / count)
    starts = np.arange(count) / count + rng.uniform(0, 1 / count - share, count)
    edges = np.quantile(np.concatenate(azimuths), np.stack([starts, starts + share], axis=1).ravel())
    return [np.searchsorted(edges, own) % 2 == 1 for own in azimuths]
