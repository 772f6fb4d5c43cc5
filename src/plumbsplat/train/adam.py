"""Adam on the host, for the few numbers that are not Gaussians."""

from collections.abc import Callable

import numpy as np


class Adam:
    """For a table whose rows take their steps separately.

    With `as_one`, a row keeps its gradient's direction, and the rate is the length of its step.
    """

    def __init__(self, values: np.ndarray, *, as_one: bool = False, memory: tuple[float, float] = (0.8, 0.99)) -> None:
        self.values, self.steps = values, np.zeros(len(values))
        self.means, self.squares = np.zeros_like(values), np.zeros_like(values)
        self._as_one, self._memory = as_one, memory

    def state(self) -> dict[str, np.ndarray]:
        """Its own arrays, to store or to fill."""
        return {"values": self.values, "steps": self.steps, "means": self.means, "squares": self.squares}

    def step(self, row: int, gradient: np.ndarray, rate: float | np.ndarray) -> None:
        (beta1, beta2), squares = self._memory, gradient**2
        self.steps[row] += 1
        self.means[row] += (1 - beta1) * (gradient - self.means[row])
        self.squares[row] += (1 - beta2) * ((squares.sum() if self._as_one else squares) - self.squares[row])
        spread = np.sqrt(self.squares[row] / (1 - beta2 ** self.steps[row]))
        self.values[row] -= rate / (1 - beta1 ** self.steps[row]) * self.means[row] / (spread + 1e-12)


def slopes_of(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """(..., P, N): the derivatives of a batched function from (..., P) to (..., N), by central differences."""
    steps = 1e-6 * np.stack([np.eye(values.shape[-1]), -np.eye(values.shape[-1])], axis=-2)
    results = function(values[..., None, None, :] + steps)
    return (results[..., 0, :] - results[..., 1, :]) / 2e-6
