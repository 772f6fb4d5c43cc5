"""A scene's background in the shapes that formats have for a sky."""

from dataclasses import dataclass

import numpy as np

from plumbsplat.lidar.scans import evenly_spread
from plumbsplat.mesh import Mesh
from plumbsplat.render import spatial_order
from plumbsplat.render.sphere import look_up_on_host
from plumbsplat.scene import Scene
from plumbsplat.sensors import Equirectangular
from plumbsplat.splats.packing import to_bytes
from plumbsplat.splats.shell import FEWEST, Shell
from plumbsplat.texture import Texture

_ASKED_CAMERAS, _ASKED_SIDE = 24, 36
_LEAST_SEEN = 0.001  # of the rays; fewer than this pass through pinholes in a closed room
_GAUSSIANS_FOR_EACH = 4  # so that the shell is at most a fifth of a file
_PANORAMA_HEIGHTS = 256, 2048
_DOME_RINGS = 32
_DOME_RADII = 10  # median radii of the mesh; a viewer that frames the whole dome still shows the mesh in it
LOOKING_ALONG_MINUS_Z = np.diag([1.0, -1, -1])
"""The rotation of a level camera in a file with y up."""


@dataclass(frozen=True, eq=False)
class Sky:
    """The background, as seen in a file's axes."""

    table: np.ndarray
    """(side, side, 3), over the world's directions."""
    file_from_world: np.ndarray
    """(3, 3)."""

    def colours_in(self, directions: np.ndarray) -> np.ndarray:
        """Return the colours (..., 3) in directions (..., 3) of any length."""
        return look_up_on_host(self.table, directions @ self.file_from_world)

    def panorama(self, file_from_camera: np.ndarray) -> np.ndarray:
        """Draw an equirectangular picture (H, 2H, 3) in bytes, as a camera with that rotation (3, 3) sees it."""
        height = self._height
        rays = Equirectangular.of_size(2 * height, height).rays()[0]
        return to_bytes(255 * self.colours_in(rays @ file_from_camera.T))

    def cube(self, file_from_cameras: np.ndarray) -> np.ndarray:
        """Draw square pictures of 90° in bytes, one below the other, for cameras with those rotations (6, 3, 3)."""
        side = self._height // 2
        y, x = (2 * np.indices((side, side)) + 1) / side - 1
        rays = np.dstack([x, y, np.ones_like(x)])
        return np.vstack([to_bytes(255 * self.colours_in(rays @ turn.T)) for turn in file_from_cameras])

    def dome(self, mesh: Mesh) -> tuple[Mesh, Texture]:
        """Make a textured sphere round a mesh. It faces inwards, so that viewers outside it see in."""
        centre = np.median(mesh.vertices, axis=0)
        distances = np.linalg.norm(mesh.vertices - centre, axis=1)
        radius = max(_DOME_RADII * np.median(distances), 1.1 * distances.max())
        nodes = np.arange((_DOME_RINGS + 1) * (2 * _DOME_RINGS + 1)).reshape(_DOME_RINGS + 1, -1)
        uvs = np.indices(nodes.shape).reshape(2, -1)[::-1].T / (2 * _DOME_RINGS, _DOME_RINGS)
        directions = Equirectangular.of_size(1, 1).unproject(uvs.clip(1e-9, 1 - 1e-9))[0] @ LOOKING_ALONG_MINUS_Z.T
        a, b, c, d = nodes[:-1, :-1], nodes[1:, :-1], nodes[1:, 1:], nodes[:-1, 1:]
        faces = np.concatenate([np.dstack([a, b, c])[:-1], np.dstack([a, c, d])[1:]]).reshape(-1, 3)
        vertices = (centre + radius * directions).astype(np.float32)
        dome = Mesh(vertices, faces, np.zeros((nodes.size, 3), np.uint8), mesh.origin)
        return dome, Texture(self.panorama(LOOKING_ALONG_MINUS_Z), uvs, nodes.ravel(), faces)

    def shell(self, gaussians: int) -> Shell | None:
        """Make a shell for a scene of so many Gaussians, unless they are a mere handful."""
        count = min(gaussians // _GAUSSIANS_FOR_EACH, max(2 * len(self.table) ** 2, 1000))
        if count < FEWEST:
            return None
        shell = Shell.sampling(self.colours_in, count)
        order = spatial_order(shell.directions)  # which compresses best
        return Shell(shell.directions[order], shell.colours[order])

    @property
    def _height(self) -> int:
        return int(np.clip(2 ** np.ceil(np.log2(1.5 * len(self.table))), *_PANORAMA_HEIGHTS))


def shows_sky(scene: Scene) -> bool:
    """Tell whether any background shows, from the cameras or from the space before them, as it does near a window."""
    if not scene.appearance.background.any():
        return False
    cameras = [scene.cameras[index] for index in evenly_spread(len(scene.cameras), most=_ASKED_CAMERAS)]
    rays = [camera.lens.with_longer_side(_ASKED_SIDE).rays() for camera in cameras]
    directions = [local[valid] @ camera.rotation.T for camera, (local, valid) in zip(cameras, rays, strict=True)]
    if not sum(map(len, directions)):
        return True
    origins = np.repeat([camera.position for camera in cameras], [len(each) for each in directions], axis=0)
    ahead = np.concatenate(directions)
    depths = scene.ranges(origins, ahead)
    if np.isinf(depths).mean() > _LEAST_SEEN:
        return True
    places = origins + 0.8 * np.minimum(depths, np.quantile(depths, 0.8))[:, None] * ahead
    anywhere = np.random.default_rng(0).normal(size=places.shape)
    return bool(np.isinf(scene.ranges(places, anywhere)).mean() > _LEAST_SEEN)
