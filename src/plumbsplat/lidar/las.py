"""LAS and LAZ files. The libraries allocate whatever a damaged file claims, so its claims are checked first."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

_RECORD_HEADER = 54  # bytes
_MOST_BYTES = 100_000_000  # of points, unpacked at once
_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}  # in a chunk, by point format, without the extra bytes


def read_las(path: Path, *, part: int) -> Iterator[list[np.ndarray]]:
    """x, y, z and, if there is one, the time, of up to `part` points at once. A damaged file raises ValueError."""
    import laspy

    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            start, records = _unpack(file, 96, "<II")
            if not records * _RECORD_HEADER <= start <= size:
                raise ValueError("its header lists more than it holds")
            file.seek(0)
            header = laspy.LasHeader.read_from(file)
            count, stride = header.point_count, header.point_format.size
            if not header.are_points_compressed and start + count * stride > size:
                raise ValueError(f"its header lists {count} points, which it does not hold")
            chunk = _check_chunks(file, header, size) if header.are_points_compressed and count else 0
        backend = laspy.LazBackend.LazrsParallel if chunk * stride < _MOST_BYTES else laspy.LazBackend.Lazrs
        with laspy.open(path, laz_backend=backend, read_evlrs=False) as reader:
            for points in reader.chunk_iterator(min(part, _MOST_BYTES // stride)):
                times = [points.gps_time] if "gps_time" in header.point_format.dimension_names else []
                yield [*_coordinates(points, header), *times]
    except BaseException as error:
        if isinstance(error, laspy.LaspyException) or type(error).__name__ == "PanicException":  # which has no module
            raise ValueError(error) from error
        raise


def _coordinates(points: Any, header: Any) -> np.ndarray:
    """(3, N). A header's bounds may be stale or absent, so only points far outside them show damage."""
    with np.errstate(all="ignore"):
        xyz = np.array([points.x, points.y, points.z])
        slack = 10 * np.max(header.maxs - header.mins) or np.inf
        if not ((xyz.min(axis=1) >= header.mins - slack) & (xyz.max(axis=1) <= header.maxs + slack)).all():
            raise ValueError("its points lie far outside its header's bounds")
    return xyz


def _check_chunks(file: BinaryIO, header: Any, size: int) -> int:
    """The most points in one of a LAZ file's chunks."""
    import lazrs

    start, layout = header.offset_to_point_data, header.point_format
    packing = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    (table,) = _unpack(file, start, "<q")
    if table == -1:  # the writer could not seek back
        (table,) = _unpack(file, size - 8, "<q")
    if not start < table < size or packing.item_size() != layout.size or _unpack(file, table + 4, "<I")[0] > size // 8:
        raise ValueError("its table of chunks is missing")
    file.seek(start)
    chunks = lazrs.read_chunk_table(file, packing)
    held = sum(count for count, _ in chunks)
    is_exact = packing.uses_variable_size_chunks()
    if (
        sum(length for _, length in chunks) > table
        or held < header.point_count
        or (is_exact and held > header.point_count)
    ):
        raise ValueError(f"its header lists {header.point_count} points, which its chunks do not hold")
    start += 8
    for _, length in chunks if layout.id in _LAYERS else ():
        layers = f"<{_LAYERS[layout.id] + layout.num_extra_bytes}I"
        if length and sum(_unpack(file, start + layout.size + 4, layers)) > length:
            raise ValueError("a chunk lists more than it holds")
        start += length
    return max(count for count, _ in chunks)


def _unpack(file: BinaryIO, offset: int, layout: str) -> tuple[int, ...]:
    file.seek(offset)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))
