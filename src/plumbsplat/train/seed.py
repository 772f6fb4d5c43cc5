"""The Gaussians that training starts from: the sparse points, and pixels set at their neighbours' distance."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from scipy.special import logit

from plumbsplat.render import Gaussians, spatial_order, upload_gaussians
from plumbsplat.sensors import Camera, pixel_sizes
from plumbsplat.splats import SH_DC, Splats
from plumbsplat.train.survey import Survey
from plumbsplat.train.table import FILTER_PIXELS

_OPACITY = 0.3


def seed_splats(survey: Survey, is_sky: np.ndarray, points: np.ndarray, count: int, rng: np.random.Generator) -> Splats:
    """Round Gaussians: at most `count` from pixels, and twice as many from sparse points."""
    drawn = rng.permutation(np.flatnonzero(~is_sky) if not is_sky.all() else len(is_sky))[:count]
    # With no sparse point to go by, any distance on the scale of the cameras' spread will do.
    spread = np.linalg.norm(survey.origins.std(axis=0)) or 1.0
    ranges = np.where(np.isnan(survey.ranges[drawn]), spread * 8 ** rng.random(len(drawn)), survey.ranges[drawn])
    positions, colours = survey.origins[drawn] + ranges[:, None] * survey.directions[drawn], survey.colours[drawn]

    # The model's own colours are not used: withheld photos went into them, and some tools leave them black.
    points = rng.permutation(points)[: 2 * count]
    colours = np.concatenate([colours, colours[KDTree(positions).query(points)[1]]])
    positions = np.concatenate([positions, points])
    spacing = KDTree(positions).query(positions, 4)[0][:, 1:].mean(axis=1).clip(1e-6 * spread, 100 * spread)
    return Splats(
        positions=positions,
        log_scales=np.log(0.7 * spacing)[:, None].repeat(3, axis=1),
        wxyz=Rotation.random(len(positions), random_state=rng).as_quat(),
        opacity_logits=np.full(len(positions), logit(_OPACITY)),
        harmonics=((colours - 0.5) / SH_DC)[:, None],
    )


def start_gaussians(splats: Splats, cameras: Sequence[Camera]) -> Gaussians:
    """In spatial order, with a generous 3D filter that each view will tighten to its own."""
    splats = splats.take(spatial_order(splats.positions))
    return upload_gaussians(splats, filters=3 * FILTER_PIXELS * pixel_sizes(cameras, splats.positions))
