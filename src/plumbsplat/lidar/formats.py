"""Point files, each read through its own library, which is imported when it is first needed."""

import struct
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from plumbsplat.errors import InputError
from plumbsplat.extras import require
from plumbsplat.lidar.las import read_las
from plumbsplat.lidar.pcd import read_pcd
from plumbsplat.splats.ply import stated_origin
from plumbsplat.splats.ply_table import read_vertices

PART = 1_000_000  # returns; larger scans are handled in parts, to bound memory
TIME_FIELDS = ("t", "time", "timestamp", "offset_time", "time_stamp", "timestamps", "time_offset", "gpstime")
_E57_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ", "cartesianInvalidState")
_E57_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation", "sphericalInvalidState")
# What the libraries raise for a damaged file. LAZ and E57 errors are RuntimeErrors.
_DAMAGE = (ValueError, LookupError, TypeError, RuntimeError, OverflowError, MemoryError, EOFError, struct.error)


@dataclass(frozen=True, eq=False)
class Cloud:
    """A scan as its file holds it, or a part of one."""

    points: np.ndarray  # (N, 3) float64
    times: np.ndarray | None = None  # (N,) in the file's own type, unit and clock
    world_from_cloud: np.ndarray | None = None  # (4, 4), where the file gives it
    is_station: bool = False  # whether the file shows that the sensor stood at the points' origin
    continues: bool = False  # whether it is a further part of the cloud before it

    @property
    def world_points(self) -> np.ndarray:
        pose = self.world_from_cloud
        return self.points if pose is None else self.points @ pose[:3, :3].T + pose[:3, 3]


def read_parts(path: Path) -> Iterator[Cloud]:
    """The returns in a file. Beams that found nothing, stored as NaN, infinity or zeros, are left out."""
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise InputError(f"{path}: not a known kind of point file; convert it to one of {', '.join(READERS)}")
    try:
        yield from (cloud for cloud in READERS[suffix](path) if len(cloud.points))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}; check the path and its permissions") from error
    except _DAMAGE as error:
        cause = str(error).strip().partition("\n")[0][:100] or "it holds less than its header lists"
        raise InputError(
            f"{path}: cut short or not a valid {suffix[1:].upper()} file ({cause}); copy or export it again"
        ) from error


def returns(x: np.ndarray, y: np.ndarray, z: np.ndarray, times: np.ndarray | None = None, **known: Any) -> Cloud:
    """Of columns (N,), the beams that found something."""
    found = np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))
    points = np.stack([x[found], y[found], z[found]], axis=1, dtype=np.float64)
    return Cloud(points, None if times is None else times[found], **known)


def wanted_fields(names: Collection[str]) -> list[str]:
    """Of a table's lower-case column names, those that `returns` takes."""
    if not {"x", "y", "z"} <= set(names):
        raise ValueError("it has no fields x, y and z")
    return ["x", "y", "z", *(name for name in TIME_FIELDS if name in names)][:4]


def _table_parts(table: np.ndarray, *, count: int) -> Iterator[Cloud]:
    """The parts of a table of named columns, whose header promised `count` rows."""
    columns = {name.lower(): table[name] for name in table.dtype.names or ()}
    wanted = wanted_fields(columns)
    if len(table) != count:
        raise ValueError(f"its header lists {count} points, but it holds {len(table)}")
    for start in range(0, count, PART):
        yield returns(*(columns[name][start : start + PART] for name in wanted), continues=start > 0)


def _read_pcd(path: Path) -> Iterator[Cloud]:
    table, count = read_pcd(path)
    yield from _table_parts(table, count=count)


def _read_ply(path: Path) -> Iterator[Cloud]:
    try:
        vertices, comments = read_vertices(path)
    except InputError as error:  # its remedies are for splats
        raise error.__cause__ or error from None
    origin = stated_origin(path, comments)
    yield from (replace(part, points=part.points + origin) for part in _table_parts(vertices, count=len(vertices)))


def _read_kitti(path: Path) -> Iterator[Cloud]:
    count, rest = divmod(path.stat().st_size, 16)
    if rest:
        raise ValueError("KITTI's layout is four float32 a point")
    yield from _table_parts(np.fromfile(path, [(name, "<f4") for name in ("x", "y", "z", "intensity")]), count=count)


def _read_las(path: Path) -> Iterator[Cloud]:
    for index, columns in enumerate(read_las(path, part=PART)):
        yield returns(*columns, continues=index > 0)


def _read_e57(path: Path) -> Iterator[Cloud]:
    require("pye57", extra="e57", to=f"read {path}")
    from pye57 import ScanHeader, libe57  # its E57 class reads only whole stations, and fails badly on a damaged file

    path.stat()  # names a missing file better than the library does
    try:
        file = libe57.ImageFile(str(path), "r")
        try:
            headers = [ScanHeader(node) for node in file.root()["data3D"]]
            poses = [_e57_pose(header) for header in headers]
            stations = _are_stations(headers, poses)
            for header, pose in zip(headers, poses, strict=True):
                for index, xyz in enumerate(_e57_parts(file, header)):
                    yield returns(*xyz, world_from_cloud=pose, is_station=stations, continues=index > 0)
        finally:
            file.close()
    except libe57.E57Exception as error:
        raise ValueError(error) from error


def _e57_pose(header: Any) -> np.ndarray:
    pose = np.eye(4)
    if header.node.isDefined("pose/rotation"):
        pose[:3, :3] = Rotation.from_quat([header["pose"]["rotation"][axis].value() for axis in "xyzw"]).as_matrix()
    if header.node.isDefined("pose/translation"):
        pose[:3, 3] = [header["pose"]["translation"][axis].value() for axis in "xyz"]
    return pose


def _are_stations(headers: list[Any], poses: list[np.ndarray]) -> bool:
    """Whether the poses are the scanner's. A merged cloud may have a pose too, but only as a shift."""
    if len(headers) != 1:
        return len({tuple(pose[:3, 3]) for pose in poses}) > 1
    gridded = {"rowIndex", "sphericalRange"} & set(headers[0].point_fields)
    return bool(gridded) or not np.allclose(poses[0][:3, :3], np.eye(3))


def _e57_parts(file: Any, header: Any) -> Iterator[list[np.ndarray]]:
    """The x, y and z of one station's valid returns, a part at a time."""
    from pye57 import libe57

    if not header.point_count:
        return
    spherical = "cartesianX" not in header.point_fields
    *axes, invalid = _E57_SPHERICAL if spherical else _E57_CARTESIAN
    size = min(PART, header.point_count)
    columns = {name: np.zeros(size) for name in (*axes, invalid)}
    buffers = libe57.VectorSourceDestBuffer()
    for name in columns if invalid in header.point_fields else axes:
        buffers.append(libe57.SourceDestBuffer(file, name, columns[name], size, True, True))
    reader = header.points.reader(buffers)
    try:
        while count := reader.read():
            xyz = [columns[name][:count][columns[invalid][:count] == 0] for name in axes]
            yield _from_spherical(*xyz) if spherical else xyz
    finally:
        reader.close()


def _from_spherical(ranges: np.ndarray, azimuths: np.ndarray, elevations: np.ndarray) -> list[np.ndarray]:
    level = ranges * np.cos(elevations)
    return [level * np.cos(azimuths), level * np.sin(azimuths), ranges * np.sin(elevations)]


READERS: dict[str, Callable[[Path], Iterator[Cloud]]] = {
    ".pcd": _read_pcd,
    ".ply": _read_ply,
    ".las": _read_las,
    ".laz": _read_las,
    ".bin": _read_kitti,
    ".e57": _read_e57,
}
