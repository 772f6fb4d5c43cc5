"""Small rigid motions as *twists* (..., 6): a rotation vector, then a translation, both in the frame that moves."""

import numpy as np
from scipy.spatial.transform import Rotation


def motions(twists: np.ndarray) -> np.ndarray:
    """(N, 4, 4) from (N, 6): the moved frame in the unmoved one."""
    matrices = np.tile(np.eye(4), (len(twists), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = Rotation.from_rotvec(twists[:, :3]).as_matrix(), twists[:, 3:]
    return matrices


def twists_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(N, 6) from poses (N, 4, 4) to others."""
    turns, shifts = before[:, :3, :3].mT @ after[:, :3, :3], after[:, :3, 3] - before[:, :3, 3]
    return np.hstack([Rotation.from_matrix(turns).as_rotvec(), np.vecdot(before[:, :3, :3].mT, shifts[:, None])])


def carried(mountings: np.ndarray) -> np.ndarray:
    """(N, 6, 6): from a body's twist to that of a sensor on it, given (N, 4, 4) body-from-sensor."""
    back, maps = mountings[:, :3, :3].mT, np.zeros((len(mountings), 6, 6))
    maps[:, :3, :3] = maps[:, 3:, 3:] = back
    maps[:, 3:, :3] = back @ np.cross(np.eye(3), mountings[:, None, :3, 3]).mT
    return maps
