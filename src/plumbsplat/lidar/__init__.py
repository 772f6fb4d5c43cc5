"""Laser scans as rays in the world: reading, checking, filtering and sampling them."""

from plumbsplat.lidar.read import read_cloud, read_scans
from plumbsplat.lidar.scans import Scans, Sweep
from plumbsplat.lidar.trajectory import Trajectory, read_trajectory

__all__ = ["Scans", "Sweep", "Trajectory", "read_cloud", "read_scans", "read_trajectory"]
