"""A scene as a sensor would see it: LiDAR sweeps, and pictures along a trajectory."""

from plumbsplat.simulate.beam_table import find_lidar
from plumbsplat.simulate.filming import BODY_FROM_CAMERA, cameras_along, choose_lens, write_video
from plumbsplat.simulate.lidars import LIDARS, Lidar, Rosette, Spinner
from plumbsplat.simulate.scanning import Scan, scan, sweep_starts, write_scans

__all__ = [
    "BODY_FROM_CAMERA",
    "LIDARS",
    "Lidar",
    "Rosette",
    "Scan",
    "Spinner",
    "cameras_along",
    "choose_lens",
    "find_lidar",
    "scan",
    "sweep_starts",
    "write_scans",
    "write_video",
]
