"""Small rigid motions as *twists* (..., 6): a rotation vector, then a translation, both in the frame that moves."""

import numpy as np
from scipy.spatial.transform import Rotation


def motions(twists: np.ndarray) -> np.ndarray:
    """Turn twists (N, 6) into transforms (N, 4, 4), each the pose of the moved frame in the unmoved one."""
    matrices = np.tile(np.eye(4), (len(twists), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_rotvec(twists[:, :3]).as_matrix(), twists[:, 3:]
    return matrices


def twists_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the twists (N, 6) that take the poses `before` (N, 4, 4) to the poses `after`."""
    rotations = before[:, :3, :3].mT @ after[:, :3, :3]
    shifts = after[:, :3, 3] - before[:, :3, 3]
    return np.hstack([Rotation.from_matrix(rotations).as_rotvec(), np.vecdot(before[:, :3, :3].mT, shifts[:, None])])


def carried(mountings: np.ndarray) -> np.ndarray:
    """Return the adjoints (N, 6, 6) that take a body's twist to its sensor's, given body-from-sensor (N, 4, 4)."""
    back, maps = mountings[:, :3, :3].mT, np.zeros((len(mountings), 6, 6))
    maps[:, :3, :3] = maps[:, 3:, 3:] = back
    maps[:, 3:, :3] = back @ np.cross(np.eye(3), mountings[:, None, :3, 3]).mT
    return maps


def usual_pose(poses: np.ndarray) -> np.ndarray:
    """Return the pose (4, 4) with the median place and the mean attitude of some poses (N, 4, 4)."""
    usual = np.median(poses, axis=0)
    usual[:3, :3] = Rotation.from_matrix(poses[:, :3, :3]).mean().as_matrix()
    return usual
