"""Bringing the user's photos, masks and video frames into a capture's folders."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from plumbsplat.errors import InputError
from plumbsplat.prepare.pictures.video import find_recordings, pick_frames
from plumbsplat.progress import Reporter

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".insp", ".png", ".tif", ".tiff", ".webp", ".bmp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".insv", ".osv", ".mkv", ".avi", ".m4v", ".webm", ".mts")
MAX_PHOTOS = 6000
SIDES = "front", "back"


def gather(sources: Sequence[Path], out: Path, *, frames: int | None, report: Reporter) -> dict[str, float | None]:
    """Fill `out/images`. Gives every picture's name there, in the order taken, and its time if it is from a video."""
    for source in sources:
        if not _files(source, PHOTO_SUFFIXES + VIDEO_SUFFIXES):
            cause = "no photos or videos there" if source.exists() else "no such file or folder"
            raise InputError(f"{source}: {cause}; give JPEG or PNG photos, or a video such as MP4 or INSV")
    sources = list(dict.fromkeys(source.absolute() for source in sources))
    times: dict[str, float | None] = dict.fromkeys(_copy_photos(sources, out))
    videos = [path for source in sources for path in _files(source, VIDEO_SUFFIXES)]
    recordings = find_recordings(videos) if videos else []
    for clip, streams in enumerate(recordings, 1):
        parent = f"clip{clip}/" if len(recordings) > 1 or times else ""
        lenses = [f"{side}/" for side in SIDES] if len(streams) == 2 else [f"cam{i}/" for i in range(len(streams))]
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


def _files(source: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """In natural order, 9 before 10, without masks, hidden files and Insta360's previews."""
    root = _pictures_folder(source)
    found = [source] if source.is_file() else []
    for folder, folders, files in os.walk(root, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in ("masks", "__MACOSX")]
        found += [Path(folder, name) for name in files if not name.startswith((".", "LRV_"))]
    return sorted((path for path in found if path.suffix.lower() in suffixes), key=natural_order)


def natural_order(path: Path | str) -> list[str | float]:
    parts = re.split(r"(\d+(?:\.\d+)?)", str(path))
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _copy_photos(sources: Sequence[Path], out: Path) -> list[str]:
    """Names are paths from the folder that holds all the sources. A source's `masks/` come along."""
    photos = {path: source for source in sources for path in _files(source, PHOTO_SUFFIXES)}
    if len(photos) > MAX_PHOTOS:
        raise InputError(f"{sources[0]}: {len(photos):,} photos are over the limit of {MAX_PHOTOS:,}; give fewer")
    if not photos:
        return []
    folders = {source: _pictures_folder(source) if source.is_dir() else source.parent for source in photos.values()}
    root = Path(os.path.commonpath([os.path.normpath(folder) for folder in folders.values()]))
    names = []
    for path, source in photos.items():
        names.append(name := Path(os.path.relpath(path, root)).as_posix())
        _copy(path, out / "images" / name)
        twin = source / "masks" / path.relative_to(folders[source])
        if mask := next(filter(Path.is_file, (Path(f"{twin}.png"), twin.with_suffix(".png"))), None):
            _copy(mask, mask_path(out, name))
    return names


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
