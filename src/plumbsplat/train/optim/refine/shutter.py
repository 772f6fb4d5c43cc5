"""The cameras' rolling shutters and motion blur, which users seldom know.

A photo's `shutter` is its camera's readout time times its rate of motion, and its `blur` is the exposure time times
that rate. The rates come from the LiDAR's trajectory. Without one they come from the neighbouring poses, which miss a
hand's shaking, so each rig frame then learns a turn of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from plumbsplat.capture import Photo
from plumbsplat.capture.shutter import shutter_twists
from plumbsplat.sensors import Camera
from plumbsplat.train.optim.host_adam import HostAdam
from plumbsplat.train.optim.refine.flow import PixelAdam
from plumbsplat.train.optim.refine.poses import Poses, means_by
from plumbsplat.train.parts import Stateful

USUAL_READOUT = 0.02
"""Seconds. Rates are taken over this long."""
_LONGEST_READOUT, _LONGEST_EXPOSURE = 0.1, 0.05
_READOUT_PACE, _TURN_PACE = 0.25, 0.5
"""As shares of the poses' rate."""
_BLUR_RATE, _LEAST_BLUR = 0.01, 0.03
"""In square pixels."""
_SPREAD = 1 / 12
"""The variance of times that are spread evenly over one unit."""


class Shutters:
    """For timed `photos`, in the order of `poses`. A `readout` that is given stays, and one of zero is estimated."""

    def __init__(
        self, photos: Sequence[Photo], poses: Poses, readout: float, path: Callable[[np.ndarray], np.ndarray] | None
    ) -> None:
        self._photos, self._poses, self._given, self._path = photos, poses, readout, path
        self.follow_clock(0.0)
        self._pixels2 = means_by(poses.mount_of, _SPREAD * poses.pixels(self._rates) ** 2) + 1e-9
        """For each camera, the mean square of its image's motion over a second of readout or exposure."""
        self.readouts, self.blurs = PixelAdam(self._pixels2[:, None, None]), HostAdam(np.zeros((len(self._pixels2), 1)))
        self._to_camera = poses.carried[:, :3, :3]
        metrics = self._to_camera.mT @ poses.metrics[:, :3, :3] @ self._to_camera
        self.turns = PixelAdam(_SPREAD * USUAL_READOUT**2 * means_by(poses.frame_of, metrics))

    def follow_clock(self, seconds: float) -> None:
        """Take the rates from the path at so much later than the photos' times."""
        path = self._path
        later = None if path is None else lambda times: path(times + seconds)
        self._rates = shutter_twists(self._photos, self._given or USUAL_READOUT, later) / (self._given or USUAL_READOUT)

    def readout(self, row: int) -> float:
        """In seconds, of a photo's camera. It is negative if the last row is read first."""
        return self._given or float(
            np.clip(self.readouts[self._poses.mount_of[row]][0], -_LONGEST_READOUT, _LONGEST_READOUT)
        )

    def exposure(self, row: int) -> float:
        mount = self._poses.mount_of[row]
        variance = self.blurs.values[mount, 0]
        return (
            float(min(np.sqrt(variance / self._pixels2[mount]), _LONGEST_EXPOSURE)) if variance > _LEAST_BLUR else 0.0
        )

    def rate(self, row: int) -> np.ndarray:
        """A photo's twist (6,) per second."""
        return self._rates[row] + np.append(self._to_camera[row] @ self.turns[self._poses.frame_of[row]], np.zeros(3))

    def given_to(self, camera: Camera, row: int) -> Camera:
        rate, readout, exposure = self.rate(row), self.readout(row), self.exposure(row)
        return replace(camera, shutter=readout * rate if readout else None, blur=exposure * rate if exposure else None)

    def pixels(self) -> float:
        """The root mean square of the image motion that the estimated readouts make."""
        return float(np.sqrt(np.mean(self.readouts.values**2)))

    def step(self, row: int, grad_shutter: np.ndarray, rate: float, *, turns_too: bool) -> None:
        if not self._given:
            self.readouts.move(self._poses.mount_of[row], grad_shutter[None] @ self.rate(row), _READOUT_PACE * rate)
        if turns_too and self._path is None:
            gradient = np.sign(self.readout(row)) * grad_shutter[:3] @ self._to_camera[row]
            self.turns.move(self._poses.frame_of[row], gradient, _TURN_PACE * rate)

    def step_blur(self, row: int, grad_square: float, pace: float) -> None:
        """From the gradient for the square of the exposure time."""
        self.blurs.step(self._poses.mount_of[row], np.array([grad_square]), pace * _BLUR_RATE)
        np.maximum(self.blurs.values, 0, out=self.blurs.values)

    def forget(self) -> None:
        self.readouts.values[:] = self.turns.values[:] = 0

    def parts(self) -> dict[str, Stateful]:
        return {"readouts": self.readouts, "blurs": self.blurs, "turns": self.turns}
