"""The Gaussians and their files."""

from plumbsplat.splats.gaussians import SH_DC, Splats
from plumbsplat.splats.ply import read_ply, write_ply

__all__ = ["SH_DC", "Splats", "read_ply", "write_ply"]
