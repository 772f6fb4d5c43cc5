"""A scene in other programs' formats: for viewers, for Isaac Sim and for MuJoCo."""

from plumbsplat.export.formats import Exported, export_scene

__all__ = ["Exported", "export_scene"]
