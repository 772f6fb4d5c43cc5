"""Which cells show sky.

A *region* is a stretch of one chart that is bare or shows no parallax, and in which nothing was measured. It is sky if
it rises above the horizon and its details, such as clouds, have no parallax. A bare one has nothing to match, so it is
sky only if no facet spans it, and it is as bright and as pale or blue as a sky is.
"""

from typing import Literal, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.stereo.cells import Cells
from plumbsplat.stereo.evidence import Observations
from plumbsplat.stereo.facets import Facet

SkyChoice: TypeAlias = Literal["auto", "yes", "no"]

_FEWEST_FAR, _FAR_SHARE = 8, 0.3
_FEWEST_CELLS, _GROWTH = 8, 4
_BLUE, _PALE = 1.08, 0.95
"""Blue over red."""
_WIDE = 0.04
"""The share of all cells from which a pale region is likelier an overcast sky than a wall without a facet."""
_HANGING_SHARE = 0.15


def find_sky_cells(
    cells: Cells,
    is_far: np.ndarray,
    is_measured: np.ndarray,
    is_spanned: np.ndarray,
    up: np.ndarray,
    *,
    is_outdoors: bool,
) -> np.ndarray:
    """(N,) from flags (N,). With `is_outdoors`, the user has said that there is sky, so its colour is not tested."""
    is_open = (is_far | ~cells.has_detail) & ~is_measured
    region = cells.regions(is_open)
    sizes = np.bincount(region).clip(1)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(region, values) / sizes

    is_high = mean(cells.directions @ up > 0) > 0.5
    has_clouds = (mean(is_far) > _FAR_SHARE) & (mean(is_far) * sizes >= _FEWEST_FAR)
    is_free = is_high & (mean(is_spanned) < 0.5)
    is_vivid, is_pale = _sky_likeness(np.column_stack([mean(channel) for channel in cells.colours.T]), cells)
    if (is_free & (is_pale | is_vivid))[region[is_open]].sum() < _WIDE * len(cells):
        is_pale[:] = False
    is_sky = is_open & ((is_high & has_clouds) | (is_free & (is_vivid | is_pale | is_outdoors)))[region]
    if is_sky.sum() < _FEWEST_CELLS:
        return np.zeros(len(cells), bool)
    is_faint = cells.is_plain & ~is_measured & (cells.directions @ up > 0)  # such as cloud that is too soft to match
    return cells.spread(is_sky, through=is_faint, steps=_GROWTH)


def is_false_lid(facet: Facet, cells: Cells, evidence: Observations, up: np.ndarray, *, is_outdoors: bool) -> bool:
    """Whether a facet is only the sky between eaves of one height.

    Eaves stand on walls, whereas a ceiling has lamps with nothing under them. With no lamp, its colour decides.
    """
    if facet.plane[:3] @ up > -0.9:
        return False
    colours = cells.colours[facet.meet(cells.origins, cells.directions)[1] & ~cells.has_detail]
    if not len(colours):
        return False
    heights = evidence.points @ facet.plane[:3] + facet.plane[3]
    usual = np.median(evidence.eyes @ facet.plane[:3] + facet.plane[3])
    below = (heights > 0.15 * usual) & (heights < 0.6 * usual)
    feet = evidence.points[below] - heights[below, None] * facet.plane[:3]
    hanging = np.mean(KDTree(feet).query(facet.points)[0] > 0.3 * usual)
    return bool(
        hanging < _HANGING_SHARE and (is_outdoors or _sky_likeness(np.median(colours, axis=0)[None], cells)[0][0])
    )


def _sky_likeness(colours: np.ndarray, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Whether colours (N, 3) are a clear or a blinding sky's, and whether they could be an overcast one's."""
    usual, brightest = (
        np.quantile(cells.colours[cells.has_detail].max(axis=1), [0.5, 0.95]) if cells.has_detail.any() else (0, 1)
    )
    red, blue, value = colours[:, 0], colours[:, 2], colours.max(axis=1)
    is_pale = (blue > _PALE * red) & (value > max(usual, 0.35))
    return is_pale & ((blue > _BLUE * red) | (value > max(brightest, 0.9))), is_pale
