"""Fitting Gaussians, appearance and cameras to a capture. `trainer` states a step, and `parts` what it is made of."""

from plumbsplat.train.dataset import Dataset
from plumbsplat.train.loop import TrainingState, train
from plumbsplat.train.losses.custom import LossFunction
from plumbsplat.train.plan import Length
from plumbsplat.train.settings import Settings
from plumbsplat.train.start import Priors, go_on, start
from plumbsplat.train.trainer import Trainer

__all__ = [
    "Dataset",
    "Length",
    "LossFunction",
    "Priors",
    "Settings",
    "Trainer",
    "TrainingState",
    "go_on",
    "start",
    "train",
]
