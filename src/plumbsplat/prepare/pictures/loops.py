"""Which pairs to match: neighbours on the walk, and stops that look alike, which may close a loop.

Look-alikes are also what a row of equal rooms gives. So the walk is first posed from neighbours alone, and a link
between look-alikes counts only if drift could explain how far apart that leaves the points they share.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, compress, product

import numpy as np
import pycolmap
from scipy.spatial.transform import Rotation

from plumbsplat.prepare.pictures.features import Pair, Stop, stop_likeness
from plumbsplat.prepare.pictures.links import Link
from plumbsplat.prepare.pictures.mapping import feature_points
from plumbsplat.prepare.pictures.rigs import Rig

STRIDES = 1, 2, 4  # each stop is matched with those this far ahead
LOOK_ALIKES_IN_ALL, FEWEST_LOOK_ALIKES = 300, 3  # few stops get more each
DRIFT = 0.08  # the most that is believed, as a share of the distance walked
HEADING_SLACK = np.radians(15)  # between links that agree, before the lens is refined
POINT_SLACK = 0.05  # as a share of a point's distance


def neighbour_pairs(stops: Sequence[Stop]) -> list[Pair]:
    together = [pair for stop in stops for pair in combinations(stop, 2)]
    apart = [pair for stride in STRIDES for two in zip(stops, stops[stride:], strict=False) for pair in product(*two)]
    return _ordered(together + apart)


def look_alike_pairs(stops: Sequence[Stop]) -> list[Pair]:
    """For each stop, the likest ones that are not its neighbours. On a long walk, each is from another stretch."""
    count = max(FEWEST_LOOK_ALIKES, LOOK_ALIKES_IN_ALL // len(stops))
    spacing = min(max(STRIDES), len(stops) // (4 * count))
    pairs: list[Pair] = []
    for own, likeness in enumerate(stop_likeness(stops)):
        distance = np.abs(np.arange(len(stops)) - own)
        likeness[(distance <= spacing) | np.isin(distance, STRIDES)] = -np.inf
        for _ in range(count):
            if np.isfinite(likeness[other := int(likeness.argmax())]):
                pairs += product(stops[own], stops[other])
                likeness[max(0, other - spacing) : other + spacing + 1] = -np.inf
    return _ordered(pairs)


def along_the_walk(links: Mapping[Pair, Link], rig: Rig) -> dict[Pair, Link]:
    """Those links between the rig's stops that agree on how it turned.

    Each link to an earlier stop votes for a stop's heading, the more for many matches, a near stop and a small turn.
    Without this, a doorway between two rooms that mirror each other folds one onto the other.
    """
    place = {view: index for index, stop in enumerate(rig.stops) for view in stop}
    arriving: list[list[tuple[int, Pair, Rotation]]] = [[] for _ in rig.stops]
    for (first, second), link in links.items():
        if first in place and second in place and place[first] != place[second]:
            turn = rig.turns[second.track].inv() * link.turn * rig.turns[first.track]
            start, end = sorted((place[first], place[second]))
            arriving[end].append((start, (first, second), turn if start == place[first] else turn.inv()))

    kept: dict[Pair, Link] = {}
    headings, stretch = [Rotation.identity()] * len(rig.stops), np.arange(len(rig.stops))
    for end, votes in enumerate(arriving):
        if not votes:
            continue
        weights = [len(links[pair].matches) * (3 + np.cos(it.magnitude())) / (end - start) for start, pair, it in votes]
        proposed = Rotation.concatenate([turn * headings[start] for start, _, turn in votes])
        stretches = stretch[[start for start, _, _ in votes]]  # headings compare only within an unbroken stretch
        comparable = stretches == stretches[:, None]
        close = np.abs(proposed.as_quat() @ proposed.as_quat().T) > np.cos(HEADING_SLACK / 2)
        best = int(((close & comparable) @ weights).argmax())
        headings[end], stretch[end] = proposed[best], stretches[best]
        kept |= {pair: links[pair] for _, pair, _ in compress(votes, close[best] | ~comparable[best])}
    return kept


def believable(
    links: Mapping[Pair, Link], rigs: Sequence[Rig], pieces: Sequence[pycolmap.Reconstruction]
) -> dict[Pair, Link]:
    """The links that join separate `pieces`, or agree with the piece that holds both their pictures."""
    kept = dict(links)
    for piece in pieces:
        posed = set(piece.reg_image_ids())
        for rig in rigs:
            views = [view for stop in rig.stops for view in stop if view.key in posed]
            centres = {view: piece.images[view.key].projection_center() for view in views}
            steps = np.linalg.norm(np.diff(np.reshape([*centres.values()], (-1, 3)), axis=0), axis=1)
            walked = dict(zip(views, np.append(0, steps.cumsum()), strict=False))
            points = feature_points(piece, views)
            for (first, second), link in links.items():
                if first in walked and second in walked:
                    a, b = points[first][link.matches[:, 0]], points[second][link.matches[:, 1]]
                    allowed = DRIFT * abs(walked[first] - walked[second])
                    excess = np.linalg.norm(a - b, axis=1) - POINT_SLACK * np.linalg.norm(a - centres[first], axis=1)
                    if (excess < allowed).sum() <= (excess >= allowed).sum():
                        del kept[first, second]
    return kept


def _ordered(pairs: Iterable[Pair]) -> list[Pair]:
    return list(dict.fromkeys((a, b) if a.key < b.key else (b, a) for a, b in pairs))
