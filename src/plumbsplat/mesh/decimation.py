"""Removing the vertices that a surface's shape does not need.

Each round moves many vertices, no two of them neighbours, onto a neighbour each. The error is Garland and Heckbert's
quadric. Unlike the libraries that have wheels, this keeps a manifold, and takes a tolerance for each vertex.
"""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh.parallel import in_parallel, stretches
from plumbsplat.mesh.surface import Surface, area_vectors, dot, half_edges, incidence, unit

_TOLERANCE = 0.18
"""In grains."""
_LONGEST_EDGE, _LONGEST_BETWEEN_COLOURS, _LIKE_COLOURS = 50, 8, 25
"""In grains, and in levels of a byte. Edges stay short enough for vertex colours to show what is on a flat wall."""
_BORDER_WEIGHT = 0.1
"""Where the views end is no true shape, so a border may move farther than the surface."""
_LEAST_COSINE = 0.6
"""Of the angle by which a face may turn in one collapse."""
_SLIVER = 0.03
"""A face's area over the square of its longest side."""
_LEAST_GAIN = 0.01
"""The rounds end with one that removes less than this share of the faces."""
_AT_ONCE = 1 << 15
_TERMS = list(itertools.combinations_with_replacement(range(4), 2))


def decimated(surface: Surface, locked: np.ndarray) -> Surface:
    """No edge is added at the `locked` vertices (V,), and they stay."""
    collapser = _Collapser(surface, locked)
    faces = surface.faces
    while len(faces):
        before, faces = len(faces), collapser.collapse(faces)
        if before - len(faces) < _LEAST_GAIN * before:
            break
    return surface.moved_to(collapser.settled(faces)).with_faces(faces)


