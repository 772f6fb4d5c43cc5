"""The sizes that the stereo kernel names."""

from enum import IntEnum


class Chart(IntEnum):
    """In a chart's pixels."""

    SIDE = 240
    CELL = 6
    """The side of a cell, which gets one depth."""
    CELLS = SIDE // CELL


class Patch(IntEnum):
    """The samples that are compared between charts."""

    RADIUS = 2
    STEP = 2
    """In pixels, from one sample to the next."""
    SAMPLES = (2 * RADIUS + 1) ** 2


class Sources(IntEnum):
    """The other charts that a patch is looked for in."""

    CANDIDATES = 12
    """For each chart, best first."""
    COMPARED = 5
    """A patch uses the first so many that have it in their field."""
