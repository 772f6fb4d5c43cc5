"""Reading captures (posed photos, masks and sparse points) and reading and writing cameras."""

from plumbsplat.capture.camera_file import CameraFile
from plumbsplat.capture.capture import Capture
from plumbsplat.capture.colmap_text import write_colmap
from plumbsplat.capture.folders import read_cameras
from plumbsplat.capture.load import load_capture
from plumbsplat.capture.photo import Photo

__all__ = ["CameraFile", "Capture", "Photo", "load_capture", "read_cameras", "write_colmap"]
