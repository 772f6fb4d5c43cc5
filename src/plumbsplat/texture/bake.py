"""From a mesh and its scene to a picture and texture coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from plumbsplat.appearance import Appearance
from plumbsplat.appearance.ppisp import respond
from plumbsplat.lidar.scans import lengths
from plumbsplat.mesh import Mesh
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera
from plumbsplat.sensors.camera import pixel_sizes
from plumbsplat.splats.packing import to_bytes
from plumbsplat.texture.atlas import Atlas, make_atlas
from plumbsplat.texture.charts import Triangles
from plumbsplat.texture.paint import paint

_PIXELS_A_TEXEL, _TEXELS_A_GAUSSIAN = 0.75, 80
"""A texel is a little finer than the nearest photo's pixel, unless the splats are too few to hold so much detail."""
_FEWEST_TEXELS, _MOST_TEXELS = 1 << 18, 1 << 24
_SAME_PLACE, _SAME_WAY = 0.5, 0.2
"""A view adds little to one that is within this share of its distance from the surface, and of its field of view."""
_FEW_CAMERAS = 32
_TEXELS_AT_ONCE = 1 << 17


@dataclass(frozen=True, eq=False)
class Texture:
    """A picture for a mesh. A vertex has texture coordinates in each chart that it is part of."""

    picture: np.ndarray
    """(H, W, 3) bytes of sRGB."""
    uvs: np.ndarray
    """(U, 2), from 0 to 1, with v down from the picture's top as in glTF."""
    vertex_of: np.ndarray
    """(U,): the vertex of each."""
    faces: np.ndarray
    """(F, 3): the mesh's faces, as indices of `uvs`."""

    @property
    def upward_uvs(self) -> np.ndarray:
        """(U, 2), with v up from the picture's bottom as in OBJ and USD."""
        return np.column_stack([self.uvs[:, 0], 1 - self.uvs[:, 1]])


