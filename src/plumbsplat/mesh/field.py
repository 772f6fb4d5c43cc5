"""The opacity field: a point is empty if some view sees it through less than half opacity."""

from collections.abc import Sequence

import numpy as np

from plumbsplat.render import Gaussians, Renderer, ray_bundle
from plumbsplat.render.layout import Out
from plumbsplat.render.trace import trace_bundle
from plumbsplat.sensors import Camera


class OpacityField:
    """Cameras and points are in the Gaussians' frame."""

    def __init__(self, gaussians: Gaussians, cameras: Sequence[Camera]) -> None:
        self._gaussians, self._renderer = gaussians, Renderer(darkest=0.01)
        # Far-apart views come first, so that most empty points are settled early.
        self._cameras = [cameras[index] for index in np.argsort(np.arange(len(cameras)) * 0.618034 % 1)]

    def classify(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For float32 points (N, 3): whether each is empty, and whether it lies in any view's domain."""
        empty, in_view = np.zeros(len(points), bool), np.zeros(len(points), bool)
        undecided = np.arange(len(points))
        for camera in self._cameras:
            seen = np.flatnonzero(camera.sees(points)[1])
            if not len(seen):
                continue
            directions, distances = _towards(camera, points.take(seen, axis=0))
            bundle = ray_bundle(directions, far=distances)
            self._renderer.aim(self._gaussians, bundle, _at(camera))
            clear = seen[bundle.unpack(self._renderer.transmit(enough=0.5), 1, slice(0, 1))[:, 0] > 0.5]
            in_view[undecided[seen]], empty[undecided[clear]] = True, True
            remaining = np.flatnonzero(~empty[undecided])
            points, undecided = points.take(remaining, axis=0), undecided[remaining]
        return empty, in_view

    def paint(self, points: np.ndarray, normals: np.ndarray, slack: np.ndarray, colours: np.ndarray) -> None:
        """Give surface points the `colours` (N, 3) of the view that sees each largest, if one does.

        A view sees a point if its ray stops within `slack` (N,) of it.
        """
        best = np.zeros(len(points), np.float32)
        for camera in self._cameras:
            directions, distances = _towards(camera, points)
            size = (0.3 - np.vecdot(directions, normals)) * (camera.lens.fx / distances) ** 2
            better = np.flatnonzero(size > 1.2 * best)
            better = better[camera.sees(points.take(better, axis=0))[1]]
            if len(better):
                traced = trace_bundle(self._renderer, self._gaussians, ray_bundle(directions[better]), _at(camera))
                visible = np.abs(traced[:, Out.DEPTH] - distances[better]) < slack[better]
                traced, better = traced[visible], better[visible]
                colours[better], best[better] = traced[:, : Out.OPACITY] / traced[:, [Out.OPACITY]], size[better]


def _towards(camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = points - camera.position.astype(np.float32)
    distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) + 1e-20
    return offsets / distances[:, None], distances


def _at(camera: Camera) -> np.ndarray:
    """The pose of a sensor at the camera, with the world's axes."""
    pose = np.eye(4)
    pose[:3, 3] = camera.position
    return pose
