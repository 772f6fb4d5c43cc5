"""Finding what moves with the camera: a pole, a hand, a car's body.

Its edges stay on the same pixels, but so do those of a kerb on a straight road, or of a statue that is circled. So an
edge counts only where the poses say that the scene slides across it. The mask is those edges and the unchanging areas
that they enclose, if they reach in from the border of the picture.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from plumbsplat.capture import Capture, Photo
from plumbsplat.prepare.pictures.sources import mask_path, save_picture
from plumbsplat.prepare.pictures.tracks import folder_of, spread
from plumbsplat.progress import Reporter

SIDE = 256  # pixels that photos are judged at
MIN_PHOTOS, MAX_PHOTOS = 8, 32
FAINT = 0.03  # the change of log brightness per pixel at which an edge counts half
STEADY = 0.55  # how well an edge's direction must agree over the photos, from 0 to 1
SLIDE = 4.0  # pixels that the scene must slide across an edge, for it to be no part of the scene
FLAT = 0.7  # how much an enclosed area may vary over the photos, as a share of the picture's mean
GAP, MARGIN = 3, 3  # pixels: of the breaks in an outline that are closed, and added round the mask
MIN_PIXELS = 24  # of edge, in one thing
NEAR_POINTS, MAX_POINTS = 9, 20_000  # of the scene: those that give a ray its range, and all that are used


def mask_carried(capture: Capture, cameras: Sequence[Sequence[Photo]], report: Reporter) -> None:
    """Add what moves with each camera to its photos' masks.

    `cameras` holds the posed photos of each, in the order taken and with their image circle.
    """
    is_masked = False
    for photos in cameras:
        lens = photos[0].camera.lens
        small = [photo.through(lens.with_longer_side(SIDE)) for photo in spread(photos, MAX_PHOTOS)]
        carried = find_carried(small, capture.points)
        if carried.any():
            free = np.asarray(Image.fromarray(~carried).resize((lens.width, lens.height)))
            for photo in photos:
                usable = free & photo.read()[1] if photo.mask_path else free
                save_picture(Image.fromarray(usable), mask_path(capture.path, photo.camera.name))
            report.say(f"{folder_of(photos)}: masked the {carried.mean():.1%} that moves with the camera.")
            is_masked = True
    if is_masked:
        complete_masks(capture)


def complete_masks(capture: Capture) -> None:
    """Give a white mask to each photo that has none, since other tools want all or none to have one."""
    for photo in capture.photos:
        if not (path := mask_path(capture.path, photo.camera.name)).exists():
            save_picture(Image.new("1", (photo.camera.lens.width, photo.camera.lens.height), 1), path)


def find_carried(photos: Sequence[Photo], points: np.ndarray) -> np.ndarray:
    """Tell which pixels (H, W) of one lens's posed photos move with the camera, given the scene's points (N, 3)."""
    _, valid = photos[0].camera.lens.rays()
    inner = ndimage.binary_erosion(valid, iterations=GAP)
    if len(photos) < MIN_PHOTOS or len(points) < NEAR_POINTS:
        return np.zeros_like(valid)
    log_brightness = np.log(np.stack([photo.read()[0].mean(axis=2, dtype=np.float32) for photo in photos]) + 16)
    across, down = (ndimage.gaussian_filter(log_brightness, (0, 1, 1), order=order) for order in ((0, 0, 1), (0, 1, 0)))
    gradients = (across + 1j * down) / (np.hypot(across, down) + FAINT)
    steady = gradients.mean(axis=0)
    edges = inner & (np.abs(steady) > STEADY) & ~_is_rim(steady, photos[0])
    fixed = np.zeros_like(edges)
    fixed[edges] = _slide(photos, points, np.argwhere(edges)[:, ::-1] + 0.5, steady[edges]) > SLIDE

    lines, _ = ndimage.label(ndimage.binary_dilation(edges, iterations=GAP))
    fixed |= edges & (_count(lines, fixed) > _count(lines, edges) / 2)  # with their parts that run along the slide

    variation = np.abs(gradients - steady).mean(axis=0)  # of detail, since the brightness of paint changes with the sky
    areas, count = ndimage.label(inner & (lines == 0))
    flat = ndimage.mean(variation, areas, np.arange(count + 1)) < FLAT * variation[inner].mean()
    reach = ndimage.grey_dilation(areas * flat[areas], 2 * GAP + 3)  # each flat area, out to the edges round it
    enclosed = _count(reach, fixed) > _count(reach, edges) / 2

    things, _ = ndimage.label(inner & (ndimage.binary_dilation(fixed, iterations=GAP) | enclosed))
    border = ~ndimage.binary_erosion(inner, iterations=GAP)
    carried = (_count(things, border) > 0) & (_count(things, fixed) >= MIN_PIXELS)
    return ndimage.binary_dilation(carried, iterations=GAP + MARGIN)


def _count(labels: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Return, at each pixel (H, W), how many flags are set in its labelled area, and 0 outside all areas."""
    return np.bincount(labels[flags], minlength=labels.max() + 1)[labels] * (labels > 0)


def _is_rim(steady: np.ndarray, photo: Photo) -> np.ndarray:
    """Tell which edges (H, W) run round the outer tenth of the image circle, where a lens darkens."""
    if (circle := photo.camera.lens.circle) is None:
        return np.zeros(steady.shape, bool)
    rows, columns = np.indices(steady.shape) + 0.5
    outward = (columns - circle.x) + 1j * (rows - circle.y)
    return (np.abs(outward) > 0.9 * circle.radius) & (np.abs(np.angle(-steady * outward.conj())) < 0.35)


def _slide(photos: Sequence[Photo], points: np.ndarray, pixels: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return the median pixels (N,) that the scene moves, from photo to photo, across edges at `pixels` (N, 2).

    `normals` (N,) are the edges' gradients, as complex numbers. On each pixel's ray, the scene is taken to be as far as
    the points in the nearest directions.
    """
    lens = photos[0].camera.lens
    rays, _ = lens.unproject(pixels)
    crossing = np.einsum("in,nij->nj", [normals.real, normals.imag] / np.abs(normals), lens.jacobian(rays))
    points, slides = points[:: 1 + len(points) // MAX_POINTS], []
    for first, second in pairwise(photo.camera for photo in photos):
        offsets, directions = points - first.position, rays @ first.rotation.T
        ranges = np.linalg.norm(offsets, axis=1)
        _, nearest = KDTree(offsets / ranges[:, None]).query(directions, NEAR_POINTS)
        seen = first.position + np.median(ranges[nearest], axis=1)[:, None] * directions - second.position
        moved = seen @ second.rotation / np.linalg.norm(seen, axis=1, keepdims=True) - rays
        slides.append(np.abs(np.vecdot(crossing, moved)))
    return np.median(slides, axis=0)
