"""The trainer as the pipeline sees it: inputs go in, and a scene in the input's frame comes out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.appearance import Appearance
from plumbsplat.capture import CameraFile
from plumbsplat.device import current_device
from plumbsplat.pipeline.inputs import Inputs
from plumbsplat.pipeline.local_frame import file_origin, localise
from plumbsplat.pipeline.recipe import Recipe
from plumbsplat.render import download_splats
from plumbsplat.scene import Scene
from plumbsplat.sensors import Lens
from plumbsplat.train import Priors, TrainingState, start, train
from plumbsplat.train.checkpoint import restore, write_checkpoint
from plumbsplat.train.plan import shrunk_lens
from plumbsplat.train.stages import coarse_length, coarse_settings


class Training:
    """One pass over all the photos. It is the whole run, or the coarse pass of a run in blocks."""

    def __init__(self, inputs: Inputs, recipe: Recipe) -> None:
        self._inputs = inputs
        self._length = coarse_length(recipe.length) if recipe.in_blocks else recipe.length
        self._settings = coarse_settings(recipe.settings) if recipe.in_blocks else recipe.settings
        self._shrink = recipe.shrink or 1.0
        self._seed = recipe.seed
        self._origin = np.median([camera.position for camera in inputs.cameras], axis=0)
        self._dataset = localise(inputs, self._origin)
        dataset = replace(self._dataset.shrunk(self._shrink), sky=recipe.sky)
        rays = self._length.rays(dataset.cameras)
        self._trainer, self._priors = start(
            dataset, self._settings, np.random.default_rng(self._seed), recipe.loss, rays=rays
        )
        self._state = TrainingState(seeds=self._trainer.model.gaussians.count, detail=self._priors.detail)

    @property
    def progress(self) -> float:
        """The share of the pass that is done, from 0 to 1."""
        return self._state.progress

    @property
    def priors(self) -> Priors:
        """What stereo found, in the input's frame."""
        return replace(self._priors, survey=self._priors.survey.about(-self._origin))

    def steps(self) -> Iterator[float]:
        """Take one step at a time, and yield the progress after each."""
        return train(self._trainer, self._length, self._state)

    def write_checkpoint(self, path: Path, provenance: dict[str, Any]) -> None:
        write_checkpoint(path, self._trainer, self._state, provenance)

    def restore(self, path: Path) -> None:
        """Go on from a checkpoint of the same inputs and recipe."""
        self._state = restore(path, self._trainer, self._dataset.shrunk(self._shrink), self._seed)

    def scene(self) -> Scene:
        """Give the scene as it stands now."""
        trainer, capture, scans = self._trainer, self._inputs.capture, self._inputs.scans
        given = [photo.camera for photo in (*self._dataset.photos, *self._dataset.withheld)]
        refined, corrections = trainer.refiner.finish() if trainer.refiner else (given, None)
        own_lenses = {shrunk_lens(camera.lens, self._shrink): camera.lens for camera in given}
        cameras = [
            replace(camera.about(-self._origin), lens=_at_size_of(own.lens, camera.lens, self._shrink))
            for camera, own in zip(refined, given, strict=True)
        ]
        views = CameraFile(
            cameras=tuple(sorted(cameras, key=lambda camera: camera.name)),
            origin=file_origin(self._origin, given),
            units="metres" if scans else capture.units,
            up=capture.up,
            withheld=tuple(camera.name for camera in self._inputs.withheld),
        )
        splats = download_splats(trainer.model.gaussians, self._origin).about(views.origin)
        metrics: dict[str, Any] = {
            "train_seconds": round(self._state.seconds, 2),
            "steps": trainer.steps,
            "gaussians": len(splats),
            "losses": trainer.history.curves(),
            "device": current_device().name,
            "capture": str(capture.path.resolve()),
            "shrink": round(self._shrink, 3),
            "sky": round(float(np.mean(self._priors.openness > 0)), 3),
            "downscale": int(capture.downscale),
        }
        if corrections:
            metrics["refinement"] = corrections
        scene = Scene(splats, _at_own_sizes(trainer.appearance.finish(), own_lenses, self._shrink), views, metrics)
        if trainer.anchors:
            scene.labels = trainer.anchors.labels()
        return scene


def _at_size_of(own: Lens, trained: Lens, shrink: float) -> Lens:
    """A lens as training left it, at the capture's own size. One that was not refined comes back exactly."""
    if trained == shrunk_lens(own, shrink):
        return own
    return replace(trained.resized(own.width, own.height), circle=own.circle)


def _at_own_sizes(appearance: Appearance, own_lenses: dict[Lens, Lens], shrink: float) -> Appearance:
    sensors = []
    for sensor in appearance.sensors:
        own = own_lenses[sensor.given]
        sensors.append(replace(sensor, given=own, refined=_at_size_of(own, sensor.refined, shrink)))
    return replace(appearance, sensors=tuple(sensors))
