"""The trailer that Insta360 cameras append to a video: the factory's lenses, the shutter's readout and the IMU.

It is a run of records, each followed by its format, kind and size. After them come 32 spare bytes, the trailer's whole
size, a version and a signature. Newer cameras leave gaps between the records, and make the last one an index.
"""

import math
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from plumbsplat.capture.timing import LONGEST_READOUT

_SIGNATURE = b"8db42d694ccc418790edff439fe026bf"
_END, _FOOTER, _INDEX_ENTRY = struct.Struct("<32xI4x32s"), struct.Struct("<xBI"), struct.Struct("<BxII")
_INDEX, _DESCRIPTION, _IMU = 0, 1, 3  # kinds of record
_MOST_RECORDS, _LARGEST_RECORD = 256, 10**9  # a kind is one byte; the bytes are 13 hours of the IMU's readings
# The numbers of the description's fields. It is a protobuf message.
_MODEL, _RIM_LENSES, _FIRST_FRAME, _READOUT, _WINDOW, _MEI_LENSES, _HAS_COUNTS, _IMU_RANGES = (
    2,
    5,
    24,
    25,
    27,
    54,
    62,
    65,
)
_MEI_FIELDS = 19  # for each lens: ξ, fx, fy, cx, cy, three angles, a position, k1, k2, k3, p1, p2, a size and a type
_RIM_FIELDS = 6  # for each lens: the radius at `_RIM`, cx, cy and three angles
_RIM = math.radians(100)
_ANGLES = np.radians(np.arange(1, 87))  # at which the profile is fitted, as far out as posing first looks
_PLAUSIBLE_RADII = 0.3, 2.0  # at the last of those, in frames' sides
_USUAL_RANGES = 16, 2000  # g, and degrees a second


class Profile(NamedTuple):
    """A fisheye on which a ray θ off axis lands focal · (θ + k1 θ³ + k2 θ⁵) of the frame's longer side from it."""

    focal: float
    k1: float
    k2: float


class Imu(NamedTuple):
    """Readings in the IMU's own axes, which differ from model to model."""

    times: np.ndarray  # (N,) seconds since the video's first frame
    forces: np.ndarray  # (N, 3) in g
    rates: np.ndarray  # (N, 3) radians a second


@dataclass(frozen=True, eq=False)
class Trailer:
    """What a camera said of a recording. `readout` is in seconds.

    `profile` is the mean of its lenses, since models differ in which stream is which.
    """

    model: str
    profile: Profile | None
    readout: float
    imu: Imu | None


def read_trailer(path: Path) -> Trailer | None:
    """Return a video's trailer, or None if it has none.

    Raises:
        ValueError: if it is damaged, or of a layout that is not known.
    """
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END) - _END.size
        size, signature = _END.unpack(_read(file, end, _END.size)) if end > 0 else (0, b"")
        if signature != _SIGNATURE:
            return None
        try:
            places = {kind: place for kind, *place in _records(file, end + _END.size - size, end)}
            fields = _fields(_read(file, *places[_DESCRIPTION]))
            readout = struct.unpack("<d", struct.pack("<Q", fields.get(_READOUT, 0)))[0] / 1000
            return Trailer(
                "".join(filter(str.isprintable, fields.get(_MODEL, b"Insta360")[:40].decode())),
                _profile(fields),
                readout if abs(readout) <= LONGEST_READOUT else 0.0,
                _imu(_read(file, *places[_IMU]), fields) if _IMU in places else None,
            )
        except (struct.error, ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            raise ValueError("it is damaged, or of a layout that is not known") from error


def _read(file: BinaryIO, start: int, size: int) -> bytes:
    if size > _LARGEST_RECORD or not 0 <= start <= file.seek(0, os.SEEK_END) - size:
        raise ValueError("a record lies outside the file")
    file.seek(start)
    return file.read(size)


def _records(file: BinaryIO, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yield the kind, the place in the file and the size of each record between `start` and `end`."""
    for _ in range(_MOST_RECORDS):
        if end - _FOOTER.size < start:
            return
        kind, size = _FOOTER.unpack(_read(file, end - _FOOTER.size, _FOOTER.size))
        end -= _FOOTER.size + size
        if kind == _INDEX:
            entries = _INDEX_ENTRY.iter_unpack(_read(file, end, min(size, _MOST_RECORDS * _INDEX_ENTRY.size)))
            yield from ((kind, start + offset, size) for kind, size, offset in entries if size)
            return
        yield kind, end, size


def _fields(message: bytes) -> dict[int, Any]:
    """Return a protobuf message's fields by their numbers: bytes, or a number's bits as an integer."""
    from google.protobuf import empty_pb2, unknown_fields
    from google.protobuf.message import DecodeError

    try:
        parsed = empty_pb2.Empty.FromString(message)
    except DecodeError as error:
        raise ValueError("its description is malformed") from error
    return {field.field_number: field.data for field in unknown_fields.UnknownFieldSet(parsed)}


def _profile(fields: dict[int, Any]) -> Profile | None:
    """Fit the lenses' mean radial profile. They are calibrated on the whole sensor, and a frame is a window of it."""
    window = _fields(fields.get(_WINDOW, b""))
    side = max(window.get(3, 0), window.get(4, 0))
    with np.errstate(all="ignore"):
        if fields.get(_MEI_LENSES):
            xi, focal, k1, k2, k3 = _lens_table(fields[_MEI_LENSES], _MEI_FIELDS)[:, [0, 1, 11, 12, 13]].T[..., None]
            plane = np.sin(_ANGLES) / (xi + np.cos(_ANGLES))
            radii = np.mean(focal * (plane + k1 * plane**3 + k2 * plane**5 + k3 * plane**7), axis=0) / side
        elif fields.get(_RIM_LENSES):
            radii = _lens_table(fields[_RIM_LENSES], _RIM_FIELDS)[:, 0].mean() * _ANGLES / _RIM / side
        else:
            return None
        if not (_PLAUSIBLE_RADII[0] < radii[-1] < _PLAUSIBLE_RADII[1] and (np.diff(radii, prepend=0) > 0).all()):
            return None
    focal, cubic, quintic = np.linalg.lstsq(_ANGLES[:, None] ** [1, 3, 5], radii)[0].tolist()
    return Profile(focal, cubic / focal, quintic / focal)


def _lens_table(text: bytes, columns: int) -> np.ndarray:
    """Return a row for each lens, from their count and then their numbers, joined by underscores."""
    count, *numbers = text.split(b"_")
    return np.array([float(number) for number in numbers[: int(count) * columns]]).reshape(-1, columns)


def _imu(record: bytes, fields: dict[int, Any]) -> Imu | None:
    """Read rows of microseconds and the sensor's counts or, from older cameras, of milliseconds, g and radians."""
    has_counts = bool(fields.get(_HAS_COUNTS))
    row = np.dtype([("time", "<u8"), ("values", "<u2" if has_counts else "<f8", (2, 3))])
    rows = np.frombuffer(record, row, len(record) // row.itemsize)
    times = (rows["time"] - float(fields.get(_FIRST_FRAME, 0))) / (1e6 if has_counts else 1e3)
    values = rows["values"].astype(np.float64)
    if has_counts:
        ranges = _fields(fields.get(_IMU_RANGES, b""))
        force, rate = (ranges.get(number, usual) for number, usual in enumerate(_USUAL_RANGES, 1))
        values = (values / 2**15 - 1) * [[force], [math.radians(rate)]]
    return Imu(times, values[:, 0], values[:, 1]) if len(rows) > 1 else None
