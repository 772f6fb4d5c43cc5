"""Fitting Gaussians and appearance to a capture."""

from plumbsplat.train.loop import start, train
from plumbsplat.train.plan import Length
from plumbsplat.train.settings import Settings

__all__ = ["Length", "Settings", "start", "train"]
