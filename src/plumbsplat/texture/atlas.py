"""Laying a mesh's charts out in one picture, and finding where on the surface each texel lies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.texture.charts import Charts, Triangles, cut_charts

_USUAL_SIDE, _LARGEST_SIDE = 8192, 16384
"""Phones can load the first, and desktops the second, which only the gutters of millions of charts need."""
_SAME_SURFACE = 4.0  # texels; faces that overlap in a chart may share texels if they are no farther apart
_WIDEST_GUTTER = 8
_FACES_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False)
class Atlas:
    """Places in an atlas are x and y in texels, whose centres are whole numbers, and a height above the chart."""

    charts: Charts
    corners: np.ndarray
    """(F, 3, 3): the places of each face's corners."""
    offsets: np.ndarray
    """(C, 3): the place of the world's zero in each chart."""
    shape: tuple[int, int]

    def texels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat index (N,) of each texel that a bilinear look-up on some face reads, and its face (N,)."""
        owners = np.full(self.shape[0] * self.shape[1], -1, np.int32)
        for reach in (1, 0):  # a face that covers a texel takes it from those that are only near it
            for texels, faces in self._fragments(reach):
                owners[texels] = faces
        texels = np.flatnonzero(owners >= 0)
        return texels, owners[texels]

    def points(self, texels: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """Return the points (N, 3) at which texels lie in their faces' planes."""
        y, x = np.divmod(texels, self.shape[1])
        charts, heights = self.charts.of_face[faces], self._heights(texels, faces)
        places = np.column_stack([x, y, heights]) - self.offsets.take(charts, axis=0)
        return np.einsum("ni,nij->nj", places.astype(np.float32), self._inverse_frames.take(charts, axis=0))

    def tangled_charts(self) -> np.ndarray:
        """Tell (C,) in which charts two layers of the surface meet on one texel, as those of a spiral ramp do."""
        heights, tangled = np.zeros(self.shape[0] * self.shape[1], np.float32), np.zeros(len(self.offsets), bool)
        fragments = [(texels, faces, self._heights(texels, faces)) for texels, faces in self._fragments(1)]
        for texels, _, own in fragments:
            heights[texels] = own
        for texels, faces, own in fragments:
            tangled[self.charts.of_face[faces[np.abs(own - heights[texels]) > _SAME_SURFACE]]] = True
        return tangled

    def _fragments(self, reach: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield pairs of a texel and a face that it is within `reach` of, both across and down."""
        for first in range(0, len(self.corners), _FACES_AT_ONCE):
            xs, ys = np.ascontiguousarray(self.corners[first : first + _FACES_AT_ONCE].T[:2])
            faces, rows = whole_numbers(ys.min(axis=0) - reach, ys.max(axis=0) + reach)
            left, right = _spans(xs[:, faces], ys[:, faces] - rows.astype(np.float32), reach)
            spans, columns = whole_numbers(left - reach, right + reach)
            yield (rows * self.shape[1])[spans] + columns, (first + faces)[spans]

    def _heights(self, texels: np.ndarray, faces: np.ndarray) -> np.ndarray:
        y, x = np.divmod(texels, self.shape[1])
        x0, y0, height, across, down, lowest, highest = self._planes.take(faces, axis=0).T
        return (height + across * (x.astype(np.float32) - x0) + down * (y.astype(np.float32) - y0)).clip(
            lowest, highest
        )

    @cached_property
    def _planes(self) -> np.ndarray:
        """(F, 7): each face's middle, its slopes across and down, and the heights that its texels are held between."""
        a, b, c = self.corners.transpose(1, 0, 2)
        normals = np.cross(b - a, c - a)
        slopes = -normals[:, :2] * normals[:, 2:] / (normals[:, 2:] ** 2 + 1e-12)
        heights = np.array([a[:, 2], b[:, 2], c[:, 2]])
        return np.column_stack([(a + b + c) / 3, slopes, heights.min(axis=0) - 1, heights.max(axis=0) + 1])

    @cached_property
    def _inverse_frames(self) -> np.ndarray:
        frames = self.charts.frames
        return (frames / np.vecdot(frames, frames)[..., None]).astype(np.float32)


def make_atlas(triangles: Triangles) -> Atlas:
    """Give every face texels of its own, of about the size that it asks for if they all fit."""
    return _laid_out(triangles, cut_charts(triangles, lambda *part: _laid_out(*part).tangled_charts()))


def _laid_out(triangles: Triangles, charts: Charts) -> Atlas:
    places = triangles.corners.astype(float) @ charts.frames[charts.of_face].mT
    order = np.argsort(charts.of_face, kind="stable")
    starts = 3 * np.searchsorted(charts.of_face[order], np.arange(len(charts.frames)))
    by_chart = places.take(order, axis=0).reshape(-1, 3)
    low, high = np.minimum.reduceat(by_chart, starts), np.maximum.reduceat(by_chart, starts)

    scale = 1.0
    while True:
        spans = scale * (high - low)[:, :2]
        # The wider gutter of a large chart keeps its neighbours out of its mipmaps.
        gutters = 1 + np.minimum(spans[:, 1:] // 16, _WIDEST_GUTTER - 1)
        rectangles = (np.floor(spans) + 2 * gutters + 1).astype(int)
        firsts, shape = _shelved(rectangles)
        if max(shape) <= _USUAL_SIDE or (spans.max() < _USUAL_SIDE / 2 and 4 * spans.prod(1).sum() < np.prod(shape)):
            break
        scale *= min(0.95, _USUAL_SIDE / max(shape))
    if max(shape) > _LARGEST_SIDE:
        raise InputError("the mesh is in too many pieces for one texture; simplify it, or use mesh.ply as it is")
    offsets = np.pad(firsts + (rectangles - 1 - spans) / 2, ((0, 0), (0, 1))) - scale * low
    corners = (scale * places + offsets[charts.of_face, None]).astype(np.float32)
    return Atlas(replace(charts, frames=scale * charts.frames), corners, offsets, shape)


def _shelved(rectangles: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Pack widths and heights (C, 2) in rows, tallest first. Return their first texels (C, 2) and the whole shape."""
    order = np.argsort(-rectangles[:, 1], kind="stable")
    widths, heights = rectangles[order].T
    width = max(int(1.08 * np.sqrt(widths @ heights)), int(widths.max()))
    edges, firsts = np.append(0, np.cumsum(widths)), np.empty_like(rectangles)
    begin, top = 0, 0
    while begin < len(order):
        end = int(np.searchsorted(edges, edges[begin] + width, side="right")) - 1
        firsts[order[begin:end], 0], firsts[order[begin:end], 1] = edges[begin:end] - edges[begin], top
        begin, top = end, top + int(heights[begin])
    return firsts, (top + -top % 16, width + -width % 16)


def _spans(xs: np.ndarray, ys: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and greatest x (N,) of triangles (3, N), between the lines y = -reach and y = reach."""
    next_xs, next_ys = np.roll(xs, 1, axis=0), np.roll(ys, 1, axis=0)
    rises = next_ys - ys
    rises[rises == 0] = 1e-20
    crosses = (np.minimum(ys, next_ys) <= reach + 1e-3) & (np.maximum(ys, next_ys) >= -reach - 1e-3)
    upper, lower = (xs + ((y - ys) / rises).clip(0, 1) * (next_xs - xs) for y in (-reach, reach))
    left = np.where(crosses, np.minimum(upper, lower), _LARGEST_SIDE).min(axis=0)
    return left, np.where(crosses, np.maximum(upper, lower), 0).max(axis=0)


def whole_numbers(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the whole numbers in closed intervals (N,). Returns each one's interval, and the number."""
    firsts = np.ceil(low).astype(np.int32)
    counts = (np.floor(high).astype(np.int32) - firsts + 1).clip(0)
    intervals = np.repeat(np.arange(len(low), dtype=np.int32), counts)
    skipped = firsts + counts - np.cumsum(counts, dtype=np.int32)
    return intervals, np.arange(len(intervals), dtype=np.int32) + skipped[intervals]
