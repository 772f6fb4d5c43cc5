"""PatchMatch stereo: a small plane for each cell with detail, and whether the other charts bear it out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, median_filter

from plumbsplat.stereo.cells import Cells, rows_towards
from plumbsplat.stereo.charts import Charts
from plumbsplat.stereo.layout import Chart, Sources
from plumbsplat.stereo.matching import Matcher

_ROUNDS = 4
_BEST_ANGLE, _LEAST_ANGLE = np.radians([16, 1])
"""Between two charts' rays to one point. A wider one measures better, and a narrower one matches better."""
_GOOD_COST = 0.35
_LEAST_RISE = 0.02
"""Of the cost, a pixel of parallax either side of a match. An edge that runs along the baseline has none."""
_LEAST_COSINE = 0.15
_MOST_POINTS = 5000


@dataclass(frozen=True, eq=False)
class Matches:
    """A row for each cell."""

    planes: np.ndarray
    """(N, 3): see `matching`. Where nothing matched, it is a guess."""
    ranges: np.ndarray
    noise: np.ndarray
    """Roughly the standard deviation of the range."""
    is_near: np.ndarray
    """Whether its range is measured, and other charts agree."""
    is_far: np.ndarray
    """Whether it matches with no parallax."""
    guesses: np.ndarray
    """The range that the search started from."""


def patch_match(
    charts: Charts, greys: np.ndarray, cells: Cells, points: np.ndarray, rng: np.random.Generator
) -> Matches:
    """Any known `points` (M, 3) of the scene give the first guesses."""
    guesses = _guessed_ranges(charts, cells, points, rng)
    planes = cells.directions / guesses[:, None]
    sources, pixel = _choose_sources(charts, cells, guesses)
    rows = np.flatnonzero(cells.has_detail)
    search = _Search(charts, cells, rows, Matcher(charts, greys, cells, rows, sources), planes[rows], rng)
    pixel = pixel[cells.chart]
    for turn in range(_ROUNDS):
        for proposal in search.proposals(turn, sources, pixel[rows]):
            search.consider(proposal)
    planes[rows] = search.planes
    inverses = np.vecdot(planes, cells.directions)

    is_good, is_sharp, is_far = np.zeros((3, len(cells)), bool)
    is_good[rows] = search.costs < _GOOD_COST
    sides = [search.matcher.costs(search.moved(side * pixel[rows]), is_good[rows]) for side in (-1, 1)]
    is_sharp[rows] = (
        is_good[rows] & (np.minimum(*sides) > search.costs) & (np.mean(sides, 0) > search.costs + _LEAST_RISE)
    )
    is_far[rows] = is_sharp[rows] & (inverses[rows] < pixel[rows])
    ranges = 1 / np.maximum(inverses, 0.01 * pixel)
    is_near = is_sharp & ~is_far
    is_near &= _agreements(charts, cells, sources, planes, is_near, pixel) >= 2
    return Matches(planes, ranges, 0.3 * pixel * ranges**2, is_near, is_far, guesses)


class _Search:
    """The best planes so far for the cells in `rows`."""

    def __init__(
        self,
        charts: Charts,
        cells: Cells,
        rows: np.ndarray,
        matcher: Matcher,
        planes: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._charts, self._cells, self._rows, self._rng, self.matcher = charts, cells, rows, rng, matcher
        self._directions, self.planes = cells.directions[rows].astype(np.float32), planes.astype(np.float32)
        self._guesses, self.costs = self.inverses(), matcher.costs(planes)
        self._place_of = np.full(len(cells) + 1, -1)
        self._place_of[rows] = np.arange(len(rows))

    def inverses(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.planes, self._directions)

    def moved(self, changes: np.ndarray) -> np.ndarray:
        """The planes, with these changes (N,) to their inverse ranges."""
        return self.planes + changes[:, None] * self._directions

    def consider(self, planes: np.ndarray) -> None:
        inverses = np.einsum("ij,ij->i", planes, self._directions)
        wanted = inverses >= _LEAST_COSINE * np.sqrt(np.einsum("ij,ij->i", planes, planes))
        costs = self.matcher.costs(planes, wanted)
        better = np.flatnonzero(costs < self.costs)
        self.planes[better], self.costs[better] = planes[better], costs[better]

    def proposals(self, turn: int, sources: np.ndarray, pixel: np.ndarray) -> Iterator[np.ndarray]:
        """One round's. `pixel` (N,) is the change of inverse range that makes about a pixel of parallax."""
        count, shrink = len(self.planes), 0.5**turn
        if not turn:
            yield 0 * self.planes
        for _ in range(1 if turn else 5):
            yield (
                self._tilted(self._directions, 0.6) * (self._guesses * 3 ** self._rng.uniform(-1.3, 1, count))[:, None]
            )
        chart, pixels = self._cells.chart[self._rows], self._cells.pixels[self._rows]
        for step in (1 + turn % 2) * Chart.CELL * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]):
            yield self.planes[self._place_of[self._cells.rows_at(chart, pixels + step)]]
        yield self._tilted(self.planes, 0.8 * shrink)
        yield self.moved(2 * shrink * pixel * self._rng.standard_normal(count))
        yield self._from_sources(sources[:, turn::_ROUNDS])
        yield self._tilted(self.planes, 0.4 * shrink)
        for side in (-1, 1):
            yield self.moved(side * shrink * pixel)

    def _tilted(self, planes: np.ndarray, slope: float) -> np.ndarray:
        """At random, about the points where their cells' rays meet them."""
        tilts = slope * self._rng.standard_normal(planes.shape, np.float32)
        tilts -= np.einsum("ij,ij->i", tilts, self._directions)[:, None] * self._directions
        return planes + tilts * np.einsum("ij,ij->i", planes, self._directions)[:, None]

    def _from_sources(self, sources: np.ndarray) -> np.ndarray:
        """For each cell, the best plane among those that these other charts found in its direction."""
        planes, chart, origins = self.planes.copy(), self._cells.chart[self._rows], self._cells.origins[self._rows]
        inverses, order = self.inverses(), np.argsort(-self.costs)
        good = order[(self.costs[order] < _GOOD_COST) & (inverses[order] > 0)]
        for target, others in enumerate(sources):
            found = good[np.isin(chart[good], others)]
            baselines = origins[found] - self._charts.positions[target]
            places = self._place_of[
                rows_towards(
                    self._charts, self._cells, target, self._directions[found] + baselines * inverses[found, None]
                )
            ]
            shrinks = 1 + np.vecdot(self.planes[found], baselines)
            kept = (places >= 0) & (shrinks > 0.1)
            planes[places[kept]] = self.planes[found[kept]] / shrinks[kept, None]
        return planes


