"""A LiDAR carried through a building of boxes, ray-cast with none of the product's code."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

START = 1_700_000_000.0


def cast(origins, directions, boxes):
    """The distances (N,) to the first of the boxes (B, 2, 3), or infinity."""
    origins, inverse = np.float32(origins).T[:, :, None], np.float32(1 / (directions + 1e-12)).T[:, :, None]
    low, high = ((np.float32(boxes[:, side]).T[:, None] - origins) * inverse for side in (0, 1))
    enter, leave = np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)
    return np.where((enter < leave) & (enter > 0), enter, np.inf).min(axis=1)


def ring(length=14.0, width=10.0, *, floor=0.0, seed=0):
    """One storey: a corridor 4 m wide round a core, with cupboards along its walls."""
    x, y, rng = length / 2, width / 2, np.random.default_rng(seed)
    boxes = [[(-x, -y, -0.3), (x, y, 0)], [(-x, -y, 2.7), (x, y, 3)], [(4 - x, 4 - y, 0), (x - 4, y - 4, 3)]]
    for side in (-1, 1):
        boxes += [[(side * x - 0.1, -y, 0), (side * x + 0.1, y, 3)], [(-x, side * y - 0.1, 0), (x, side * y + 0.1, 3)]]
        places = [(at, side * y) for at in np.arange(2 - x, x, 4)] + [(side * x, at) for at in np.arange(3 - y, y, 4)]
        for place in places:
            half = rng.uniform(0.5, 1.1, 2)
            boxes.append([(*(place - half), 0), (*(place + half), rng.uniform(1, 2.5))])
    return np.array(boxes, float) + np.array([0, 0, floor])


class Walk:
    """A swaying walk through places (N, 3), at a steady speed."""

    def __init__(self, places, *, speed=1.0, sway=1.0):
        times = np.append(0, np.linalg.norm(np.diff(places, axis=0), axis=1).cumsum() / speed)
        self.seconds, self._position, self._sway = times[-1], CubicSpline(times, places), sway

    @classmethod
    def round(cls, length=14.0, width=10.0, **options):
        x, y = length / 2 - 2.5, width / 2 - 2.5
        corners = np.array([(-x, -y, 1.4), (x, -y, 1.5), (x, y, 1.3), (-x, y, 1.6), (-x, -y, 1.4), (2 - x, -y, 1.5)])
        along = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
        return cls(np.column_stack([np.interp(np.arange(0, along[-1], 1.5), along, c) for c in corners.T]), **options)

    def at(self, times):
        t = np.asarray(times) - START
        velocity, sway = self._position(t, 1), self._sway
        yaw = np.arctan2(velocity[:, 1], velocity[:, 0]) + 0.4 * sway * np.sin(1.1 * t)
        angles = np.column_stack([yaw, 0.2 * sway * np.sin(1.7 * t), 0.15 * sway * np.sin(2.3 * t + 1)])
        poses = np.tile(np.eye(4), (len(t), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_euler("ZYX", angles).as_matrix(), self._position(t)
        return poses


def sweep(boxes, poses_at, stamp, *, rings=16, columns=150, seconds=0.1, noise=0.01, field=0.5):
    """One clockwise turn from behind: points (N, 3) in the sensor's frame at their own times, and those times."""
    turns = np.arange(columns) / columns
    azimuth, elevation = np.meshgrid(np.pi - 2 * np.pi * turns, np.linspace(-field, field, rings), indexing="ij")
    local = np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], 2)
    poses = poses_at(stamp + seconds * turns)
    ranges = cast(poses[:, :3, 3].repeat(rings, axis=0), (local @ poses[:, :3, :3].mT).reshape(-1, 3), boxes)
    ranges = ranges + np.random.default_rng(round(1000 * (stamp - START + 1))).normal(0, noise, len(ranges))
    hit = ranges < 80
    return local.reshape(-1, 3)[hit] * ranges[hit, None], (stamp + seconds * turns).repeat(rings)[hit]


def drifted(poses, *, strength=1.0, seed=0):
    """Poses (N, 4, 4) as odometry would chain them: a percent off in scale, with a bias in its turns, and wandering."""
    rng, steps = np.random.default_rng(seed), np.linalg.solve(poses[:-1], poses[1:])
    metres = np.linalg.norm(steps[:, :3, 3], axis=1, keepdims=True)
    errors = strength * (rng.normal(0, 1, 6) * metres + rng.normal(0, 1, (len(steps), 6)) * np.sqrt(metres))
    steps[:, :3, :3] @= Rotation.from_rotvec(0.002 * errors[:, :3]).as_matrix()
    steps[:, :3, 3] = (1 + 0.01 * strength) * steps[:, :3, 3] + 0.005 * errors[:, 3:]
    chained = [poses[0]]
    for step in steps:
        chained.append(chained[-1] @ step)
    return np.array(chained)


def path_error(poses, true):
    """The root mean square distance between two paths (N, 4, 4), after the best rigid fit."""
    ours, theirs = (each[:, :3, 3] - each[:, :3, 3].mean(axis=0) for each in (poses, true))
    return np.sqrt(np.mean(np.sum((Rotation.align_vectors(theirs, ours)[0].apply(ours) - theirs) ** 2, axis=1)))
