"""Images as *planes* that stay in their packets of 4 × 8 pixels, and how a pixel finds its neighbours there.

`at` is a piece: its packet, and its part of that.
"""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.device import Ints, Lanes, ints, upload
from plumbsplat.device.simd import Static, Value, load, shifted, store
from plumbsplat.render import Bundle
from plumbsplat.sensors import Lens


@dataclass
class Canvas:
    around: Ints
    """(packets, 2, 5): the packets from two before each to two after it, along its row and along its column.

    Where there is none, it names the one past the last, which every plane has and must fill with zeros.
    """
    packets: qd.i32


def load_canvas(lens: Lens, bundle: Bundle) -> Canvas:
    rows, columns = np.divmod(bundle.sources.max(axis=1).clip(0), lens.width)
    rows, columns, steps = rows[:, None] // 4 + 2, columns[:, None] // 8 + 2, np.arange(-2, 3)
    grid = np.full((lens.height // 4 + 5, lens.width // 8 + 5), bundle.packets)
    grid[rows[:, 0], columns[:, 0]] = np.arange(bundle.packets)
    return Canvas(upload(np.hstack([grid[rows, columns + steps], grid[rows + steps, columns]]), ints), bundle.packets)


@qd.func
def get(canvas: Canvas, planes: Lanes, plane: Value, at: Static) -> Value:
    return load(planes, plane * (canvas.packets + 1) + at[0], at[1])


@qd.func
def put(canvas: Canvas, planes: Lanes, plane: Value, at: Static, value: Value) -> None:
    store(planes, plane * (canvas.packets + 1) + at[0], at[1], value)


@qd.func
def row_of_blocks(canvas: Canvas, plane: Value, at: Static, down: Static) -> Value:
    """For `shifted`."""
    first = plane * (canvas.packets + 1)
    return qd.Vector([first + canvas.around[10 * at[0] + 5 * down + k] for k in qd.static(range(5))])


@qd.func
def beside(canvas: Canvas, planes: Lanes, plane: Value, at: Static, step: Static, down: Static) -> Value:
    """A plane's values `step` pixels to the right, or `down`."""
    return shifted(planes, row_of_blocks(canvas, plane, at, down), at[1], step, down)
