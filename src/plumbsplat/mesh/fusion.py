"""The views' votes on whether leaves are empty or solid, and on how far they are from the surface."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import maximum_filter

from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh.depths import GRAIN_STEPS, DepthMap
from plumbsplat.mesh.parallel import in_parallel, stretches
from plumbsplat.points import scattered_order
from plumbsplat.splats.packing import to_bytes

_GROUP = 32
"""So many leaves in a row are passed over together by a view that has no say on them."""
_GROUPS_AT_ONCE = 1024
_TILE = 12
"""In pixels: a group that is no larger, and behind all the tiles round it, is hidden."""
_FARTHEST = 3.0
"""A view has no vote on a leaf that is narrower than its pixels by more than this."""
_RESOLVED = 1.2
"""A leaf of so many grains is resolved."""
_NEGLIGIBLE = 0.03
"""A view is not asked if its vote would weigh less than this share of those already cast."""
_BAND = 1.5
"""In leaves: distances are cut off here."""
_DEPTH = 2.5
"""In grains: a vote that a leaf is solid fades over this distance behind the surface."""
_CLEAR = 0.4
"""The weight of a vote from a ray that passes the leaf by far, since it may have just missed a thin part."""
_WIDEST = 12.0
"""In grains: a wider leaf lies out in the open, and no surface is near it just because it is large."""
_LEAST_COSINE = 0.1


class Votes(NamedTuple):
    """For N leaves."""

    distances: np.ndarray
    """To the surface, and positive in empty space."""
    support: np.ndarray
    """From 0 to 1: the share of the votes that put a surface near the leaf."""
    grains: np.ndarray
    """The size of the least detail that the views can tell there."""
    colours: np.ndarray
    """(N, 3) uint8."""

    @classmethod
    def none(cls, widths: np.ndarray) -> Self:
        """Give those of leaves of these widths (N,) that no view sees, and that are therefore solid."""
        return cls(-_BAND * widths, np.zeros_like(widths), np.zeros_like(widths), np.zeros((len(widths), 3), np.uint8))


def fuse(
    centres: np.ndarray, widths: np.ndarray, maps: Sequence[DepthMap], on_progress: Callable[[float], None]
) -> Votes:
    """Poll the views on leaves with these centres (N, 3) and widths (N,), which are in their tree's order."""
    count, spare = len(centres), -len(centres) % _GROUP
    places = np.pad(centres.T, [(0, 0), (0, spare)], "edge").reshape(3, -1, _GROUP).copy()
    sizes = np.pad(widths, (0, spare), "edge").reshape(-1, _GROUP)
    low, high = places.min(axis=2).T, places.max(axis=2).T
    middles, radii, widest = (low + high) / 2, lengths(high - low) / 2, sizes.max(axis=1)
    sums, widest_pixels = np.zeros((7, *sizes.shape), np.float32), _FARTHEST * widest

    resolutions = np.geomspace(1 / _FARTHEST, 100)

    def add(view: DepthMap, table: np.ndarray, groups: np.ndarray) -> None:
        votes = _vote(view, table, places[:, groups].reshape(3, -1), sizes[groups].ravel())
        for total, vote in zip(sums, votes, strict=True):
            total[groups] += vote.reshape(-1, _GROUP)
        enough = np.interp(_NEGLIGIBLE * sums[0, groups].mean(axis=1), _worth(resolutions), resolutions)
        widest_pixels[groups] = widest[groups] / enough

    # Far-apart views come first, so that each leaf soon has a near one.
    for done, index in enumerate(scattered_order(len(maps))):
        on_progress(done / len(maps))
        view = maps[index]
        groups = _in_reach(view, middles, radii, widest_pixels)
        groups = groups[~_is_hidden(view, middles[groups], radii[groups] + 4 * widest[groups])]
        parts = [groups[part] for part in stretches(len(groups), _GROUPS_AT_ONCE)]
        in_parallel(partial(add, view, _pixel_table(view)), parts)

    weights, distances, near, grains, *colours = sums.reshape(len(sums), -1)[:, :count]
    votes, polled = Votes.none(widths), np.flatnonzero(near > 0)
    votes.distances[polled] = distances[polled] / weights[polled] * widths[polled]
    votes.support[polled], votes.grains[polled] = near[polled] / weights[polled], grains[polled] / weights[polled]
    votes.colours[polled] = to_bytes(np.column_stack(colours)[polled] / near[polled, None])
    return votes


