"""Putting a capture in its folder whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from plumbsplat.errors import InputError
from plumbsplat.files import PARTIAL

MODELS = ("sparse", "cameras.json")
PARTS = ("images", "masks", "lidar", "points.ply", "capture.json", *MODELS)


@contextmanager
def staged(out: Path, inputs: Sequence[Path], *, overwrite: bool) -> Iterator[Path]:
    """An empty folder to write a capture in. Only once that is done does it replace the one in `out`."""
    _check(out, inputs, overwrite=overwrite)
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        work = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=out))
    except OSError as error:
        raise InputError(f"{out}: cannot write there ({error.strerror}); choose another folder") from error
    try:
        (work / "new").mkdir()
        yield work / "new"
        _swap(work, out)
    finally:
        shutil.rmtree(work, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # it holds the capture
                out.rmdir()


def _check(out: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    held = {path.name for path in out.iterdir() if not path.name.startswith(PARTIAL)} if out.is_dir() else set()
    if not held:
        return
    for path in inputs:
        replaced = any(path.resolve().is_relative_to((out / part).resolve()) for part in PARTS)
        if replaced or out.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{out} overlaps the input {path}; choose a new or empty folder")
    if not overwrite:
        raise InputError(f"{out} is not empty; choose another folder, or give --overwrite to replace its capture")
    if held & set(PARTS) and not ("images" in held and held & set(MODELS)):
        raise InputError(f"{out} holds {min(held & set(PARTS))}, but is not a capture; choose another folder")


def _swap(work: Path, out: Path) -> None:
    """The old model leaves first and the new one comes last, so that a mixture of the two never loads."""
    new = sorted((path.name for path in (work / "new").iterdir()), key=MODELS.__contains__)
    old = dict.fromkeys([*reversed(PARTS), *new])
    moves = [(out / name, work / f"old.{name}") for name in old if (out / name).exists() or (out / name).is_symlink()]
    moves += [(work / "new" / name, out / name) for name in new]
    try:
        for source, target in moves:
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.rename(source)
        raise
