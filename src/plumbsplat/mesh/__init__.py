"""The surface of the space that the views see through the Gaussians."""

from plumbsplat.mesh.extract import extract_mesh
from plumbsplat.mesh.mesh import Mesh

__all__ = ["Mesh", "extract_mesh"]
