"""Pruning Gaussians that do nothing, and splitting those that the photos pull at hardest."""

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit, logit

from plumbsplat.render import spatial_order
from plumbsplat.render.layout import Column
from plumbsplat.train.layout import Label, Tally
from plumbsplat.train.settings import Settings
from plumbsplat.train.table import LOG_SCALE, NORMAL, POSITION, WXYZ, Draft


def densify(draft: Draft, target: int, settings: Settings) -> Draft:
    """Prune, then split towards `target` Gaussians, in spatial order.

    A Gaussian's score is its mean pull per view: the absolute gradient of each of its hits, per pixel of movement
    through that view's lens. So the rim of a fisheye competes with its centre on equal terms.
    """
    views, labels = draft.tallies[:, Tally.VIEWS], draft.tallies[:, Tally.LABEL]
    faint = expit(draft.shapes[:, Column.OPACITY_LOGIT]) < settings.min_opacity
    # Hidden from the photos, unless the laser vouches for it or too few photos have had their turn.
    hidden = (views >= 3) & (draft.tallies[:, Tally.WEIGHT] < settings.min_weight * views) & (labels != Label.ANCHORED)
    if not (faint | hidden).all():
        draft = draft.take(np.flatnonzero(~(faint | hidden)))

    count = len(draft.parents)
    scores = draft.tallies[:, Tally.PULL] / np.maximum(draft.tallies[:, Tally.VIEWS], 1)
    scores[np.exp(draft.shapes[:, LOG_SCALE].max(axis=1)) < draft.shapes[:, Column.FILTER]] = 0  # as fine as can show
    scores[draft.tallies[:, Tally.LABEL] == Label.BLOCKING] = 0
    chosen = np.argsort(-scores)[: np.clip(target - count, 0, np.count_nonzero(scores) // 2)]

    draft.tallies[:, Tally.VIEWS : Tally.WEIGHT + 1] = 0
    draft.tallies[chosen, : Tally.VIEWS] = 0
    draft = draft.take(np.concatenate([np.arange(count), chosen]))
    draft.shapes[chosen], draft.shapes[count:] = _halves(draft.shapes[chosen], draft.tallies[chosen, NORMAL])
    return draft.take(spatial_order(draft.shapes[:, POSITION]))


def _halves(shapes: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two Gaussians side by side along each one's longest axis, which together look much as it did.

    They stay in the plane across `normals`, which are zero for those that are not anchored.
    """
    rows, longest = np.arange(len(shapes)), shapes[:, LOG_SCALE].argmax(axis=1)
    axes = Rotation.from_quat(shapes[:, WXYZ], scalar_first=True).as_matrix()[rows, :, longest]
    axes -= normals * np.vecdot(normals, axes)[:, None]
    offsets = 0.7 * np.exp(shapes[rows, Column.LOG_SCALE + longest])[:, None] * axes
    first = shapes.copy()
    first[:, LOG_SCALE] += np.log(np.where(np.arange(3) == longest[:, None], 0.65, 0.9))
    first[:, Column.OPACITY_LOGIT] = logit(0.8 * expit(shapes[:, Column.OPACITY_LOGIT]))
    second = first.copy()
    first[:, POSITION] += offsets
    second[:, POSITION] -= offsets
    return first, second
