"""Photographing the world with a dual fisheye rig, and writing what a camera and structure from motion would leave."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from plumbsplat.capture import write_colmap
from plumbsplat.demo.world import World, make_world
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera, Circle, Lens, make_lens

RIG_FROM_CAMERA = {
    "front": np.array([[0, 0, 1, 0.02], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),
    "back": np.array([[0, 0, -1, -0.02], [1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]]),
}

_HALF_FIELD = math.radians(100)
_K1, _K2 = -0.02, -0.002
_RIM_FALLOFF = 0.2  # the share of brightness lost at the image circle
_EXPOSURE_SPREAD = 0.06  # the most that a photo's brightness is off, as a share
_FEATURES_PER_COURT = 8000  # about three quarters become points
_POINT_NOISE = 0.003  # standard deviation, as a share of the distance to the nearest stop


def demo_cameras(world: World, *, size: int = 320, stops: int = 24) -> tuple[Camera, ...]:
    """The front and then the back camera at each of `stops` even times, named `<side>/<seconds>.jpg`."""
    if size < 16 or stops < 1:
        raise InputError(f"the demo cannot have size {size} and {stops} stops; ask for at least 16 pixels and 1 stop")
    lens = _lens(size)
    return tuple(
        Camera(f"{side}/{time:012.6f}.jpg", lens, world.world_from_rig(time) @ mounting)
        for time in np.linspace(0, world.duration, stops, endpoint=False).round(6)
        for side, mounting in RIG_FROM_CAMERA.items()
    )


def make_capture(
    folder: str | Path,
    *,
    size: int = 320,
    stops: int = 24,
    courts: int = 1,
    seed: int = 0,
    on_photo: Callable[[int, int], None] | None = None,
) -> World:
    """Write a capture of `2 * stops` photos, `size` pixels square, with its true surface in `truth/mesh.ply`.

    `on_photo(done, total)` is called after each photo.
    """
    folder, rng = Path(folder), np.random.default_rng(seed)
    world = make_world(courts=courts, seed=seed)
    cameras = demo_cameras(world, size=size, stops=stops)
    for name in ("images/front", "images/back", "truth"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    write_colmap(folder / "sparse/0", cameras, *_sparse_points(world, cameras, _FEATURES_PER_COURT * courts, rng))
    description = {"version": 1, "units": "metres", "up": [0, 0, 1]}
    (folder / "capture.json").write_text(json.dumps(description) + "\n", encoding="utf-8")
    world.mesh().export(folder / "truth/mesh.ply")

    falloff = 1 - _RIM_FALLOFF * (np.arccos(cameras[0].lens.rays()[0][..., 2:]) / _HALF_FIELD) ** 4
    for done, camera in enumerate(cameras, 1):
        exposure = 1 + _EXPOSURE_SPREAD * rng.uniform(-1, 1)
        photo = _to_bytes(world.photograph(camera) * falloff * exposure)
        Image.fromarray(photo).save(folder / "images" / camera.name, quality=95, subsampling=0)
        if on_photo:
            on_photo(done, len(cameras))
    return world


def _lens(size: int) -> Lens:
    """A 200° lens whose image circle lies just inside the frame."""
    centre, radius = size / 2, 0.485 * size
    focal = radius / (_HALF_FIELD + _K1 * _HALF_FIELD**3 + _K2 * _HALF_FIELD**5)
    lens = make_lens("OPENCV_FISHEYE", size, size, [focal, focal, centre, centre, _K1, _K2, 0, 0])
    return replace(lens, circle=Circle(centre, centre, radius))


def _sparse_points(
    world: World, cameras: Sequence[Camera], count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Noisy points (N, 3) and uint8 colours (N, 3), where `count` random rays hit what the stop before also sees."""
    stops = np.array([camera.position for camera in cameras[::2]])
    chosen, directions = rng.integers(len(stops), size=count), rng.normal(size=(count, 3))
    ranges = world.cast(stops[chosen], directions)
    hit = np.isfinite(ranges)
    points, _, colours = world.observe(stops[chosen[hit] - 1], (stops[chosen] + ranges[:, None] * directions)[hit])
    distances = KDTree(stops).query(points)[0][:, None]
    return points + _POINT_NOISE * distances * rng.normal(size=points.shape), _to_bytes(colours)


def _to_bytes(colours: np.ndarray) -> np.ndarray:
    return np.round(255 * np.clip(colours, 0, 1)).astype(np.uint8)
