"""Solving for all photos' exposures at once, as one does for a panorama.

By gradients alone, a part of the scene takes on the exposure of the photos that are near it, and only the few pixels
that see from one part into another can undo that, very slowly. So each photo's pixels are matched to the Gaussians
that stop them, and

    log(photo / render) = the photo's error + the Gaussian's error

is solved by least squares. The Gaussians' colours then give up what their photos' exposures gained.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial import KDTree

from plumbsplat.device import Lanes, download, write
from plumbsplat.render import Gaussians
from plumbsplat.render.layout import Column, Limit, Out, Ray, Size
from plumbsplat.sensors import Camera
from plumbsplat.splats import SH_DC
from plumbsplat.train.views import View

MOST_SAMPLES = 2_000_000
_MOST_EACH = 3000
_DARKEST, _BRIGHTEST = 20, 250
"""Of a photo's bytes that tell its exposure."""
_NOISE = 0.05
"""A sample that is this far off, as a logarithm, keeps half its weight."""
_DAMPING = 1e-3
"""As a share of a photo's weight. It keeps small errors from adding up along a large site."""


class Samples(NamedTuple):
    points: np.ndarray
    ratios: np.ndarray
    """The logarithm of photo over render."""


def sample_view(view: View, camera: Camera, composited: Lanes, colours: Lanes, most: int) -> Samples:
    """Of its solid, well exposed pixels."""
    packets, lanes = view.bundle.packets, Size.PACKET
    photo = download(view.target, packets, lanes).view(np.uint8).reshape(packets, lanes, 4)
    depths = download(composited, packets, Out.WIDTH * lanes, columns=slice(Out.DEPTH * lanes, Out.NORMAL * lanes))
    grey = photo[..., 1]
    usable = (photo[..., 3] > 0) & (photo[..., 3] < 64) & (grey > _DARKEST) & (grey < _BRIGHTEST)
    chosen = np.flatnonzero(usable & (depths < Limit.FAR / 2))
    packet, lane = np.divmod(chosen[:: len(chosen) // min(most, _MOST_EACH) | 1], lanes)
    directions = download(view.bundle.rays, packets, Ray.WIDTH, lanes)[packet, : Ray.FAR, lane]
    render = download(colours, packets, 3, lanes)[packet, 1, lane].clip(0.01)
    points = camera.position + depths[packet, lane, None] * directions @ camera.rotation.T
    return Samples(points, np.log(grey[packet, lane] / 255 / render))


def balance(gaussians: Gaussians, samples: Sequence[Samples]) -> np.ndarray:
    """Change the Gaussians' colours, and give the stops to add to each photo's exposure."""
    points, ratios = (np.concatenate(each) for each in zip(*samples, strict=True))
    if len(points) < 100:
        return np.zeros(len(samples))
    rows = download(gaussians.rows, gaussians.count, Column.WIDTH)
    photo_of = np.repeat(np.arange(len(samples)), [len(each.ratios) for each in samples])
    tree = KDTree(rows[:, : Column.LOG_SCALE], balanced_tree=False)
    errors = photo_errors(photo_of, tree.query(points, eps=0.5, workers=-1)[1], ratios, len(samples))

    nearest = KDTree(points, balanced_tree=False).query(tree.data, 8, eps=1, workers=-1)[1]
    factors = np.exp(-errors[photo_of[nearest]].mean(axis=1, keepdims=True))
    rows[:, Column.HARMONICS :] *= factors
    rows[:, Column.HARMONICS :: 16] += (factors - 1) * 0.5 / SH_DC
    write(gaussians.rows, rows)
    return errors / np.log(2)


def photo_errors(photo_of: np.ndarray, place_of: np.ndarray, ratios: np.ndarray, photos: int) -> np.ndarray:
    """(photos,) about zero: a robust fit of each ratio as its photo's error plus its place's."""
    weights, errors = np.ones(len(ratios)), np.zeros(photos)
    for _ in range(3):
        links = coo_array((weights, (photo_of, place_of)), (photos, place_of.max() + 1)).tocsr()
        totals, of_places = links.sum(axis=1), links.sum(axis=0) + 1e-9
        means = np.bincount(place_of, weights * ratios) / of_places
        diagonal, shares = totals * (1 + _DAMPING) + 1e-6, diags_array(1 / of_places) @ links.T
        # The places' errors are eliminated, which leaves one equation for each photo.
        normal = LinearOperator((photos, photos), lambda x, d=diagonal, a=links, b=shares: d * x - a @ (b @ x))
        pulls = np.bincount(photo_of, weights * (ratios - means[place_of]), photos)
        errors = cg(normal, pulls, errors, rtol=1e-4, maxiter=200, M=diags_array(1 / diagonal))[0]
        misfits = ratios - errors[photo_of] - (means - shares @ errors)[place_of]
        weights = 1 / (1 + (misfits / _NOISE) ** 2)
    return errors - errors.mean()
