"""The FIORD and Oxford Spires protocols, on point clouds (N, 3) that share a frame and lie near its origin.

A protocol chooses which points of the truth and of a prediction count. `_compare` is the same for both.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from plumbsplat.errors import InputError
from plumbsplat.evaluate.clouds import at_most, build_tree, in_box, nearest, thin
from plumbsplat.evaluate.visibility import SurveyedSpace, count_views
from plumbsplat.sensors import Camera

Scores = dict[str, Any]

BOX_MARGIN = 0.1
"""Without it, an outer wall would lose every sample that lies a millimetre behind it."""
_MOST_QUERIES = 200_000  # a share is then known to 0.001
_BLIND_BEYOND = 0.1


class Fiord:
    """Only what the training cameras see is scored."""

    thresholds = (0.05, 0.1, 0.25, 0.3)
    _TRUTH_POINTS, _MESH_SAMPLES = 1_000_000, 400_000

    def __init__(self, truth: np.ndarray, cameras: Sequence[Camera]) -> None:
        self._cameras, self.sample = cameras, at_most(self._TRUTH_POINTS, truth)
        self.seen = count_views(self.sample, cameras) >= 2
        if not self.seen.any():
            raise InputError("no point of the truth is seen by two training cameras; check --align and the truth file")
        self.truth = build_tree(self.sample[self.seen])

    def score_mesh(self, samples: np.ndarray, blind: "BlindRegion | None" = None) -> Scores:
        """`samples` are spread evenly over the mesh's area."""
        samples = at_most(self._MESH_SAMPLES, samples)
        return self._score(samples, samples[count_views(samples, self._cameras) >= 1], blind)

    def score_depths(self, points: np.ndarray, blind: "BlindRegion | None" = None) -> Scores:
        """`points` came from the cameras' rays, so all of them are seen."""
        return self._score(points, points, blind)

    def _score(self, points: np.ndarray, seen: np.ndarray, blind: "BlindRegion | None") -> Scores:
        return _compare(points, in_box(seen, self.truth, margin=BOX_MARGIN), self.truth, self.thresholds, blind)


class OxfordSpires:
    """The whole truth is scored. With the survey's `stations` (S, 3), predictions in unknown space are left out."""

    thresholds = (0.03, 0.05, 0.1, 0.2)
    _VOXEL, _OCCUPANCY_CELL, _SURVEY_POINTS = 0.01, 0.1, 2_000_000

    def __init__(self, truth: np.ndarray, stations: np.ndarray) -> None:
        self.truth, self._surveyed = build_tree(thin(truth, self._VOXEL)), None
        if len(stations):
            points = at_most(self._SURVEY_POINTS, self.truth.data)
            self._surveyed = SurveyedSpace(points, stations, cell=self._OCCUPANCY_CELL)

    def score(self, points: np.ndarray, blind: "BlindRegion | None" = None) -> Scores:
        points = thin(in_box(points, self.truth, margin=BOX_MARGIN), self._VOXEL)
        if self._surveyed:
            points = points[self._surveyed.contains(points)]
        return _compare(points, points, self.truth, self.thresholds, blind)


class BlindRegion:
    """The truth that two cameras see and that no return (N, 3) came near, with all that is nearest to it."""

    def __init__(self, fiord: Fiord, returns: np.ndarray) -> None:
        gaps = build_tree(returns).query(fiord.sample, distance_upper_bound=_BLIND_BEYOND, workers=-1)[0]
        self._tree, self._blind = build_tree(fiord.sample), fiord.seen & np.isinf(gaps)
        self.share = float(self._blind.sum() / fiord.seen.sum())
        """Of the truth that the cameras see."""

    def contains(self, points: np.ndarray) -> np.ndarray:
        return self._blind[nearest(self._tree, points)[1]]


def _compare(
    predicted: np.ndarray, judged: np.ndarray, truth: KDTree, thresholds: Sequence[float], blind: BlindRegion | None
) -> Scores:
    """Precision is over the `judged` points, and recall looks for any of the `predicted`."""
    judged, sought = at_most(_MOST_QUERIES, judged), at_most(_MOST_QUERIES, truth.data)
    wrong, missed = nearest(truth, judged)[0], nearest(build_tree(predicted), sought)[0]
    scores = {"all": _summarise(wrong, missed, thresholds)}
    if blind and (unlit := blind.contains(sought)).any():
        scores["blind"] = _summarise(wrong[blind.contains(judged)], missed[unlit], thresholds)
    return scores


def _summarise(wrong: np.ndarray, missed: np.ndarray, thresholds: Sequence[float]) -> Scores:
    """From the distances (N,) of predicted points to the truth, and (M,) of the truth to them."""
    at = {}
    for threshold in thresholds:
        precision, recall = (np.count_nonzero(each < threshold) / max(len(each), 1) for each in (wrong, missed))
        shares = {"precision": precision, "recall": recall, "f": 2 * precision * recall / (precision + recall or 1)}
        at[f"{threshold:g}"] = {name: round(float(share), 4) for name, share in shares.items()}
    return {"at": at, "mean_to_truth": _mean(wrong), "mean_from_truth": _mean(missed)}


def _mean(distances: np.ndarray) -> float | None:
    return round(float(distances.mean()), 5) if len(distances) and np.isfinite(distances).all() else None
