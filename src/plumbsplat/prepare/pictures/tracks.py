"""Sorting pictures by the lens that took them, and telling what kind of lens that is."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from statistics import mode
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
from PIL import Image

from plumbsplat.capture import Photo
from plumbsplat.capture.circle import find_circle
from plumbsplat.capture.images import find_white, image_size
from plumbsplat.errors import InputError
from plumbsplat.lidar.scans import evenly_spread
from plumbsplat.prepare.pictures.exif import read_exif
from plumbsplat.prepare.pictures.insta360 import Profile
from plumbsplat.prepare.pictures.sources import SIDES, Gathered, mask_path, save_picture
from plumbsplat.sensors import Camera, Circle, Fisheye

KINDS = "fisheye", "pinhole", "panorama"
MIN_ASPECT = 1.6  # the least width, in heights, of two circles side by side or of a panorama
_SAMPLES = 8

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Track:
    """The pictures of one lens, in the order taken. `kind` is "auto" while a pinhole and a fisheye could both fit."""

    root: Path
    names: tuple[str, ...]
    size: tuple[int, int]
    kind: str = "auto"
    circle: Circle | None = None
    body: str | None = None
    """Tracks with the same name here are lenses of one camera, so they are a rig."""
    white: float | None = None
    """The sample value that stands for white, in those of its files that have more than 8 bits a sample."""
    profile: Profile | None = None
    """The lens as the camera's maker calibrated it."""

    def shares_body(self, other: "Track") -> bool:
        """Tell whether the two lenses are known to be in one camera."""
        return self.body is not None and self.body == other.body

    def photo(self, name: str, side: int | None = None) -> Photo:
        """Open a picture with a rough fisheye lens and no pose, resized so that its longer side is `side` pixels."""
        (width, height), mask = self.size, mask_path(self.root, name)
        focal = min(width, height) / 2 / math.radians(100)
        lens = Fisheye(width=width, height=height, fx=focal, fy=focal, cx=width / 2, cy=height / 2, circle=self.circle)
        camera = Camera(name, lens.with_longer_side(side or max(self.size)), np.eye(4))
        return Photo(camera, self.root / "images" / name, mask if mask.exists() else None, 0, white=self.white)

    def samples(self, count: int, side: int | None = None) -> list[Photo]:
        """Return up to `count` photos, spread evenly over the track."""
        return [self.photo(name, side) for name in spread(self.names, count)]

    def among(self, photos: Sequence[Photo]) -> list[Photo]:
        """Pick this track's own from some posed photos, in its order and with its image circle."""
        named = {photo.camera.name: photo for photo in photos}
        own = [named[name] for name in self.names if name in named]
        return [photo.through(replace(photo.camera.lens, circle=self.circle)) for photo in own]


def folder_of(photos: Sequence[Photo]) -> str:
    """Return the folder of one camera's photos, for a message."""
    return f"{PurePosixPath('images', photos[0].camera.name).parent}/"


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """Return up to `count` of the items, evenly spaced from first to last."""
    return [items[pick] for pick in evenly_spread(len(items), most=count)]


def find_tracks(root: Path, gathered: Gathered, kind: str) -> list[Track]:
    """Make one track for each folder, picture size and lens in the EXIF.

    Pictures that hold two image circles are cut in two, on disk and in `gathered.times`.
    """
    times = gathered.times
    groups: dict[tuple[PurePosixPath, tuple[int, int], Hashable], dict[str, int]] = defaultdict(dict)
    for name in times:
        size, exif = image_size(root / "images" / name), read_exif(root / "images" / name)
        groups[PurePosixPath(name).parent, size, exif.lens][name] = exif.degrees
    tracks: list[Track] = []
    for (folder, size, _), rotations in groups.items():
        white = find_white(root / "images" / name for name in rotations)
        profile = trailer.profile if (trailer := gathered.trailers.get(folder)) else None
        track = Track(
            root, tuple(rotations), size, kind, body=gathered.bodies.get(folder), white=white, profile=profile
        )
        track = _rotated(track, mode(rotations.values()))
        if kind in ("auto", "fisheye") and _has_two_circles(track):
            halves = _cut(track, track.names, root)
            for name, *parts in zip(track.names, *(half.names for half in halves), strict=True):
                times.update(dict.fromkeys(parts, times.pop(name)))
                remove_picture(root, name)
            tracks += map(_classified, halves)
        else:
            tracks.append(_classified(track))
    return tracks


