"""Bringing the user's photos, masks and video frames into a capture's folders."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from PIL import Image

from plumbsplat.capture.images import HEIF_SUFFIXES, IMAGE_SUFFIXES, image_size, open_image
from plumbsplat.errors import InputError
from plumbsplat.prepare.inputs import files_under, mask_of
from plumbsplat.prepare.pictures.exif import as_the_sensor_saw_it
from plumbsplat.prepare.pictures.insta360 import Trailer, read_trailer
from plumbsplat.prepare.pictures.pairing import back_lens_name, find_clips
from plumbsplat.prepare.pictures.video import VideoStream, display_turns, pick_frames, read_streams
from plumbsplat.progress import Reporter

PHOTO_SUFFIXES = IMAGE_SUFFIXES
VIDEO_SUFFIXES = (".mp4", ".mov", ".insv", ".osv", ".mkv", ".avi", ".m4v", ".webm", ".mts")
MAX_PHOTOS = 6000
SIDES = "front", "back"
_REMEDIES = {  # for what cameras write and we do not read
    **dict.fromkeys((".avif", ".dng", ".cr2", ".cr3", ".nef", ".arw"), "export them as JPEG"),
    ".360": "export them from GoPro Player as equirectangular MP4",
}


@dataclass
class Gathered:
    """The pictures in a capture's `images/` folder."""

    times: dict[str, float | None]
    """Every picture's name, in the order taken, and its time in seconds if it is from the only video."""
    bodies: dict[PurePosixPath, str] = field(default_factory=dict)
    """For each folder that holds one lens of a camera with several, a name for that camera."""
    trailers: dict[PurePosixPath, Trailer] = field(default_factory=dict)
    """For each folder of an Insta360's frames, what the camera said of them."""


def gather(sources: Sequence[Path], out: Path, *, frames: int | None, report: Reporter) -> Gathered:
    """Fill `out/images` with the photos of the sources, and with at most `frames` frames of each video."""
    found = {path: source for source in map(Path.absolute, sources) for path in _files(source, report)}
    photos = {path: source for path, source in found.items() if path.suffix.lower() in PHOTO_SUFFIXES}
    if len(photos) > MAX_PHOTOS:
        raise InputError(f"{sources[0]}: {len(photos):,} photos are over the limit of {MAX_PHOTOS:,}; give fewer")
    gathered = Gathered(dict.fromkeys(_copy_photos(photos, out) if photos else ()))
    clips = find_clips([read_streams(path) for path in found if path not in photos])
    for clip_number, clip in enumerate(clips, 1):
        parent = PurePosixPath(f"clip{clip_number}" if len(clips) > 1 or photos else "")
        folders = [parent / name for name in _lens_folders(len(clip.streams))]
        if clip.is_one_camera and len(folders) > 1:
            gathered.bodies |= dict.fromkeys(folders, f"clip{clip_number}")
        _advise(clip.streams, report)
        with report.task(f"Picking frames from {clip.streams[0].path.name}") as advance:
            for number, time, pictures in pick_frames(clip.streams, frames, advance):
                for folder, picture in zip(folders, pictures, strict=True):
                    name = str(folder / f"{number:06}.jpg")
                    save_picture(picture, out / "images" / name)
                    gathered.times[name] = time if len(clips) == 1 else None  # each clip has its own clock
        if clip.is_one_camera and (trailer := _trailer(clip.streams, report)):
            gathered.trailers |= dict.fromkeys(folders, trailer)
    return gathered


def _trailer(streams: Sequence[VideoStream], report: Reporter) -> Trailer | None:
    """Return the trailer of one camera's files, with the readout that holds for the pictures as they are displayed."""
    for path in dict.fromkeys(stream.path for stream in streams):
        try:
            trailer = read_trailer(path)
        except ValueError as error:
            report.say(f"{path.name}: the camera's own data at its end is not used, since {error}.")
            continue
        if trailer:
            turns = {display_turns(stream) for stream in streams}
            direction = 1 if turns == {0} else -1 if turns == {2} else 0  # a readout across the columns is not modelled
            return replace(trailer, readout=direction * trailer.readout)
    return None


