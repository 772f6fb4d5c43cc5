"""What the benchmarks share: a scene of any size that needs no files, and a stopwatch."""

import platform
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.capture import Photo
from plumbsplat.demo import World, demo_cameras, make_world
from plumbsplat.device import current_device, wait
from plumbsplat.render import spatial_order, upload_gaussians
from plumbsplat.sensors import Camera, Lens
from plumbsplat.splats import SH_DC, Splats
from plumbsplat.splats.gaussians import turning_z_to
from plumbsplat.train import Dataset, Settings, Trainer
from plumbsplat.train.layout import Openness
from plumbsplat.train.optim.appearance import AppearanceOptimiser
from plumbsplat.train.optim.tables import TrainedGaussians
from plumbsplat.train.sky import Sky
from plumbsplat.train.sources.photos import PhotoSource
from plumbsplat.train.start import photo_losses

STILL = Settings(position_rate=0, scale_rate=0, rotation_rate=0, opacity_rate=0, coarse_until=(), min_opacity=0)
"""A step does all its work, but the Gaussians keep their shapes, so that every step is the same load."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DrawnPhoto(Photo):
    """A photo that the demo's ray caster draws instead of a file."""

    world: World

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        picture = self.world.photograph(self.camera)
        return np.uint8(255 * picture.clip(0, 1)), np.ones(picture.shape[:2], bool)


def courtyard(count: int, *, size: int, views: int, lens: Lens | None = None) -> tuple[World, Splats, list[Camera]]:
    """Make the demo's world, `count` Gaussians on its surfaces, and `views` cameras of size² pixels.

    The Gaussians are flattish and half transparent, and overlap about as much as trained ones.
    """
    world, rng = make_world(), np.random.default_rng(0)
    points, normals, colours = world.sample_surface(count)
    spacing = KDTree(points).query(points, 7, workers=-1)[0][:, 1:].mean(axis=1, keepdims=True)
    harmonics = rng.normal(0, 0.02, (count, 16, 3)).astype(np.float32)
    harmonics[:, 0] = (colours - 0.5) / SH_DC
    splats = Splats(
        positions=points + normals * spacing * rng.normal(0, 0.2, (count, 1)),
        log_scales=np.log(spacing * [0.8, 0.8, 0.15]) + rng.normal(0, 0.3, (count, 3)),
        wxyz=turning_z_to(normals) + rng.normal(0, 0.05, (count, 4)),
        opacity_logits=rng.normal(0, 1.5, count),
        harmonics=harmonics,
    )
    cameras = [replace(camera, lens=lens or camera.lens) for camera in demo_cameras(world, size=size, stops=views // 2)]
    return world, splats.take(spatial_order(splats.positions)), cameras


def still_trainer(world: World, splats: Splats, cameras: list[Camera]) -> Trainer:
    """Make a trainer with the `STILL` settings, the usual losses on photos, no LiDAR and no refinement of cameras."""
    photos = [DrawnPhoto(camera, Path(camera.name), None, 0, world=world) for camera in cameras]
    dataset = Dataset(photos, withheld=(), points=np.zeros((0, 3)))
    no_sky = Sky(np.zeros((2, 2, 3)), np.zeros((Openness.SIDE, Openness.SIDE)))
    appearance = AppearanceOptimiser(cameras, no_sky, STILL, None)
    source = PhotoSource(dataset, photo_losses(STILL, None), appearance, None, STILL, np.random.default_rng(0))
    return Trainer(TrainedGaussians(upload_gaussians(splats)), STILL, source)


class Stopwatch:
    """Adds up seconds by name, leaving out compilation.

    It waits for the device before and after each part, so on a GPU the parts sum to more than an untimed step.
    """

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        began = self._now()
        yield
        self.seconds[name] += self._now() - began

    @staticmethod
    def _now() -> float:
        wait()
        return time.perf_counter() - current_device().compilation.seconds


def describe_machine() -> str:
    return f"{current_device()}, {platform.machine()}, Python {platform.python_version()}"


def print_table(columns: dict[str, dict[str, float]], *, digits: int = 1) -> None:
    """Print a Markdown table with a column for each key, and the rows of the first column."""
    print("| |", " | ".join(columns), "|\n|---|" + "---:|" * len(columns))
    for row in next(iter(columns.values())):
        print("|", row, "|", " | ".join(f"{column[row]:,.{digits}f}" for column in columns.values()), "|")
