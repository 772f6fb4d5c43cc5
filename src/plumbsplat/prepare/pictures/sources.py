"""Bringing the user's photos, masks and video frames into a capture's folders."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from PIL import Image

from plumbsplat.errors import InputError
from plumbsplat.prepare.inputs import files_under, mask_of
from plumbsplat.prepare.pictures.video import Stream, find_recordings, pick_frames
from plumbsplat.progress import Reporter

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".insp", ".png", ".tif", ".tiff", ".webp", ".bmp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".insv", ".osv", ".mkv", ".avi", ".m4v", ".webm", ".mts")
MAX_PHOTOS = 6000
SIDES = "front", "back"
_REMEDIES = {  # for what cameras write and we do not read
    **dict.fromkeys((".heic", ".heif", ".avif", ".dng", ".cr2", ".cr3", ".nef", ".arw"), "export them as JPEG"),
    ".360": "export them from GoPro Player as equirectangular MP4",
}


def gather(sources: Sequence[Path], out: Path, *, frames: int | None, report: Reporter) -> dict[str, float | None]:
    """Fill `out/images`. Gives every picture's name there, in the order taken, and its time if it is from a video."""
    found = {path: source for source in map(Path.absolute, sources) for path in _files(source, report)}
    photos = {path: source for path, source in found.items() if path.suffix.lower() in PHOTO_SUFFIXES}
    if len(photos) > MAX_PHOTOS:
        raise InputError(f"{sources[0]}: {len(photos):,} photos are over the limit of {MAX_PHOTOS:,}; give fewer")
    times: dict[str, float | None] = dict.fromkeys(_copy_photos(photos, out) if photos else ())
    videos = [path for path in found if path not in photos]
    recordings = find_recordings(videos) if videos else []
    for clip, streams in enumerate(recordings, 1):
        parent = f"clip{clip}/" if len(recordings) > 1 or times else ""
        lenses = [f"{side}/" for side in SIDES] if len(streams) == 2 else [f"cam{i}/" for i in range(len(streams))]
        _advise(streams, report)
        with report.task(f"Picking frames from {streams[0].path.name}") as advance:
            for number, time, pictures in pick_frames(streams, frames, advance):
                for lens, picture in zip(lenses if len(streams) > 1 else [""], pictures, strict=True):
                    name = f"{parent}{lens}{number:06}.jpg"
                    save_picture(picture, out / "images" / name)
                    times[name] = time if len(recordings) == 1 else None  # each recording has its own clock
    return times


def save_picture(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() in (".png", ".tif", ".tiff", ".bmp", ".webp"):
        picture.save(path, lossless=True)
    else:
        picture.save(path, "JPEG", quality=97, subsampling=0)


def mask_path(out: Path, name: str) -> Path:
    return out / "masks" / f"{name}.png"


def _pictures_folder(source: Path) -> Path:
    return source / "images" if (source / "images").is_dir() else source


def _files(source: Path, report: Reporter) -> list[Path]:
    """Photos and videos in natural order, 9 before 10, without Insta360's previews and the clips of Live Photos."""
    paths = [path for path in files_under(_pictures_folder(source)) if not path.name.startswith("LRV_")]
    paths = [source] if source.is_file() else sorted(paths, key=natural_order)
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
            f"{source}: no photos or videos there; give JPEG or PNG photos, or a video such as MP4 or INSV"
        )
    return paths


def _advise(streams: Sequence[Stream], report: Reporter) -> None:
    path = streams[0].path
    other = path.with_name(re.sub(r"_00(_\d+\.insv)$", r"_10\1", path.name, flags=re.IGNORECASE))
    if len(streams) == 1 and other != path and other.is_file():
        report.say(f"{path.name} holds one lens; give {other.name} too, for the other.")
    if streams[0].is_hdr:
        report.say(f"{path.name} is HDR, so its colours will be pale; export it as SDR to keep them.")


def natural_order(path: Path | str) -> list[str | float]:
    parts = re.split(r"(\d+(?:\.\d+)?)", str(path))
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _copy_photos(photos: Mapping[Path, Path], out: Path) -> list[str]:
    """Each is given with its source. Names are paths from the folder that holds all of those. Masks come along."""
    folders = {source: _pictures_folder(source) if source.is_dir() else source.parent for source in photos.values()}
    root = Path(os.path.commonpath([os.path.normpath(folder) for folder in folders.values()]))
    names = []
    for path, source in photos.items():
        names.append(name := Path(os.path.relpath(path, root)).as_posix())
        _copy(path, out / "images" / name)
        if mask := mask_of(path, source.parent if path == source else source):
            _copy(mask, mask_path(out, name))
    return names


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
