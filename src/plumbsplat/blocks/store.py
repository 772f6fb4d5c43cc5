"""`RUN/blocks/`: what the driver and the workers hand each other, and what a resumed run finds done.

plan.json          the boxes, about the run's origin
coarse.ply         the coarse pass's Gaussians
<k>/               a finished block, as a run folder of its own
<k>.<what>.npz     its returns, then its views' votes on its space, then its part of the mesh
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from plumbsplat.blocks.boxes import Box
from plumbsplat.capture.checks import read_vector
from plumbsplat.files import replacing, stored_arrays
from plumbsplat.lidar import Scans, Sweep
from plumbsplat.run_folder import BLOCKS, SPLATS, Run, locked, read_labels, read_metrics, read_run, replace_run
from plumbsplat.run_folder.contents import stored_json
from plumbsplat.run_folder.names import BLOCK_PLAN, COARSE_SPLATS
from plumbsplat.splats import Splats, read_ply, write_ply

_PLAN_VERSION = 1
_ARRAYS_VERSION = 1
_FEWEST_RETURNS = 100
"""A block with fewer is trained without the LiDAR, since they make no surface."""
_ENDLESS = 1e30
"""This stands for infinity, which JSON lacks."""


@dataclass(frozen=True, eq=False)
class Store:
    """A run's `blocks/` folder. The `boxes` are about `origin` (3,), and `padding` is in the scene's units."""

    folder: Path
    origin: np.ndarray
    boxes: Sequence[Box]
    padding: float

    @classmethod
    def create(cls, run: Path, coarse: Splats, boxes: Sequence[Box], padding: float) -> Self:
        store = cls(run.absolute() / BLOCKS, coarse.origin, boxes, padding)
        with replacing(store.folder / COARSE_SPLATS) as path:
            write_ply(path, coarse)
        corners = np.clip([[box.low, box.high] for box in boxes], -_ENDLESS, _ENDLESS).tolist()
        plan = {"version": _PLAN_VERSION, "origin": store.origin.tolist(), "padding": padding, "boxes": corners}
        with replacing(store.folder / BLOCK_PLAN) as path:
            path.write_text(json.dumps(plan) + "\n", encoding="utf-8")
        return store

    @classmethod
    def find(cls, run: Path) -> Self | None:
        if not (run / BLOCKS / BLOCK_PLAN).exists():
            return None
        with stored_json(run / BLOCKS / BLOCK_PLAN, _PLAN_VERSION) as plan:
            boxes = [Box(*corners) for corners in np.asarray_chkfinite(plan["boxes"], float).reshape(-1, 2, 3)]
            return cls(run.absolute() / BLOCKS, read_vector(plan, "origin"), boxes, float(plan["padding"]))

    @property
    def blocks(self) -> range:
        return range(len(self.boxes))

    def padded(self, block: int) -> Box:
        return self.boxes[block].padded(self.padding)

    def read_coarse(self) -> Splats:
        return read_ply(self.folder / COARSE_SPLATS)

    def finished(self) -> dict[int, dict[str, Any]]:
        """Read the metrics of the blocks that are trained, by block."""
        return {k: read_metrics(self.folder / str(k)) for k in self.blocks if (self.folder / str(k) / SPLATS).exists()}

    def write_block(self, block: int, run: Run) -> None:
        with locked(self.folder / str(block)):
            replace_run(self.folder / str(block), run)
        self._path(block, "returns").unlink(missing_ok=True)

    def read_block(self, block: int) -> Run:
        return read_run(self.folder / str(block))

    def parts(self, fine: Collection[int]) -> Iterator[Splats]:
        """Yield the whole site: these blocks as they were trained, and then the rest from the coarse pass."""
        yield from (read_ply(self.folder / str(block) / SPLATS) for block in fine)
        yield self.coarse_without(fine)

    def labels(self, fine: Collection[int]) -> np.ndarray:
        """Give the labels (N,) of the Gaussians that `parts` yields."""
        rest = np.zeros(len(self.coarse_without(fine)), np.uint8)
        return np.concatenate([*(read_labels(self.folder / str(block)) for block in fine), rest])

    def coarse_without(self, blocks: Collection[int]) -> Splats:
        coarse = self.read_coarse()
        kept = np.ones(len(coarse), bool)
        for block in blocks:
            kept &= ~self.boxes[block].holds(coarse.positions)
        return coarse.take(kept)

    def write_returns(self, block: int, scans: Scans) -> None:
        """Store the returns that end in a block's padded box."""
        box = self.padded(block)
        scans = scans.within(box.low + self.origin, box.high + self.origin)
        arrays: dict[str, Any] = {"noise": scans.noise, "has_origins": scans.has_origins}
        arrays["sizes"] = np.array([(len(s.origins), s.count, s.continues) for s in scans.sweeps], int).reshape(-1, 3)
        for name in ("origins", "origin_of", "offsets") if scans.sweeps else ():
            arrays[name] = np.concatenate([getattr(sweep, name) for sweep in scans.sweeps])
        self.write(block, "returns", arrays)

    def read_returns(self, block: int) -> Scans | None:
        """Read a block's returns, or None if there are too few to make a surface of."""
        if not self.has(block, "returns"):
            return None
        with self.read(block, "returns") as arrays:
            origins, returns, continues = arrays["sizes"].T
            if returns.sum() < _FEWEST_RETURNS:
                return None
            counts = {"origins": origins, "origin_of": returns, "offsets": returns}
            columns = [np.split(arrays[name], np.cumsum(each)[:-1]) for name, each in counts.items()]
            sweeps = (replace(Sweep(*row), continues=bool(on)) for *row, on in zip(*columns, continues, strict=True))
            return Scans(tuple(sweeps), float(arrays["noise"]), bool(arrays["has_origins"]))

    def has(self, block: int, what: str) -> bool:
        return self._path(block, what).exists()

    def write(self, block: int, what: str, arrays: dict[str, Any]) -> None:
        with replacing(self._path(block, what)) as path:
            np.savez(path, version=_ARRAYS_VERSION, **arrays)

    def read(self, block: int, what: str) -> AbstractContextManager[Mapping[str, np.ndarray]]:
        return stored_arrays(self._path(block, what), _ARRAYS_VERSION, remedy="delete it, and run the command again")

    def _path(self, block: int, what: str) -> Path:
        return self.folder / f"{block}.{what}.npz"
