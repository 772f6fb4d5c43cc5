"""Growing and pruning the table, towards a target count."""

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit, logit

from plumbsplat.render import spatial_order
from plumbsplat.render.layout import Column
from plumbsplat.train.layout import Tally
from plumbsplat.train.settings import Settings
from plumbsplat.train.table import Table, read_shapes, rebuild

POSITION, LOG_SCALE, WXYZ = slice(Column.POSITION, Column.LOG_SCALE), slice(Column.LOG_SCALE, Column.WXYZ), slice(Column.WXYZ, Column.OPACITY_LOGIT)
import os
X=lambda k,d: float(os.environ.get(k,d))

def densify(table: Table, target: int, settings: Settings, *, all_views_seen: bool) -> Table:
    shapes, tallies = read_shapes(table)
    views = tallies[:, Tally.VIEWS]
    useless = expit(shapes[:, Column.OPACITY_LOGIT]) < settings.min_opacity
    if all_views_seen:
        useless |= tallies[:, Tally.WEIGHT] <= settings.min_weight * views
    kept = np.flatnonzero(~useless)

    scores = tallies[kept, Tally.PULL] / np.maximum(views[kept], 1) ** X('VP',1)
    scores[np.exp(shapes[kept, LOG_SCALE].max(axis=1)) < X('MINS',1) * shapes[kept, Column.FILTER]] = 0
    count = int(np.clip(target - len(kept), 0, np.count_nonzero(scores) // 2))
    chosen = np.argpartition(-scores, count)[:count] if count else np.zeros(0, int)

    parents = np.concatenate([kept, kept[chosen]])
    shapes = shapes[parents]
    shapes[chosen], shapes[len(kept) :] = _halves(shapes[chosen])
    fresh = np.arange(len(parents)) >= len(kept)
    fresh[chosen] = True
    order = spatial_order(shapes[:, POSITION])
    return rebuild(table, parents[order], shapes[order], fresh[order] * int(X('FRESH',1)))


def _halves(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two Gaussians side by side along each one's longest axis, which together look much as it did."""
    rows, longest = np.arange(len(shapes)), shapes[:, LOG_SCALE].argmax(axis=1)
    axes = Rotation.from_quat(shapes[:, WXYZ], scalar_first=True).as_matrix()[rows, :, longest]
    offsets = X('OFF',.7) * np.exp(shapes[rows, Column.LOG_SCALE + longest])[:, None] * axes
    first = shapes.copy()
    first[:, LOG_SCALE] += np.log(X('OTH',.9))
    first[rows, Column.LOG_SCALE + longest] += np.log(X('LONG',.65)/X('OTH',.9))
    first[:, Column.OPACITY_LOGIT] = logit(X('OPA',.8) * expit(shapes[:, Column.OPACITY_LOGIT]))
    second = first.copy()
    first[:, POSITION] += offsets
    second[:, POSITION] -= offsets
    return first, second
