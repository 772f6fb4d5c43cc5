"""PSNR and SSIM of renders against photos, whole and by angle off axis."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from plumbsplat.capture import Photo, load_capture
from plumbsplat.capture.photo import stored_size
from plumbsplat.errors import InputError
from plumbsplat.scene import Scene
from plumbsplat.sensors import Lens

BANDS = {"": (0, math.inf), "_0_60": (0, 60), "_60_80": (60, 80), "_80_90": (80, 90), "_past_90": (90, math.inf)}
"""The suffix of a score's name, and the degrees off axis that it covers."""
_WINDOW, _SIGMA = 11, 1.5  # pixels, as in the SSIM paper
_C1, _C2 = 0.01**2, 0.03**2


def withheld_photos(scene: Scene, capture: str | Path | None = None) -> list[Photo]:
    """Load the photos of a scene's withheld views, from the capture that it was trained on or another one."""
    if capture is None:
        capture = scene.metrics.get("capture")
        if not (capture and Path(capture).is_dir()):
            where = f"is no longer at {capture}" if capture else "is not recorded"
            raise InputError(f"the run's capture {where}; give its folder with --capture")
    photos = {photo.camera.name: photo for photo in load_capture(capture).photos}
    if absent := [name for name in scene.views.withheld if name not in photos]:
        raise InputError(f"{capture} has no photo {absent[0]}; give --capture the folder that the run was trained on")
    return [photos[name] for name in scene.views.withheld]


def score_pictures(scene: Scene, photos: Sequence[Photo]) -> dict[str, float]:
    """Average `score_picture` over these photos, each rendered by the scene's own camera of that name."""
    cameras, rows = {camera.name: camera for camera in scene.cameras}, defaultdict(list)
    for photo in photos:
        if (camera := cameras.get(photo.camera.name)) is None:
            raise InputError(f"the scene has no camera named {photo.camera.name}; give the photos of its own capture")
        stored_size(photo.path, camera.lens)
        scores = score_picture(scene.colours(camera), *photo.through(camera.lens).read(), camera.lens)
        for name, score in scores.items():
            rows[name].append(score)
    return {name: round(float(np.mean(scores)), 4) for name, scores in rows.items()}


def score_picture(render: np.ndarray, photo: np.ndarray, usable: np.ndarray, lens: Lens) -> dict[str, float]:
    """Compute `psnr`, `psnr_fitted` and `ssim` in each of the `BANDS` that has valid, `usable` (H, W) pixels.

    Pictures are (H, W, 3), in uint8 or from 0 to 1, and are compared at 8 bits. `psnr_fitted` first fits one gain to
    the whole render. SSIM is over the 11×11 windows that lie wholly on scored pixels.
    """
    render, photo, degrees = _at_8_bits(render), _at_8_bits(photo), _degrees(lens)
    scored = usable & np.isfinite(degrees)
    whole = ndimage.minimum_filter(scored, _WINDOW, mode="constant")[scored]
    similarity = _ssim(render, photo)[scored]
    render, photo, degrees = render[scored], photo[scored], degrees[scored]
    gain = float(np.sum(render * photo, dtype=float) / max(np.sum(render * render, dtype=float), 1e-9))
    errors = {"psnr": (render - photo) ** 2, "psnr_fitted": ((gain * render).clip(0, 1) - photo) ** 2}
    scores = {}
    for band, (low, high) in BANDS.items():
        inside = (degrees >= low) & (degrees < high)
        if not inside.any():
            continue
        for name, error in errors.items():
            scores[name + band] = -10 * math.log10(error[inside].mean(dtype=float) + 1e-10)
        if (inside & whole).any():
            scores["ssim" + band] = float(similarity[inside & whole].mean(dtype=float))
    return scores


def _at_8_bits(picture: np.ndarray) -> np.ndarray:
    levels = picture if picture.dtype == np.uint8 else np.floor(255 * picture.clip(0, 1) + 0.5)
    return levels.astype(np.float32) / 255


@lru_cache(maxsize=8)
def _degrees(lens: Lens) -> np.ndarray:
    """Return each pixel's angle off axis (H, W), or NaN where it is not valid."""
    directions, valid = lens.rays()
    return np.where(valid, np.degrees(np.arccos(directions[..., 2].clip(-1, 1))), np.nan)


def _ssim(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute the SSIM (H, W, 3) of the Gaussian window about each pixel, in each channel."""
    mean_a, mean_b, squares, product = (
        ndimage.gaussian_filter(values, _SIGMA, radius=_WINDOW // 2, axes=(0, 1))
        for values in (a, b, a * a + b * b, a * b)
    )
    cross, own = mean_a * mean_b, mean_a**2 + mean_b**2
    luminance = (2 * cross + _C1) / (own + _C1)
    structure = (2 * (product - cross) + _C2) / (squares - own + _C2)
    return luminance * structure
