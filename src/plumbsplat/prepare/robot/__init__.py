"""A capture from a robot's recording: bags or folders of timed files, with a calibration."""

from plumbsplat.prepare.robot.convert import prepare_robot
from plumbsplat.prepare.robot.options import Robot
from plumbsplat.prepare.robot.sources import is_recording

__all__ = ["Robot", "is_recording", "prepare_robot"]
