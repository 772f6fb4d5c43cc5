"""The surface on which the views' rays stop."""

from plumbsplat.mesh.extract import Evidence, extract_mesh
from plumbsplat.mesh.mesh import Mesh

__all__ = ["Evidence", "Mesh", "extract_mesh"]
