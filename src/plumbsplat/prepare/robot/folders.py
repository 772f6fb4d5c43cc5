"""Folders, and zip archives, of images and scans that are named by their time."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.lidar.formats import READERS, Cloud, read_parts
from plumbsplat.lidar.times import file_time
from plumbsplat.prepare.inputs import files_under, is_shown, mask_of
from plumbsplat.prepare.robot.recording import Kind, Message, Picture, Stream

_IMAGES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm")
_KINDS: dict[str, Kind] = {**dict.fromkeys(_IMAGES, "image"), **dict.fromkeys(READERS, "cloud")}
_MOST_UNZIPPED = 500_000_000  # bytes in one file


def timed_kind(path: Path) -> Kind | None:
    return _KINDS.get(path.suffix.lower()) if file_time(path) is not None else None


def _is_numbered(path: Path) -> bool:
    """Whether its name is a whole number that is too small to be a date's seconds."""
    return bool(re.fullmatch(r"\D*0*\d{1,8}", path.stem))


class Folder:
    """Each folder under `root` that holds such files is a stream, named by its path from the root's own name on."""

    def __init__(self, root: Path, stack: ExitStack) -> None:
        self._root = root
        self._zipped: dict[Path, tuple[zipfile.ZipFile, zipfile.ZipInfo]] = {}
        paths = list(files_under(root)) if root.is_dir() else [root]
        for path in paths:
            if path.suffix.lower() == ".zip" and not path.with_suffix("").is_dir():
                with _unzipping(path):
                    archive = stack.enter_context(zipfile.ZipFile(path))
                for member in archive.infolist():
                    parts = [part for part in member.filename.replace("\\", "/").split("/") if part]
                    if all(map(is_shown, parts)):
                        self._zipped[path.joinpath(*parts)] = archive, member
        self._files: dict[Stream, list[Path]] = defaultdict(list)
        for path in (*paths, *self._zipped):
            if kind := timed_kind(path):
                name = Path(root.resolve().name, *path.relative_to(root).parts[:-1]).as_posix()
                self._files[Stream(name, kind)].append(path)
        self.counts = {stream: len(files) for stream, files in self._files.items()}
        self.numbered = {stream for stream, files in self._files.items() if all(map(_is_numbered, files))}

    def messages(self, streams: Collection[Stream]) -> Iterator[Message]:
        for stream in streams:
            load = self._picture if stream.kind == "image" else self._cloud
            for time, path in sorted((file_time(path) or 0.0, path) for path in self._files[stream]):
                yield Message(stream, time, "", partial(load, path))

    def _picture(self, path: Path) -> Picture:
        with self._on_disk(path) as file:
            return Picture(file.read_bytes(), path.suffix.lower(), mask_of(path, self._root))

    def _cloud(self, path: Path) -> Cloud:
        with self._on_disk(path) as file:
            parts = list(read_parts(file))
        times = [part.times for part in parts if part.times is not None]
        points = np.concatenate([np.empty((0, 3)), *(part.points for part in parts)])
        return Cloud(points, np.concatenate(times) if times else None)

    @contextmanager
    def _on_disk(self, path: Path) -> Iterator[Path]:
        if path not in self._zipped:
            yield path
            return
        archive, member = self._zipped[path]
        if member.file_size > _MOST_UNZIPPED:
            raise InputError(f"{path}: it is over {_MOST_UNZIPPED // 10**6} MB; unzip the archive first")
        with tempfile.TemporaryDirectory() as folder:
            with _unzipping(path), archive.open(member) as packed, Path(folder, path.name).open("wb") as file:
                shutil.copyfileobj(packed, file)
            yield Path(folder, path.name)


@contextmanager
def _unzipping(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{path}: cut short or not a plain zip archive ({error}); copy it again") from error
