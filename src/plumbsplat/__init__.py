"""Fisheye photos to Gaussian splats and a mesh.

import plumbsplat

scene = plumbsplat.reconstruct("capture", minutes=5)
picture = scene.render(scene.cameras[0]).colour
scene.save("run")
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from plumbsplat.errors import InputError

if TYPE_CHECKING:
    from plumbsplat.capture import Capture, load_capture, read_cameras
    from plumbsplat.mesh import Mesh
    from plumbsplat.pipeline import reconstruct
    from plumbsplat.render import Traced
    from plumbsplat.scene import Scene, load_scene
    from plumbsplat.sensors import Camera, make_lens
    from plumbsplat.splats import Splats
    from plumbsplat.train import Settings

__all__ = [
    "Camera",
    "Capture",
    "InputError",
    "Mesh",
    "Scene",
    "Settings",
    "Splats",
    "Traced",
    "load_capture",
    "load_scene",
    "make_lens",
    "read_cameras",
    "reconstruct",
]

os.environ.setdefault("ENABLE_QUADRANTS_HEADER_PRINT", "0")


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts at once."""
    if name in __all__:
        for module in ("sensors", "splats", "capture", "render", "mesh", "scene", "train", "pipeline"):
            if hasattr(found := import_module(f"plumbsplat.{module}"), name):
                return getattr(found, name)
    raise AttributeError(f"module 'plumbsplat' has no attribute {name!r}")
