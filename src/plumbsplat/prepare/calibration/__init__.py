"""Calibration files: Kalibr's, Basalt's and Oxford Spires'."""

from plumbsplat.prepare.calibration.read import read_calibration
from plumbsplat.prepare.calibration.rig import CalibratedCamera, Calibration, Link, lens_from_opencv, pose_from_numbers

__all__ = ["CalibratedCamera", "Calibration", "Link", "lens_from_opencv", "pose_from_numbers", "read_calibration"]
