"""The three kinds of part that a training step is made of: sources of rays, losses and optimisers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from plumbsplat.device import Pending
from plumbsplat.render import (
    Detail,
    Frame,
    Gaussians,
    Gradients,
    Outputs,
    Rays,
    RenderOptions,
    Statistics,
    Workspace,
    render,
)

StateDict: TypeAlias = dict[str, np.ndarray]
LossValue: TypeAlias = Callable[[], float]
"""Gives a loss's value, as a mean over rays. It is called a step later, so that nothing waits for the device."""
Later: TypeAlias = Callable[[], None]
"""The host's half of an optimiser's step, which is likewise run a step later."""


def mean_of(totals: Pending) -> LossValue:
    """The value of a loss whose kernel left its sum, and then the number of terms in it."""
    return lambda: float(totals.result()[0] / max(totals.result()[1], 1))


class Loss(ABC):
    name: str
    """Its curve in the report has this name."""
    detail = Detail.COLOUR
    """What it needs of a render."""
    allows_viewer_order = True
    """Whether a step on which it is due may also teach the order of ordinary viewers."""

    def is_due(self, step: int, progress: float) -> bool:
        return True

    @abstractmethod
    def __call__(self, frame: Frame, target: Any, grad_outputs: Outputs) -> LossValue | None:
        """Add to `grad_outputs` the gradient of the loss, summed over the rays."""

    def add_direct_gradients(self, frame: Frame, gradients: Gradients, statistics: Statistics) -> None:  # noqa: B027
        """After the backward pass, add the gradients of any terms that depend on the Gaussians themselves."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Batch:
    """Rays to trace, what was measured along them, and what to learn from that."""

    rays: Rays
    target: Any
    losses: Sequence[Loss]
    options: RenderOptions
    to_rays: bool = False
    """Whether an optimiser needs the rays' gradients."""
    moves: bool = True
    """Whether Adam is to heed the gradients for positions, and the next for rotations."""
    turns: bool = True
    fades: bool = False
    """Whether the opacities of the Gaussians that it hits are to fall a little."""
    shrink: float = 1.0
    """How many times smaller than its own size a photo is."""

    def render(self, gaussians: Gaussians, workspace: Workspace) -> Frame:
        """What the sensor would measure."""
        return render(gaussians, self.rays, self.options, workspace)


class Update(NamedTuple):
    """All that came of one batch."""

    batch: Batch
    frame: Frame
    gradients: Gradients
    statistics: Statistics
    progress: float


Optimiser: TypeAlias = Callable[[Update], Later | None]


class Source(Protocol):
    def batches(self, step: int, progress: float) -> Iterator[Batch]: ...


class Stateful(Protocol):
    """A part that a checkpoint holds."""

    def state_dict(self) -> StateDict: ...

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None: ...


def joined_state(parts: Mapping[str, Stateful]) -> StateDict:
    """Several parts' states, each name prefixed with its part's."""
    return {f"{prefix}/{name}": array for prefix, part in parts.items() for name, array in part.state_dict().items()}


def load_joined_state(parts: Mapping[str, Stateful], state: Mapping[str, np.ndarray]) -> None:
    for prefix, part in parts.items():
        names = (name for name in state if name.startswith(f"{prefix}/"))
        part.load_state_dict({name.removeprefix(f"{prefix}/"): state[name] for name in names})
