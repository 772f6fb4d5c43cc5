"""The scene from above, cut at the cameras' height, with their path and what was not observed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PurePosixPath

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from plumbsplat.lidar.scans import evenly_spread
from plumbsplat.placement import Placement
from plumbsplat.report.coverage import coverage
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera, make_lens
from plumbsplat.splats import Splats

_SIDE, _STRIDE = 560, 4
"""The picture's longer side in pixels, and the spacing of those that are tested for having been observed."""
_MOST_SPLATS, _MOST_RETURNS, _MOST_STOPS = 80_000, 200_000, 256
_ALTITUDE = 40
"""The camera is so many plan widths up. From so high, rays are parallel to within a degree."""
_NEAR_A_RETURN = 0.15  # metres
_FAINTEST_GROUND = 0.2  # opacity
_MOST_GAPS, _SMALLEST_GAP = 3, 600
"""So many thinly seen places are marked, if they have so many pixels."""


@dataclass(frozen=True)
class Gap:
    """A place that too few photos show."""

    x: int
    y: int
    pixels: int


@dataclass(frozen=True, eq=False)
class Plan:
    """The scene from above. Its pictures are (H, W, ...), and its points are in their pixels."""

    colour: np.ndarray
    observed: np.ndarray
    """Where there is a surface that some sensor saw."""
    thin: np.ndarray
    """Where that surface is in too few photos, or in photos from too near one place."""
    gaps: list[Gap]
    scanned: np.ndarray | None
    """Where that surface has a LiDAR return near it."""
    paths: list[np.ndarray]
    """The cameras' positions (N, 2) for each folder of photos, in name order."""
    withheld: np.ndarray
    """The positions (N, 2) of the withheld cameras."""
    pixel: float
    """The side of a pixel, in the scene's units."""


def draw_plan(scene: Scene, placement: Placement) -> Plan | None:
    """Draw the plan, or give None if there is nothing below the cameras."""
    up = placement.up
    splats = _below(scene.splats.most_visible(2 * _MOST_SPLATS), scene.cameras, up).most_visible(_MOST_SPLATS)
    if not len(splats):
        return None
    eyes = np.array([camera.position for camera in scene.cameras])
    above = _camera_above(splats.positions + splats.origin, eyes, placement.turn)
    cut = Scene(replace(splats, harmonics=splats.harmonics[:, :1]))
    traced = cut.render(above)
    pixel = float((above.position - np.median(eyes, axis=0)) @ up) / above.lens.fx
    coarse = np.s_[_STRIDE // 2 :: _STRIDE, _STRIDE // 2 :: _STRIDE]
    found = traced.opacity[coarse] > _FAINTEST_GROUND
    nearest_stop = ndimage.distance_transform_edt(np.isinf(traced.depth[coarse]), return_indices=True)[1]
    depths = traced.depth[coarse][*nearest_stop]  # ground that was seen only at a grazing angle is thin from above
    found &= np.isfinite(depths)
    surface = above.position + depths[found, None] * above.lens.rays()[0][coarse][found] @ above.rotation.T
    scanned = _near(surface, scene.returns, max(_NEAR_A_RETURN, _STRIDE * pixel))
    withheld = set(scene.views.withheld)
    trained = [camera for camera in scene.cameras if camera.name not in withheld]
    seen, well_seen = coverage(surface, cut, trained or scene.cameras, up, slack=2 * pixel)

    def picture(flags: np.ndarray) -> np.ndarray:
        grid = np.zeros(found.shape, np.float32)
        grid[found] = flags
        grid = ndimage.grey_closing(grid, 5)  # from straight above, where no sensor was, a floor has pinholes
        zoomed = ndimage.zoom(grid, np.divide(traced.depth.shape, grid.shape), order=1, mode="nearest", grid_mode=True)
        return (zoomed > 0.5) & (traced.opacity > 0.02)

    places = above.sees(eyes)[0]
    observed = picture(seen | scanned)
    thin = ndimage.binary_opening(observed & ~picture(well_seen), iterations=_STRIDE)
    folders = groupby(range(len(eyes)), lambda index: PurePosixPath(scene.cameras[index].name).parent)
    return Plan(
        colour=traced.colour / np.maximum(traced.opacity, 1e-3)[..., None],
        observed=observed,
        thin=thin,
        gaps=_gaps(thin),
        scanned=picture(scanned) if len(scene.returns) else None,
        paths=[places[list(indices)] for _, indices in folders],
        withheld=places[[camera.name in withheld for camera in scene.cameras]],
        pixel=pixel,
    )


def _below(splats: Splats, cameras: Sequence[Camera], up: np.ndarray) -> Splats:
    """Keep the Gaussians that are no higher than the nearest camera, so that the cut follows a slope."""
    splats = splats.take(np.isfinite(splats.positions).all(axis=1))
    eyes = np.array([cameras[index].position for index in evenly_spread(len(cameras), most=_MOST_STOPS)])
    eyes -= splats.origin
    nearest = KDTree(eyes).query(splats.positions, workers=-1)[1]
    return splats.take(splats.positions @ up < (eyes @ up)[nearest])


def _near(points: np.ndarray, returns: np.ndarray, reach: float) -> np.ndarray:
    tree = KDTree(returns[:: len(returns) // _MOST_RETURNS + 1], balanced_tree=False)
    return np.isfinite(tree.query(points, distance_upper_bound=reach, eps=0.2, workers=-1)[0])


def _gaps(thin: np.ndarray) -> list[Gap]:
    """Find the largest connected parts of a mask (H, W), and a point deep inside each."""
    parts, _ = ndimage.label(thin)
    sizes, inset = np.bincount(parts.ravel())[1:], ndimage.distance_transform_edt(np.pad(thin, 1))[1:-1, 1:-1]
    largest = [part for part in np.argsort(-sizes)[:_MOST_GAPS] if sizes[part] >= _SMALLEST_GAP]
    places = [np.unravel_index((inset * (parts == part + 1)).argmax(), thin.shape) for part in largest]
    return [Gap(int(x), int(y), int(sizes[part])) for part, (y, x) in zip(largest, places, strict=True)]


def _camera_above(points: np.ndarray, eyes: np.ndarray, turn: np.ndarray) -> Camera:
    """Make a camera that looks straight down on the eyes and on all but far-off points, with the longer side across."""
    points, eyes = points[:: len(points) // 20_000 + 1] @ turn.T, eyes @ turn.T
    first, low, high, last = np.quantile(points[:, :2], [0.01, 0.25, 0.75, 0.99], axis=0)
    fence = 1.5 * (high - low).max()
    corners = np.vstack([np.maximum(first, low - fence), np.minimum(last, high + fence), eyes[:, :2]])
    middle, extent = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0)
    pose = np.eye(4)
    pose[:3, :3] = [[1, 0, 0], [0, -1, 0], [0, 0, -1]] if extent[0] >= extent[1] else [[0, 1, 0], [1, 0, 0], [0, 0, -1]]
    short, long = np.sort(extent) + (0.12 * extent.max() or 1.0)
    pose[:3, 3] = *middle, np.median(eyes[:, 2]) + _ALTITUDE * long
    pose[:3] = turn.T @ pose[:3]
    height = _STRIDE * math.ceil(_SIDE / _STRIDE * short / long)
    return Camera("", make_lens("SIMPLE_PINHOLE", _SIDE, height, [_ALTITUDE * _SIDE, _SIDE / 2, height / 2]), pose)