class _Collapser:
    def __init__(self, surface: Surface, locked: np.ndarray) -> None:
        self.surface, self.locked, self.count = surface, locked, len(locked)
        self.rng = np.random.default_rng(0)
        vertices, faces = surface.vertices.astype(np.float64), surface.faces
        self.monomials = _monomials(vertices)

        vectors, (starts, ends) = area_vectors(vertices, faces), half_edges(faces)
        areas, normals, to_vertices = lengths(vectors), unit(vectors), incidence(faces, self.count).T
        self.quadrics = to_vertices @ _quadrics(vertices[faces[:, 0]], normals, areas)
        self.areas = to_vertices @ areas + 1e-3 * surface.grains.astype(np.float64) ** 2
        self.first_areas = self.areas.copy()

        border = np.flatnonzero(surface.twins < 0)
        sides = vertices[ends[border]] - vertices[starts[border]]
        outwards = unit(np.cross(sides, normals[border // 3]))
        fences = _quadrics(vertices[starts[border]], outwards, _BORDER_WEIGHT * lengths(sides) ** 2)
        np.add.at(self.quadrics, np.stack([starts[border], ends[border]]), fences)
        self.next_on_border = np.full(self.count, -1)
        self.next_on_border[starts[border]] = ends[border]
        self.is_active = ~locked
        contrasts = np.abs(surface.colours.take(starts, axis=0).astype(np.int16) - surface.colours.take(ends, axis=0))
        self.in_pattern = np.bincount(starts, _any(contrasts > _LIKE_COLOURS), self.count) > 0

    def collapse(self, faces: np.ndarray) -> np.ndarray:
        """Take one round, and give the faces that are left."""
        targets, ranks = self._choose_targets(faces)
        targets = self._independent(faces, targets, ranks)
        targets = self._sound(faces, targets)
        moved = np.flatnonzero(targets != np.arange(self.count))
        np.add.at(self.quadrics, targets[moved], self.quadrics[moved])
        np.add.at(self.areas, targets[moved], self.areas[moved])
        self.next_on_border = np.where(self.next_on_border < 0, -1, targets[self.next_on_border])
        after = targets[faces]
        self.is_active[after[_any(after != faces)]] = True
        self.is_active &= ~self.locked
        return after[_is_whole(after)]

    def settled(self, faces: np.ndarray) -> np.ndarray:
        """Give the vertices moved along their normals to their least error, since chords cut inside a curve."""
        vertices = self.surface.vertices.copy()
        left = np.flatnonzero(np.bincount(faces.ravel(), minlength=self.count) * ~self.locked)
        normals = replace(self.surface, faces=faces).normals[left] * self.surface.grains[left, None]
        below, at, above = (
            dot(self.quadrics[left], _monomials(vertices[left].astype(np.float64) + side * normals))
            for side in (-1, 0, 1)
        )
        steps = (below - above) / np.maximum(2 * (below + above - 2 * at), 1e-300)
        vertices[left] += steps.clip(-_TOLERANCE, _TOLERANCE)[:, None] * normals
        return vertices

    def _choose_targets(self, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each vertex's best neighbour to move to (V,), or itself, and a rank (V,) that is lower for better."""
        starts, ends = half_edges(faces)
        tried = np.flatnonzero(self.is_active[starts])
        starts, ends = starts[tried], ends[tried]
        parts = in_parallel(lambda part: self._costs(starts[part], ends[part]), stretches(len(tried), _AT_ONCE))
        # By chance, a vertex whose best move was unsound tries another.
        costs = np.concatenate([np.zeros(0), *parts]) * self.rng.uniform(0.3, 1, len(tried))
        keys = costs.astype(np.float32).view(np.int32).astype(np.int64) << 32 | ends
        best = np.full(self.count, none := np.iinfo(np.int64).max)
        np.minimum.at(best, starts, np.where(costs < np.inf, keys, none))
        self.is_active = best < none
        own = np.arange(self.count)
        return np.where(self.is_active, best & 0xFFFFFFFF, own).astype(np.int32), best >> 32 << 32 | own

    def _costs(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Give the cost of moving vertices onto others, which is inf where that is not allowed."""
        vertices, grains = self.surface.vertices, self.surface.grains[starts]
        errors = dot(self.quadrics.take(starts, axis=0), self.monomials.take(ends, axis=0))
        # Between the mean and the sum over the faces so far, so a small feature is not lost in a wide plane's mean.
        errors /= np.sqrt(self.areas[starts] * self.first_areas[starts]) * (_TOLERANCE * grains) ** 2
        longest = np.where(self.in_pattern[starts], _LONGEST_BETWEEN_COLOURS, _LONGEST_EDGE) * grains
        spans = lengths(vertices.take(starts, axis=0) - vertices.take(ends, axis=0)) / longest
        along = self.next_on_border[starts]
        is_allowed = (errors < 1) & (spans < 1) & ~self.locked[ends] & ((along < 0) | (along == ends))
        return np.where(is_allowed, errors.clip(0) + spans**2 + 1e-6, np.inf)

    def _independent(self, faces: np.ndarray, targets: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Keep the moves of vertices that outrank their neighbours, and then of those that these leave free."""
        starts, ends = half_edges(faces)
        is_open, is_chosen = self.is_active.copy(), np.zeros(self.count, bool)
        for _ in range(4):
            rivals = is_open[starts] & is_open[ends]
            starts, ends = starts[rivals], ends[rivals]
            wins = is_open.copy()
            wins[np.where(ranks[starts] < ranks[ends], ends, starts)] = False
            is_chosen |= wins
            is_open &= ~wins
            is_open[ends[wins[starts]]] = is_open[starts[wins[ends]]] = False
        return np.where(is_chosen, targets, np.arange(self.count, dtype=np.int32))

    def _sound(self, faces: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Undo the moves that would fold a face over, make a sliver, or pinch the surface."""
        vertices, after = self.surface.vertices, targets[faces]
        is_whole, has_moved = _is_whole(after), after != faces
        changed = np.flatnonzero(_any(has_moved) & is_whole)
        movers = faces[changed][has_moved[changed]]
        (old, old_shape), (new, new_shape) = in_parallel(
            partial(_normals_and_shapes, vertices), [faces[changed], after[changed]]
        )
        is_bad = (new_shape < np.minimum(old_shape, _SLIVER)) | (new_shape == 0)
        is_bad |= (dot(old, new) < _LEAST_COSINE) & (old_shape > _SLIVER / 10)

        keys = np.sort(_edge_keys(after[is_whole]))
        is_bad |= _any(np.isin(_edge_keys(after[changed]), keys[1:][keys[1:] == keys[:-1]]).reshape(-1, 3))
        # A vertex left with two faces would have them back to back.
        is_flattened = (np.bincount(after[is_whole].ravel(), minlength=self.count) < 3) & (self.next_on_border < 0)
        is_bad |= _any(is_flattened[after[changed]])
        targets[movers[is_bad]] = movers[is_bad]
        return targets


def _monomials(points: np.ndarray) -> np.ndarray:
    """Give (N, 10) what a quadric's coefficients multiply at each point."""
    homogeneous = [*points.T, np.ones(len(points))]
    return np.column_stack([homogeneous[i] * homogeneous[j] * (1 + (i != j)) for i, j in _TERMS])


def _quadrics(points: np.ndarray, normals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give the coefficients (N, 10) of the weighted squared distance from each plane."""
    plane = [*normals.T, -dot(points, normals)]
    return np.column_stack([weights * plane[i] * plane[j] for i, j in _TERMS])


def _normals_and_shapes(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a, b, c = vertices.take(faces.T, axis=0)
    longest = np.maximum(np.maximum(lengths(b - a), lengths(c - b)), lengths(a - c))[:, None] + 1e-30
    vectors = np.cross((b - a) / longest, (c - a) / longest)
    return unit(vectors), lengths(vectors) / 2


def _edge_keys(faces: np.ndarray) -> np.ndarray:
    starts, ends = half_edges(faces)
    return starts.astype(np.int64) << 32 | ends


def _is_whole(faces: np.ndarray) -> np.ndarray:
    a, b, c = faces.T
    return (a != b) & (b != c) & (c != a)


def _any(flags: np.ndarray) -> np.ndarray:
    """As `any` along an axis of three, where NumPy is slow."""
    return flags[:, 0] | flags[:, 1] | flags[:, 2]
