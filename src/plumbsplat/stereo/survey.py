"""The whole of stereo, from the photos to a `Survey`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plumbsplat.capture import Photo
from plumbsplat.lidar import Scans
from plumbsplat.stereo.cells import find_cells, greys_of
from plumbsplat.stereo.charts import read_charts
from plumbsplat.stereo.evidence import Observations, from_points, from_scans
from plumbsplat.stereo.facets import Facet
from plumbsplat.stereo.labels import label_cells
from plumbsplat.stereo.patch_match import patch_match
from plumbsplat.stereo.samples import PixelSamples, draw_pixels
from plumbsplat.stereo.sky import SkyChoice

_GROUP = 128
"""So many neighbouring photos are looked at together. That bounds the memory, and the number of planes to find."""
_MOST_RETURNS, _MOST_POINTS = 60_000, 20_000
"""For each group."""


@dataclass(frozen=True, eq=False)
class Survey:
    pixels: PixelSamples
    floors: Sequence[Facet]
    """Those indoors, below which there are only reflections."""

    def about(self, origin: np.ndarray) -> Self:
        """The same, measured from another origin (3,)."""
        pixels = replace(self.pixels, origins=self.pixels.origins - origin)
        return replace(self, pixels=pixels, floors=[floor.about(origin) for floor in self.floors])


def survey(
    photos: Sequence[Photo],
    points: np.ndarray,
    scans: Scans | None,
    count: int,
    *,
    up: np.ndarray,
    sky: SkyChoice,
    rng: np.random.Generator,
) -> Survey:
    """With about `count` pixels. The sparse `points` (N, 3) may be none, and `up` (3,) may be some degrees off."""
    positions, groups = np.array([photo.camera.position for photo in photos]), list(_groups(photos))
    beams, sparse = from_scans(scans, positions, len(groups) * _MOST_RETURNS, rng), from_points(points, positions)
    parts, floors = [], []
    for group in groups:
        charts = read_charts(group)
        known = Observations.joined(
            [beams.seen_near(charts.positions, _MOST_RETURNS), sparse.seen_near(charts.positions, _MOST_POINTS)]
        )
        greys = greys_of(charts)
        cells = find_cells(charts, greys)
        matches = patch_match(charts, greys, cells, known.points, rng)
        labels = label_cells(charts, cells, matches, known, up, sky, rng)
        parts.append(draw_pixels(charts, cells, labels, -(-count * len(group) // len(photos)), rng))
        floors += labels.floors
    return Survey(PixelSamples.joined(parts), floors)


def _groups(photos: Sequence[Photo]) -> Iterator[Sequence[Photo]]:
    if len(photos) <= _GROUP:
        yield photos
        return
    positions = np.array([photo.camera.position for photo in photos])
    for half in np.array_split(np.argsort(positions[:, np.ptp(positions, axis=0).argmax()]), 2):
        yield from _groups([photos[index] for index in half])
