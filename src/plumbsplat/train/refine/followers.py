"""Poses for the stops that were withheld whole, with no look at their photos."""

from collections.abc import Sequence

import numpy as np

from plumbsplat.train.refine.poses import Poses

_SIGNIFICANT = 3.0
"""Standard errors."""


def follow_neighbours(poses: Poses, names: Sequence[str]) -> None:
    """Give each the corrections of the stops either side, as far as those predict a trained stop's.

    Drift is then followed, but errors that each stop has to itself are not passed on.
    """
    order = np.array(list(dict.fromkeys(poses.stop_of[np.argsort(names)])))
    known, twists = np.isin(order, poses.stop_of[poses.trained]), poses.stops[order]
    if known.all() or known.sum() < 8:
        return
    inner = np.flatnonzero(known[:-2] & known[1:-1] & known[2:]) + 1
    to_pixels = np.linalg.inv(poses.stops.from_pixels[order[inner]])
    actual, between = (
        np.vecdot(to_pixels, each[:, None]) for each in (twists[inner], (twists[inner - 1] + twists[inner + 1]) / 2)
    )
    strength = np.sum(between**2) + 1e-30
    share = np.sum(actual * between) / strength
    # Each product of neighbours enters the sum twice, which doubles its variance.
    error = np.sqrt(2 * np.sum((actual - share * between) ** 2) / max(actual.size, 1) / strength)
    share, places = min(share, 1) * (share > _SIGNIFICANT * error), np.arange(len(order))
    guesses = np.column_stack([np.interp(places, places[known], column[known]) for column in twists.T])
    changes = np.zeros_like(twists)
    changes[order[~known]] = (twists - share * guesses)[~known]
    poses.stops.take_away(changes)
