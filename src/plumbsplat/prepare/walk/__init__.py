"""Making a capture from a camera and a LiDAR that were bolted together, with no calibration and two clocks."""

from plumbsplat.prepare.walk.convert import prepare_walk, uncalibrated_walk

__all__ = ["prepare_walk", "uncalibrated_walk"]
