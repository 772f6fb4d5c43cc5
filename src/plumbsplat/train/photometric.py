"""The gradient of L1 and SSIM against a photo, summed over valid pixels.

The two images are laid out as planes, a colour at a time, with zeros at invalid pixels and round the edge. Rows are
whole blocks of 32, so a thread blurs a vector of neighbouring pixels at once.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.device import Ints, Lanes, Pool, ints, lanes, upload
from plumbsplat.device.simd import Static, Value, filled, peek, pieces, poke
from plumbsplat.render import Bundle
from plumbsplat.render.algebra import ray_place
from plumbsplat.render.layout import Size
from plumbsplat.sensors import Lens
from plumbsplat.train.layout import Window


@dataclass
class Canvas:
    """Where a lens's rays lie on a plane."""

    places: Ints
    """(packets × 32,); 0, a corner of the margin, for a lane without a ray."""
    lanes: qd.i32
    row_blocks: qd.i32
    rows: qd.i32
    """With the margins above and below."""


@dataclass
class _Planes:
    images: Lanes
    """The render, the photo and 1 where they are valid."""
    blurred: Lanes
    """Four planes, blurred along rows."""
    factors: Lanes
    """Three planes of SSIM's derivatives; then the gradient."""


def load_canvas(lens: Lens, bundle: Bundle) -> Canvas:
    row_blocks = -(-(lens.width + Window.RADIUS) // Size.PACKET)
    rows, columns = np.divmod(bundle.sources, lens.width)
    places = np.where(bundle.sources >= 0, (rows + Window.RADIUS) * row_blocks * Size.PACKET + columns, 0)
    return Canvas(upload(places, ints), places.size, row_blocks, lens.height + 2 * Window.RADIUS)


def load_target(bundle: Bundle, rgb: np.ndarray, usable: np.ndarray) -> Ints:
    """A photo in the order of its rays, a byte each for red, green, blue and whether the pixel counts."""
    rgba = np.dstack([rgb, usable.astype(np.uint8)]).view("<i4").reshape(-1, 1)
    return upload(bundle.pack(rgba), ints)


class PhotometricLoss:
    def __init__(self, ssim_share: float) -> None:
        self._pool, self._ssim_share = Pool(), ssim_share

    def gradient(self, canvas: Canvas, colours: Lanes, target: Ints) -> Lanes:
        """Of the loss for `colours`, (packets, 3, 32) both. It is overwritten by the next call."""
        size = canvas.rows * canvas.row_blocks * Size.PACKET
        counts = {"images": 3, "blurred": 4, "factors": 3}
        planes = _Planes(**{name: self._pool(name, lanes, count * size) for name, count in counts.items()})
        by_colours = self._pool("gradient", lanes, 3 * canvas.lanes)
        for channel in range(3):
            _compare(canvas, colours, target, planes, by_colours, channel, self._ssim_share)
        return by_colours


@qd.func
def _weight(offset: Static) -> Value:
    """Of a Gaussian window with a deviation of 1.5 pixels."""
    return qd.static((0.26601172, 0.21300554, 0.10936069, 0.03600077, 0.00759876, 0.00102838)[abs(offset)])


@qd.func
def _along_row(plane: Lanes, piece: Value) -> Value:
    """The vectors that start from RADIUS pixels before a piece to RADIUS after it."""
    width = qd.static(plane.element_shape()[0])
    reach = qd.static(-(-Window.RADIUS // width))
    near = [plane[piece + k] for k in qd.static(range(-reach, reach + 1))]
    starts = qd.static(range(reach * width - Window.RADIUS, reach * width + Window.RADIUS + 1))
    return [
        qd.Vector([near[i // width][i % width] for i in qd.static(range(start, start + width))])
        for start in qd.static(starts)
    ]


@qd.func
def _blur(values: Static) -> Value:
    blurred = _weight(0) * values[Window.RADIUS]
    for k in qd.static(range(1, Window.RADIUS + 1)):
        blurred += _weight(k) * (values[Window.RADIUS - k] + values[Window.RADIUS + k])
    return blurred


@qd.func
def _blur_column(plane: Lanes, piece: Value, row: Value) -> Value:
    values = [plane[piece + k * row] for k in qd.static(range(-Window.RADIUS, Window.RADIUS + 1))]
    return _blur(values)


@qd.kernel(fastcache=True)
def _compare(
    canvas: Canvas, colours: Lanes, target: Ints, planes: _Planes, by_colours: Lanes, channel: qd.i32, share: qd.f32
) -> None:
    row = canvas.row_blocks * pieces(colours)
    size, margin, pixels = canvas.rows * row, Window.RADIUS * row, canvas.rows * canvas.row_blocks * Size.PACKET
    qd.loop_config(block_dim=256)
    for piece in range(size):
        for k in qd.static(range(3)):
            planes.images[k * size + piece] = filled(colours, 0.0)
        if piece < margin or piece >= size - margin:
            for k in qd.static(range(4)):
                planes.blurred[k * size + piece] = filled(colours, 0.0)
            for k in qd.static(range(3)):
                planes.factors[k * size + piece] = filled(colours, 0.0)
    qd.loop_config(block_dim=256)
    for lane in range(canvas.lanes):
        if target[lane] >> 24 != 0:
            place, byte = canvas.places[lane], (target[lane] >> 8 * channel) & 255
            colour = peek(colours, ray_place(lane, 3, channel))
            # A saturated pixel says only that the light was at least this.
            poke(planes.images, place, qd.select(byte == 255, qd.min(colour, 1.0), colour))
            poke(planes.images, pixels + place, byte * (1 / 255))
            poke(planes.images, 2 * pixels + place, 1.0)
    qd.loop_config(block_dim=256)
    for piece in range(margin, size - margin):
        x, y = _along_row(planes.images, piece), _along_row(planes.images, size + piece)
        squares = [x[k] * x[k] + y[k] * y[k] for k in qd.static(range(len(x)))]
        products = [x[k] * y[k] for k in qd.static(range(len(x)))]
        for k, values in qd.static(enumerate((x, y, squares, products))):
            planes.blurred[k * size + piece] = _blur(values)
    qd.loop_config(block_dim=256)
    for piece in range(margin, size - margin):
        x, y, squares, product = [_blur_column(planes.blurred, k * size + piece, row) for k in qd.static(range(4))]
        light, light_norm = 2 * x * y + 1e-4, 1 / (x * x + y * y + 1e-4)
        detail, detail_norm = 2 * (product - x * y) + 9e-4, 1 / (squares - x * x - y * y + 9e-4)
        weight = share * planes.images[2 * size + piece]
        ssim = light * light_norm * detail * detail_norm
        planes.factors[piece] = (
            2 * weight * (y * (light - detail) * light_norm * detail_norm + x * ssim * (light_norm - detail_norm))
        )
        planes.factors[size + piece] = 2 * weight * ssim * detail_norm
        planes.factors[2 * size + piece] = -2 * weight * light * light_norm * detail_norm
    qd.loop_config(block_dim=256)
    for piece in range(margin, size - margin):
        for k in range(3):
            values = _along_row(planes.factors, k * size + piece)
            planes.blurred[k * size + piece] = _blur(values)
    qd.loop_config(block_dim=256)
    for piece in range(margin, size - margin):
        plain, by_squares, by_product = [
            _blur_column(planes.blurred, k * size + piece, row) for k in qd.static(range(3))
        ]
        x, y = planes.images[piece], planes.images[size + piece]
        sign = (1 - share) * (qd.select(x > y, 1.0, 0.0) - qd.select(x < y, 1.0, 0.0))
        by_x = plain + x * by_squares + y * by_product + sign
        planes.factors[piece] = qd.select((x >= 1) & (y >= 1), 0.0, by_x)
    qd.loop_config(block_dim=256)
    for lane in range(canvas.lanes):
        by_colour = qd.select(target[lane] >> 24 != 0, peek(planes.factors, canvas.places[lane]), 0.0)
        poke(by_colours, ray_place(lane, 3, channel), by_colour)
