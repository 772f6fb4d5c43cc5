"""The gradient of L1 and SSIM against a photo, summed over valid pixels, and of a weak prior on their opacity.

A thread blurs a piece of a packet with the packets round it. SSIM's window runs along rows and then columns, and
takes in nothing from an invalid pixel on either leg.
"""

import numpy as np
import quadrants as qd

from plumbsplat.device import Ints, Lanes, Pool, ints, lanes, upload
from plumbsplat.device.simd import Static, Value, filled, lesser, load, load_byte, magnitude, pieces, shifted, store
from plumbsplat.render import Bundle
from plumbsplat.train.canvas import Canvas, get, put, row_of_blocks
from plumbsplat.train.layout import Plane, Window
from plumbsplat.train.outliers import Outliers
from plumbsplat.train.settings import Settings


def load_target(bundle: Bundle, rgb: np.ndarray, usable: np.ndarray) -> Ints:
    """A photo in the order of its rays, a byte each for red, green, blue and whether the pixel counts."""
    rgba = np.dstack([rgb, usable.astype(np.uint8)]).view("<i4").reshape(-1, 1)
    return upload(bundle.pack(rgba), ints)


class PhotometricLoss:
    def __init__(self, settings: Settings) -> None:
        self._pool, self._weights = Pool(), (settings.ssim_share, settings.opacity_prior)
        self._outliers = Outliers(settings.outlier_tolerance)

    def gradient(self, canvas: Canvas, colours: Lanes, target: Ints, *, focal: float) -> Lanes:
        """(packets, 4, 32) for `colours` (packets, 3, 32) and for the opacity. It is overwritten by the next call."""
        planes = self._pool("planes", lanes, 32 * Plane.COUNT * (canvas.packets + 1))
        by_picture = self._pool("gradient", lanes, 128 * canvas.packets)
        for channel in range(3):
            _compare(canvas, colours, target, planes, by_picture, channel, *self._weights)
        self._outliers.discount(canvas, focal, planes, by_picture)
        return by_picture


@qd.func
def _blur(values: Static) -> Value:
    """By a Gaussian window with a deviation of 1.5 pixels."""
    weights = qd.static((0.26601172, 0.21300554, 0.10936069, 0.03600077, 0.00759876, 0.00102838))
    blurred = weights[0] * values[Window.RADIUS]
    for k in qd.static(range(1, Window.RADIUS + 1)):
        blurred += weights[k] * (values[Window.RADIUS - k] + values[Window.RADIUS + k])
    return blurred


@qd.func
def _window(canvas: Canvas, planes: Lanes, plane: Value, at: Static, down: Static) -> Value:
    """A plane's values from RADIUS pixels before the piece `at` = (packet, part) to RADIUS after it."""
    blocks = row_of_blocks(canvas, plane, at, down)
    steps = qd.static(range(-Window.RADIUS, Window.RADIUS + 1))
    return [shifted(planes, blocks, at[1], step, down) for step in qd.static(steps)]


@qd.func
def _blurred(canvas: Canvas, planes: Lanes, plane: Value, at: Static, down: Static) -> Value:
    values = _window(canvas, planes, plane, at, down)
    return _blur(values)


@qd.kernel(fastcache=True)
def _compare(
    canvas: Canvas,
    colours: Lanes,
    target: Ints,
    planes: Lanes,
    by_picture: Lanes,
    channel: qd.i32,
    share: qd.f32,
    prior: qd.f32,
) -> None:
    qd.loop_config(block_dim=128)
    for piece in range((canvas.packets + 1) * pieces(planes)):
        at = [piece // pieces(planes), piece % pieces(planes)]
        if at[0] < canvas.packets:
            mark, photo = load_byte(target, piece, 3, planes), load_byte(target, piece, channel, planes)
            valid, render = qd.select(mark > 0, 1.0, 0.0), load(colours, 3 * at[0] + channel, at[1])
            # A saturated pixel says only that the light was at least this.
            put(canvas, planes, Plane.RENDER, at, valid * qd.select(photo == 255, lesser(render, 1.0), render))
            put(canvas, planes, Plane.PHOTO, at, valid * qd.select(photo == 255, 1.0, photo * (1 / 255)))
            put(canvas, planes, Plane.VALID, at, valid)
            store(by_picture, 4 * at[0] + 3, at[1], valid * (mark - 64) * (prior / 63))
        else:
            for plane in range(Plane.COUNT):
                put(canvas, planes, plane, at, filled(planes, 0.0))
    qd.loop_config(block_dim=128)
    for piece in range(canvas.packets * pieces(planes)):
        at = [piece // pieces(planes), piece % pieces(planes)]
        x, y = _window(canvas, planes, Plane.RENDER, at, 0), _window(canvas, planes, Plane.PHOTO, at, 0)
        squares = [x[k] * x[k] + y[k] * y[k] for k in qd.static(range(len(x)))]
        products = [x[k] * y[k] for k in qd.static(range(len(x)))]
        for k, values in qd.static(enumerate((x, y, squares, products))):
            put(canvas, planes, Plane.BLURRED + k, at, get(canvas, planes, Plane.VALID, at) * _blur(values))
    qd.loop_config(block_dim=128)
    for piece in range(canvas.packets * pieces(planes)):
        at = [piece // pieces(planes), piece % pieces(planes)]
        x, y, squares, product = [_blurred(canvas, planes, Plane.BLURRED + k, at, 1) for k in qd.static(range(4))]
        error = qd.select(channel > 0, get(canvas, planes, Plane.ERROR, at), 0.0) + magnitude(x - y)
        put(canvas, planes, Plane.ERROR, at, error)
        light, light_norm = 2 * x * y + 1e-4, 1 / (x * x + y * y + 1e-4)
        detail, detail_norm = 2 * (product - x * y) + 9e-4, 1 / (squares - x * x - y * y + 9e-4)
        weight = 2 * share * get(canvas, planes, Plane.VALID, at) * light_norm * detail_norm
        by_mean = y * (light - detail) + x * light * detail * (light_norm - detail_norm)
        for k, factor in qd.static(enumerate((by_mean, light * detail * detail_norm, -1 * light))):
            put(canvas, planes, Plane.FACTORS + k, at, weight * factor)
    qd.loop_config(block_dim=128)
    for piece in range(canvas.packets * pieces(planes)):
        at = [piece // pieces(planes), piece % pieces(planes)]
        for k in range(3):
            blurred = get(canvas, planes, Plane.VALID, at) * _blurred(canvas, planes, Plane.FACTORS + k, at, 1)
            put(canvas, planes, Plane.BLURRED + k, at, blurred)
    qd.loop_config(block_dim=128)
    for piece in range(canvas.packets * pieces(planes)):
        at = [piece // pieces(planes), piece % pieces(planes)]
        plain, by_squares, by_product = [
            _blurred(canvas, planes, Plane.BLURRED + k, at, 0) for k in qd.static(range(3))
        ]
        x, y, valid = [get(canvas, planes, Plane.RENDER + k, at) for k in qd.static(range(3))]
        sign = (1 - share) * (qd.select(x > y, 1.0, 0.0) - qd.select(x < y, 1.0, 0.0))
        by_x = valid * (plain + x * by_squares + y * by_product + sign)
        store(by_picture, 4 * at[0] + channel, at[1], qd.select((x == y) & (y > 0.999), 0.0, by_x))
