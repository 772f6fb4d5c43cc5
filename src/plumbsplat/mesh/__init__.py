"""The surface where the Gaussians' opacity field crosses a half."""

from plumbsplat.mesh.extract import extract_mesh
from plumbsplat.mesh.mesh import Mesh

__all__ = ["Mesh", "extract_mesh"]
