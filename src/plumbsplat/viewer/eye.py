"""A browser tab's camera, in the world's terms."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.sensors import Camera
from plumbsplat.viewer.stage import Stage

if TYPE_CHECKING:
    from viser import ClientHandle

_NECK = 0.02
"""Turning about a point this near is looking round."""
_FOV = math.radians(65)


class Eye:
    def __init__(self, client: "ClientHandle", stage: Stage) -> None:
        self._client, self.stage = client, stage
        client.camera.fov, client.camera.near = _FOV, 0.02

    @property
    def world_from_camera(self) -> np.ndarray:
        camera, pose = self._client.camera, np.eye(4)
        pose[:3, :3] = self.stage.turn.T @ Rotation.from_quat(camera.wxyz, scalar_first=True).as_matrix()
        pose[:3, 3] = self.stage.to_world(camera.position)
        return pose

    @property
    def window(self) -> dict[str, int]:
        camera = self._client.camera
        return {"width": max(camera.image_width, 1), "height": max(camera.image_height, 1)}

    def look(self, position: np.ndarray, forward: np.ndarray, *, pivot: float | None = None) -> None:
        """Stand there, and orbit a point `pivot` units ahead; without one, turn on the spot."""
        start, ahead = self.stage.from_world(position), self.stage.turn @ forward
        with self._client.atomic():
            self._client.camera.position = start
            self._client.camera.look_at = start + ahead * (_NECK if pivot is None else pivot * self.stage.scale)

    def stand_at(self, camera: Camera) -> None:
        self.look(camera.position, camera.rotation[:, 2])

    def overview(self) -> None:
        """Orbit the whole scene, from above and to one side."""
        forward = self.stage.turn.T @ np.array([0.36, 0.72, -0.6]) / math.hypot(0.36, 0.72, 0.6)
        distance = 2 * self.stage.radius / self.stage.scale
        self.look(self.stage.centre - distance * forward, forward, pivot=distance)

    def restage(self, stage: Stage) -> None:
        """Keep the view while the scene is turned upright under it."""
        pose, self.stage = self.world_from_camera, stage
        self.look(pose[:3, 3], pose[:3, 2])
