"""From the rays' gradients to steps for the poses and lenses, and what came of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import quadrants as qd

from plumbsplat.appearance import Sensor
from plumbsplat.capture import Photo
from plumbsplat.device import Lanes, Pool, download
from plumbsplat.device.simd import add_totals, filled, pieces
from plumbsplat.device.totals import Sums, clear_sums, sum_rows
from plumbsplat.lidar import SurfaceSamples, Trajectory
from plumbsplat.render import Gradients
from plumbsplat.render.algebra import cross, load3
from plumbsplat.render.layout import Ray
from plumbsplat.sensors import Camera, Equirectangular
from plumbsplat.train.refine.followers import follow_neighbours
from plumbsplat.train.refine.gauge import Gauge
from plumbsplat.train.refine.lenses import LensFit
from plumbsplat.train.refine.poses import Poses
from plumbsplat.train.settings import Settings
from plumbsplat.train.views import View

_FEWEST_PHOTOS = 4
"""That must share a lens for it to be refined."""
_LENS_STEPS = 40
"""In a whole run at full size, at the most. New rays for smaller photos cost less, so those take more."""
_FREE_UNTIL, _BIAS_PIXELS = 0.35, 1.5
"""For this share of refinement all poses may move together, to show whether a LiDAR calls for more than its bias.
Pixels, here and below, are of the size that the run has reached."""
_CENTRE_FROM = 0.3
"""A lens's centre waits for the poses, or it would take up a part of a mounting's turn."""
_JUDGED_AT, _NOISE_PIXELS = 0.42, 0.35
"""Exact cameras get corrections too, from what the scene has yet to learn. Any no larger than those are dropped."""
_FINE_NOISE_PIXELS = 0.1
"""The same for a lens that has seen its photos at full size, and so their outermost pixels."""


class Refiner:
    """An `index` counts among the `photos`. Of the `withheld`, only the cameras, stops and times are used.

    `points` are some of the scene's. A `trajectory` is the LiDAR's, on which the cameras ride, and `measured` is the
    surface that the Gaussians are anchored to.
    """

    def __init__(
        self,
        photos: Sequence[Photo],
        withheld: Sequence[Photo],
        points: np.ndarray,
        settings: Settings,
        *,
        trajectory: Trajectory | None = None,
        measured: SurfaceSamples | None = None,
    ) -> None:
        self._photos, self._settings = [*photos, *withheld], settings
        self.poses = Poses(self._photos, np.arange(len(self._photos)) < len(photos), points, trajectory)
        self._gauge, self._anchored = Gauge(self.poses, measured), measured is not None
        self.lenses = {
            lens: LensFit(lens)
            for lens, count in Counter(photo.camera.lens for photo in photos).items()
            if count >= _FEWEST_PHOTOS and settings.lens_rate and not isinstance(lens, Equirectangular)
        }
        self._places = {lens: place for place, lens in enumerate(self.lenses, 1)}
        self._pool, self._steps = Pool(), 0
        self.verdicts = np.zeros(1 + len(self.lenses))
        """For the poses and then each lens: 0 until it is judged, then 1 if it is refined on, or -1 if it was right."""

    def is_due(self, progress: float) -> bool:
        return self._settings.refine_from <= progress < self._settings.refine_until and bool(self.verdicts.max() >= 0)

    def camera(self, index: int) -> Camera:
        camera = self._photos[index].camera
        lens = self.lenses[camera.lens].lens if camera.lens in self.lenses else camera.lens
        return replace(camera, lens=lens, world_from_camera=self.poses.at(np.array([index]))[0])

    def step(self, index: int, sensor: Sensor, view: View, gradients: Gradients, progress: float) -> None:
        settings, optics, bundle, shrink = self._settings, view.optics, view.optics.bundle, view.shrink
        sums = self._pool("sums", sum_rows, bundle.packets)
        clear_sums(sums, bundle.packets)
        _sum_packets(bundle.rays, gradients.directions, sums, bundle.packets)
        totals = download(sums, bundle.packets, 16, columns=slice(6))
        by_position = gradients.by_origins(bundle.origins).sum(axis=0) @ self._photos[index].camera.rotation
        by_twist = np.append(np.ones(bundle.packets, np.float32) @ totals[:, 3:], by_position)

        # Errors are found at the size that shows them, and the last steps are too small to leave any jitter.
        done = (progress - settings.refine_from) / (settings.refine_until - settings.refine_from)
        pace = shrink**0.5 * (1 - done) ** 1.5
        if self.verdicts[0] >= 0:
            self._step_poses(index, by_twist, pace, done, shrink)
        if (place := self._places.get(sensor.given)) and self.verdicts[place] >= 0:
            fit = self.lenses[sensor.given]
            fit.gather(optics, totals[:, :3])
            if fit.photos >= _FEWEST_PHOTOS and progress - fit.since > 1 / (shrink * _LENS_STEPS):
                fit.step(pace * settings.lens_rate, progress, centre_too=done > _CENTRE_FROM)
                noise = _NOISE_PIXELS * shrink if shrink > 1 else _FINE_NOISE_PIXELS
                if self._was_right(place, fit.largest_shift() / 2 > noise, done):
                    fit.forget()
                sensor.refined = fit.lens
                optics.recalibrate(fit.lens)

    def _step_poses(self, index: int, by_twist: np.ndarray, pace: float, done: float, shrink: float) -> None:
        poses, self._steps = self.poses, self._steps + 1
        poses.step(index, by_twist, pace * self._settings.pose_rate, shared_only=done < self._settings.shared_until)
        if self._steps % max(len(self._photos) // 20, 20) == 0:
            if done > _FREE_UNTIL:
                self._gauge.undo_bias(_BIAS_PIXELS * shrink)
            self._gauge.undo_drift()
            poses.share_out()
            moved = np.sqrt(np.mean(poses.pixels(poses.changes())[poses.trained] ** 2))
            if self._was_right(0, moved > _NOISE_PIXELS * shrink, done):
                poses.forget()

    def _was_right(self, place: int, has_moved: bool, done: float) -> bool:
        if not self.verdicts[place] and done > _JUDGED_AT:
            self.verdicts[place] = 1 if has_moved else -1
        return bool(self.verdicts[place] < 0)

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
        if self._anchored:
            report["mountings"] = [
                {
                    "camera": names[row],
                    "turn_degrees": _rounded(np.degrees(np.linalg.norm(twist[:3]))),
                    "shift": _rounded(np.linalg.norm(twist[3:])),
                    "twist": [_rounded(value) for value in twist],
                }
                for row, twist in poses.mountings().items()
            ]
        if poses.clock_seconds is not None:
            report["clock_seconds"] = _rounded(poses.clock_seconds)
        return [self.camera(index) for index in range(len(names))], report


def _rounded(value: float | np.floating) -> float:
    return float(f"{round(value, 9):.4g}")


@qd.kernel(fastcache=True)
def _sum_packets(rays: Lanes, by_directions: Lanes, sums: Sums, packets: qd.i32) -> None:
    """Each packet's gradient for its directions, then for a turn of them all."""
    qd.loop_config(block_dim=256)
    for piece in range(packets * pieces(rays)):
        packet, part = piece // pieces(rays), piece % pieces(rays)
        direction, gradient = load3(rays, packet * Ray.WIDTH, part), load3(by_directions, 3 * packet, part)
        torque, terms = cross(direction, gradient), [filled(rays, 0.0) for _ in qd.static(range(16))]
        for c in qd.static(range(3)):
            terms[c], terms[3 + c] = gradient[c], torque[c]
        add_totals(sums, packet, terms)
