"""Relative poses of pairs of pictures, and the first guess at each lens."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pycolmap

from plumbsplat.prepare.pictures.features import Pair, in_parallel, pixel_error
from plumbsplat.prepare.pictures.tracks import Track

FEWEST_MATCHES = 20
WIDEST = math.radians(86)  # COLMAP's fisheyes see nothing at 90° or more, and the lens has yet to be refined
RIM_DEGREES = 100, 90, 80, 110, 70  # guesses at the angle of an image circle, were the lens equidistant
CORNER_DEGREES = 90, 75, 60  # and at that of a fisheye's corner, without a circle
FOCALS = 0.85, 0.65, 1.1, 0.5, 1.5, 0.38  # and at a pinhole's focal length, in longer sides
_TRIAL_PAIRS = 12

Lenses = Mapping[Track, pycolmap.Camera]


@dataclass(frozen=True, eq=False)
class Link:
    """Matches (M, 2) between two pictures that agree with one relative pose."""

    matches: np.ndarray
    second_from_first: pycolmap.Rigid3d


def link(pair: Pair, matches: np.ndarray, lenses: Lenses, *, strictness: float = 1) -> Link | None:
    cameras = [lenses[view.track] for view in pair]
    for side, view in enumerate(pair):
        matches = matches[in_front(cameras[side], view.pixels[matches[:, side]])]
    if len(matches) < FEWEST_MATCHES:
        return None
    error = max(pixel_error(view.track) for view in pair) / strictness
    options = pycolmap.RANSACOptions(
        max_error=error, min_inlier_ratio=0.25, confidence=0.999, min_num_trials=30, max_num_trials=500, random_seed=0
    )
    first, second = (view.pixels[rows] for view, rows in zip(pair, matches.T, strict=True))
    found = pycolmap.estimate_relative_pose(cameras[0], first, cameras[1], second, options)
    if found is None or found["num_inliers"] < max(FEWEST_MATCHES, options.min_inlier_ratio * len(matches)):
        return None
    return Link(matches[found["inlier_mask"]], found["cam2_from_cam1"])


def in_front(camera: pycolmap.Camera, pixels: np.ndarray) -> np.ndarray:
    """Which pixels (N, 2) COLMAP can use. Past 90° its fisheyes give a wrong ray without a word."""
    if not camera.is_perspective_fisheye():
        return np.ones(len(pixels), bool)
    rim = camera.img_from_cam([math.sin(WIDEST), 0, math.cos(WIDEST)])[0] - camera.principal_point_x
    return np.hypot(*(pixels - (camera.principal_point_x, camera.principal_point_y)).T) < rim


def guess_lens(track: Track, matches: Mapping[Pair, np.ndarray]) -> pycolmap.Camera:
    """Of the lenses that the track might have, the one under which most of its matches fit closely."""
    guesses = _guesses(track)

    def telling(pair: Pair) -> float:
        """Many matches that moved far."""
        first, second = (view.pixels[rows] for view, rows in zip(pair, matches[pair].T, strict=True))
        return float(np.linalg.norm(first - second, axis=1).clip(max=max(track.size) / 8).sum())

    own = [pair for pair in matches if pair[0].track is pair[1].track is track]
    trials = {pair: matches[pair] for pair in sorted(own, key=telling)[-_TRIAL_PAIRS:]}
    for pair, rows in trials.items():  # every guess is judged on the same matches
        usable = [in_front(guess, view.pixels[rows[:, side]]) for guess in guesses for side, view in enumerate(pair)]
        trials[pair] = rows[np.all(usable, axis=0)]

    def support(guess: pycolmap.Camera) -> int:
        links = (link(pair, rows, {track: guess}, strictness=4) for pair, rows in trials.items())
        return sum(len(each.matches) for each in links if each)

    return guesses[np.argmax(in_parallel(support, guesses))]


def _guesses(track: Track) -> list[pycolmap.Camera]:
    """The likeliest first."""
    width, height = track.size

    def camera(model: str, *params: float) -> pycolmap.Camera:
        return pycolmap.Camera(model=model, width=width, height=height, params=params, has_prior_focal_length=True)

    if track.kind == "panorama":
        return [camera("EQUIRECTANGULAR", width, height)]
    if circle := track.circle:
        return [
            camera("RADIAL_FISHEYE", circle.radius / each, circle.x, circle.y, 0, 0) for each in np.radians(RIM_DEGREES)
        ]
    centre = width / 2, height / 2
    pinholes = [camera("RADIAL", each * max(track.size), *centre, 0, 0) for each in FOCALS]
    fisheyes = [
        camera("RADIAL_FISHEYE", math.hypot(*centre) / each, *centre, 0, 0) for each in np.radians(CORNER_DEGREES)
    ]
    return {"pinhole": pinholes, "fisheye": fisheyes, "auto": pinholes + fisheyes}[track.kind]
