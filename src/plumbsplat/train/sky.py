"""Keeping the sky clear of Gaussians, and everything else opaque.

Photos alone do not mind whether a patch of sky is background or a blue Gaussian, nor whether a grey road is
half clear. So each pixel gets a weak prior on its opacity. It counts as sky if it matches the background in a
direction that is *open*: plain, bright and free of sparse points from some viewpoints, and joined to directions that
are so from most, by a wide margin, and are blue or grey. A plain wall is hemmed in by points from across the room.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd
from scipy.spatial import KDTree

from plumbsplat.appearance.layout import Table
from plumbsplat.appearance.model import BACKGROUND_SHAPE
from plumbsplat.device import Floats, Ints, Lanes
from plumbsplat.render.algebra import read3x3, read_ray3
from plumbsplat.render.layout import Ray
from plumbsplat.render.sphere import grid_directions, look_up
from plumbsplat.train.survey import Survey

_GAP, _WIDE_GAP = np.radians([3, 12])
_NEIGHBOURS = 0.25
"""Nodes of the background that are this close, in radians, are neighbours."""


@dataclass(frozen=True)
class Sky:
    background: np.ndarray
    """A first guess; black if there is no sky."""
    openness: np.ndarray
    """(side, side), from 0 to 1, at the background's nodes."""


def find_sky(survey: Survey) -> tuple[Sky, np.ndarray]:
    """The sky, and which of the survey's pixels show it."""
    directions = grid_directions(Table.BACKGROUND_SIDE).reshape(-1, 3)
    # Some nodes on the table's edge share a direction, so work on the distinct ones.
    nodes, copies = np.unique(directions.round(6) + 0.0, axis=0, return_inverse=True)
    node_of = KDTree(nodes).query(survey.directions)[1]
    candidate = survey.plain & survey.bright & (survey.gaps > _GAP)
    votes = np.bincount(node_of, candidate, len(nodes))
    sure = candidate & (survey.gaps > _WIDE_GAP) & (survey.colours[:, 2] > 0.95 * survey.colours[:, 0])
    voters = np.bincount(node_of, minlength=len(nodes)) + 3
    is_open, adjacent = np.bincount(node_of, sure, len(nodes)) > 0.7 * voters, nodes @ nodes.T > np.cos(_NEIGHBOURS)
    while (grown := is_open | ((votes > 0.1 * voters) & adjacent[is_open].any(axis=0))).sum() > is_open.sum():
        is_open = grown
    if not is_open.any():
        return Sky(np.zeros(BACKGROUND_SHAPE), np.zeros(BACKGROUND_SHAPE[:2])), np.zeros(len(node_of), bool)

    sums = np.column_stack([np.bincount(node_of, candidate * channel, len(nodes)) for channel in survey.colours.T])
    colours = (sums[is_open] / votes[is_open, None])[KDTree(nodes[is_open]).query(nodes)[1]]
    openness = np.where(is_open, 1.0, 0.5 * adjacent[is_open].any(axis=0))
    is_sky = (openness[node_of] > 0) & survey.plain & (np.abs(survey.colours - colours[node_of]).max(axis=1) < 0.15)
    return Sky(colours[copies].reshape(BACKGROUND_SHAPE), openness[copies].reshape(BACKGROUND_SHAPE[:2])), is_sky


@qd.kernel(fastcache=True)
def mark_sky(rays: Lanes, count: qd.i32, turn: Floats, openness: Floats, empty: Lanes, target: Ints) -> None:
    """Put into each usable pixel's fourth byte 1 for solid to 127 for sky. `empty` is a render of no Gaussians."""
    qd.loop_config(block_dim=256)
    for lane in range(count):
        if target[lane] >> 24 != 0:
            direction = read3x3(turn, 0) @ read_ray3(rays, lane, Ray.WIDTH)
            background, unlike = read_ray3(empty, lane, 3), 0.0
            for c in qd.static(range(3)):
                unlike = qd.max(unlike, qd.abs(((target[lane] >> 8 * c) & 255) / 255 - qd.min(background[c], 1.0)))
            sky = look_up(openness, Table.BACKGROUND_SIDE, direction, 1)[0] * qd.min(qd.max(2 - unlike / 0.1, 0.0), 1.0)
            target[lane] = (target[lane] & 0xFFFFFF) | (1 + qd.i32(126 * sky)) << 24
