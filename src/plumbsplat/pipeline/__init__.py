"""From a capture to a scene, and to a run folder."""

from plumbsplat.pipeline.meshing import mesh_run
from plumbsplat.pipeline.run import reconstruct

__all__ = ["mesh_run", "reconstruct"]