def bake_texture(scene: Scene, mesh: Mesh) -> Texture:
    """Bake the splats' colours onto a mesh in their frame. What no camera saw keeps the mesh's own colours."""
    vertices = (mesh.vertices + (mesh.origin - scene.splats.origin)).astype(np.float32)
    cameras = [camera for camera in scene.cameras if camera.name not in scene.views.withheld]
    local_cameras = [camera.about(scene.splats.origin) for camera in cameras]
    at_vertices = _PIXELS_A_TEXEL * pixel_sizes(local_cameras, vertices) if cameras else np.full(len(vertices), 1e-9)
    triangles = Triangles.of(vertices, mesh.faces, np.mean(at_vertices[mesh.faces] ** -2, axis=1) ** -0.5)
    most = np.clip(_TEXELS_A_GAUSSIAN * len(scene.splats), _FEWEST_TEXELS, _MOST_TEXELS)
    coarseness = max(float(np.sum(triangles.areas / triangles.texels**2) / most) ** 0.5, 1)
    triangles = replace(triangles, texels=(coarseness * triangles.texels).astype(np.float32))

    atlas = make_atlas(triangles)
    texels, faces = atlas.texels()
    parts = [slice(first, first + _TEXELS_AT_ONCE) for first in range(0, len(texels), _TEXELS_AT_ONCE)]
    points = np.concatenate([atlas.points(texels[part], faces[part]) for part in parts])
    sample = points[:: len(points) // 4096 + 1] + scene.splats.origin
    views = [_coarser(camera, coarseness) for camera in _distinct(cameras, sample)]
    normals = _shading_normals(triangles).take(faces, axis=0)
    colours, seen = paint(scene, views, points, normals, float(np.median(triangles.texels)))

    unseen = np.flatnonzero(seen < 1)
    plain = _vertex_colours(mesh, triangles, faces[unseen], points[unseen]) / 255
    colours[unseen] = plain + seen[unseen, None] * (colours[unseen] - plain)
    picture = _picture(atlas.shape, texels, to_bytes(255 * colours)).point(_tones(scene.appearance))
    return _with_coordinates(np.asarray(picture), atlas, mesh)


def _distinct(cameras: Sequence[Camera], surface: np.ndarray) -> list[Camera]:
    """Leave out the cameras that see much what an earlier one does, given a sample (N, 3) of the surface."""
    if len(cameras) <= _FEW_CAMERAS:
        return list(cameras)
    positions = np.array([camera.position for camera in cameras])
    rotations = np.array([camera.rotation for camera in cameras])
    focals = np.array([camera.lens.focal for camera in cameras])
    kept: list[int] = []
    for index, reach in enumerate(KDTree(surface).query(positions)[0]):
        lens = cameras[index].lens
        field = min(min(lens.width, lens.height) / lens.focal, np.pi)
        is_near = lengths(positions[kept] - positions[index]) < _SAME_PLACE * min(field, 1) * reach
        is_aligned = rotations[kept, :, 2] @ rotations[index, :, 2] > np.cos(_SAME_WAY * field)
        if not (is_near & is_aligned & (np.abs(focals[kept] / lens.focal - 1) < 0.2)).any():
            kept.append(index)
    return [cameras[index] for index in kept]


def _coarser(camera: Camera, factor: float) -> Camera:
    return replace(
        camera, lens=camera.lens.with_longer_side(round(max(camera.lens.width, camera.lens.height) / factor))
    )


def _shading_normals(triangles: Triangles) -> np.ndarray:
    """Return smooth normals (F, 3), so that facets do not show, except where a crease or a thin edge bends them."""
    is_smooth = np.vecdot(triangles.normals, triangles.smooth_normals) > 0.8
    return np.where(is_smooth[:, None], triangles.smooth_normals, triangles.normals)


def _vertex_colours(mesh: Mesh, triangles: Triangles, faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate the mesh's colours (N, 3) at points on or just beside their faces."""
    offsets = triangles.corners[faces] - points[:, None]
    areas = np.vecdot(np.cross(offsets[:, [1, 2, 0]], offsets[:, [2, 0, 1]]), triangles.normals[faces, None])
    shares = np.maximum(areas, 1e-30)
    return np.einsum("nk,nkc->nc", shares / shares.sum(axis=1, keepdims=True), mesh.colours[mesh.faces[faces]])


def _picture(shape: tuple[int, int], texels: np.ndarray, colours: np.ndarray) -> Image.Image:
    """Draw the texels. Each gap takes the mean colour of the smallest square round it, which mipmaps then repeat."""
    rgba = np.zeros((*shape, 4), np.uint8)
    rgba.view(np.uint32).ravel()[texels] = np.pad(colours, ((0, 0), (0, 1)), constant_values=255).view(np.uint32)[:, 0]
    levels = [Image.fromarray(rgba)]
    while max(levels[-1].size) > 1:
        levels.append(levels[-1].reduce(2))
        levels[-1].putalpha(levels[-1].getchannel("A").point(lambda alpha: 255 * (alpha > 0)))
    filled = levels.pop()
    for level in reversed(levels):
        filled = filled.resize((2 * filled.width, 2 * filled.height), Image.Resampling.NEAREST).crop(
            (0, 0, *level.size)
        )
        filled.paste(level, mask=level)
    return filled.convert("RGB")


def _tones(appearance: Appearance) -> list[int]:
    """Tabulate the cameras' mean response curve for each channel, so that the texture has the photos' contrast."""
    responses = [sensor.response for sensor in appearance.sensors] or [np.zeros((3, 4))]
    return to_bytes(255 * respond(np.array(responses), np.linspace(0, 1, 256)).mean(axis=0)).ravel().tolist()


def _with_coordinates(picture: np.ndarray, atlas: Atlas, mesh: Mesh) -> Texture:
    keys = atlas.charts.of_face[:, None].astype(np.int64) * len(mesh.vertices) + mesh.faces
    _, firsts, faces = np.unique(keys, return_index=True, return_inverse=True)
    uvs = (atlas.corners.reshape(-1, 3)[firsts, :2] + 0.5) / np.array(atlas.shape[::-1], np.float32)
    return Texture(picture, uvs, mesh.faces.ravel()[firsts], faces)
