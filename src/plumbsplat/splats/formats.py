"""Reading a splat file of any format."""

import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import zstandard

from plumbsplat.errors import InputError
from plumbsplat.splats.gaussians import SH_DC, Splats
from plumbsplat.splats.packing import logits
from plumbsplat.splats.ply import read_ply
from plumbsplat.splats.shell import Shell, split_shell
from plumbsplat.splats.sog import META, read_sog
from plumbsplat.splats.spz import read_spz

_DAMAGE = (
    *(ValueError, LookupError, TypeError, OverflowError, OSError, RuntimeError, SyntaxError),
    *(struct.error, zlib.error, zipfile.BadZipFile, zstandard.ZstdError),
)


def read_splats(path: str | Path) -> Splats:
    """Read a PLY, compressed PLY, SPZ, SOG or `.splat` file, or an unzipped SOG's folder, in the axes of a PLY.

    Gaussians that are not finite are dropped, and so is the shell that holds an export's sky.

    Raises:
        InputError: if the file is missing, damaged or not a splat file.
    """
    return read_splats_and_shell(path)[0]


def read_splats_and_shell(path: str | Path) -> tuple[Splats, Shell | None]:
    """Read as `read_splats` does, and also give the file's sky if it has one."""
    path = Path(path)
    path = path / META if path.is_dir() else path
    name, read = _READERS.get(path.suffix.lower(), ("PLY", read_ply))
    try:
        with np.errstate(all="ignore"):
            splats = read(path)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}); check the path") from error
    except EOFError as error:
        raise InputError(f"{path} is cut short: it holds less than its header lists; copy it again") from error
    except _DAMAGE as error:
        cause = f"missing: {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(f"{path} is not a valid {name} file ({cause[:120]}); copy or export it again") from error
    return split_shell(splats.finite())


def _read_splat(path: Path) -> Splats:
    """Read a `.splat` file, which has 32 bytes for each Gaussian and no header."""
    row = np.dtype([("xyz", "<f4", 3), ("scales", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])
    rows = np.frombuffer(path.read_bytes(), row)
    if not len(rows) or (rows["scales"] < 0).any():
        raise ValueError("it is not rows of positions, scales, colours and rotations")
    return Splats(
        positions=rows["xyz"],
        log_scales=np.log(rows["scales"].clip(1e-9)),
        wxyz=rows["wxyz"] / 128 - 1,
        opacity_logits=logits(rows["rgba"][:, 3] / 255),
        harmonics=(rows["rgba"][:, None, :3] / 255 - 0.5) / SH_DC,
    )


_READERS: dict[str, tuple[str, Callable[[Path], Splats]]] = {
    ".spz": ("SPZ", read_spz),
    ".sog": ("SOG", read_sog),
    ".json": ("SOG", read_sog),
    ".splat": (".splat", _read_splat),
}
