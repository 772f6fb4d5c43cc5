"""What lies where in the training kernels' arrays."""

from enum import IntEnum


class Tally(IntEnum):
    """What training remembers of a Gaussian, beside Adam's moments."""

    FIRST_BIAS = 0
    """Adam's 1 - β₁ᵗ, for the steps that this Gaussian took part in. Zero means that it has no moments yet."""
    SECOND_BIAS = 1
    VIEWS = 2
    """The photos that it showed in since the last densification, and the sums of their `Seen` values."""
    PULL = 3
    WEIGHT = 4
    SEEN = 5
    """Running sums of the weight that it took from beams: in all, before their returns, and at their returns."""
    BLOCKED = 6
    HIT = 7
    LASER_SPREAD = 8
    """The laser's own moment for the position: the running root mean square of its gradient."""
    LABEL = 9
    NORMAL = 10
    """Of the measured surface, if it is anchored."""
    FLAT = 13
    """1 if that surface is a plane; 0 at a corner or in foliage, where the normal is only the best there is."""
    WIDTH = 16


class Rate(IntEnum):
    """The optimiser's rows of numbers, each laid out as a Gaussian's row.

    By way of the 3D filter, positions move and are judged in pixels, whatever their distance and the scene's units.
    """

    PLAIN = 0
    PER_FILTER = 1
    FLOOR = 2
    """Adam's ε. Without it, a Gaussian that the photos barely constrain would wander at the full rate."""
    FLOOR_OVER_FILTER = 3
    HEEDED = 4
    COUNT = 5


class Label(IntEnum):
    """What the laser says of a Gaussian."""

    UNSEEN = 0
    ANCHORED = 1
    BLOCKING = 2


class Window(IntEnum):
    RADIUS = 5
    """Of SSIM's window, in pixels."""


class Plane(IntEnum):
    """The photometric loss's images of one channel."""

    RENDER = 0
    PHOTO = 1
    VALID = 2
    BLURRED = 3
    """Four, blurred one way."""
    FACTORS = 7
    """Three derivatives of SSIM."""
    ERROR = 10
    """The blurred render's distance from the blurred photo, summed over the channels so far."""
    COUNT = 11


class Relief(IntEnum):
    """The geometry objective's images."""

    POINT = 0
    NORMAL = 3
    PHOTO = 6
    SHRINK = 7
    """1 over the length of the summed normal, and 0 where the pixel does not count."""
    COUNT = 8
