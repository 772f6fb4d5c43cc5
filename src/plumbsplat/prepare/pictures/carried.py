"""Finding what moves with the camera: a pole, a hand, a car's body.

Its edges stay on the same pixels while the scene slides past. A carried thing also reaches in from the border of the
picture, and unlike a kerb on a straight road, some of its edges lie across the way that the scene slides.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from plumbsplat.capture import Photo
from plumbsplat.prepare.pictures.gather import mask_path, save_picture
from plumbsplat.prepare.pictures.tracks import spread, with_lens, with_longer_side

SIDE = 256  # pixels that photos are judged at
FEWEST_PHOTOS, MOST_PHOTOS = 8, 32
FAINT = 0.03  # the change of log brightness per pixel at which an edge counts half
STEADY = 0.55  # how well an edge's direction must agree over the photos, from 0 to 1
SLIDE = 2.0  # pixels that the scene must slide across an edge, for it to be no part of the scene
FLAT = 0.5  # how much an enclosed area may vary over the photos, as a share of what the open scene does
GAP, MARGIN = 3, 3  # pixels: of the breaks in an outline that are closed, and added round the mask
FEWEST_PIXELS = 12


def mask_carried(out: Path, photos: Sequence[Photo], points: np.ndarray) -> float:
    """Add what one lens's posed photos carry to their masks in the capture `out`. Gives its share of the frame."""
    lens = photos[0].camera.lens
    small = [with_lens(photo, with_longer_side(lens, SIDE)) for photo in spread(photos, MOST_PHOTOS)]
    depth = np.median([np.quantile(np.linalg.norm(points - each.camera.position, axis=1), 0.25) for each in small])
    carried = find_carried(small, float(depth))
    if carried.any():
        free = np.asarray(Image.fromarray(~carried).resize((lens.width, lens.height)))
        for photo in photos:
            usable = free & photo.read()[1] if photo.mask_path else free
            save_picture(Image.fromarray(usable), mask_path(out, photo.camera.name))
    return float(carried.mean())


def find_carried(photos: Sequence[Photo], depth: float) -> np.ndarray:
    """Which pixels (H, W) of one lens's posed photos show something carried. `depth` is the scene's usual distance."""
    lens = photos[0].camera.lens
    rays, valid = lens.rays()
    inner = ndimage.binary_erosion(valid, iterations=GAP)
    if len(photos) < FEWEST_PHOTOS:
        return np.zeros_like(valid)
    light = np.log(np.stack([photo.read()[0].mean(axis=2, dtype=np.float32) for photo in photos]) + 16)
    light -= np.median(light[:, inner], axis=1)[:, None, None]
    slopes = [ndimage.gaussian_filter(light, (0, 1, 1), order=order) for order in ((0, 0, 1), (0, 1, 0))]
    slope = slopes[0] + 1j * slopes[1]
    steady = (slope / (np.abs(slope) + FAINT)).mean(axis=0)
    edges = inner & (np.abs(steady) > STEADY) & ~_is_rim(steady, photos[0])
    sure = np.zeros_like(edges)
    sure[edges] = _slide(photos, depth * rays[edges], steady[edges]) > SLIDE

    outlines = ndimage.binary_dilation(edges, iterations=GAP) & inner
    variation = np.median(np.abs(light - np.median(light, axis=0)), axis=0)
    areas, count = ndimage.label(inner & ~outlines)
    flat = ndimage.mean(variation, areas, np.arange(count + 1)) < FLAT * variation[inner].mean()
    things, count = ndimage.label(outlines | (flat[areas] & (areas > 0)))
    border = ~ndimage.binary_erosion(inner, iterations=GAP)
    at_border, all_edges, sure_edges = (
        np.bincount(things[each], minlength=count + 1) for each in (border, edges, sure)
    )
    carried = (at_border > 0) & (sure_edges >= np.maximum(FEWEST_PIXELS, all_edges / 4))
    carried[0] = False
    return ndimage.binary_dilation(carried[things], iterations=GAP + MARGIN)


def _is_rim(steady: np.ndarray, photo: Photo) -> np.ndarray:
    """Edges that run round the outer tenth of the image circle, where a lens darkens."""
    if (circle := photo.camera.lens.circle) is None:
        return np.zeros(steady.shape, bool)
    rows, columns = np.indices(steady.shape) + 0.5
    outward = (columns - circle.x) + 1j * (rows - circle.y)
    return (np.abs(outward) > 0.9 * circle.radius) & (np.abs(np.angle(-steady * outward.conj())) < 0.35)


def _slide(photos: Sequence[Photo], points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """How many pixels scene points (N, 3) would usually move across their edges between photos, near or far."""
    lens = photos[0].camera.lens
    crossing = np.einsum("in,nij->nj", [normals.real, normals.imag] / np.abs(normals), lens.jacobian(points))
    moves = []
    for first, second in zip(photos, [*photos[len(photos) // 3 :], *photos], strict=False):
        turn = second.camera.rotation.T @ first.camera.rotation
        step = second.camera.rotation.T @ (first.camera.position - second.camera.position)
        moves.append([np.vecdot(crossing, points @ turn.T + near * step - points) for near in (0, 1)])
    return np.median(np.abs(moves), axis=0).max(axis=0)
