"""From a capture to a scene, and to a run folder."""

from plumbsplat.pipeline.run import mesh_run, reconstruct

__all__ = ["mesh_run", "reconstruct"]
