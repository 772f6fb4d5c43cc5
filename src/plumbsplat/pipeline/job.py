"""One capture in training: from its files to the trainer, and from the trainer back to the input's frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from plumbsplat.capture import CameraFile, Capture, Photo
from plumbsplat.capture.shutter import with_shutters
from plumbsplat.check import check_capture
from plumbsplat.device import current_device
from plumbsplat.evaluate.ranges import range_errors
from plumbsplat.lidar import Scans, Trajectory, drop_transients, read_scans, read_trajectory, withhold
from plumbsplat.lidar.scans import thinned
from plumbsplat.mesh.stations import find_stations
from plumbsplat.pipeline.corrections import describe_corrections
from plumbsplat.pipeline.recipe import Recipe
from plumbsplat.progress import Reporter
from plumbsplat.render import download_splats
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera
from plumbsplat.train import Course, Loss, Material, start, train
from plumbsplat.train.stages import blocks_needed, coarse_length, coarse_settings
from plumbsplat.train.table import read_labels

_KEPT_RETURNS = 1_000_000
_FLOAT32_HOLDS = 4096
"""Coordinates up to this keep a quarter of a millimetre, if the units are metres."""
_RIDING = 0.3
"""Metres by which a camera may stray from its usual place beside the LiDAR, as it does if its clock is off."""


class Job:
    """If its recipe has several blocks, this is their coarse pass. They are at least as many as the `devices`."""

    def __init__(self, capture: Capture, recipe: Recipe, loss: Loss | None, report: Reporter, devices: int = 1) -> None:
        training, withheld = capture.split(recipe.hold_out)
        self.capture, self.loss, self._report, self._rng = capture, loss, report, np.random.default_rng(recipe.seed)
        self.scans: Scans | None = None
        self._unseen_scans: Scans | None = None
        if recipe.lidar and (capture.path / "lidar").exists():
            self.scans = read_scans(capture.path / "lidar", noise=recipe.settings.range_noise or None)
        notes = check_capture(training, self.scans, settings=recipe.settings).warnings
        if self.scans:
            kept, self._unseen_scans = withhold(self.scans)
            self.scans = drop_transients(kept)
        cameras, scans = [photo.camera for photo in training.photos], self.scans
        blocks = recipe.blocks or min(
            max(blocks_needed(cameras, recipe.settings, recipe.length), devices), len(cameras)
        )
        self.recipe = replace(recipe, length=recipe.length.or_default(cameras, blocks=blocks), blocks=blocks)
        self.in_blocks, self._length, settings = blocks > 1, self.recipe.length, recipe.settings
        if self.in_blocks:
            self._length, settings = coarse_length(self._length), coarse_settings(settings)
        for note in dict.fromkeys([*notes, *(scans.notes if scans else ())]):
            report.say(note)
        beams = f" and {scans.count:,} returns (noise {100 * scans.noise:.1f} cm)" if scans else ""
        manner = f", as a coarse pass and {blocks} blocks" if self.in_blocks else ""
        report.say(f"Training on {len(cameras)} photos{beams} for {self.recipe.length}{manner}, on {current_device()}.")

        self._origin = np.median([camera.position for camera in cameras], axis=0)
        self._material = self._localise(training, withheld)
        self.trainer = start(self._material, settings, self._rng, loss)
        self.openness = self.trainer.sky.openness
        self.course = Course(seeds=self.trainer.table.gaussians.count)

    def steps(self) -> Iterator[float]:
        return train(self.trainer, self._length, self.course, self._rng)

    def scene(self) -> Scene:
        """As it stands now."""
        trainer, given = self.trainer, [photo.camera for photo in (*self._material.photos, *self._material.withheld)]
        cameras, corrections = trainer.refiner.finish() if trainer.refiner else (given, None)
        trainer.fit.finish()
        views = CameraFile(
            cameras=tuple(sorted((camera.about(-self._origin) for camera in cameras), key=lambda camera: camera.name)),
            origin=_file_origin(self._origin, given),
            units="metres" if self.scans else self.capture.units,
            up=self.capture.up,
            withheld=tuple(photo.camera.name for photo in self._material.withheld),
        )
        splats = download_splats(trainer.table.gaussians, self._origin).about(views.origin)
        metrics = {"train_seconds": round(self.course.seconds, 2), "steps": trainer.steps, "gaussians": len(splats)}
        scene = Scene(splats, trainer.fit.appearance, views, metrics)
        scene.metrics |= {"device": current_device().name, "capture": str(self.capture.path.resolve())}
        scene.metrics |= {"downscale": self.capture.downscale} | ({"refinement": corrections} if corrections else {})
        if self.scans and self.recipe.settings.anchor:
            scene.labels = read_labels(trainer.table)
        return scene

    def finish(self) -> Scene:
        """The scene with what the LiDAR adds to it. The trainer is let go, to free its memory."""
        scene = self.scene()
        del self.trainer
        if corrections := scene.metrics.get("refinement"):
            self._report.say("\n".join(describe_corrections(corrections, scene.views.units)))
        if (scans := self.scans) and self._unseen_scans:
            scene.stations = find_stations(scans)
            kept = thinned(scans.sweeps, most=_KEPT_RETURNS, rng=self._rng)
            scene.returns = np.concatenate([sweep.points for sweep in kept])
            scene.metrics |= {"range_noise_cm": round(100 * scans.noise, 2)}
            scene.metrics |= {} if self.in_blocks else self.range_errors(scene)
        return scene

    def range_errors(self, scene: Scene, is_whole_at: Callable[[np.ndarray], bool] = lambda place: True) -> dict:
        """On the withheld beams that start where the scene is in full detail."""
        if (scans := self._unseen_scans) is None:
            return {}
        return range_errors(scene, replace(scans, sweeps=tuple(s for s in scans.sweeps if is_whole_at(s.centre))))

    def _localise(self, training: Capture, withheld: Sequence[Camera]) -> Material:
        by_name = {photo.camera.name: photo for photo in self.capture.photos}
        photos = [*training.photos, *(replace(by_name[camera.name], camera=camera) for camera in withheld)]
        trajectory = _ridden_trajectory(training, photos, self.scans)
        photos = [replace(photo, camera=photo.camera.about(self._origin)) for photo in photos]
        if trajectory:
            trajectory = replace(trajectory, positions=trajectory.positions - self._origin)
        if training.readout:
            photos = with_shutters(photos, training.readout, trajectory.at if trajectory else None)
        count, scans = len(training.photos), self.scans and self.scans.about(self._origin)
        return Material(photos[:count], photos[count:], training.points - self._origin, scans, trajectory)


def _ridden_trajectory(capture: Capture, photos: Sequence[Photo], scans: Scans | None) -> Trajectory | None:
    """The LiDAR's, if the photos' times and poses show that the cameras rode with it."""
    path, times = capture.path / "lidar/trajectory.txt", [photo.time for photo in photos]
    if scans is None or None in times or not path.exists():
        return None
    trajectory, seconds = read_trajectory(path), np.array(times, float)
    if len(trajectory.times) < 2 or np.abs(seconds - seconds.clip(*trajectory.times[[0, -1]])).max() > 1:
        return None
    places = np.linalg.solve(trajectory.at(seconds), [photo.camera.world_from_camera for photo in photos])[:, :3, 3]
    folders = np.array([photo.camera.name.rpartition("/")[0] for photo in photos])
    strays = [places[folders == each] - np.median(places[folders == each], axis=0) for each in set(folders)]
    return trajectory if np.quantile(np.linalg.norm(np.concatenate(strays), axis=1), 0.8) < _RIDING else None


def _file_origin(centre: np.ndarray, cameras: Sequence[Camera]) -> np.ndarray:
    """Zero, unless the site is so far out that float32 would blur it; then a round point in its midst."""
    size = np.ptp([camera.position for camera in cameras], axis=0).max() or 1.0
    if np.abs(centre).max() < max(_FLOAT32_HOLDS * min(size, 1), 2 * size):
        return np.zeros(3)
    return centre.round(max(-int(np.floor(np.log10(size))), 0))
