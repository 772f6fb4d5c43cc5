"""Wavefront OBJ: a textured mesh that almost any program opens."""

import re
from pathlib import Path
from typing import TextIO

import numpy as np

from plumbsplat.export.colour import MARK, jpeg
from plumbsplat.export.source import ExportSource
from plumbsplat.mesh import Mesh
from plumbsplat.texture import Texture

_ROWS_AT_ONCE = 1 << 14


def companions(path: Path) -> list[Path]:
    """Return the material and the texture that lie beside `path`. An OBJ cannot name a file with a space or a #."""
    stem = re.sub(r"[^\w.-]|^-", lambda match: f"_{ord(match[0]):x}" if match[0] != " " else "_", path.stem)
    return [path.with_name(stem + end) for end in (".mtl", "_texture.jpg")]


def write_obj(paths: list[Path], source: ExportSource) -> None:
    """Write the mesh, its material and its texture."""
    obj_path, material_path, texture_path = paths
    mesh = source.mesh()
    texture = source.texture(mesh)
    write_geometry(obj_path, mesh, texture, header=f"mtllib {material_path.name}\nusemtl scene\n")
    material = f"# {MARK}\nnewmtl scene\nKa 1 1 1\nKd 1 1 1\nKs 0 0 0\nillum 1\nmap_Kd {texture_path.name}\n"
    material_path.write_text(material, encoding="utf-8")
    texture_path.write_bytes(jpeg(texture.picture))


def write_geometry(path: Path, mesh: Mesh, texture: Texture, *, header: str = "") -> None:
    """Write an OBJ's vertices, texture coordinates and faces."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f"# {MARK}\n{header}")
        _write_rows(file, "v %.8g %.8g %.8g\n", mesh.vertices)
        _write_rows(file, "vt %.6f %.6f\n", texture.upward_uvs)
        _write_rows(file, "f %d/%d %d/%d %d/%d\n", np.dstack([mesh.faces, texture.faces]) + 1)


def _write_rows(file: TextIO, line: str, rows: np.ndarray) -> None:
    """As `np.savetxt` does, in a third of its time."""
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[first : first + _ROWS_AT_ONCE]
        file.write(line * len(part) % tuple(part.ravel().tolist()))
