"""Colours and pictures as files hold them."""

from io import BytesIO

import numpy as np
from PIL import Image

MARK = "plumbsplat export"
"""A comment that tells our files from others of their format."""
GLOW = 0.7
"""The share of a texture that a simulator shows without any light, since the photos were lit already."""


def linear(display: np.ndarray) -> np.ndarray:
    """Convert sRGB values from 0 to 1 into linear light from 0 to 1."""
    display = display.clip(0, 1)
    return np.where(display < 0.04045, display / 12.92, ((display + 0.055) / 1.055) ** 2.4)


def jpeg(picture: np.ndarray) -> bytes:
    """Encode bytes (H, W, 3). Colour keeps its full resolution, or it would bleed between the charts of an atlas."""
    Image.fromarray(picture).save(file := BytesIO(), "jpeg", quality=92, subsampling="4:4:4", comment=MARK)
    return file.getvalue()
