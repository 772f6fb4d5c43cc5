"""What each cell shows: sky, a part of a facet, a match of its own, or nothing that is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.ndimage import distance_transform_edt

from plumbsplat.points import random_subset
from plumbsplat.stereo.cells import Cells, rows_towards
from plumbsplat.stereo.charts import Charts
from plumbsplat.stereo.evidence import RELIEF, Observations, clearances, with_matches
from plumbsplat.stereo.facets import Facet, find_facets
from plumbsplat.stereo.patch_match import Matches
from plumbsplat.stereo.planes import find_planes
from plumbsplat.stereo.sky import SkyChoice, find_sky_cells, is_false_lid

_AGREES = 2.5
"""A match within so many deviations of a facet lies on it."""
_OUTDOORS = 0.02
"""The share of sky from which a place counts as outdoors. There the ground is seldom flat, and walls end in the air."""
_FLOOR_SHARE = 0.03
_LEVEL, _STEP = 0.95, 0.97
_MOST_RETURNS = 20_000


class Kind(IntEnum):
    GUESSED = 0
    """Its range is that of the nearest cell that has one."""
    MATCHED = 1
    TEXTURED_PLANE = 2
    BARE_PLANE = 3
    SKY = 4


@dataclass(frozen=True, eq=False)
class Labels:
    kinds: np.ndarray
    """(N,): each cell's `Kind`."""
    planes: np.ndarray
    """(N, 3), as `matching` writes them."""
    floors: list[Facet]
    """Those indoors."""


def label_cells(
    charts: Charts,
    cells: Cells,
    matches: Matches,
    known: Observations,
    up: np.ndarray,
    sky: SkyChoice,
    rng: np.random.Generator,
) -> Labels:
    """From the cells' matches, and from what was `known` before them."""
    evidence = with_matches(known, cells, matches)
    facets = find_facets(
        find_planes(evidence, up, rng), Observations.joined([evidence, clearances(cells, matches)]), up
    )
    if sky != "no":
        facets = [each for each in facets if not is_false_lid(each, cells, evidence, up, is_outdoors=sky == "yes")]
    facet_of, planes, is_spanned = _first_facets(facets, cells)
    is_sky = np.zeros(len(cells), bool)
    if sky != "no":
        is_measured = matches.is_near | _in_line_with(known.points[known.is_ray], charts, cells)
        is_sky = find_sky_cells(cells, matches.is_far, is_measured, is_spanned, up, is_outdoors=sky == "yes")

    ranges = 1 / np.vecdot(planes, cells.directions).clip(1e-30)
    margins = _AGREES * np.hypot(matches.noise, 2 * RELIEF * matches.ranges)
    agrees = matches.is_near & (np.abs(ranges - matches.ranges) < margins)
    is_bare = (facet_of >= 0) & cells.is_plain & (agrees | ~matches.is_near)
    is_bare &= ~_ends_unseen(cells, planes, facet_of, is_bare & ~cells.has_detail)
    is_bare = cells.spread(is_bare & is_spanned, through=is_bare)  # or a ceiling's plane would show through a window
    floors = []
    if is_sky.sum() > _OUTDOORS * len(cells):
        is_bare &= (agrees | is_spanned) & (cells.directions @ up < 0)
        agrees &= ~is_sky[cells.neighbours(2)].any(axis=0)
    else:
        # What matches below a floor is a reflection in it, and what does not match is most likely the floor.
        is_wide = np.bincount(facet_of[agrees & (facet_of >= 0)], minlength=len(facets)) > _FLOOR_SHARE * len(cells)
        floors = [index for index, facet in enumerate(facets) if is_wide[index] and facet.plane[:3] @ up > _LEVEL]
        floors = sorted(floors, key=lambda index: facets[index].plane[3])[-1:]  # a table top may be wide too
        is_beside_other = (matches.is_near & ~agrees)[cells.neighbours()].any(axis=0)
        agrees |= (
            np.isin(facet_of, floors)
            & is_spanned
            & np.where(matches.is_near, matches.ranges > ranges, ~is_beside_other)
        )
    on_facet = np.where(agrees | is_bare, facet_of, -1)
    is_textured = agrees & ((on_facet[cells.neighbours()] == on_facet).sum(axis=0) >= 6)  # a line lies on many planes

    kinds = np.select(
        [is_sky, is_bare, is_textured, matches.is_near],
        [Kind.SKY, Kind.BARE_PLANE, Kind.TEXTURED_PLANE, Kind.MATCHED],
        Kind.GUESSED,
    )
    planes = np.where((is_bare | is_textured)[:, None], planes, matches.planes)
    return Labels(kinds, _with_guesses(cells, planes, kinds, matches.guesses), [facets[index] for index in floors])


def _first_facets(facets: Sequence[Facet], cells: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cell, the index (N,) of the first facet or -1, its plane (N, 3), and whether (N,) any frames it."""
    nearest, planes, is_spanned = np.full(len(cells), np.inf), np.zeros((len(cells), 3)), np.zeros(len(cells), bool)
    facet_of = np.full(len(cells), -1)
    for index, facet in enumerate(facets):
        ranges, is_framed = facet.meet(cells.origins, cells.directions)
        rows, normal = np.flatnonzero(ranges < nearest), facet.plane[:3]
        nearest[rows], planes[rows] = ranges[rows], -normal / (cells.origins[rows] @ normal + facet.plane[3])[:, None]
        facet_of[rows] = index
        is_spanned |= is_framed
    return facet_of, planes, is_spanned


def _ends_unseen(cells: Cells, planes: np.ndarray, facet_of: np.ndarray, is_bare: np.ndarray) -> np.ndarray:
    """(N,): the bare cells in which a facet hides another with no edge in the photo to show for it, and those near."""
    inverses, others = np.vecdot(planes, cells.directions), cells.neighbours()
    is_step = np.einsum("kni,ni->kn", planes[others], cells.directions) < _STEP * inverses
    is_step &= inverses[others] < _STEP * np.einsum("ni,kni->kn", planes, cells.directions[others])
    is_false, is_same = is_bare & (is_bare[others] & is_step).any(axis=0), facet_of[others] == facet_of
    for _ in range(3):
        is_false |= (is_false[others] & is_same).any(axis=0)
    return is_false


def _in_line_with(points: np.ndarray, charts: Charts, cells: Cells) -> np.ndarray:
    """(N,): the cells in whose directions any of these points lies. Whatever such a cell shows is no further."""
    found, points = np.zeros(len(cells) + 1, bool), random_subset(points, _MOST_RETURNS)
    for chart, position in enumerate(charts.positions):
        found[rows_towards(charts, cells, chart, points - position)] = True
    return found[:-1]


def _with_guesses(cells: Cells, planes: np.ndarray, kinds: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Give the cells that have no plane one that faces them, by turns at the range of the nearest cell that has
    and at their own guess."""
    is_known = (kinds != Kind.GUESSED) & (kinds != Kind.SKY)
    inverses = np.where(is_known, np.vecdot(planes, cells.directions), 1 / guesses)
    for rows in cells.row_at:
        if (known := (rows >= 0) & is_known[rows]).sum() >= 0.05 * (rows >= 0).sum() > 0:
            nearest = rows[*distance_transform_edt(~known, return_distances=False, return_indices=True)]
            taken = (rows >= 0) & (rows % 2 == 0)
            inverses[rows[taken]] = inverses[nearest[taken]]
    return np.where(is_known[:, None], planes, inverses[:, None] * cells.directions)
