"""A scene as a sensor would see it: LiDAR sweeps, and pictures along a trajectory."""

from plumbsplat.simulate.beam_table import find_lidar
from plumbsplat.simulate.filming import cameras_along, choose_lens, write_video
from plumbsplat.simulate.lidars import LIDARS, Lidar, Rosette, Spinner
from plumbsplat.simulate.scanning import Scan, scan, sweep_starts, write_scans

__all__ = [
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