def remove_picture(root: Path, name: str) -> None:
    (root / "images" / name).unlink()
    mask_path(root, name).unlink(missing_ok=True)


def _rotated(track: Track, degrees: int) -> Track:
    """Rotate all of a track's pictures on disk by one angle, so that they keep one lens.

    A mask that was painted on the upright photo is left as it is.
    """
    turned = replace(track, size=(track.size[1], track.size[0])) if degrees % 180 else track
    for photo in map(track.photo, track.names):
        mask = photo.mask_path
        mask_turns = mask is not None and _has_shape(mask, track.size)
        if mask and not mask_turns and not _has_shape(mask, turned.size):
            raise InputError(f"{photo.path}: its mask is of another shape; undo the mask's crop or rotation")
        if degrees:
            rgb, usable = photo.read()
            save_picture(Image.fromarray(np.rot90(rgb, degrees // 90)), photo.path)
            if mask and mask_turns:
                save_picture(Image.fromarray(np.rot90(usable, degrees // 90)), mask)
    return turned


def _has_shape(path: Path, size: tuple[int, int]) -> bool:
    width, height = image_size(path)
    return abs(width * size[1] - height * size[0]) <= sum(size)


def _classified(track: Track) -> Track:
    """Recognise a fisheye by its image circle, and a panorama by its matching edges."""
    if track.kind in ("auto", "fisheye") and (circle := find_circle(track.samples(2 * _SAMPLES))):
        return replace(track, kind="fisheye", circle=circle)
    return replace(track, kind="panorama") if track.kind == "auto" and _wraps_round(track) else track


def _has_two_circles(track: Track) -> bool:
    if max(track.size) < MIN_ASPECT * min(track.size):
        return False
    with TemporaryDirectory() as scratch:
        halves = _cut(track, spread(track.names, _SAMPLES), Path(scratch))
        return all(find_circle(half.samples(_SAMPLES)) for half in halves)


def _cut(track: Track, names: Sequence[str], root: Path) -> list[Track]:
    """Halve pictures and their masks across the longer side, and write them under `root` in a folder for each half."""
    width, height = track.size
    size = (width // 2, height) if width > height else (width, height // 2)
    regions = np.s_[: size[1], : size[0]], np.s_[-size[1] :, -size[0] :]
    paths = [PurePosixPath(name) for name in names]
    body = track.body or track.names[0]
    halves = [
        Track(root, names, size, track.kind, body=body, profile=track.profile)
        for names in (tuple(str(path.parent / side / path.name) for path in paths) for side in SIDES)
    ]
    for name, *parts in zip(names, *(half.names for half in halves), strict=True):
        rgb, usable = track.photo(name).read()
        for part, region in zip(parts, regions, strict=True):
            save_picture(Image.fromarray(rgb[region]), root / "images" / part)
            if not usable.all():
                save_picture(Image.fromarray(usable[region]), mask_path(root, part))
    return halves


def _wraps_round(track: Track) -> bool:
    """Tell whether the right edge continues into the left one, as closely as neighbouring columns do."""
    if track.size[0] < MIN_ASPECT * track.size[1]:
        return False
    photos = track.samples(_SAMPLES, min(256, track.size[0]))
    rgb = np.concatenate([photo.read()[0] for photo in photos]).astype(np.float32)
    seam, apart = (np.abs(rgb[:, -1] - rgb[:, column]).mean() for column in (0, rgb.shape[1] // 2))
    beside = np.abs(rgb[:, [0, -1]] - rgb[:, [1, -2]]).mean()
    return bool(seam < 2 * beside < apart)
