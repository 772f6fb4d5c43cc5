"""What lies where in the appearance kernels' arrays."""

from enum import IntEnum


class Table(IntEnum):
    RIM_KNOTS = 51
    FLAT_SIDE = 50
    HINGES = 16
    """Straight pieces of a response curve. Piece k starts at (k / HINGES)²."""
    BACKGROUND_SIDE = 25
    """Coarse on purpose: it can hold a sky, but not the buildings that belong in the splats."""


class Shade(IntEnum):
    """The log of the light that a lens passes: by radius, plus by cell and channel. Its gradient is laid out alike."""

    RIM = 0
    CELLS = Table.RIM_KNOTS
    WIDTH = CELLS + 3 * Table.FLAT_SIDE**2


class Spot(IntEnum):
    """Where a ray is in its image, in blocks of 32."""

    X = 0
    """From the middle, in longer sides."""
    Y = 1
    KNOT = 2
    VALID = 3
    WIDTH = 4


class Look(IntEnum):
    """What is done to a photo's light once it has passed the lens. Its gradient is laid out alike."""

    GAIN = 0
    MIX = 1
    CURVES = 16
    """For each channel, the change of slope at each hinge."""
    WIDTH = CURVES + 3 * Table.HINGES
