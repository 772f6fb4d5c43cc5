"""A scene in the browser, served from this machine to this machine."""

from plumbsplat.viewer.server import Viewer, watching

__all__ = ["Viewer", "watching"]
