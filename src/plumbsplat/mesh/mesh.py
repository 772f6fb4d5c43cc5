"""A coloured triangle mesh, and its file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from plumbsplat.files import replacing
from plumbsplat.splats.ply import header_comments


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

    def save(self, path: str | Path) -> None:
        """As a binary PLY file."""
        import trimesh  # slow to import

        mesh = trimesh.Trimesh(self.vertices, self.faces, vertex_colors=self.colours, process=False)
        first, encoding, rest = trimesh.exchange.ply.export_ply(mesh).split(b"\n", 2)
        comments = "\n".join(f"comment {line}" for line in header_comments(self.origin)).encode()
        with replacing(Path(path)) as partial:
            partial.write_bytes(b"\n".join([first, encoding, comments, rest]))
