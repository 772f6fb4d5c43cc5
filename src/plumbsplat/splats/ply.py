"""Gaussians in the standard 3DGS PLY layout.

Two header comments, which other readers ignore, are ours:

    comment plumbsplat format 1
    comment plumbsplat origin X Y Z      the world point that x, y and z are measured from, unless it is zero
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from plumbsplat.errors import InputError
from plumbsplat.splats.compressed_ply import unpack_compressed
from plumbsplat.splats.gaussians import Splats
from plumbsplat.splats.ply_table import read_vertices, write_header

FORMAT = 1

_POSITION = ["x", "y", "z"]
_DC = [f"f_dc_{i}" for i in range(3)]
_REST = [f"f_rest_{i}" for i in range(45)]
_SCALE = [f"scale_{i}" for i in range(3)]
_ROTATION = [f"rot_{i}" for i in range(4)]

_BLOCK = 4096  # rows rearranged at a time, so that they stay in the cache
_LOG_LIMIT = 20.0  # stands in for an infinite logit or log scale
_FAR = 1024.0  # beyond this, float32 is coarser than 0.1 mm if the units are metres


def header_comments(origin: np.ndarray) -> list[str]:
    """What the header of each of our PLY files says: the format, and the origin unless it is zero."""
    stated = ["plumbsplat origin {!r} {!r} {!r}".format(*origin.tolist())] if origin.any() else []
    return [f"plumbsplat format {FORMAT}", *stated]


def write_ply(path: str | Path, splats: Splats) -> None:
    """Write a binary PLY with degree-3 harmonics, which `read_ply` reads back exactly."""
    write_ply_parts(Path(path), [splats], len(splats), splats.origin)


def write_ply_parts(path: Path, parts: Iterable[Splats], count: int, origin: np.ndarray) -> None:
    """As `write_ply`, for `count` Gaussians about one `origin` that need not all be in memory at once."""
    properties = [*_POSITION, "nx", "ny", "nz", *_DC, *_REST, "opacity", *_SCALE, *_ROTATION]
    with path.open("wb") as file:
        write_header(file, count=count, properties=properties, comments=header_comments(origin))
        for block in (part.take(slice(at, at + _BLOCK)) for part in parts for at in range(0, len(part), _BLOCK)):
            normals = np.zeros_like(block.positions)
            colour = block.harmonics[:, 0], *(block.harmonics[:, 1:, channel] for channel in range(3))
            columns = block.positions, normals, *colour, block.opacity_logits[:, None], block.log_scales, block.wxyz
            file.write(np.hstack(columns, dtype="<f4").tobytes())


def write_points(path: Path, points: np.ndarray, origin: np.ndarray) -> None:
    """A bare cloud (N, 3), stored about `origin`."""
    with path.open("wb") as file:
        write_header(file, count=len(points), properties=_POSITION, comments=header_comments(origin))
        file.write((points - origin).astype("<f4").tobytes())


def read_points(path: Path) -> np.ndarray:
    """What `write_points` was given, in float64."""
    vertices, comments = read_vertices(path)
    return structured_to_unstructured(vertices[_POSITION]) + stated_origin(path, comments)


def read_ply(path: str | Path) -> Splats:
    """Read a 3DGS PLY, binary, text or compressed, with harmonics of degree 0 to 3.

    Infinite opacity logits and log scales of -inf are clipped, and other Gaussians that are not finite are
    dropped. Double-precision coordinates far from zero are moved into `origin`.

    Raises:
        InputError: if the file is missing, damaged or not a splat file.
    """
    path = Path(path)
    vertices, comments = read_vertices(path)
    if "packed_position" in (vertices.dtype.names or ()):
        return unpack_compressed(path, vertices)
    origin = stated_origin(path, comments)
    harmonic_names = _harmonic_names(path, vertices.dtype.names or ())
    centre = _far_centre(vertices)

    count = len(vertices)
    splats = Splats(
        positions=np.empty((count, 3), np.float32),
        log_scales=np.empty((count, 3), np.float32),
        wxyz=np.empty((count, 4), np.float32),
        opacity_logits=np.empty(count, np.float32),
        harmonics=np.zeros((count, 16, 3), np.float32),
        origin=origin + centre,
    )
    finite = np.empty(count, bool)
    with np.errstate(over="ignore", invalid="ignore"):  # a double too large for float32 counts as infinite
        for start in range(0, count, _BLOCK):
            rows = slice(start, start + _BLOCK)
            finite[rows] = _unpack(vertices[rows], splats.take(rows), harmonic_names, centre)
    return splats if finite.all() else splats.take(finite)


def _unpack(vertices: np.ndarray, into: Splats, harmonic_names: list[str], centre: np.ndarray) -> np.ndarray:
    """Copy (N,) vertices into a view of N Gaussians, and return which of them are finite."""

    def columns(names: list[str]) -> np.ndarray:
        return structured_to_unstructured(vertices[names])

    harmonics = into.harmonics.reshape(len(into), -1)[:, : len(harmonic_names)]
    harmonics[:] = columns(harmonic_names)
    into.positions[:] = columns(_POSITION) - centre
    into.wxyz[:] = columns(_ROTATION)
    into.log_scales[:] = columns(_SCALE)
    into.opacity_logits[:] = vertices["opacity"]
    np.nan_to_num(into.log_scales, copy=False, nan=np.nan, posinf=np.inf, neginf=-_LOG_LIMIT)
    np.nan_to_num(into.opacity_logits, copy=False, nan=np.nan, posinf=_LOG_LIMIT, neginf=-_LOG_LIMIT)
    everything = harmonics, into.positions, into.wxyz, into.log_scales, into.opacity_logits[:, None]
    return np.isfinite(np.hstack(everything)).all(axis=1)


def stated_origin(path: Path, comments: list[str]) -> np.ndarray:
    """The (3,) origin in the header, after checking that this version knows the header's format."""
    origin = np.zeros(3)
    for comment in comments:
        try:
            match comment.split():
                case ["plumbsplat", "format", number] if int(number) > FORMAT:
                    raise InputError(f"{path} is in format {number}, newer than format {FORMAT}; upgrade plumbsplat")
                case ["plumbsplat", "origin", *numbers]:
                    origin = np.asarray_chkfinite(numbers, dtype=np.float64).reshape(3)
        except ValueError as error:
            raise InputError(f"{path} has a damaged header comment {comment!r}; export it again") from error
    return origin


