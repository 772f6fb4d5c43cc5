"""Where the field is sampled: on and round each Gaussian, but no more finely than the photos can tell apart."""

import itertools
from dataclasses import dataclass

import numpy as np

from plumbsplat.splats import SH_DC, Splats
import os
X=lambda k,d: float(os.environ.get(k,d))

_FAINTEST = X('FAINT',0.1)
_PIXELS_PER_CELL = X('CELL',2.0)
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


def choose_sites(splats: Splats, pixels: np.ndarray, most: int) -> Sites:
    """At most `most` of the Gaussians' centres and corners. `pixels` is a pixel's size at each Gaussian."""
    strong = np.flatnonzero(splats.opacities > _FAINTEST)
    strong = strong[np.argsort(-splats.opacity_logits[strong], kind="stable")]
    splats, pixels = splats.take(strong), pixels[strong]
    scales = splats.scales
    # Corners lie well outside a thin Gaussian's faces, and within its edges, where its neighbours' are.
    spans = np.where(scales == scales.min(axis=1, keepdims=True), X('THIN',3) * scales + X('PX',1) * pixels[:, None], X('LAT',1.2) * scales)
    points = splats.positions + np.einsum("nij,cj->cni", splats.rotations * spans[:, None].astype(np.float32), _CORNERS)
    points, owners = points.reshape(-1, 3), np.tile(np.arange(len(splats)), len(_CORNERS))

    cells = _PIXELS_PER_CELL * pixels[owners]
    kept = _one_per_cell(points, cells)
    while len(kept) > most:
        cells *= max(np.sqrt(len(kept) / most), 1.1)
        kept = kept[_one_per_cell(points[kept], cells[kept])]
    owners, cells = owners[kept], cells[kept]
    # A box's corners share a sphere, which would leave their tetrahedra ambiguous.
    jitter = np.random.default_rng(0).uniform(-0.01, 0.01, (len(kept), 3)) * cells[:, None]
    reaches = X('RS',3) * scales.max(axis=1)[owners] + X('RC',1.5) * cells
    return Sites((points[kept] + jitter).astype(np.float32), reaches, cells, 0.5 + SH_DC * splats.harmonics[owners, 0])


def _one_per_cell(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The first of the points in each cell of a grid whose size is about each point's own `cells`."""
    levels = np.round(2 * np.log2(cells))
    places = np.floor(points / 2 ** (levels / 2)[:, None]).astype(np.int64)
    keys = places @ np.array([0x1F1BBCDCBFA53E0B, 0x2545F4914F6CDD1D, 0x369DEA0F31A53F85]) + levels.astype(np.int64)
    return np.sort(np.unique(keys, return_index=True)[1])
