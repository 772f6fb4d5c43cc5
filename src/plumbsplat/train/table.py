"""The one table of Gaussians in training: parameters, Adam's moments and tallies, all with a row each."""

from dataclasses import dataclass

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes, download, floats, ints, lanes, upload
from plumbsplat.device.simd import hypot, peek, pieces, poke
from plumbsplat.render import Gaussians, Gradients
from plumbsplat.render.gaussians import enclose, gaussians_from_rows
from plumbsplat.render.layout import Column, Seen
from plumbsplat.train.layout import Tally

FILTER_PIXELS = 0.2**0.5
"""The 3D filter's standard deviation, in pixels of the view that sees a Gaussian most finely."""
SHAPE = slice(0, Column.FILTER + 1)
"""The columns that densification reads and writes."""


@dataclass(frozen=True)
class Table:
    gaussians: Gaussians
    means: Lanes
    """Adam's first moments."""
    spreads: Lanes
    """The roots of Adam's second moments."""
    tallies: Floats


def new_table(gaussians: Gaussians) -> Table:
    size = gaussians.count * Column.WIDTH
    return Table(gaussians, lanes(size), lanes(size), floats(gaussians.count * Tally.WIDTH))


def read_shapes(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The `SHAPE` columns, and the tallies."""
    count = table.gaussians.count
    return download(table.gaussians.rows, count, Column.WIDTH, columns=SHAPE), download(table.tallies, count, Tally.WIDTH)


def rebuild(table: Table, parents: np.ndarray, shapes: np.ndarray, fresh: np.ndarray) -> Table:
    """A table whose row i copies row `parents[i]`, but has `shapes[i]`, and if `fresh[i]`, no moments."""
    new = new_table(gaussians_from_rows(lanes(len(parents) * Column.WIDTH), len(parents)))
    _copy_rows(table, new, upload(parents, ints), upload(shapes), upload(fresh, ints))
    enclose(new.gaussians)
    qd.sync()
    return new


@qd.kernel(fastcache=True)
def _copy_rows(old: Table, new: Table, parents: Ints, shapes: Floats, fresh: Ints) -> None:
    qd.loop_config(block_dim=256)
    for index in range(new.gaussians.count):
        count, parent, kept = 2 * pieces(new.means), parents[index], qd.select(fresh[index] == 0, 1.0, 0.0)
        for piece in range(count):
            here, there = index * count + piece, parent * count + piece
            new.gaussians.rows[here] = old.gaussians.rows[there]
            new.means[here], new.spreads[here] = kept * old.means[there], kept * old.spreads[there]
        for column in range(Column.FILTER + 1):
            poke(new.gaussians.rows, index * Column.WIDTH + column, shapes[index * (Column.FILTER + 1) + column])
        for tally in qd.static((Tally.FIRST_BIAS, Tally.SECOND_BIAS)):
            new.tallies[index * Tally.WIDTH + tally] = kept * old.tallies[parent * Tally.WIDTH + tally]


@qd.kernel(fastcache=True)
def adam_step(table: Table, gradients: Gradients, rates: Lanes, filter_per_pixel: qd.f32, beta1: qd.f32, beta2: qd.f32) -> None:
    """Move the Gaussians that a ray hit; a thread each. Also tighten their 3D filters, and tally what was seen.

    `rates` is (3, Column.WIDTH): the rate, the further rate per unit of filter, and the decay. Positions thus move
    at a rate in pixels, whatever their distance and the scene's units.
    """
    qd.loop_config(block_dim=256)
    for index in range(table.gaussians.count):
        if gradients.touched[index]:
            at, tally, count = index * Column.WIDTH, index * Tally.WIDTH, 2 * pieces(rates)
            blur, seen = peek(table.gaussians.rows, at + Column.FILTER), filter_per_pixel * peek(gradients.rows, at + Seen.PIXEL)
            if seen > 0:
                blur = qd.min(blur, seen)
            first_bias = beta1 * table.tallies[tally + Tally.FIRST_BIAS] + (1 - beta1)
            second_bias = beta2 * table.tallies[tally + Tally.SECOND_BIAS] + (1 - beta2)
            unbias = qd.sqrt(second_bias) / first_bias
            for piece in range(count):
                here = index * count + piece
                gradient = gradients.rows[here]
                mean = beta1 * table.means[here] + (1 - beta1) * gradient
                spread = hypot(qd.sqrt(beta2) * table.spreads[here], qd.sqrt(1 - beta2) * gradient)
                step = (rates[piece] + blur * rates[count + piece]) * unbias * mean / (spread + 1e-12)
                table.gaussians.rows[here] = table.gaussians.rows[here] * (1 - rates[2 * count + piece]) - step
                table.means[here], table.spreads[here] = mean, spread
            poke(table.gaussians.rows, at + Column.FILTER, blur)
            table.tallies[tally + Tally.FIRST_BIAS], table.tallies[tally + Tally.SECOND_BIAS] = first_bias, second_bias
            for tallied, column in qd.static(((Tally.PULL, Seen.PULL), (Tally.WEIGHT, Seen.WEIGHT))):
                table.tallies[tally + tallied] = table.tallies[tally + tallied] + peek(gradients.rows, at + column)
            table.tallies[tally + Tally.VIEWS] = table.tallies[tally + Tally.VIEWS] + 1
