"""What lies where in the training kernels' arrays."""

from enum import IntEnum


class Tally(IntEnum):
    """What training remembers of a Gaussian, beside Adam's moments."""

    FIRST_BIAS = 0
    """Adam's 1 - β₁ᵗ, for the steps that this Gaussian took part in."""
    SECOND_BIAS = 1
    VIEWS = 2
    """The rest is summed since the last densification."""
    PULL = 3
    WEIGHT = 4
    WIDTH = 8


class Window(IntEnum):
    RADIUS = 5
    """Of SSIM's window, in pixels."""