def _agreements(
    charts: Charts, cells: Cells, sources: np.ndarray, planes: np.ndarray, is_matched: np.ndarray, pixel: np.ndarray
) -> np.ndarray:
    """(N,): in how many of its sources a matched cell's point lies on the plane that they matched there."""
    counts = np.zeros(len(cells), int)
    for chart, others in enumerate(sources):
        rows = np.flatnonzero(is_matched & (cells.chart == chart))
        points = cells.origins[rows] + cells.directions[rows] / np.vecdot(planes[rows], cells.directions[rows])[:, None]
        for source in others[others >= 0]:
            offsets = points - charts.positions[source]
            theirs = rows_towards(charts, cells, source, offsets)
            misfits = np.abs(np.vecdot(planes[theirs], offsets) - 1) / np.linalg.norm(offsets, axis=1)
            counts[rows] += (theirs >= 0) & is_matched[theirs] & (misfits < 0.6 * pixel[rows])
    return counts


def _guessed_ranges(charts: Charts, cells: Cells, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N,): that of a point in nearly the cell's direction or, with none, one on the scale of the cameras' spread."""
    spread = float(np.linalg.norm(charts.positions.std(axis=0))) or 1.0
    ranges, points = spread * 8 ** rng.random(len(cells)), rng.permutation(points)[:_MOST_POINTS]
    for chart in range(len(charts)):
        offsets = points - charts.positions[chart]
        distances = np.linalg.norm(offsets, axis=1) + 1e-12
        pixels, seen = charts.pixels(chart, offsets / distances[:, None])
        if seen.sum() >= 4:
            nearest = np.full((Chart.CELLS, Chart.CELLS), np.inf)
            np.minimum.at(nearest, tuple(pixels[seen].T[::-1] // Chart.CELL), distances[seen])
            filled = nearest[*distance_transform_edt(np.isinf(nearest), return_distances=False, return_indices=True)]
            rows, filled = cells.row_at[chart], median_filter(filled, 5)  # the nearest point may be an outlier
            ranges[rows[rows >= 0]] = filled[rows >= 0]
    return ranges


def _choose_sources(charts: Charts, cells: Cells, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each chart, the others that see its cells from the most useful angles, (V, Sources.CANDIDATES), and the
    change of inverse range (V,) that makes about a pixel of parallax in them."""
    some = np.arange(0, len(cells), 37)
    chart, points = cells.chart[some], cells.origins[some] + ranges[some, None] * cells.directions[some]
    scores = np.zeros((len(charts), len(charts)))
    for source, position in enumerate(charts.positions):
        distances = np.linalg.norm(points - position, axis=1) + 1e-30
        directions = (points - position) / distances[:, None]
        angles = np.arccos(np.vecdot(directions, cells.directions[some]).clip(-1, 1))
        likeness = np.minimum(distances, ranges[some]) / np.maximum(distances, ranges[some])
        worth = (angles > _LEAST_ANGLE) * angles * np.exp(-angles / _BEST_ANGLE) * likeness**2
        scores[:, source] = np.bincount(chart, worth * charts.pixels(source, directions)[1], len(charts))
    scores = np.pad(scores, [(0, 0), (0, Sources.CANDIDATES)])
    order = np.argsort(-scores, axis=1)[:, : Sources.CANDIDATES]
    sources = np.where(np.take_along_axis(scores, order, axis=1) > 0, order, -1)
    baselines = np.linalg.norm(charts.positions[sources[:, : Sources.COMPARED]] - charts.positions[:, None], axis=2)
    usual = np.maximum(np.median(baselines, axis=1), _LEAST_ANGLE * np.median(ranges))
    return sources, 1 / (0.7 * usual * charts.scales)
