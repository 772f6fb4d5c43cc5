"""From the rays' gradients to steps for the poses and lenses, and what came of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from plumbsplat.appearance import Optics, Sensor
from plumbsplat.capture import Photo
from plumbsplat.lidar import SurfaceSamples, Trajectory
from plumbsplat.sensors import Camera, Equirectangular
from plumbsplat.train.optim.refine.followers import follow_neighbours
from plumbsplat.train.optim.refine.gauge import Gauge
from plumbsplat.train.optim.refine.gradients import CameraGradients
from plumbsplat.train.optim.refine.lenses import LensFit
from plumbsplat.train.optim.refine.poses import Poses
from plumbsplat.train.optim.refine.shutter import Shutters
from plumbsplat.train.parts import Later, StateDict, Stateful, Update, joined_state, load_joined_state
from plumbsplat.train.settings import RefinementSettings
from plumbsplat.train.sources.photo_batch import PhotoBatch

_FEWEST_PHOTOS = 4
"""A lens is refined only if so many photos share it."""
_LENS_STEPS = 40
"""A lens takes at most so many steps in a run at full size. It takes more at smaller ones, which cost less."""
_FREE_UNTIL, _BIAS_PIXELS = 0.35, 1.5
"""For this share of refinement all poses may move together, to show whether a LiDAR calls for more than its bias.
Pixels, here and below, are of the size that the run has reached."""
_CENTRE_FROM = 0.3
"""A lens's centre waits for the poses, or it would take up a part of a mounting's turn."""
_READOUT_FROM, _READOUT_NOISE_PIXELS = 0.25, 0.17
"""So does a rolling shutter. One that skews the picture by less than this, as a root mean square, is dropped."""
_JUDGED_AT, _NOISE_PIXELS = 0.42, 0.35
"""Exact cameras get corrections too, from what the scene has yet to learn. Any no larger than those are dropped."""
_FINE_NOISE_PIXELS = 0.1
"""The same for a lens that has seen its photos at full size, and so their outermost pixels."""


class Refiner:
    """An `index` counts among the `photos`. Of the `withheld`, only the cameras, rig frames and times are used.

    `points` are some of the scene's. A `trajectory` is the LiDAR's, on which the cameras ride, and `measured` is the
    surface that the Gaussians are anchored to.
    """

    def __init__(
        self,
        photos: Sequence[Photo],
        withheld: Sequence[Photo],
        points: np.ndarray,
        settings: RefinementSettings,
        *,
        trajectory: Trajectory | None = None,
        measured: SurfaceSamples | None = None,
        readout: float = 0.0,
    ) -> None:
        self._photos, self._settings = [*photos, *withheld], settings
        self._trained, self._trajectory = np.arange(len(self._photos)) < len(photos), trajectory
        self._measured, self._readout = measured, readout
        self._measure_on(points)
        self.lenses = {
            lens: LensFit(lens)
            for lens, count in Counter(photo.camera.lens for photo in photos).items()
            if count >= _FEWEST_PHOTOS and settings.lens_rate and not isinstance(lens, Equirectangular)
        }
        self._places = {lens: place for place, lens in enumerate(self.lenses, 1)}
        self._steps = 0
        self.verdicts = np.append(np.zeros(1 + len(self.lenses)), 1 if readout else 0 if self.shutters else -1)
        """For the poses, each lens and the readouts: 0 until judged, then 1 if refined on, or -1 if they were right."""

    def _measure_on(self, points: np.ndarray) -> None:
        """Start the corrections whose steps are in pixels of these points' motion."""
        self._points, path = points, self._trajectory.at if self._trajectory else None
        self.poses = Poses(self._photos, self._trained, points, self._trajectory)
        self._gauge = Gauge(self.poses, self._measured)
        is_timed = self._settings.shutter_rate and all(photo.time is not None for photo in self._photos)
        self.shutters = Shutters(self._photos, self.poses, self._readout, path) if is_timed else None

    def is_due(self, progress: float) -> bool:
        return self._settings.refine_from <= progress < self._settings.refine_until and bool(
            self.shutters or self.verdicts.max() >= 0
        )

    def camera(self, index: int) -> Camera:
        camera = self._photos[index].camera
        lens = self.lenses[camera.lens].lens if camera.lens in self.lenses else camera.lens
        camera = replace(camera, lens=lens, world_from_camera=self.poses.at(np.array([index]))[0])
        return self.shutters.given_to(camera, index) if self.shutters else camera

    def step(self, update: Update) -> Later | None:
        batch = update.batch
        assert isinstance(batch, PhotoBatch)
        if not batch.to_rays:
            return None
        fit = self.lenses.get(batch.optics.sensor.given)
        gradients = CameraGradients(update.frame, update.gradients, fit.jacobian(batch.optics) if fit else None)
        return partial(self._learn, batch.index, batch.optics, batch.shrink, gradients, update.progress)

    def _learn(self, index: int, optics: Optics, shrink: float, gradients: CameraGradients, progress: float) -> None:
        settings, sensor = self._settings, optics.sensor
        # Errors are found at the size that shows them, and the last steps are too small to leave any jitter.
        done = (progress - settings.refine_from) / (settings.refine_until - settings.refine_from)
        pace = shrink**0.5 * (1 - done) ** 1.5
        if self.verdicts[0] >= 0:
            self._step_poses(index, gradients.pose, pace, done, shrink)
        if self.shutters:
            self._step_shutters(self.shutters, index, gradients, pace, done, shrink)
        if (place := self._places.get(sensor.given)) and self.verdicts[place] >= 0:
            fit = self.lenses[sensor.given]
            fit.gather(gradients.lens)
            if fit.photos >= _FEWEST_PHOTOS and progress - fit.since > 1 / (shrink * _LENS_STEPS):
                fit.step(pace * settings.lens_rate, progress, centre_too=done > _CENTRE_FROM)
                if self._is_to_be_judged(place, done):
                    noise = _NOISE_PIXELS * shrink if shrink > 1 else _FINE_NOISE_PIXELS
                    self._judge(place, fit, has_moved=fit.largest_shift() > 2 * noise)
                sensor.refined = fit.lens
                optics.follow_lens(fit.lens)

    def _step_poses(self, index: int, grad_twist: np.ndarray, pace: float, done: float, shrink: float) -> None:
        poses, self._steps = self.poses, self._steps + 1
        poses.step(index, grad_twist, pace * self._settings.pose_rate, shared_only=done < self._settings.shared_until)
        if self._steps % max(len(self._photos) // 20, 20) == 0:
            if done > _FREE_UNTIL:
                self._gauge.undo_bias(_BIAS_PIXELS * shrink)
            self._gauge.undo_drift()
            poses.share_out()
            if self.shutters:
                self.shutters.follow_clock(poses.clock_seconds or 0.0)
            if self._is_to_be_judged(0, done):
                moved = np.sqrt(np.mean(poses.pixels(poses.changes())[poses.trained] ** 2))
                self._judge(0, poses, has_moved=moved > _NOISE_PIXELS * shrink)

    def _step_shutters(
        self, shutters: Shutters, index: int, gradients: CameraGradients, pace: float, done: float, shrink: float
    ) -> None:
        if self.verdicts[-1] >= 0 and done > _READOUT_FROM:
            has_skew = self.verdicts[-1] > 0 or shutters.pixels() > _READOUT_NOISE_PIXELS
            shutters.step(index, gradients.shutter, pace * self._settings.shutter_rate, turns_too=has_skew)
            if self._is_to_be_judged(-1, done - _READOUT_FROM / 2):
                self._judge(-1, shutters, has_moved=shutters.pixels() > _READOUT_NOISE_PIXELS * shrink)
        if shrink == 1:
            shutters.step_blur(index, gradients.blur, 1 - done)

    def _is_to_be_judged(self, place: int, done: float) -> bool:
        return not self.verdicts[place] and done > _JUDGED_AT

    def _judge(self, place: int, corrections: Poses | LensFit | Shutters, *, has_moved: bool) -> None:
        self.verdicts[place] = 1 if has_moved else -1
        if not has_moved:
            corrections.forget()

    def _parts(self) -> dict[str, Stateful]:
        poses = {f"poses {k}": adam for k, adam in enumerate(self.poses.adams())}
        shutters = self.shutters.parts() if self.shutters else {}
        return {**poses, **shutters, **{f"lens {k}": fit.adam for k, fit in enumerate(self.lenses.values())}}

    def state_dict(self) -> StateDict:
        return joined_state(self._parts()) | {"verdicts": self.verdicts, "points": self._points}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        self._measure_on(state["points"].reshape(-1, 3))
        load_joined_state(self._parts(), state)
        if self.shutters:
            self.shutters.follow_clock(self.poses.clock_seconds or 0.0)
        self.verdicts[...] = state["verdicts"].reshape(self.verdicts.shape)
        for fit in self.lenses.values():
            fit.follow()

    def update_sensors(self, sensors: Sequence[Sensor]) -> None:
        """Give sensors their lenses as refined so far."""
        for sensor in sensors:
            if sensor.given in self.lenses:
                sensor.refined = self.lenses[sensor.given].lens

    def finish(self) -> tuple[list[Camera], dict[str, Any]]:
        """All cameras, with the withheld ones last, and the corrections for `metrics.json`."""
        poses = self.poses
        follow_neighbours(poses, [photo.camera.name for photo in self._photos])
        changes, names = poses.changes()[poses.trained], [photo.camera.name for photo in self._photos]
        turns, shifts = np.degrees(np.linalg.norm(changes[:, :3], axis=1)), np.linalg.norm(changes[:, 3:], axis=1)
        firsts = {photo.camera.lens: photo.camera.name for photo in reversed(self._photos)}
        report: dict[str, Any] = {
            "pose_shift": {"median": _rounded(np.median(shifts)), "max": _rounded(shifts.max())},
            "pose_turn_degrees": {"median": _rounded(np.median(turns)), "max": _rounded(turns.max())},
            "lenses": [
                {
                    "camera": firsts[given],
                    "focal_percent": _rounded(100 * (fit.lens.focal / given.focal - 1)),
                    "largest_shift_pixels": _rounded(fit.largest_shift()),
                }
                for given, fit in self.lenses.items()
            ],
        }
        if self._measured is not None:
            report["mountings"] = [
                {
                    "camera": names[row],
                    "turn_degrees": _rounded(np.degrees(np.linalg.norm(twist[:3]))),
                    "shift": _rounded(np.linalg.norm(twist[3:])),
                    "twist": [_rounded(value) for value in twist],
                }
                for row, twist in poses.mountings().items()
            ]
        if shutters := self.shutters:
            report["shutters"] = [
                {
                    "camera": names[row],
                    "readout": _rounded(shutters.readout(row)),
                    "exposure": _rounded(shutters.exposure(row)),
                }
                for row in np.unique(poses.mount_of, return_index=True)[1]
            ]
        if poses.clock_seconds is not None:
            report["clock_seconds"] = _rounded(poses.clock_seconds)
        return [self.camera(index) for index in range(len(names))], report


def _rounded(value: float | np.floating) -> float:
    return float(f"{round(value, 9):.4g}")
