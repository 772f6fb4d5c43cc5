"""Two-view geometry: the relative poses of pairs of pictures, and the first guess at each lens."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pycolmap
from scipy import optimize
from scipy.spatial.transform import Rotation

from plumbsplat.prepare.pictures.features import Pair, in_parallel, pixel_error
from plumbsplat.prepare.pictures.tracks import Track, spread

MIN_MATCHES = 20
MAX_ANGLE = math.radians(86)  # COLMAP's fisheyes see nothing at 90° or more, and the lens has yet to be refined
RIM_DEGREES = 100, 90, 80, 110, 70  # guesses at the angle of an image circle, were the lens equidistant
CORNER_DEGREES = 90, 75, 60  # and at that of a fisheye's corner, without a circle
FOCALS = 0.85, 0.65, 1.1, 0.5, 1.5, 0.38  # and at a pinhole's focal length, in longer sides
_TRIAL_PAIRS = 12
_STATED_LEAD = 1.05  # by which a guess must beat the maker's calibration, since counts of inliers vary by chance

Lenses = Mapping[Track, pycolmap.Camera]


@dataclass(frozen=True, eq=False)
class TwoViewLink:
    """An edge of the view graph: a relative pose, and the matches (M, 2) of feature indices that agree with it."""

    matches: np.ndarray
    second_from_first: pycolmap.Rigid3d

    @property
    def rotation(self) -> Rotation:
        return Rotation.from_quat(self.second_from_first.rotation.quat)


def verify_pair(pair: Pair, matches: np.ndarray, lenses: Lenses, *, strictness: float = 1) -> TwoViewLink | None:
    """Estimate a relative pose from matches (M, 2) by RANSAC, or return None if too few of them agree.

    `strictness` divides the error in pixels that an inlier may have.
    """
    cameras = [lenses[view.track] for view in pair]
    for side, view in enumerate(pair):
        matches = matches[in_front(cameras[side], view.pixels[matches[:, side]])]
    if len(matches) < MIN_MATCHES:
        return None
    error = max(pixel_error(view.track) for view in pair) / strictness
    options = pycolmap.RANSACOptions(
        max_error=error, min_inlier_ratio=0.25, confidence=0.999, min_num_trials=30, max_num_trials=500, random_seed=0
    )
    first, second = (view.pixels[rows] for view, rows in zip(pair, matches.T, strict=True))
    found = pycolmap.estimate_relative_pose(cameras[0], first, cameras[1], second, options)
    if found is None or found["num_inliers"] < max(MIN_MATCHES, options.min_inlier_ratio * len(matches)):
        return None
    return TwoViewLink(matches[found["inlier_mask"]], found["cam2_from_cam1"])


def in_front(camera: pycolmap.Camera, pixels: np.ndarray) -> np.ndarray:
    """Tell (N,) which pixels (N, 2) COLMAP can use. Past 90°, its fisheye models silently give wrong rays."""
    if not camera.is_perspective_fisheye():
        return np.ones(len(pixels), bool)
    focal, cx, cy, k1, k2 = camera.params
    return np.hypot(*(pixels - (cx, cy)).T) < focal * (MAX_ANGLE + k1 * MAX_ANGLE**3 + k2 * MAX_ANGLE**5)


def guess_lens(track: Track, matches: Mapping[Pair, np.ndarray]) -> pycolmap.Camera:
    """Choose, of the lenses that the track might have, the one under which most of its matches fit closely."""
    guesses = _guesses(track)

    def informativeness(pair: Pair) -> float:
        """Score a pair by how many matches it has and how far they moved."""
        first, second = (view.pixels[rows] for view, rows in zip(pair, matches[pair].T, strict=True))
        return float(np.linalg.norm(first - second, axis=1).clip(max=max(track.size) / 8).sum())

    own = [pair for pair in matches if pair[0].track is pair[1].track is track]
    trials = {pair: matches[pair] for pair in sorted(own, key=informativeness)[-_TRIAL_PAIRS:]}
    for pair, rows in trials.items():  # every guess is judged on the same matches
        usable = [in_front(guess, view.pixels[rows[:, side]]) for guess in guesses for side, view in enumerate(pair)]
        trials[pair] = rows[np.all(usable, axis=0)]

    def support(guess: pycolmap.Camera) -> int:
        links = (verify_pair(pair, rows, {track: guess}, strictness=4) for pair, rows in trials.items())
        return sum(len(each.matches) for each in links if each)

    supports = np.array(in_parallel(support, guesses), float)
    if track.profile and track.kind != "pinhole":
        supports[0] *= _STATED_LEAD
    return guesses[supports.argmax()]


def is_pure_rotation(track: Track, lens: pycolmap.Camera, links: Mapping[Pair, TwoViewLink]) -> bool:
    """Tell whether rotations alone explain the track's matches, under some lens like this one.

    A mapper that is given such pictures distorts the lens, and invents a path to suit it.
    """
    own = spread([pair for pair in links if pair[0].track is pair[1].track is track], 4 * _TRIAL_PAIRS)
    pixels = [[view.pixels[rows] for view, rows in zip(pair, links[pair].matches.T, strict=True)] for pair in own]
    pixels = [[each[:: 1 + len(each) // 50] for each in two] for two in pixels]
    camera, start = copy.copy(lens), np.array(lens.params)

    def misfits(change: np.ndarray) -> np.ndarray:
        """Return the residuals in pixels, with the focal length, principal point and distortion changed."""
        if not lens.is_spherical():
            camera.params = start + change * [*[start[0]] * 3, 1, 1]
        rays = [[np.nan_to_num(camera.cam_ray_from_img(each), nan=1) for each in two] for two in pixels]
        angles = np.concatenate([Rotation.align_vectors(a, b)[0].apply(b) - a for a, b in rays])
        return angles.ravel() * (camera.width / math.tau if lens.is_spherical() else camera.params[0])

    if not own:
        return False
    fit = optimize.least_squares(misfits, np.zeros(5), bounds=(-0.5, 0.5), loss="soft_l1", max_nfev=10)
    return bool(np.quantile(np.linalg.norm(fit.fun.reshape(-1, 3), axis=1), 0.9) < pixel_error(track) / 2)


def _guesses(track: Track) -> list[pycolmap.Camera]:
    """List the lenses that the track might have, the likeliest first."""
    width, height = track.size

    def camera(model: str, *params: float) -> pycolmap.Camera:
        return pycolmap.Camera(model=model, width=width, height=height, params=params, has_prior_focal_length=True)

    if track.kind == "panorama":
        return [camera("EQUIRECTANGULAR", width, height)]
    centre = (track.circle.x, track.circle.y) if track.circle else (width / 2, height / 2)
    stated = []
    if profile := track.profile:
        stated = [camera("RADIAL_FISHEYE", profile.focal * max(track.size), *centre, profile.k1, profile.k2)]
    if circle := track.circle:
        return stated + [
            camera("RADIAL_FISHEYE", circle.radius / each, *centre, 0, 0) for each in np.radians(RIM_DEGREES)
        ]
    pinholes = [camera("RADIAL", each * max(track.size), *centre, 0, 0) for each in FOCALS]
    fisheyes = [
        camera("RADIAL_FISHEYE", math.hypot(*centre) / each, *centre, 0, 0) for each in np.radians(CORNER_DEGREES)
    ]
    return {"pinhole": pinholes, "fisheye": stated + fisheyes, "auto": stated + pinholes + fisheyes}[track.kind]