def _lens_folders(lenses: int) -> Sequence[str]:
    return {1: [""], 2: SIDES}.get(lenses, [f"cam{index}" for index in range(lenses)])


def save_picture(picture: Image.Image, path: Path, **metadata: Any) -> None:
    """Save a picture without loss if its suffix names a format that can, and otherwise as a fine JPEG."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() in (".jpg", ".jpeg", ".insp"):
        picture.save(path, "JPEG", quality=97, subsampling=0, **metadata)
    else:
        picture.save(path, lossless=True, **metadata)


def mask_path(out: Path, name: str) -> Path:
    return out / "masks" / f"{name}.png"


def _pictures_folder(source: Path) -> Path:
    return source / "images" if (source / "images").is_dir() else source


def _files(source: Path, report: Reporter) -> list[Path]:
    """List photos and videos in natural order, without Insta360's previews and the clips of Live Photos."""
    paths = [path for path in files_under(_pictures_folder(source)) if not path.name.startswith("LRV_")]
    paths = [source] if source.is_file() else sorted(paths, key=natural_order)
    jpegs = {path.with_suffix("") for path in paths if path.suffix.lower() in (".jpg", ".jpeg")}
    paths = [path for path in paths if not (path.suffix.lower() in HEIF_SUFFIXES and path.with_suffix("") in jpegs)]
    photos = {path.with_suffix("") for path in paths if path.suffix.lower() in PHOTO_SUFFIXES}
    unread = [path for path in paths if path.suffix.lower() in _REMEDIES and path.with_suffix("") not in photos]
    live = {path for path in (*photos, *(path.with_suffix("") for path in unread)) if path.name.startswith("IMG_")}
    clips = {path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES and path.with_suffix("") in live}
    paths = [path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES and path not in clips]
    if unread:
        cause = f"{unread[0].suffix} files are not read; {_REMEDIES[unread[0].suffix.lower()]}"
        if not paths:
            raise InputError(f"{source}: {cause}")
        report.say(f"Left out {len(unread)}, such as {unread[0].name}: {cause}.")
    if not paths:
        raise InputError(
            f"{source}: no photos or videos there; give JPEG, HEIC or PNG photos, or a video such as MP4 or INSV"
        )
    return paths


def _advise(streams: Sequence[VideoStream], report: Reporter) -> None:
    path = streams[0].path
    back = back_lens_name(path)
    if len(streams) == 1 and back and path.with_name(back).is_file():
        report.say(f"{path.name} holds one lens; give {back} too, for the other.")
    if streams[0].is_hdr:
        report.say(f"{path.name} is HDR, so its colours will be pale; export it as SDR to keep them.")


def natural_order(path: Path | str) -> list[str | float]:
    """Return a sort key that puts 9 before 10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", str(path))
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _copy_photos(photos: Mapping[Path, Path], out: Path) -> list[str]:
    """Copy photos and their masks into the capture `out`, and return their names there.

    `photos` gives each one's source. A name is the path from the folder that holds all the sources.
    """
    folders = {source: _pictures_folder(source) if source.is_dir() else source.parent for source in photos.values()}
    root = Path(os.path.commonpath([os.path.normpath(folder) for folder in folders.values()]))
    names = []
    for path, source in photos.items():
        name = PurePosixPath(Path(os.path.relpath(path, root)).as_posix())
        if name.suffix.lower() in HEIF_SUFFIXES:  # COLMAP, and most other tools that read a capture, cannot open it
            name = name.with_suffix(".jpg")
            image_size(path)  # refuses one that is too large to decode
            with open_image(path) as image:
                picture, exif = as_the_sensor_saw_it(image)
            save_picture(picture, out / "images" / name, exif=exif, icc_profile=picture.info.get("icc_profile"))
        else:
            _copy(path, out / "images" / name)
        names.append(str(name))
        if mask := mask_of(path, source.parent if path == source else source):
            _copy(mask, mask_path(out, str(name)))
    return names


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