def _harmonic_names(path: Path, present: tuple[str, ...]) -> list[str]:
    """The colour properties in the order of `Splats.harmonics`, after checking that the file holds Gaussians."""
    rest = sum(name.startswith("f_rest_") for name in present)
    if rest not in (0, 9, 24, 45):
        raise InputError(f"{path} has {rest} f_rest properties; export it with harmonics of degree 0 to 3")
    for name in (*_POSITION, *_DC, *_REST[:rest], "opacity", *_SCALE, *_ROTATION):
        if name not in present:
            raise InputError(f"{path} does not hold 3D Gaussians (it has no {name!r}); give a standard 3DGS PLY")
    per_channel = rest // 3
    return _DC + [_REST[channel * per_channel + i] for i in range(per_channel) for channel in range(3)]


def _far_centre(vertices: np.ndarray) -> np.ndarray:
    """A round (3,) point amid the vertices if they need it to keep their precision in float32, or else zero."""
    if all(vertices.dtype[name].itemsize < 8 for name in _POSITION):
        return np.zeros(3)
    positions = structured_to_unstructured(vertices[_POSITION])
    positions = positions[np.isfinite(positions).all(axis=1)]
    centre = np.median(positions, axis=0).round() if len(positions) else np.zeros(3)
    return centre if np.abs(centre).max() > _FAR else np.zeros(3)
