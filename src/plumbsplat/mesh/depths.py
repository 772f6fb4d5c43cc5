"""Depth maps of the Gaussians, from the cameras and from the scanner's stations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from plumbsplat.lidar.scans import lengths
from plumbsplat.limits import host_memory
from plumbsplat.mesh.grain import without_noise
from plumbsplat.mesh.stations import Station
from plumbsplat.render import (
    Bundle,
    Detail,
    Gaussians,
    Rays,
    RenderOptions,
    Workspace,
    lens_bundle,
    poses_at,
    render,
    unpack_traced,
)
from plumbsplat.sensors import Camera, Lens, make_lens
from plumbsplat.splats.packing import to_bytes

GRAIN_STEPS = 16
"""In a pixel."""
_MOST_PIXELS = 450_000
"""Of a map. With fewer, a fisheye loses the legs of chairs across a room."""
_BYTES_PER_PIXEL = 20
"""Of a map and its samples. All the maps are to fit in half the memory."""
_LEAST_FOCAL = 100
"""In pixels a radian. Smaller photos are rendered larger, or their leaves would be too wide to follow a curve."""
_NEIGHBOURS = 100
"""A view's baseline is its median distance to so many of the nearest."""
_PIXEL_VARIANCE = 0.1
"""Less blur than in a picture, since blur widens what is thin."""
_OPTIONS = RenderOptions(detail=Detail.GEOMETRY, min_transmittance=0.4)
_PANORAMA = make_lens("EQUIRECTANGULAR", 640, 320, [640, 320])
_SAME_PLACE, _SAME_HEADING = 0.04, np.cos(np.radians(10))
"""A camera adds nothing to one that is this near, for its median depth, and that looks the same way."""
_LEAST_NEWS = 0.02
"""A station is rendered if at least this share of the space along its beams is unseen."""
_STATION_PROBES = 600
_PAST_THE_RETURNS = 1.1
"""A station sees this multiple of its beams' ranges, which are known only for cells of 2°."""


@dataclass(frozen=True, eq=False)
class DepthMap:
    camera: Camera
    depth: np.ndarray
    """(H, W): the stopping depth. It is inf where a ray never stops, and 0 where there is no ray."""
    grain: np.ndarray
    """(H, W) uint8: the size of the least detail that stands out of the noise, in `GRAIN_STEPS` of a pixel."""
    colour: np.ndarray
    """(H, W, 3) uint8."""

    def sees_past(self, points: np.ndarray) -> np.ndarray:
        pixels, seen = self.camera.sees(points)
        x, y = pixels[seen].astype(int).T
        seen[seen] = self.depth[y, x] > lengths(points[seen] - self.camera.position)
        return seen


def render_depths(
    gaussians: Gaussians, cameras: Sequence[Camera], stations: Sequence[Station], on_progress: Callable[[float], None]
) -> list[DepthMap]:
    """Render each view that adds something to those before it. All are in the Gaussians' frame."""
    workspace, maps, poses = Workspace(), [], np.array([camera.world_from_camera for camera in cameras])

    @lru_cache(maxsize=8)
    def bundle_of(lens: Lens) -> tuple[Bundle, np.ndarray]:
        return lens_bundle(lens, pixel_variance=_PIXEL_VARIANCE), lens_rays(lens)[1]

    def look(camera: Camera) -> DepthMap:
        bundle, valid = bundle_of(camera.lens)
        frame = render(gaussians, Rays(bundle, camera.world_from_camera), _OPTIONS, workspace)
        traced = unpack_traced(frame).reshaped(valid.shape)
        colour = traced.colour * (255 / np.maximum(traced.opacity, 0.5))[..., None]
        baseline = np.median(np.sort(lengths(poses[:, :3, 3] - camera.position))[:_NEIGHBOURS])
        depth, grain = without_noise(np.where(valid, traced.depth, 0), camera.lens.focal, baseline)
        return DepthMap(camera, depth, to_bytes(GRAIN_STEPS * grain), to_bytes(colour))

    lenses = np.array([hash(camera.lens) for camera in cameras])
    most_pixels = min(_MOST_PIXELS, host_memory() / (2 * _BYTES_PER_PIXEL * len(cameras)))
    needed = np.ones(len(cameras), bool)
    for index, camera in enumerate(cameras):
        on_progress(index / len(cameras))
        if needed[index]:
            maps.append(look(Camera(camera.name, _resized(camera.lens, most_pixels), camera.world_from_camera)))
            is_near = lengths(poses[:, :3, 3] - camera.position) <= _SAME_PLACE * _median_depth(maps[-1])
            cosines = (np.sum(poses[:, :3, :3] * camera.rotation, axis=(1, 2)) - 1) / 2
            needed &= ~(is_near & (cosines > _SAME_HEADING) & (lenses == lenses[index]))

    for station in stations:
        if _news(station, maps) >= _LEAST_NEWS:
            whole = look(Camera("station", _PANORAMA, poses_at(station.position[None])[0]))
            reach = _PAST_THE_RETURNS * station.ranges_towards(lens_rays(_PANORAMA)[0])
            maps.append(replace(whole, depth=np.where(whole.depth < reach, whole.depth, 0)))
    return maps


@lru_cache(maxsize=8)
def lens_rays(lens: Lens) -> tuple[np.ndarray, np.ndarray]:
    """As `Lens.rays`, but kept."""
    return lens.rays()


def _resized(lens: Lens, most_pixels: float) -> Lens:
    scale = min((most_pixels / (lens.width * lens.height)) ** 0.5, max(_LEAST_FOCAL / lens.focal, 1))
    return lens.with_longer_side(round(scale * max(lens.width, lens.height)))


def _median_depth(view: DepthMap) -> float:
    depths = view.depth[::8, ::8]
    depths = depths[(depths > 0) & (depths < np.inf)]
    return float(np.median(depths)) if len(depths) else 0.0


def _news(station: Station, maps: Sequence[DepthMap]) -> float:
    """Give the share of the space along a station's beams that no view has seen."""
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(_STATION_PROBES, 3))
    directions /= lengths(directions)[:, None]
    ranges = station.ranges_towards(directions)
    along = rng.uniform(0.2, _PAST_THE_RETURNS**-2, len(ranges)) * ranges
    unseen = (station.position + directions * along[:, None])[ranges > 0]
    enough = _LEAST_NEWS * len(unseen)
    for view in sorted(maps, key=lambda view: lengths(view.camera.position - station.position)):
        if len(unseen) >= enough:
            unseen = unseen[~view.sees_past(unseen)]
    return len(unseen) / max(int(np.count_nonzero(ranges)), 1)
