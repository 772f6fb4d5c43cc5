"""Fitting Gaussians, appearance and cameras to a capture."""

from plumbsplat.train.custom import Loss
from plumbsplat.train.loop import Course, Material, go_on, start, train
from plumbsplat.train.plan import Length
from plumbsplat.train.settings import Settings

__all__ = ["Course", "Length", "Loss", "Material", "Settings", "go_on", "start", "train"]
