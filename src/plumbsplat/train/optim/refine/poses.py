"""The cameras' poses, as corrections that as many photos share as can.

pose = (the rig's travel in the clock's offset) · (its rig frame's correction) · (its rig's mounting) · given
       · (its camera's turn on the rig) · (its own correction)

Shared corrections step with every photo, so they take up what is common before the others have moved far. A photo
has one of its own only if the given poses do not keep its rig rigid. Cameras do not slide on their rig: sliding
along the axis looks much like a change of focal length, and a rig's baselines are seldom what is wrong.
"""

from collections.abc import Sequence

import numpy as np

from plumbsplat.capture import Photo
from plumbsplat.lidar import Trajectory
from plumbsplat.sensors.twists import carried, motions, twists_between
from plumbsplat.train.optim.refine.flow import PixelAdam, twist_metric

_RIGID_PIXELS = 0.05
_SHARED_PACE, _SHARED_HEAD_START = 0.22, 0.4
"""Shares of the rate: a mounting must be found before the scene has bent to it."""
_MOMENT = 0.01
"""Seconds over which the trajectory's rate is taken."""


class Poses:
    """Of all photos, in name order. Those that are not `trained` are never stepped, and follow the others."""

    def __init__(
        self, photos: Sequence[Photo], trained: np.ndarray, points: np.ndarray, trajectory: Trajectory | None
    ) -> None:
        self.given, self.trained = np.array([photo.camera.world_from_camera for photo in photos]), trained
        self.metrics = np.array([twist_metric(photo.camera, points) for photo in photos])
        _, leaders, self.frame_of = np.unique([photo.frame for photo in photos], return_index=True, return_inverse=True)
        self.mount_of = mounts_of(photos)
        self.leaders = self.given[leaders][self.frame_of]
        self._on_rig = np.linalg.solve(self.leaders, self.given)
        self.carried = carried(self._on_rig)
        self.frames = PixelAdam(means_by(self.frame_of, self.carried.mT @ self.metrics @ self.carried))
        self._rig_of = self.mount_of[leaders][self.frame_of]
        self.rigs = PixelAdam(means_by(self._rig_of, self.carried.mT @ self.metrics @ self.carried))
        self.mounts, self.own = PixelAdam(means_by(self.mount_of, self.metrics[:, :3, :3])), PixelAdam(self.metrics)
        self._is_loose = self._looseness() > _RIGID_PIXELS
        self._shares_mount = np.bincount(self.mount_of, trained)[self.mount_of] > 2

        self._trajectory, self._times = trajectory, np.array([photo.time for photo in photos], float)
        self._rates = np.zeros((len(photos), 6))
        if trajectory is not None:
            every = np.arange(len(photos))
            self._rates = (
                twists_between(*(self._travel(every, t) @ self.given for t in (-_MOMENT, _MOMENT))) / 2 / _MOMENT
            )
        self._frame_rates = means_by(self.frame_of, np.linalg.solve(self.carried, self._rates[..., None])[..., 0])
        self.clock = PixelAdam(self.pixels(self._rates)[None, :, None].mean(axis=1, keepdims=True) ** 2 + 1e-9)

    @property
    def clock_seconds(self) -> float | None:
        """What to add to a photo's time to put it on the LiDAR's clock."""
        return None if self._trajectory is None else float(self.clock[0][0])

    def at(self, rows: np.ndarray) -> np.ndarray:
        """World from camera, (N, 4, 4)."""
        twists = self.frames[self.frame_of[rows]], self.rigs[self._rig_of[rows]], self._turns(rows), self.own[rows]
        frame, rig, turn, own = motions(np.concatenate(twists)).reshape(4, -1, 4, 4)
        poses = self.leaders[rows] @ frame @ rig @ self._on_rig[rows] @ turn @ own
        return poses if self._trajectory is None else self._travel(rows, self.clock[0][0]) @ poses

    def step(self, row: int, grad_twist: np.ndarray, rate: float, *, shared_only: bool) -> None:
        shared_rate = rate * (_SHARED_HEAD_START if shared_only else _SHARED_PACE)
        if self._shares_mount[row]:
            self.rigs.move(self._rig_of[row], grad_twist @ self.carried[row], shared_rate)
            if self.mount_of[row] != self._rig_of[row]:
                self.mounts.move(self.mount_of[row], grad_twist[:3], shared_rate)
        if self._trajectory is not None:
            self.clock.move(0, self._rates[row, None] @ grad_twist, shared_rate)
        if not shared_only:
            self.frames.move(self.frame_of[row], grad_twist @ self.carried[row], rate / (1 + self._is_loose[row]))
            if self._is_loose[row]:
                self.own.move(row, grad_twist, rate)

    def adams(self) -> list[PixelAdam]:
        return [self.frames, self.rigs, self.mounts, self.own, self.clock]

    def forget(self) -> None:
        for adam in self.adams():
            adam.values[:] = 0

    def mountings(self) -> dict[int, np.ndarray]:
        """By the first photo of each camera, the twist that all its photos share."""
        rows = np.unique(self.mount_of, return_index=True)[1]
        twists = np.vecdot(self.carried[rows], self.rigs[self._rig_of[rows]][:, None]) + self._turns(rows)
        return {row: twist for row, twist in zip(rows.tolist(), twists, strict=True) if self._shares_mount[row]}

    def changes(self) -> np.ndarray:
        """(N, 6): each photo's whole correction."""
        return twists_between(self.given, self.at(np.arange(len(self.given))))

    def pixels(self, twists: np.ndarray) -> np.ndarray:
        """(N,): how far a twist for each photo moves its image."""
        return np.sqrt(np.einsum("ni,nij,nj->n", twists, self.metrics, twists).clip(0))

    def share_out(self) -> None:
        """Give what corrections have in common to the clock and the mounting, which withheld views share.

        No camera slides.
        """
        self._share_lateness()
        if (moved := (self.own.steps > 0) & self._shares_mount).any():
            means = np.zeros((len(self.mounts.steps), 6))
            means[: self.mount_of[moved].max() + 1] = means_by(self.mount_of[moved], self.own[moved])
            self.own.take_away(means[self.mount_of] * moved[:, None])
            self.mounts.take_away(-means[:, :3])
        rig_of, moved = np.zeros(len(self.frames.steps), int), self.frames.steps > 0
        rig_of[self.frame_of] = self._rig_of
        means = np.zeros_like(self.rigs.values)
        np.add.at(means, rig_of[moved], self.frames[moved])
        means /= np.bincount(rig_of, moved, len(means)).clip(1)[:, None]
        self.frames.take_away(means[rig_of] * moved[:, None])
        self.rigs.take_away(-means)

    def _share_lateness(self) -> None:
        """Rig frames that all move by their own speed, well beyond chance, show an offset of the clock."""
        moved, rates = self.frames.steps > 0, self._frame_rates
        if self._trajectory is not None and moved.sum() >= 4:
            speeds, shifts = (each - each.mean(axis=0) for each in (rates[moved], self.frames[moved]))
            seconds = self.frames.slope(moved, speeds, shifts)
            self.frames.take_away(seconds * rates * moved[:, None])
            self.clock.take_away(np.array([[-seconds]]))

    def _turns(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([self.mounts[self.mount_of[rows]], np.zeros((len(rows), 3))])

    def _travel(self, rows: np.ndarray, seconds: float) -> np.ndarray:
        assert self._trajectory is not None
        then, now = self._trajectory.at(np.append(self._times[rows], self._times[rows] + seconds)).reshape(2, -1, 4, 4)
        return now @ np.linalg.inv(then)

    def _looseness(self) -> np.ndarray:
        """For each photo, the most in pixels that one of its rig frame strays from where that camera usually is."""
        pairs = np.column_stack([self.mount_of, self._rig_of])
        _, firsts, pair_of = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
        strays = twists_between(self._on_rig[firsts][pair_of], self._on_rig)
        most = np.zeros(len(self.frames.values))
        np.maximum.at(most, self.frame_of, means_by(pair_of, self.pixels(strays))[pair_of])
        return most[self.frame_of]


def mounts_of(photos: Sequence[Photo]) -> np.ndarray:
    """(N,): which physical camera took each. Photos share one if they share a folder and a lens."""
    numbers: dict[tuple, int] = {}
    keys = ((photo.camera.name.rpartition("/")[0], photo.camera.lens) for photo in photos)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def means_by(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = np.zeros((labels.max() + 1, *values.shape[1:]))
    np.add.at(sums, labels, values)
    return (sums.T / np.bincount(labels).clip(1)).T
