"""The surveyed truth, read in bounded memory."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.evaluate.clouds import sample_triangles
from plumbsplat.lidar.formats import read_parts
from plumbsplat.mesh.mesh import Mesh, ply_header

_MESH_SAMPLES = 2_000_000
_HAS_FACES = re.compile(r"element\s+face\s+0*[1-9]")


@dataclass(frozen=True, eq=False)
class Truth:
    points: np.ndarray
    """(N, 3), relative to `origin`."""
    stations: np.ndarray
    """(S, 3), where the scanner stood, relative to `origin`. Only an E57 file has any."""
    origin: np.ndarray
    """(3,), in the midst of the points."""
    kept: float
    """The share of the file's points that `points` holds."""


def read_truth(path: Path, *, most: int = 10_000_000) -> Truth:
    """Samples of a PLY mesh's area, or a cloud's points, halved at random until there are at most `most`."""
    if path.suffix.lower() == ".ply" and any(map(_HAS_FACES.match, ply_header(path))):
        mesh = Mesh.read(path)
        points = sample_triangles(mesh.vertices, mesh.faces, min(most, _MESH_SAMPLES)) + mesh.origin
        stations, kept = np.empty((0, 3)), 1.0
    else:
        points, stations, kept = _read_points(path, most)
    if not len(points):
        raise InputError(f"{path} holds no points; give the survey's point cloud or mesh as the truth")
    origin = np.median(points[:: len(points) // 4096 + 1], axis=0).round()
    return Truth(points - origin, stations - origin, origin, kept)


def _read_points(path: Path, most: int) -> tuple[np.ndarray, np.ndarray, float]:
    rng, parts, stations, kept = np.random.default_rng(0), [np.empty((0, 3))], [], 1.0
    for cloud in read_parts(path):
        if cloud.is_station and cloud.world_from_cloud is not None:
            stations.append(cloud.world_from_cloud[:3, 3])
        parts.append(cloud.world_points[rng.random(len(cloud.points)) < kept])
        while sum(map(len, parts)) > most:
            parts, kept = [part[rng.random(len(part)) < 0.5] for part in parts], kept / 2
    return np.concatenate(parts), np.unique(np.reshape(stations, (-1, 3)), axis=0), kept
