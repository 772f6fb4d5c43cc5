"""Niantic's SPZ. Versions 2 to 4 are read; version 3, which every reader knows, is written.

A file's axes are right, up and back, unless it says otherwise. It is read into a PLY's: right, down and forward.
"""

import gzip
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard

from plumbsplat.errors import InputError
from plumbsplat.splats.gaussians import Splats
from plumbsplat.splats.outliers import coarsest_step, pull_in_outliers
from plumbsplat.splats.packing import bit_fields, check_claim, from_smallest_three, logits, smallest_three, to_bytes
from plumbsplat.splats.shell import Shell, with_shell
from plumbsplat.splats.transforming import transformed

_HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, degree, fractional bits, flags, streams
_COLOUR_SCALE = 0.15
_AXES_EXTENSION = 0xADBE0003
_AXES = dict(enumerate([x + yz for yz in ("DB", "UB", "DF", "UF", "FD", "FU", "BD", "BU") for x in "LR"], 1))
_DIRECTIONS = dict(zip("RDFLUB", [*np.eye(3), *-np.eye(3)], strict=True))
_MAX_FIXED = 2**23 - 2  # positions are signed 24-bit integers
_STEPS_PER_THICKNESS = 16  # of a typical Gaussian; finer steps only compress worse
_HARMONIC_STEP = 4
"""The step to which the harmonics of a Gaussian of median weight are rounded, in 128ths."""


def spz_bytes(splats: Splats, *, antialiased: bool = False, shell: Shell | None = None) -> bytes:
    """Encode Gaussians that already have y up as a whole file. Positions are stored without `origin`."""
    if len(splats):
        splats = with_shell(pull_in_outliers(splats, _MAX_FIXED * coarsest_step(splats) / 2), shell)
    bits = _fractional_bits(splats)
    fixed = np.rint(splats.positions * 2.0**bits).astype("<i4").reshape(-1, 3, 1).view(np.uint8)[..., :3]
    largest, others = smallest_three(splats.unit_wxyz[:, [1, 2, 3, 0]])
    fields = np.rint(511 * np.abs(others)).clip(0, 511).astype(np.uint32) | (others < 0) << np.uint32(9)
    parts = [
        _HEADER.pack(b"NGSP", 3, len(splats), splats.degree, bits, antialiased, 0),
        fixed.tobytes(),
        to_bytes(255 * splats.opacities).tobytes(),
        to_bytes(255 * (_COLOUR_SCALE * splats.harmonics[:, 0] + 0.5)).tobytes(),
        to_bytes(16 * (splats.log_scales + 10)).tobytes(),
        (largest << 30 | fields @ [1 << 20, 1 << 10, 1]).astype("<u4").tobytes(),
        _harmonic_bytes(splats).tobytes(),
    ]
    # These bytes have no repeats worth searching for: coding runs alone is smaller, and several times faster.
    deflate = zlib.compressobj(wbits=31, memLevel=9, strategy=zlib.Z_RLE)
    return b"".join(map(deflate.compress, parts)) + deflate.flush()


def read_spz(path: Path) -> Splats:
    """Read an SPZ file into the axes of a PLY."""
    with path.open("rb") as file:
        stream: BinaryIO = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # type: ignore[assignment]
        magic, version, count, degree, bits, _, streams = _HEADER.unpack(_exactly(stream, _HEADER.size))
        if magic != b"NGSP" or version not in (2, 3, 4):
            raise ValueError("it does not start as versions 2 to 4 do")
        check_claim(count, degree, path.stat().st_size)
        widths = [9, 1, 3, 3, 3 if version == 2 else 4, 3 * degree * (degree + 2)]
        if version == 4:
            extensions = _exactly(stream, 16)
            extensions = _exactly(stream, min(int.from_bytes(extensions[:4], "little") - 32, path.stat().st_size))
            sizes = [size for size, _ in struct.iter_unpack("<QQ", _exactly(stream, 16 * streams))]
            frames = _exactly(stream, min(sum(sizes), path.stat().st_size))
            stream = zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True)
        columns = [np.frombuffer(_exactly(stream, count * width), np.uint8).reshape(count, width) for width in widths]
        after = stream.read(1 << 20)  # reaching the end checks the sum
    axes = dict(_records(extensions if version == 4 else after)).get(_AXES_EXTENSION, b"")
    return transformed(_unpack(*columns, bits=bits), _ply_from(_AXES.get(int.from_bytes(axes, "little"), "RUB")))


def _unpack(*columns: np.ndarray, bits: int) -> Splats:
    fixed, alphas, colours, scales, rotations, rest = columns
    count = len(fixed)
    if rotations.shape[1] == 3:
        xyzw = from_smallest_three(np.full(count, 3), (rotations / 127.5 - 1) * 2**0.5)
    else:
        fields = bit_fields(rotations.view("<u4")[:, 0], [2, 1, 9, 1, 9, 1, 9])
        xyzw = from_smallest_three(fields[:, 0], np.where(fields[:, 1::2], -1, 1) * fields[:, 2::2] / 511)
    harmonics = np.zeros((count, 48), np.float32)
    harmonics[:, :3] = (colours / 255 - 0.5) / _COLOUR_SCALE
    harmonics[:, 3 : 3 + rest.shape[1]] = rest / np.float32(128) - 1
    return Splats(
        positions=(np.pad(fixed.reshape(count, 3, 3), ((0, 0), (0, 0), (1, 0))).view("<i4")[..., 0] >> 8) / 2.0**bits,
        log_scales=scales / 16 - 10,
        wxyz=xyzw[:, [3, 0, 1, 2]],
        opacity_logits=logits(alphas[:, 0] / 255),
        harmonics=harmonics.reshape(count, 16, 3),
    )


def _fractional_bits(splats: Splats) -> int:
    """Choose the fixed-point step: fine beside a typical Gaussian's thickness, if 24 bits then reach them all."""
    if not len(splats):
        return 12
    farthest = float(np.abs(splats.positions).max())
    if farthest > _MAX_FIXED:
        raise InputError(f"an SPZ holds coordinates up to {_MAX_FIXED:,}, not {farthest:.3g}; export a .ply instead")
    log_thickness = np.median(splats.log_scales.min(axis=1))
    wanted = np.ceil(np.log2(_STEPS_PER_THICKNESS) - log_thickness / np.log(2))
    possible = np.log2(_MAX_FIXED / (farthest + 1e-9))
    return int(np.clip(min(wanted, possible), 0, 23))


def _harmonic_bytes(splats: Splats) -> np.ndarray:
    """Round the harmonics more coarsely the less a Gaussian shows. That compresses, and readers need not know."""
    rest = splats.harmonics[:, 1 : (splats.degree + 1) ** 2]
    steps = np.exp2(np.rint(np.log2(_HARMONIC_STEP / np.sqrt(splats.weights))).clip(1, 5))[:, None, None]
    return to_bytes(np.rint(rest * (128 / steps)) * steps + 128)


def _ply_from(axes: str) -> np.ndarray:
    """Return the (3, 3) matrix that takes axes named like "RUB" (right, up, back) to those of a PLY."""
    return np.column_stack([_DIRECTIONS[letter] for letter in axes])


def _records(extensions: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the payload of each extension record."""
    at = 0
    while at + 8 <= len(extensions):
        kind, length = struct.unpack_from("<II", extensions, at)
        yield kind, extensions[at + 8 : (at := at + 8 + length)]


def _exactly(stream: BinaryIO, size: int) -> bytes:
    if len(data := stream.read(size)) != size:
        raise EOFError
    return data
