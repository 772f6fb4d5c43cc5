"""CPU seconds to load and check a large capture, and the most memory that training on it takes."""

import argparse
import resource
import tempfile
import time
import zlib  # noqa: F401  It must be loaded before pycolmap.
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pycolmap
from PIL import Image

from plumbsplat.capture import load_capture, write_colmap
from plumbsplat.check import check_capture
from plumbsplat.device import use_device
from plumbsplat.sensors import Camera, make_lens
from plumbsplat.train import Dataset, Settings, Trainer, start
from plumbsplat.train.plan import gaussian_budget

PROGRESS = 0.5
"""Halfway through a run, the photos are at full size and every loss is on."""


@contextmanager
def timed(name: str) -> Iterator[None]:
    began = time.process_time()
    yield
    print(f"{name}: {time.process_time() - began:.1f} s", flush=True)


def write_capture(root: Path, photos: int, side: int, points: int) -> None:
    """Write a text model whose photos of side² pixels are links to one file, as are their masks."""
    lens = make_lens("SIMPLE_FISHEYE", side, side, [0.28 * side, side / 2, side / 2])
    cameras = [Camera(f"{i:05}.jpg", lens, np.eye(4)).about([-i / 100, 0, 0]) for i in range(photos)]
    write_colmap(root / "sparse/0", cameras, np.random.default_rng(0).normal(0, 10, (points, 3)), np.zeros((points, 3)))
    pictures = {
        ("images", ".jpg"): Image.effect_noise((100, 100), 50).resize((side, side)),
        ("masks", ".png"): Image.new("1", (side, side), 1),
    }
    for (folder, suffix), picture in pictures.items():
        picture.save(root / f"one{suffix}")
        (root / folder).mkdir()
        for camera in cameras:
            (root / folder / camera.name).with_suffix(suffix).hardlink_to(root / f"one{suffix}")


def fill(trainer: Trainer, budget: int, side: int) -> None:
    """Give a trainer what it holds as a long run ends: a full cache of photos, and `budget` Gaussians."""
    cached = int(1e6 * trainer.settings.photo_megabytes / (4 * side**2)) + 10
    for index in range(min(cached, len(trainer.photos))):
        trainer.photos.plain_batch(index, PROGRESS)
    while (count := trainer.model.gaussians.count) < budget:
        parents = np.sort(np.arange(min(2 * count, budget)) % count)
        trainer.model.take(parents, is_split=np.zeros(len(parents), bool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=3000)
    parser.add_argument("--size", type=int, default=2000, help="of the photos, in pixels")
    parser.add_argument("--points", type=int, default=300_000)
    options = parser.parse_args()
    use_device("cpu")
    with tempfile.TemporaryDirectory() as temporary:
        write_capture(root := Path(temporary), options.photos, options.size, options.points)
        with timed("load_capture, text model"):
            load_capture(root)
        pycolmap.Reconstruction(root / "sparse/0").write_binary(root / "sparse/0")
        with timed("load_capture, binary model"):
            capture = load_capture(root)
        with timed("split"):
            training, _ = capture.split(8)
        with timed("check_capture"):
            check_capture(training)

        dataset, settings = Dataset(training.photos, (), training.points), Settings()
        with timed("initialising the Gaussians"):
            trainer, _ = start(dataset, settings, np.random.default_rng(0))
        fill(trainer, budget := gaussian_budget(dataset.cameras, settings), options.size)
        with timed(f"a step with {budget:,} Gaussians"):
            trainer.step(PROGRESS)
        trainer.densify(budget)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
