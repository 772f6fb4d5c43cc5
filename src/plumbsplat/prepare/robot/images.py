"""ROS images as image files. Those that already are one are not encoded again, and the rest become PNG."""

import io
import re
import zlib
from typing import Any

import numpy as np
from PIL import Image

from plumbsplat.errors import InputError
from plumbsplat.prepare.robot.recording import Picture

_ALIASES = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "yuv422": "uyvy", "yuv422_yuy2": "yuyv"}
_ENCODING = re.compile(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)|(uyvy|yuyv)")
_BAYER = re.compile(r"bayer_(rggb|bggr|gbrg|grbg)")
_RGB_FROM_YUV = np.array([[1.164, 0, 1.596], [1.164, -0.392, -0.813], [1.164, 2.017, 0]], np.float32)  # BT.601


def raw_picture(message: Any) -> Picture:
    encoding = message.encoding.lower()
    if not (match := _ENCODING.fullmatch(_ALIASES.get(encoding, encoding))):
        raise InputError(f"its images are {message.encoding!r}; republish them as RGB, BGR, mono, Bayer or YUV 4:2:2")
    layout = match[1] or match[3]
    channels = 2 if match[3] else len(layout) if layout.startswith(("rgb", "bgr")) else 1
    kind = np.dtype((">u2" if message.is_bigendian else "<u2") if match[2] == "16" else "u1")
    rows = message.data.reshape(message.height, -1)[:, : message.width * channels * kind.itemsize]
    pixels = _eight_bit(np.ascontiguousarray(rows).view(kind).reshape(message.height, message.width, channels))
    if match[3]:
        return _png(_from_yuv(pixels, layout))
    if channels > 1:
        return _png(pixels[..., [layout.index(colour) for colour in "rgb"]])
    return _png(pixels[..., 0] if layout == "mono" else _demosaic(pixels[..., 0], layout[-4:]))


def compressed_picture(message: Any) -> Picture:
    data = message.data.tobytes()
    if not data.startswith((b"\xff\xd8", b"\x89PNG")):
        raise InputError(f"its images are {message.format[:40]!r}, not JPEG or PNG; republish them as one of those")
    if bayer := _BAYER.match(message.format):
        with Image.open(io.BytesIO(data)) as image:
            if len(image.getbands()) == 1:  # else the publisher has already made it colour
                return _png(_demosaic(_eight_bit(np.asarray(image)), bayer[1]))
    return Picture(data, ".png" if data.startswith(b"\x89") else ".jpg")


def _eight_bit(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.itemsize == 1 else _rounded(pixels / np.float32(257))


def _rounded(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


def _demosaic(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """Bilinear. `pattern` names the colours of the first two pixels of the first two rows."""
    from scipy.ndimage import convolve

    planes = np.zeros((3, *mosaic.shape), np.float32)
    for index, colour in enumerate(pattern):
        row, column = divmod(index, 2)
        planes["rgb".index(colour), row::2, column::2] = mosaic[row::2, column::2]
    square, cross = np.outer([1, 2, 1], [1, 2, 1]) / 4, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    filled = [convolve(plane, cross if index == 1 else square, mode="mirror") for index, plane in enumerate(planes)]
    return _rounded(np.stack(filled, axis=2))


def _from_yuv(pixels: np.ndarray, layout: str) -> np.ndarray:
    luma, chroma = pixels[..., layout.index("y")], pixels[..., layout.index("u")]
    u, v = (chroma[:, start::2].repeat(2, axis=1) for start in (0, 1))
    return _rounded((np.stack([luma, u, v], axis=2) - np.array([16, 128, 128], np.float32)) @ _RGB_FROM_YUV.T)


def _png(pixels: np.ndarray) -> Picture:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
    return Picture(file.getvalue(), ".png", is_whole=True)
