"""A coloured triangle mesh, and its file."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Self

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.files import replacing
from plumbsplat.splats.ply import header_comments, stated_origin
from plumbsplat.splats.ply_table import write_header

_FAR = 8192  # beyond it, float32 is coarser than a thousandth


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray
    """(V, 3) float32, relative to `origin`."""
    faces: np.ndarray
    """(F, 3), anticlockwise as seen from the empty side."""
    colours: np.ndarray
    """(V, 3) uint8."""
    origin: np.ndarray
    """(3,) float64, as the splats have it."""

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """From any PLY file. Coordinates too far from zero for float32 are moved into `origin`."""
        import trimesh  # slow to import

        path = Path(path)
        header = ply_header(path)
        origin = stated_origin(path, [line.removeprefix("comment") for line in header])
        try:
            mesh = trimesh.load_mesh(path, file_type="ply", process=False, skip_materials=True)
            vertices, faces = np.asarray_chkfinite(mesh.vertices), np.asarray(mesh.faces).reshape(-1, 3)
            if faces.size and not 0 <= faces.min() <= faces.max() < len(vertices):
                raise ValueError("a face names a vertex that it lacks")
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path}: cut short or not a valid PLY mesh ({error}); copy or export it again") from error
        shift = vertices.mean(axis=0).round() if np.abs(vertices).max(initial=0) > _FAR else np.zeros(3)
        visual = mesh.visual
        plain = visual if isinstance(visual, trimesh.visual.ColorVisuals) else trimesh.visual.ColorVisuals(mesh)
        colours = np.asarray(plain.vertex_colors).reshape(-1, 4)[:, :3]
        return cls((vertices - shift).astype(np.float32), faces, colours, origin + shift)

    def save(self, path: str | Path) -> None:
        """As a binary PLY file."""
        counts = len(self.vertices), len(self.faces)
        write_mesh(Path(path), self.origin, counts, [(self.vertices, self.colours)], [self.faces])


def write_mesh(
    path: Path,
    origin: np.ndarray,
    counts: tuple[int, int],
    vertices: Iterable[tuple[np.ndarray, np.ndarray]],
    faces: Iterable[np.ndarray],
) -> None:
    """From so many vertices, with their colours, and faces, which need not all be in memory at once."""
    more = [*(f"property uchar {name}" for name in ("red", "green", "blue")), f"element face {counts[1]}"]
    more.append("property list uchar int vertex_indices")
    with replacing(path) as partial, partial.open("wb") as file:
        write_header(file, count=counts[0], properties=["x", "y", "z"], comments=header_comments(origin), more=more)
        for points, colours in vertices:
            file.write(np.hstack([np.ascontiguousarray(points, "<f4").view("u1"), colours.astype("u1")]).tobytes())
        for corners in faces:
            file.write(np.insert(np.ascontiguousarray(corners, "<i4").view("u1"), 0, 3, axis=1).tobytes())


def ply_header(path: Path) -> list[str]:
    """The lines before a PLY file's data."""
    try:
        with path.open(encoding="latin-1") as file:
            return list(takewhile(lambda line: line != "end_header", map(str.strip, file.readlines(1 << 20))))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
