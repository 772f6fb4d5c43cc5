"""Scans cut into narrow sectors, so that a step prepares only the few Gaussians that its beams can reach."""

from dataclasses import dataclass

import numpy as np

from plumbsplat.device import Floats, upload
from plumbsplat.lidar import Scans
from plumbsplat.render import Bundle, ray_bundle
from plumbsplat.render.bundle import curve_places, poses_at
from plumbsplat.train.surface import Surface

_MOST_SECTORS = 10
"""Of one sweep."""
_BEAMS = 1500, 4000
"""The fewest worth a launch, and the most in one."""
_KEPT_SECTORS = 1000
_BEYOND = 5
"""Margins past its return at which a beam ends."""


@dataclass(frozen=True)
class Beams:
    bundle: Bundle
    """Marked at the measured ranges."""
    poses: np.ndarray
    trust: Floats
    """(packets, 2, 32): the cosine of each beam's angle of incidence, then its noise."""


class Sectors:
    def __init__(self, scans: Scans, surface: Surface, rng: np.random.Generator) -> None:
        self._surface, self._rng = surface, rng
        self._kept: dict[int, Beams] = {}
        self._sectors = []
        for sweep in scans.sweeps:
            order = np.argsort(sweep.origin_of.astype(np.int64) << 32 | curve_places(sweep.offsets)).astype(np.int32)
            parts = np.array_split(order, np.clip(len(order) // _BEAMS[0], 1, _MOST_SECTORS))
            self._sectors += [(sweep, part) for part in parts if len(part)]

    def __len__(self) -> int:
        return len(self._sectors)

    def __getitem__(self, index: int) -> Beams:
        """All of a sector's beams or, if they are many, some fresh ones each time."""
        if index in self._kept:
            return self._kept[index]
        sweep, members = self._sectors[index]
        whole = len(members) <= _BEAMS[1]
        sweep = sweep.take(members if whole else members[self._rng.integers(len(members), size=_BEAMS[1])])
        ranges = np.linalg.norm(sweep.offsets, axis=1)
        directions = sweep.offsets / ranges[:, None]
        nearest, on_patch = self._surface.nearest(sweep.points)
        cosines = np.abs(np.vecdot(directions, self._surface.samples.normals[nearest]))
        cosines = np.where(on_patch & self._surface.samples.flat[nearest], np.maximum(cosines, 0.05), 0.5)
        # A grazing beam runs a long way through the surface's own thickness.
        margins = self._surface.margins[nearest] / np.sqrt(cosines)
        far = ranges + _BEYOND * margins
        bundle = ray_bundle(directions, origin_of=sweep.origin_of, far=far, mark=ranges, margin=margins)
        trust = upload(bundle.pack(np.column_stack([cosines, self._surface.noise[nearest]])))
        beams = Beams(bundle, poses_at(sweep.origins), trust)
        if whole and len(self._kept) < _KEPT_SECTORS:
            self._kept[index] = beams
        return beams
