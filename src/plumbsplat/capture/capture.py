"""A capture folder: photos, their COLMAP model, and optionally masks and `capture.json`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.capture.checks import Units, json_document, read_units, read_up
from plumbsplat.capture.circle import find_circle
from plumbsplat.capture.colmap import read_model
from plumbsplat.capture.photo import Photo, stored_size
from plumbsplat.capture.rig import number_frames
from plumbsplat.capture.timing import photo_times, read_readout
from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera, Lens

MAX_FOLD_NOTES = 4  # a model may have a lens for every photo


@dataclass(frozen=True, eq=False)
class Capture:
    """Photos in name order, sparse points (N, 3) in float64, and `notes` that the user should see.

    Lenses get their image circles in `split`, which knows the photos that may be looked at.
    """

    path: Path
    photos: tuple[Photo, ...]
    points: np.ndarray
    notes: tuple[str, ...] = ()
    units: Units = "unknown"
    up: np.ndarray | None = None
    readout: float = 0.0
    """Seconds from a photo's first row to its last. Unless it is zero, every photo has a time."""
    downscale: int = 1
    _splits: dict = field(default_factory=dict, init=False, repr=False)

    def split(self, hold_out: int | None) -> tuple["Capture", tuple[Camera, ...]]:
        """The capture to train on, and the cameras withheld from it: every `hold_out`-th, starting with the first.

        The lenses of both carry the image circles that the training photos show.
        """
        if hold_out not in self._splits:
            self._splits[hold_out] = self._split(hold_out)
        return self._splits[hold_out]

    def _split(self, hold_out: int | None) -> tuple["Capture", tuple[Camera, ...]]:
        if hold_out is not None and (hold_out < 2 or len(self.photos) < 2):
            raise InputError(f"--hold-out {hold_out} leaves no photo to train on; give 2 or more, or leave it out")
        withheld = self.photos[::hold_out] if hold_out else ()
        training = [photo for index, photo in enumerate(self.photos) if not hold_out or index % hold_out]
        lenses = _with_circles(training)

        def circled(camera: Camera) -> Camera:
            return replace(camera, lens=lenses.get(camera.lens, camera.lens))

        photos = tuple(replace(photo, camera=circled(photo.camera)) for photo in training)
        notes = tuple(dict.fromkeys([*self.notes, *_fold_notes(photos)]))
        return replace(self, photos=photos, notes=notes), tuple(circled(photo.camera) for photo in withheld)


def load_capture(path: str | Path, *, downscale: int = 1) -> Capture:
    """Read a capture's model and check its images' headers. Photos will be read `downscale` times smaller."""
    path = Path(path)
    if downscale < 1:
        raise InputError(f"--downscale {downscale} is not a factor to shrink by; give 1 or more")
    model = read_model(path)
    if not (path / "images").is_dir():
        raise InputError(f"{path / 'images'}: no such folder; put the photos there, under their names in the model")
    frames = number_frames(model.cameras, model.frames)
    photos = tuple(_photo(path, camera, frame, downscale) for camera, frame in zip(model.cameras, frames, strict=True))
    capture = Capture(path, photos, model.points, _mask_notes(path / "masks", photos), downscale=downscale)
    if not (path / "capture.json").exists():
        return _described(capture, {})
    with json_document(path / "capture.json") as document:
        return _described(capture, document)


def _described(capture: Capture, document: dict[str, Any]) -> Capture:
    times = photo_times(document, [photo.camera.name for photo in capture.photos])
    return replace(
        capture,
        photos=tuple(replace(photo, time=time) for photo, time in zip(capture.photos, times, strict=True)),
        units=read_units(document),
        up=read_up(document),
        readout=read_readout(document, timed=None not in times),
    )


def _photo(root: Path, camera: Camera, frame: int, downscale: int) -> Photo:
    path = root / "images" / camera.name
    masks = root / "masks" / f"{camera.name}.png", (root / "masks" / camera.name).with_suffix(".png")
    mask_path = next((mask for mask in masks if mask.is_file()), None)
    if mask_path is not None:
        stored_size(mask_path, camera.lens)
    width, height = (max(1, round(side / downscale)) for side in stored_size(path, camera.lens))
    return Photo(replace(camera, lens=camera.lens.resized(width, height)), path, mask_path, frame)


def _by_lens(photos: Sequence[Photo]) -> dict[Lens, list[Photo]]:
    groups = defaultdict(list)
    for photo in photos:
        groups[photo.camera.lens].append(photo)
    return groups


def _with_circles(photos: Sequence[Photo]) -> dict[Lens, Lens]:
    return {lens: replace(lens, circle=find_circle(own)) for lens, own in _by_lens(photos).items() if lens.has_rim}


def _fold_notes(photos: Sequence[Photo]) -> list[str]:
    notes = [
        f"The calibration of the lens that took {own[0].camera.name} folds inside the image: "
        f"it is usable to {lens.usable_degrees:.1f}° off axis, and pixels past that are ignored."
        for lens, own in _by_lens(photos).items()
        if lens.folds_in_image
    ]
    if len(notes) > MAX_FOLD_NOTES:
        return [notes[0], f"So do the calibrations of {len(notes) - 1} other lenses."]
    return notes


def _mask_notes(folder: Path, photos: Sequence[Photo]) -> tuple[str, ...]:
    bare = [photo.camera.name for photo in photos if photo.mask_path is None]
    if not bare or not folder.is_dir():
        return ()
    return (f"{len(bare)} of {len(photos)} photos have no mask and are used whole: {folder / bare[0]}.png is absent.",)
