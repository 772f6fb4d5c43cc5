"""Views from where no photo was taken, which show the faults that the photos' own places hide."""

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.lidar.scans import evenly_spread, lengths
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera, make_lens

_CANDIDATES = 12
_WIDTH, _HEIGHT = 560, 400
_OF_ROOM, _OF_DEPTH, _OF_CLEARANCE = 0.5, 0.3, 0.8
"""A view steps aside by at most these shares of the room on that side, of the distance to what its photo shows, and of
the cameras' usual distance from the nearest surface beside them."""
_FAN = np.array([[x, y, 1] for x in np.linspace(-0.5, 0.5, 7) for y in np.linspace(-0.3, 0.3, 5)])
_SIDES = np.array([[np.cos(turn), np.sin(turn), 0] for turn in np.arange(8) * np.pi / 4])


def off_path_views(scene: Scene, up: np.ndarray) -> list[tuple[Camera, float]]:
    """Choose a level view from each half of the capture, far from every photo, and give that distance."""
    photos = KDTree([camera.position for camera in scene.cameras])
    cameras = [scene.cameras[index] for index in evenly_spread(len(scene.cameras), most=_CANDIDATES)]
    poses = np.array([camera.world_from_camera for camera in cameras])
    eyes, rotations = poses[:, None, :3, 3], poses[:, :3, :3]
    ahead, beside = np.hsplit(scene.ranges(eyes, np.vstack([_FAN, _SIDES]) @ rotations.mT), [len(_FAN)])
    depths = np.median(np.nan_to_num(ahead, posinf=0), axis=1, keepdims=True)
    steps = np.minimum(_OF_ROOM * beside, _OF_DEPTH * depths).clip(max=_OF_CLEARANCE * np.median(beside.min(axis=1)))
    places = eyes + steps[..., None] * (_SIDES @ rotations.mT)
    gaps = photos.query(places)[0]
    views = []
    for half in np.array_split(np.arange(len(cameras)), min(len(cameras), 2)):
        best = half[gaps[half].max(axis=1).argmax()]
        if (gap := float(gaps[best].max())) > 0:
            target = cameras[best].position + depths[best] * rotations[best, :, 2]
            views.append((_looking(places[best, gaps[best].argmax()], target, up, cameras[best]), gap))
    return views


def _looking(eye: np.ndarray, target: np.ndarray, up: np.ndarray, like: Camera) -> Camera:
    """Make a pinhole camera of at most 90°. If it looks straight up or down, it is turned as `like` is."""
    forward = (target - eye) / lengths(target - eye)
    right = np.cross(forward, up if abs(forward @ up) < 0.95 else -like.rotation[:, 1])
    right /= lengths(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, eye])
    focal = _WIDTH * max(like.lens.focal / max(like.lens.width, like.lens.height), 0.5)
    return Camera("", make_lens("SIMPLE_PINHOLE", _WIDTH, _HEIGHT, [focal, _WIDTH / 2, _HEIGHT / 2]), pose)
