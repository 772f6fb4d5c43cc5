"""What lies where in the appearance kernels' arrays."""

from enum import IntEnum


class Table(IntEnum):
    RIM_KNOTS = 33
    BACKGROUND_SIDE = 25
    """Coarse on purpose: it can hold a sky, but not the buildings that belong in the splats."""


class Look(IntEnum):
    """All that one photo is developed with, in one array. Its gradient has the same places."""

    BACKGROUND = 0
    ROTATION = 3 * Table.BACKGROUND_SIDE**2
    GAIN = ROTATION + 9
    RIM = GAIN + 3
    WIDTH = RIM + Table.RIM_KNOTS
