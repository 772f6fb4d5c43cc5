"""Where the field is sampled: on and round each Gaussian, but no more finely than the photos can tell apart."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plumbsplat.points import one_per_cell
from plumbsplat.sensors import Camera, pixel_sizes
from plumbsplat.splats import SH_DC, Splats

_FAINTEST = 0.1
_WIDEST = 0.08
"""In radians: the largest scale that counts, so that no giant Gaussian ties distant objects together."""
_PIXELS_PER_CELL = 2.0
_CORNERS = np.array([(0, 0, 0), *itertools.product((-1, 1), repeat=3)], np.float32)


@dataclass(frozen=True)
class Sites:
    points: np.ndarray
    """(N, 3) float32."""
    reaches: np.ndarray
    """An edge longer than the reaches of its two ends spans a gap that no Gaussian fills."""
    cells: np.ndarray
    """The size of the detail that each site stands for."""
    colours: np.ndarray
    """(N, 3): its Gaussian's plain colour."""


def choose_sites(splats: Splats, cameras: Sequence[Camera], most: int) -> Sites:
    """At most `most` of the Gaussians' centres and corners."""
    strong = np.flatnonzero(splats.opacities > _FAINTEST)
    strong = strong[np.argsort(-splats.opacity_logits[strong], kind="stable")]
    splats = splats.take(strong)
    pixels = pixel_sizes(cameras, splats.positions)
    scales = np.minimum(splats.scales, _WIDEST * np.median([camera.lens.focal for camera in cameras]) * pixels[:, None])
    rotations, thinnest = splats.rotations, np.arange(3) == scales.argmin(axis=1)[:, None]
    owners, cells = np.tile(np.arange(len(splats)), len(_CORNERS)), _PIXELS_PER_CELL * pixels
    while True:
        # Corners lie a cell outside a Gaussian's faces, and within its edges, where its neighbours' are.
        spans = np.where(thinnest, 2 * scales + cells[:, None], 1.2 * scales).astype(np.float32)
        points = (splats.positions + np.einsum("nij,cj->cni", rotations * spans[:, None], _CORNERS)).reshape(-1, 3)
        kept = one_per_cell(points, cells[owners])
        if len(kept) <= most:
            break
        cells = cells * max(len(kept) / most, 1.2) ** 0.7
    owners, cells = owners[kept], cells[owners[kept]]
    # A box's corners share a sphere, which would leave their tetrahedra ambiguous.
    jitter = np.random.default_rng(0).uniform(-0.01, 0.01, (len(kept), 3)) * cells[:, None]
    reaches = 3 * scales.max(axis=1)[owners] + 2.5 * cells
    return Sites((points[kept] + jitter).astype(np.float32), reaches, cells, 0.5 + SH_DC * splats.harmonics[owners, 0])
