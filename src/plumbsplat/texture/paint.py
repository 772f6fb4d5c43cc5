"""Colouring points of a surface with a blend of all the views that see them.

A view's weight varies smoothly with a point's place and knows nothing of charts, so the blend has no seams.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import quadrants as qd
from scipy.ndimage import distance_transform_edt, minimum_filter

from plumbsplat.device import Floats, Pool, Vectors, download, exclusive, kernel, upload, vectors
from plumbsplat.device.simd import Value, bilinear_at, bilinear_cell
from plumbsplat.device.teams import in_chunks
from plumbsplat.points import scattered_order
from plumbsplat.render.sphere import grid_directions, unfold
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera, Lens

_FOURS = vectors(4)
_SLACK_PIXELS, _SLACK_SHARE = 1.0, 0.003
"""A ray that stops on the surface may miss it by so many pixels, and by this share of its length more."""
_FADE = 0.2
"""A view's weight fades to nothing over this share of the way from the middle of its picture to the edge."""
_WELL_SEEN = 0.02
"""A point is taken as seen once its visibility, summed over the views, is this much."""
_FRINGE, _STEP = 5, 0.03
"""Something that is this share of the depth nearer tints a square of so many pixels round itself."""
_FAR = 1e12


@dataclass
class _Surface:
    points: Vectors
    """(N, 4): x, y and z, and the sum of the point's visibilities."""
    normals: Vectors
    sums: Vectors
    """(N, 4): the weighted sums of red, green and blue, and that of the weights."""
    count: qd.i32


@dataclass
class _Picture:
    pixels: Vectors
    """(side, side, 4): colour and depth."""
    purity: Floats
    """(side, side): see `_purity`."""
    side: qd.i32
    lens: Vectors
    """(lens_side, lens_side, 4), over the camera's directions: the pixel's x and y, and the view's fade."""
    lens_side: qd.i32
    pose: Vectors
    """(4, 4): the camera's right, down and forward, and its position."""
    unit_range: qd.f32
    """The range from which a point that faces the camera gets a weight of 1."""
    slack: qd.f32


def paint(
    scene: Scene, cameras: Sequence[Camera], points: np.ndarray, normals: np.ndarray, texel: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the colours (N, 3) of points about the splats' origin, and how surely (N,) each was seen, from 0 to 1.

    The views are drawn by an ideal camera at rest, so all have one exposure. `texel` is the points' typical spacing.
    """
    ideal = replace(scene, appearance=replace(scene.appearance, exposures={}, sensors=()))
    lens_table, pool = lru_cache(maxsize=8)(_lens_table), Pool()
    with exclusive:
        surface = _Surface(_as_fours(points), _as_fours(normals), _FOURS(4 * len(points)), len(points))
        # Far-apart views come first, so that most points soon have a near one and can skip the distant ones.
        for camera in (cameras[index] for index in scattered_order(len(cameras))):
            traced, lens = ideal.render(Camera(camera.name, camera.lens, camera.world_from_camera)), camera.lens
            side = max(lens.width, lens.height, 2)
            pixels = np.full((side, side, 4), _FAR * texel, np.float32)
            pixels[: lens.height, : lens.width, :3] = traced.colour
            pixels[: lens.height, : lens.width, 3] = traced.depth.clip(texel / _FAR, _FAR * texel)
            picture = _Picture(
                pool.holding("pixels", pixels, _FOURS),
                pool.holding("purity", _purity(pixels[..., 3])),
                side,
                pool.holding("lens", lens_table(lens), _FOURS),
                len(lens_table(lens)),
                pool.holding("pose", camera.about(scene.splats.origin).world_from_camera.T, _FOURS),
                unit_range=float(texel * lens.focal),
                slack=float(_SLACK_PIXELS / lens.focal + _SLACK_SHARE),
            )
            _add_view(surface, picture)
            del picture
        sums, seen = download(surface.sums, len(points), 4), download(surface.points, len(points), 4)[:, 3]
    return sums[:, :3] / np.maximum(sums[:, 3:], 1e-35), np.minimum(seen / _WELL_SEEN, 1)


def _as_fours(values: np.ndarray) -> Vectors:
    return upload(np.pad(values, ((0, 0), (0, 1))), _FOURS)


def _purity(depth: np.ndarray) -> np.ndarray:
    """Return a factor (H, W) that is small just behind an outline, so that no ghost of a plant is left on its wall."""
    behind = np.minimum(depth / minimum_filter(depth, _FRINGE) - 1, 1) / _STEP
    return 1 / (1 + behind * behind)


def _lens_table(lens: Lens) -> np.ndarray:
    """Tabulate any lens for the kernel. No cell that has weight crosses the picture's edge or a panorama's seam."""
    pixels, valid = lens.project(grid_directions(int(np.clip(lens.focal, 256, 512)) | 1))
    jumps = np.abs(np.gradient(pixels[..., 0])).max(axis=0) > lens.width / 4
    inset = distance_transform_edt(np.pad(valid & lens.contains(pixels) & ~jumps, 1, "edge")) - 1.5
    fade = (inset[1:-1, 1:-1] / (_FADE * max(inset.max(), 1))).clip(0, 1)
    return np.dstack([np.where(valid[..., None], pixels - 0.5, 0), fade**2, np.zeros_like(fade)]).astype(np.float32)


@kernel
def _add_view(surface: _Surface, picture: _Picture) -> None:
    in_chunks(4096)
    for i in range(surface.count):
        offset = surface.points[i].xyz - picture.pose[3].xyz
        ahead = -offset.dot(surface.normals[i].xyz)
        if ahead > 0:
            distance = offset.norm()
            facing, nearness = ahead / distance, picture.unit_range / distance
            density = facing * nearness * nearness  # of the view's pixels on the surface
            # Squared, it lets near views outweigh blurred far ones, and still averages reflections away.
            weight = density * density
            if weight > 0.02 * surface.sums[i].w:  # less would not show
                u, v = unfold([offset.dot(picture.pose[k].xyz) for k in qd.static(range(3))])
                place = bilinear_at(
                    picture.lens, picture.lens_side, u * (picture.lens_side - 1), v * (picture.lens_side - 1)
                )
                if place.z > 0:
                    found, visibility = _visible_colour(picture, place.x, place.y, distance, facing)
                    surface.sums[i] += weight * place.z * found
                    surface.points[i].w += place.z * visibility


@qd.func
def _visible_colour(picture: _Picture, x: Value, y: Value, distance: Value, facing: Value) -> Value:
    """Interpolate red, green, blue and 1, counting each pixel by how well its depth agrees with the point's.

    Also gives the point's visibility, from 0 to 1.
    """
    nodes, shares = bilinear_cell(x, y, picture.side)
    found, visibility = qd.Vector.zero(qd.f32, 4), 0.0
    per_slack = qd.max(facing, 0.2) / (picture.slack * distance)
    for k in qd.static(range(4)):
        pixel = picture.pixels[nodes[k]]
        gap = qd.min((pixel.w - distance) * per_slack, 5.0)  # a ray that passes through still shows what belongs there
        agreement = qd.max(1 / (1 + gap * gap) - qd.select(gap < 0, 0.06, 0.0), 0.0)  # none from 4 slacks in front
        pixel.w = 1.0
        share = qd.max(shares[k], 0.0)
        found += share * agreement * agreement * picture.purity[nodes[k]] * pixel
        visibility += share * qd.select(gap < 0, agreement * agreement, 1.0)
    return found, visibility
