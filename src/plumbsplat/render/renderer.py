"""The stages in order, and the working memory they share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from plumbsplat.device import Lanes, Pool, current_device, download, floats, ints, lanes, write
from plumbsplat.device.jobs import plan_jobs
from plumbsplat.device.scan import scan_room
from plumbsplat.device.totals import clear_sums, sum_rows
from plumbsplat.render.admit import Entries, Lists, admit, count_entries, sort_entries
from plumbsplat.render.bundle import Bundle
from plumbsplat.render.composite import Traffic, composite, transmit
from plumbsplat.render.composite_backward import composite_backward
from plumbsplat.render.gaussians import Gaussians
from plumbsplat.render.hits import Hits
from plumbsplat.render.layout import Column, Draw, Out, Pull, Size, Support
from plumbsplat.render.prepare import Prepared, Sight, cull, prepare
from plumbsplat.render.prepare_backward import Gradients, prepare_backward

FAINTEST, DARKEST = 1 / 255, 1e-4
Stopwatch = Callable[[str], AbstractContextManager[Any]]
"""Given a stage's name, a context to run it in. Benchmarks time the stages with it."""


class Renderer:
    """`aim` it, then `composite` or `transmit`; after `composite`, `backward`.

    The arrays that it returns are its own, and are overwritten by the next call. A ray ends where less light than
    `darkest` is left, and hits whose α is below `faintest` are skipped.
    """

    def __init__(self, *, darkest: float = DARKEST, stopwatch: Stopwatch = nullcontext) -> None:
        self._pool, self.darkest, self._stage = Pool(), darkest, stopwatch
        self.faintest = FAINTEST
        self._totals, self._overflowed, self._capacity = ints(1), ints(1), 256

    def aim(
        self, gaussians: Gaussians, bundle: Bundle, world_from_sensors: np.ndarray, *, by_centre: bool = False
    ) -> None:
        """Prepare and admit. `world_from_sensors` is (origins, 4, 4), or (4, 4), in the Gaussians' frame.

        `by_centre` gives all rays one order, as an ordinary viewer would. Only colour and opacity then mean anything.
        """
        self._gaussians, self._bundle, self._by_centre = gaussians, bundle, int(by_centre)
        poses = world_from_sensors.reshape(-1, 4, 4)[: bundle.origins]
        with self._stage("prepare"):
            prepared = self._prepare(poses)
        with self._stage("admit"):
            entries, lists = self._admit(prepared)
        with self._stage("sort"):
            binned, nears = self._pool("binned", ints, entries.count), self._pool("binned nears", floats, entries.count)
            sort_entries(bundle.tree, prepared, entries, lists, binned, nears)
        traffic = Traffic(bundle.rays, bundle.tree, prepared.draws, prepared.pulls, entries, lists)
        self._traffic = self._pool.steady(traffic)

    def composite(self, *, geometry: bool = False) -> Lanes:
        """(packets, Out.WIDTH, 32): colour and opacity, and with `geometry` the rest. Normals are the sensor's."""
        out = self._pool("out", lanes, self._bundle.packets * Out.WIDTH * Size.PACKET)
        with self._stage("composite"):
            while True:
                hits, launches = self._hits(self.darkest)
                for first, end in launches:
                    composite(self._traffic, hits, out, first, end, geometry)
                if not _first(self._overflowed):
                    return out
                self._overflowed, self._capacity = ints(1), 2 * self._capacity

    def transmit(self, *, enough: float) -> Lanes:
        """(packets, 32): the light at each ray's far end. Where that is below `enough`, some value below it."""
        out = self._pool("out", lanes, self._bundle.packets * Size.PACKET)
        hits, launches = self._hits(enough)
        for first, end in launches:
            transmit(self._traffic, hits, out, first, end)
        return out

    def backward(
        self, slopes: Lanes, *, geometry: bool = False, counts: bool = False, to_rays: bool = False
    ) -> Gradients:
        """From a loss's gradients for what `composite` gave, laid out alike, to the Gaussians' and the rays'."""
        pool, count, flags = self._pool, self._gaussians.count, (int(counts), int(to_rays))
        gradients = Gradients(
            rows=pool("gradients", lanes, count * Column.WIDTH),
            touched=pool("touched", ints, count),
            origins=pool("origins", floats, to_rays * Size.SHARES * 3 * self._bundle.origins),
            directions=pool("directions", lanes, to_rays * self._bundle.packets * 3 * Size.PACKET),
        )
        gradients, sums = pool.steady(gradients), pool("sums", sum_rows, self._traffic.entries.count)
        with self._stage("backward"):
            clear_sums(sums, self._traffic.entries.count)
            # It may round differently and so find a few more hits than `composite` did, which left room for that.
            hits, launches = self._hits(self.darkest, spare=0)
            for first, end in launches:
                composite_backward(
                    self._traffic, hits, slopes, sums, gradients.directions, first, end, geometry, *flags
                )
        with self._stage("prepare backward"):
            prepare_backward(self._gaussians, self._sight, self._traffic, sums, gradients, int(to_rays))
        return gradients

    def _prepare(self, poses: np.ndarray) -> Prepared:
        pool, gaussians, bundle = self._pool, self._gaussians, self._bundle
        sight = Sight(
            poses=pool("poses", floats, 12 * len(poses)),
            slots=pool("slots", ints, scan_room(len(poses) * gaussians.clusters)),
            origins=len(poses),
            clusters=gaussians.clusters,
            by_centre=self._by_centre,
            faintest=self.faintest,
        )
        self._sight = sight = pool.steady(sight)
        write(sight.poses, np.column_stack([poses[:, :3, :3].transpose(0, 2, 1).reshape(-1, 9), poses[:, :3, 3]]))
        cull(gaussians, bundle.tree, sight, bundle.widest_blur, self._totals)
        slots = _first(self._totals)
        rows = slots * Size.CLUSTER
        prepared = Prepared(
            pairs=pool("pairs", ints, slots),
            draws=pool("draws", floats, rows * Draw.WIDTH),
            supports=pool("supports", floats, rows * Support.WIDTH),
            pulls=pool("pulls", floats, rows * Pull.WIDTH),
            rows=rows,
        )
        prepared = pool.steady(prepared)
        prepare(gaussians, sight, bundle.footprints, bundle.footprint_side, bundle.fold_cosine, prepared)
        return prepared

    def _admit(self, prepared: Prepared) -> tuple[Entries, Lists]:
        pool, tree = self._pool, self._bundle.tree
        starts, few = pool("entry starts", ints, scan_room(prepared.rows)), pool("few", ints, prepared.rows * Size.FEW)

        def entries(count: int) -> Entries:
            arrays = {name: pool(f"entry {name}", ints, count) for name in ("rows", "bins", "masks", "places")}
            return pool.steady(Entries(starts=starts, few=few, count=count, **arrays))

        count_entries(tree, self._sight, prepared, entries(0), self._totals)
        count = _first(self._totals)
        bins_per_tile = int(np.clip(count // (8 * tree.tiles), 1, 4096))
        lists = Lists(
            starts=pool("list starts", ints, scan_room(tree.tiles * bins_per_tile)),
            rows=pool("list rows", ints, count),
            masks=pool("list masks", ints, count),
            shown=pool("list shown", ints, count),
            nears=pool("list nears", floats, count),
            bins_per_tile=bins_per_tile,
        )
        filled = entries(count), pool.steady(lists)
        admit(tree, self._sight, prepared, *filled)
        return filled

    def _hits(self, darkest: float, spare: int = 2 * Size.BATCH) -> tuple[Hits, list[tuple[int, int]]]:
        vectors = ("peaks", "passes", "lights", "worths", "behinds", "fours")
        slot = self._capacity * Size.PACKET
        slots, launches = plan_jobs(self._bundle.tree.tiles, self._bundle.packets, slot * 4 * (len(vectors) + 2))
        pieces = slots * slot // current_device().lanes
        hits = Hits(
            **{name: self._pool(name, lanes, slots * slot) for name in vectors},
            entries=self._pool("hit entries", ints, pieces),
            extents=self._pool("extents", floats, pieces),
            overflowed=self._overflowed,
            capacity=self._capacity,
            most=self._capacity - Size.BATCH - 4 - spare,
            darkest=darkest,
            by_centre=self._by_centre,
        )
        return self._pool.steady(hits), launches


def _first(array: Any) -> int:
    return int(download(array, 1)[0])