def _worth(resolutions: np.ndarray) -> np.ndarray:
    """Weigh views by how many of their grains span a leaf.

    One that cannot resolve it counts for little, or far views would outvote a thin part. Among those that can, the
    weight grows more slowly, so that the nearest does not decide alone.
    """
    ratios = np.minimum(resolutions / _RESOLVED, 100)
    return (ratios * np.minimum(ratios, 1) ** 2) ** 2


def _in_reach(view: DepthMap, middles: np.ndarray, radii: np.ndarray, widest_pixels: np.ndarray) -> np.ndarray:
    """Give the indices of the spheres that reach into the cone of a view's lens, where its pixels are small enough."""
    camera = view.camera
    offsets = middles - camera.position.astype(np.float32)
    ranges = lengths(offsets) + 1e-30
    near = np.flatnonzero(ranges - radii < camera.lens.focal * widest_pixels)
    offsets, ranges, radii = offsets[near], ranges[near], radii[near]
    off_axis = np.arccos((offsets @ camera.rotation[:, 2].astype(np.float32) / ranges).clip(-1, 1))
    in_cone = off_axis - np.arcsin(np.minimum(radii / ranges, 1)) < np.radians(camera.lens.usable_degrees + 1)
    return near[in_cone | (ranges < radii)]


def _is_hidden(view: DepthMap, middles: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Tell which small spheres lie wholly behind what a view sees round them."""
    camera = view.camera
    rows, columns = (np.arange(0, side, _TILE) for side in view.depth.shape)
    farthest = maximum_filter(np.maximum.reduceat(np.maximum.reduceat(view.depth, rows), columns, axis=1), 3)
    pixels, is_seen = camera.sees(middles)
    x, y = (pixels.T * is_seen).astype(int) // _TILE
    ranges = lengths(middles - camera.position.astype(np.float32))
    return is_seen & (radii * camera.lens.focal < _TILE * ranges) & (ranges - radii > 1.1 * farthest[y, x])


def _pixel_table(view: DepthMap) -> np.ndarray:
    """Give (H W, 4) each pixel's depth, its slopes along x and y, and the bytes of its colour and its grain.

    A slope is the lesser of those on the two sides, so none runs across an object's outline.
    """
    table = np.zeros((*view.depth.shape, 4), np.float32)
    depth = table[..., 0] = np.minimum(view.depth, 1e15)
    for steps, slopes in ((np.diff(depth.T, axis=0), table[..., 1].T), (np.diff(depth, axis=0), table[..., 2])):
        low, high = np.minimum(steps[:-1], steps[1:]), np.maximum(steps[:-1], steps[1:])
        slopes[1:-1] = np.maximum(low, 0) + np.minimum(high, 0)
    table.view(np.uint8)[..., 12:15], table.view(np.uint8)[..., 15] = view.colour, view.grain
    return table.reshape(-1, 4)


def _vote(view: DepthMap, table: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> list[np.ndarray]:
    """Give one view's terms of the sums, for leaves with these centres (3, N)."""
    camera, focal = view.camera, np.float32(view.camera.lens.focal)
    pixels, is_seen = camera.sees(centres.T)
    x, y = pixels.T * is_seen
    column, row = np.floor(x), np.floor(y)
    found = table.take(row.astype(np.int32) * camera.lens.width + column.astype(np.int32), axis=0)
    (depth, along_x, along_y), (*colour, grain) = found.T[:3].copy(), found.view(np.uint8).T[12:]
    offsets = centres - camera.position.astype(np.float32)[:, None]
    ranges = np.sqrt(offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2) + 1e-15
    grain = ranges * grain / (GRAIN_STEPS * focal)

    secant = np.sqrt(1 + (along_x**2 + along_y**2) * (focal / (depth + 1e-15)) ** 2)
    cosine = np.maximum(1 / secant, _LEAST_COSINE)
    distance = (depth + along_x * (x - column - 0.5) + along_y * (y - row - 0.5) - ranges) * cosine
    reach = np.maximum(_DEPTH * grain, widths)
    hidden = np.minimum(distance, 0) / reach
    weight = (is_seen & (depth > 0)) * cosine * _worth(widths / grain)
    weight *= np.maximum(1 - hidden * hidden / 9, 0) ** 8  # a bell that ends
    is_near = np.abs(distance) < _BAND * np.minimum(reach, _WIDEST * grain)
    weight *= np.where(is_near | (distance < 0), np.float32(1), np.float32(_CLEAR))
    near = weight * np.where(is_near, np.float32(1), np.float32(1e-3))  # so that a closed hole has some colour
    return [weight, weight * (distance / widths).clip(-_BAND, _BAND), near, weight * grain, *(near * c for c in colour)]
