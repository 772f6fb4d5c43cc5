"""A whole training run: steps, and the densification and balancing between them."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from plumbsplat.device import current_device
from plumbsplat.train.optim.appearance import METERED_FROM
from plumbsplat.train.plan import Length, gaussian_budget
from plumbsplat.train.trainer import Trainer

_SETTLED = 0.9
"""The progress from which no Gaussian is pruned or relabelled."""
_PRUNING_INTERVALS = 3
"""Once the count has stopped growing, pruning comes so many times more seldom."""
_FEWEST_STEPS = 20
"""Densifications are at least so many steps apart, unless there are fewer photos."""


@dataclass
class TrainingState:
    """How far a run has come."""

    seeds: int
    first: float = 0.0
    """Where in the settings' schedules its progress of 0 lies, if it goes on from an earlier run."""
    detail: float = 1.0
    """See `Priors`."""
    seconds: float = 0.0
    progress: float = 0.0
    growth: float = 0.0
    """The share of the budget's growth at the last densification, which was at the step `densified`."""
    densified: int = 0
    balanced: int = 0
    """How many of the marks in `balance_at` are dealt with."""


def train(
    trainer: Trainer, length: Length, state: TrainingState, clock: Callable[[], float] = time.perf_counter
) -> Iterator[float]:
    """Take a step each time, and give the progress from 0 to 1. The caller's time counts, but compiling does not."""
    compilation = current_device().compilation
    last = clock() - compilation.seconds
    while state.progress < 1:
        progress = state.first + (1 - state.first) * state.progress
        trainer.step(progress)
        _densify_if_due(trainer, state, progress)
        _balance_if_due(trainer, state, progress)
        before, last = last, clock() - compilation.seconds
        state.seconds += max(last - before, 0)
        state.progress = min(length.progress(trainer.steps, state.seconds), 1)
        if state.progress == 1:
            trainer.finish()
        yield state.progress


def _densify_if_due(trainer: Trainer, state: TrainingState, progress: float) -> None:
    settings, cameras = trainer.settings, trainer.photos.cameras
    growth, is_growing = progress / settings.densify_until, state.growth < 1
    is_due = growth >= state.growth + (1 if is_growing else _PRUNING_INTERVALS) / settings.densifications
    if is_due and progress < _SETTLED and trainer.steps - state.densified >= min(len(cameras), _FEWEST_STEPS):
        rays = trainer.photos.rays / state.progress if state.progress else 0
        budget = gaussian_budget(cameras, settings, rays=state.detail * rays)
        trainer.densify(int(state.seeds + (budget - state.seeds) * min(growth, 1)) if is_growing else 0)
        state.growth, state.densified = growth, trainer.steps


def _balance_if_due(trainer: Trainer, state: TrainingState, progress: float) -> None:
    """A look at every photo must not take most of the run, nor come after the controller's readings begin."""
    marks = sum(mark <= progress for mark in trainer.settings.balance_at)
    if marks > state.balanced and trainer.steps >= 2 * len(trainer.photos) and progress < METERED_FROM:
        trainer.balance(progress)
        state.balanced = marks
