"""PCD files. The library trusts their headers, and reads text only if single spaces divide it."""

import codecs
import io
import struct
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_LONGEST_HEADER = 1 << 16  # bytes
_MOST_VALUES = 4096  # for one point
_BEST_LZF = 90  # bytes from one


def read_pcd(path: Path) -> tuple[np.ndarray, int]:
    """The table of points, and how many the header lists. A damaged file raises ValueError."""
    from pypcd4 import Encoding, PointCloud

    with path.open("rb") as file:
        header = _read_header(file)
        start, kind = file.tell(), header.build_dtype()
        if header.data == Encoding.ASCII:
            return _read_text(file.read(), kind), header.points
        size, room = header.points * kind.itemsize, path.stat().st_size - start
        if header.data == Encoding.BINARY:
            return np.fromfile(file, kind, min(header.points, room // kind.itemsize)), header.points
        packed, unpacked = struct.unpack("<II", file.read(8)) if size else (0, 0)
        if packed > room or unpacked != size or size > _BEST_LZF * packed:
            raise ValueError(f"its header lists {header.points} points, which it does not hold")
        file.seek(start)
        whole = header.compose_header().encode() + file.read(8 + packed)
        return PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(whole))).pc_data, header.points


def _read_header(file: BinaryIO) -> Any:
    from pypcd4 import MetaData

    entries: dict[str, list[str]] = {}
    while "DATA" not in entries:
        if not (line := file.readline(_LONGEST_HEADER - file.tell())):
            raise ValueError("its header has no DATA line")
        if words := line.removeprefix(codecs.BOM_UTF8).decode("latin-1").partition("#")[0].replace(",", " ").split():
            entries[words[0].upper()] = words[1:]
    if missing := {"FIELDS", "SIZE", "TYPE", "WIDTH", "POINTS"} - entries.keys():
        raise ValueError(f"its header has no {min(missing)} line")
    if sum(map(int, entries.setdefault("COUNT", ["1"] * len(entries["FIELDS"])))) > _MOST_VALUES:
        raise ValueError(f"its header lists over {_MOST_VALUES} values a point")
    return MetaData.parse_header([" ".join([key, *words]) for key, words in entries.items() if key != "VERSION"])


def _read_text(data: bytes, kind: np.dtype) -> np.ndarray:
    """Integers and coordinates are read as float64, since writers print more digits than they declare."""
    single = {name for name in kind.names or () if kind[name] == "f4" and name.lower() not in ("x", "y", "z")}
    loose = np.dtype([(name, "f4" if name in single else "f8") for name in kind.names or ()])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of an empty table, which the caller reports
        text = io.BytesIO(data.replace(b",", b" "))
        return np.loadtxt(
            text, loose, ndmin=1, skiprows=int(data.lstrip(b" \t")[:1].lower() == b"x"), encoding="latin-1"
        )
