"""What lies where in the appearance kernels' arrays."""

from enum import IntEnum


class Resolution(IntEnum):
    RIM_KNOTS = 51
    FLAT_SIDE = 50
    HINGES = 16
    """The straight pieces of a response curve. Piece k starts at (k / HINGES)²."""


class Exposure(IntEnum):
    """The ISP's parameters that each photo has its own of."""

    GAIN = 0
    MIX = 1
    """A 3×3 matrix, by rows."""
    WIDTH = 10


class Shared(IntEnum):
    """The gradients for the ISP's parameters that photos share."""

    HINGES = 0
    """For each channel, the change of slope at each hinge."""
    RIM = 3 * Resolution.HINGES
    """The log of the light that the lens passes, by radius."""
    CELLS = RIM + Resolution.RIM_KNOTS
    """The same by cell and channel."""
    WIDTH = CELLS + 3 * Resolution.FLAT_SIDE**2
