"""Writing results without losing what was there, and reading stored arrays without running anything."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from plumbsplat.errors import InputError

PARTIAL = ".partial."
_DAMAGE = (ValueError, LookupError, TypeError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL + path.name)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def stored_arrays(path: Path, version: int, *, remedy: str) -> Iterator[Mapping[str, np.ndarray]]:
    """One of our versioned `.npz` files. Whatever goes wrong while its arrays are read is reported against it."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if arrays["version"] != version:
                raise InputError(f"{path} is in format {arrays['version']}, not {version}; upgrade plumbsplat")
            yield arrays
    except (OSError, *_DAMAGE) as error:
        raise InputError(f"{path}: unreadable ({error}); {remedy}") from error
