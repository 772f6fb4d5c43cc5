"""The views' votes on whether points are empty or solid, and on how far they are from the surface."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh.depths import DepthMap

_GROUP = 32
"""So many points in a row are passed over together by a view that cannot see them."""
_GROUPS_AT_ONCE = 1024
_FARTHEST = 4.0
"""A view has no vote on a leaf that is narrower than its pixels by more than this."""
_BAND = 1.5
"""In leaves: distances are cut off here."""
_DEPTH = 4.0
"""In pixels: a view's vote that a point is solid fades over this distance behind the surface."""
_POWER = 2
_CLEAR = 0.6


class Votes(NamedTuple):
    """For N points."""

    distances: np.ndarray
    """To the surface, and positive in empty space."""
    support: np.ndarray
    """From 0 to 1: the share of the votes that put a surface near the point."""
    pixels: np.ndarray
    """The width of a pixel there."""
    colours: np.ndarray
    """(N, 3) uint8."""

    @classmethod
    def none(cls, widths: np.ndarray) -> "Votes":
        """Give those of leaves of these widths (N,) that no view sees, and that are therefore solid."""
        return cls(-_BAND * widths, np.zeros_like(widths), np.zeros_like(widths), np.zeros((len(widths), 3), np.uint8))


def fuse(
    points: np.ndarray, widths: np.ndarray, maps: Sequence[DepthMap], threads: int, on_progress: Callable[[float], None]
) -> Votes:
    """Poll the views at the centres (N, 3) of leaves of these widths (N,). The order should follow space."""
    count, spare = len(points), -len(points) % _GROUP
    places = np.pad(points.T, [(0, 0), (0, spare)], "edge").reshape(3, -1, _GROUP).copy()
    widths = np.pad(widths, (0, spare), "edge").reshape(-1, _GROUP)
    low, high = places.min(axis=2).T, places.max(axis=2).T
    middles, radii, widest = (low + high) / 2, lengths(high - low) / 2, widths.max(axis=1)
    sums = np.zeros((7, *widths.shape), np.float32)

    def add(view: DepthMap, table: np.ndarray, groups: np.ndarray) -> None:
        votes = _vote(view, table, places[:, groups].reshape(3, -1), widths[groups].ravel())
        for total, vote in zip(sums, votes, strict=True):
            total[groups] += vote.reshape(-1, _GROUP)

    with ThreadPoolExecutor(threads) as pool:
        for done, view in enumerate(maps):
            on_progress(done / len(maps))
            groups = np.flatnonzero(_may_see(view, middles, radii, widest))
            parts = np.split(groups, range(_GROUPS_AT_ONCE, len(groups), _GROUPS_AT_ONCE))
            list(pool.map(partial(add, view, _pixel_table(view)), parts))

    weight, distance, near, pixel, *colour = sums.reshape(len(sums), -1)[:, :count]
    is_polled, near = weight > 0, near + 1e-30
    distances = np.where(is_polled, distance / (weight + 1e-30), -_BAND) * widths.ravel()[:count]
    colours = (np.column_stack(colour) / near[:, None] + 0.5).astype(np.uint8)
    return Votes(distances, is_polled * near / (weight + 1e-30), pixel / (weight + 1e-30), colours)


def _may_see(view: DepthMap, middles: np.ndarray, radii: np.ndarray, widest: np.ndarray) -> np.ndarray:
    """Tell which spheres reach into the cone of a view's lens, near enough for it to have a vote."""
    camera = view.camera
    offsets = middles - camera.position.astype(np.float32)
    ranges = lengths(offsets) + 1e-30
    off_axis = np.arccos((offsets @ camera.rotation[:, 2].astype(np.float32) / ranges).clip(-1, 1))
    in_cone = off_axis - np.arcsin(np.minimum(radii / ranges, 1)) < np.radians(camera.lens.usable_degrees + 1)
    return (in_cone | (ranges < radii)) & (ranges - radii < _FARTHEST * camera.lens.focal * widest)


def _pixel_table(view: DepthMap) -> np.ndarray:
    """Give (H W, 4) each pixel's depth, its slopes along x and y, and the bytes of its colour.

    A slope is the lesser of those on the two sides, so none runs across an object's outline.
    """
    table = np.zeros((*view.depth.shape, 4), np.float32)
    depth = table[..., 0] = np.minimum(view.depth, 1e15)
    for steps, slopes in ((np.diff(depth.T, axis=0), table[..., 1].T), (np.diff(depth, axis=0), table[..., 2])):
        low, high = np.minimum(steps[:-1], steps[1:]), np.maximum(steps[:-1], steps[1:])
        slopes[1:-1] = np.maximum(low, 0) + np.minimum(high, 0)
    table.view(np.uint8)[..., 12:15] = view.colour
    return table.reshape(-1, 4)


def _vote(view: DepthMap, table: np.ndarray, places: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    """Give one view's terms of the sums, for points (3, N)."""
    camera, focal = view.camera, np.float32(view.camera.lens.focal)
    pixels, seen = camera.sees(places.T)
    x, y = pixels.T * seen
    column, row = np.floor(x), np.floor(y)
    found = table.take(row.astype(np.int32) * camera.lens.width + column.astype(np.int32), axis=0)
    depth, along_x, along_y = found.T[:3].copy()
    offsets = places - camera.position.astype(np.float32)[:, None]
    ranges = np.sqrt(offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2) + 1e-15
    pixel = ranges / focal
    seen &= (depth > 0) & (pixel < _FARTHEST * widths)

    ahead = depth + along_x * (x - column - 0.5) + along_y * (y - row - 0.5) - ranges
    cosine = np.maximum(1 / np.sqrt(1 + (along_x**2 + along_y**2) * (focal / (depth + 1e-15)) ** 2), 0.1)
    distance = ahead * cosine
    hidden = np.minimum(ahead * np.sqrt(cosine), 0) / np.maximum(_DEPTH * pixel, 0.8 * widths)
    weight = seen * cosine * (widths / pixel).clip(0, 1e3) ** _POWER * np.maximum(1 - hidden * hidden / 9, 0) ** 8
    is_near = np.abs(distance) < np.maximum(_DEPTH * pixel, _BAND * widths)
    near = weight * np.where(is_near, np.float32(1), np.float32(1e-3))
    weight = np.where(is_near | (distance < 0), weight, _CLEAR * weight)
    colour = found.view(np.uint8).T[12:15]
    return [weight, weight * (distance / widths).clip(-_BAND, _BAND), near, weight * pixel, *(near * c for c in colour)]
