"""What lies where in the training kernels' arrays."""

from enum import IntEnum


class Anchor(IntEnum):
    """What the LiDAR says of a Gaussian."""

    WEIGHT = 0
    """Running sums of the weight that it took from beams: in all, before their returns, and at their returns."""
    WEIGHT_BEFORE = 1
    WEIGHT_WITHIN = 2
    GRAD_RMS = 3
    """The running root mean square of the beams' gradient for its position."""
    LABEL = 4
    NORMAL = 5
    """The measured surface's, if it is anchored, and else zero."""
    IS_FLAT = 8
    """1 if that surface is a plane; 0 at a corner or in foliage, where the normal is only the best there is."""
    HEIGHT = 9
    """Its position along the normal, which only the beams may change."""
    OPACITY_LOGIT = 10
    """For a blocking one, the opacity that it has faded to."""
    WIDTH = 11


class Held(IntEnum):
    """The plane that a Gaussian is held on. All is zero if there is none."""

    NORMAL = 0
    HEIGHT = 3
    STIFFNESS = 4
    """The share of the way back that it goes in a step."""
    WIDTH = 5


class Label(IntEnum):
    UNSEEN = 0
    ANCHORED = 1
    BLOCKING = 2


class Seen(IntEnum):
    """The photos that a Gaussian showed in since the last densification, and the sums of their statistics."""

    VIEWS = 0
    ABSGRAD = 1
    WEIGHT = 2
    WIDTH = 3


class Openness(IntEnum):
    SIDE = 49
    """Of the table of the directions in which there is sky."""


class SkyBits(IntEnum):
    COUNT = 4
    """The bits of a pixel's probability of being sky."""


class Ssim(IntEnum):
    RADIUS = 5
    """Of the window, in pixels."""
    HALO = 2
    """The packets above and below one that its window reaches."""
    BLURRED = 0
    """In a strip's scratch memory: four planes blurred along the rows, then the three derivatives of SSIM."""
    FACTORS = 4
    PLANES = 7


class Relief(IntEnum):
    """The geometry objective's planes."""

    POINT = 0
    NORMAL = 3
    PHOTO = 6
    SHRINK = 7
    """1 over the length of the summed normal, and 0 where the pixel does not count."""
    COUNT = 8
