"""What lies where in the renderer's flat arrays, and the constants that kernels name.

Kernels are cached by their source, so a constant that they name must live in a `layout.py`: those files key the
cache's folder.
"""

from enum import Enum, IntEnum


class Size(IntEnum):
    PACKET = 32
    """Rays in a packet, and children of a node of a bundle's tree: one bit each in a 32-bit mask."""
    BATCH = 24
    """List entries that a packet evaluates between two checks of whether its rays have ended."""
    CLUSTER = 64
    """Consecutive Gaussians that are culled together."""
    FEW = 8
    SHARES = 64


class Limit(float, Enum):
    FAR = 1e30
    """Stands for infinity, which fast maths does not have."""
    ALPHA = 0.99
    SUPPORT = 2.994
    """Standard deviations beyond which a Gaussian is not hit."""
    THINNEST = 1e-6
    """Of a Gaussian's scales over its range. With WIDEST, it keeps determinants within float32."""
    WIDEST = 1e4


class Column(IntEnum):
    """A Gaussian's row. Its gradient and Adam's moments have the same columns."""

    POSITION = 0
    LOG_SCALE = 3
    WXYZ = 6
    OPACITY_LOGIT = 10
    FILTER = 11
    HARMONICS = 16
    """16 for red, then green, then blue."""
    WIDTH = 64


class Seen(IntEnum):
    """What the backward pass reports in the columns of a gradient's row that hold no gradient."""

    PIXEL = 11
    """Size of a pixel at the Gaussian, along the longer axis; 0 if its centre is on no valid pixel."""
    WEIGHT = 12
    """Sum of its hits' weights."""
    PULL = 13
    """Two sums over hits of the absolute gradient for its position, per pixel of movement across and down.

    With `counts`, they are instead the parts of its weight before its rays' marks, and at them.
    """


class Ray(IntEnum):
    """A packet's blocks of 32 values. A negative FAR marks a lane without a ray."""

    DIRECTION = 0
    FAR = 3
    MARK = 4
    MARGIN = 5
    WIDTH = 6


class Out(IntEnum):
    """What compositing gives a packet, in blocks of 32. Gradients come back in the same order."""

    COLOUR = 0
    OPACITY = 3
    DEPTH = 4
    NORMAL = 5
    LIGHT = 8
    MOMENTS = 9
    WIDTH = 11


class Bound(IntEnum):
    """The bounds of a node's 32 children, in blocks: a cone, and four inward plane normals."""

    AXIS = 0
    COS = 3
    SIN = 4
    PLANES = 5
    WIDTH = 17


class Foot(IntEnum):
    """A cell of a lens's footprint table."""

    COVARIANCE = 0
    PIXEL = 6
    VALID = 7
    WIDTH = 8


class Draw(IntEnum):
    """What compositing needs of a Gaussian seen from one origin: one cache line."""

    WHITEN = 0
    SLACK = 9
    RANGE = 10
    OPACITY = 11
    COLOUR = 12
    REACH2 = 15
    WIDTH = 16


class Support(IntEnum):
    """What admission needs of it, at unit range. A negative NEAR marks one that cannot be hit."""

    SPREAD = 0
    AXIS = 9
    COS = 12
    SIN = 13
    NEAR = 14
    WIDTH = 16


class Pull(IntEnum):
    """What densification needs of it: a 2×3 map from whitened gradients to pixels, and the pixel's size."""

    MAP = 0
    PIXEL = 6
    WIDTH = 8


class Sum(IntEnum):
    """Gradients summed over the hits of one list entry, in the Gaussian's whitened frame."""

    POSITION = 0
    COVARIANCE = 3
    LOG_OPACITY = 9
    COLOUR = 10
    WEIGHT = 13
    PULL = 14
    WIDTH = 16
