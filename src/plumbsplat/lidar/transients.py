"""Dropping what was there in only some scans, such as passers-by."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from plumbsplat.lidar.panorama import Witness
from plumbsplat.lidar.scans import Scans, whole_scans

_OTHERS = (-9, -4, -2, -1, 1, 2, 4, 9)
"""The scans that judge one, by their places before and after it."""


def drop_transients(scans: Scans) -> Scans:
    """Without the returns that at least two other scans see through, and that fewer confirm."""
    whole = whole_scans(scans.sweeps)
    if not scans.has_origins or len(whole) < 3:
        return scans
    witness = lru_cache(maxsize=20)(lambda index: Witness.of(whole[index]))
    sweeps = []
    for index, scan in enumerate(whole):
        others = [witness(index + step) for step in _OTHERS if 0 <= index + step < len(whole)]
        for sweep in scan:
            through, confirmed = np.sum([w.testify(sweep.seen_from(w.position), scans.noise) for w in others], axis=0)
            transient = (through >= 2) & (through > confirmed)
            sweeps.append(sweep.take(~transient) if transient.any() else sweep)
    kept = replace(scans, sweeps=tuple(sweep for sweep in sweeps if sweep.count))
    if (share := 1 - kept.count / scans.count) < 0.002:
        return kept
    return replace(
        kept, notes=(*scans.notes, f"{share:.1%} of the returns are left out: other scans see through them.")
    )
