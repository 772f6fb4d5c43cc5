"""The one table of Gaussians in training: parameters, Adam's moments and tallies, all with a row each."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes, download, floats, ints, lanes, upload
from plumbsplat.device.simd import pieces, poke
from plumbsplat.render import Gaussians
from plumbsplat.render.gaussians import enclose
from plumbsplat.render.layout import Column
from plumbsplat.train.layout import Tally

POSITION = slice(Column.POSITION, Column.LOG_SCALE)
LOG_SCALE = slice(Column.LOG_SCALE, Column.WXYZ)
WXYZ = slice(Column.WXYZ, Column.OPACITY_LOGIT)
NORMAL = slice(Tally.NORMAL, Tally.NORMAL + 3)


@dataclass
class Table:
    gaussians: Gaussians
    means: Lanes
    """Adam's first moments."""
    spreads: Lanes
    """The roots of Adam's second moments."""
    tallies: Floats


@dataclass(frozen=True)
class Draft:
    """The next table, on the host. Row i is row `parents[i]` of the last one, but for its shape and tallies."""

    parents: np.ndarray
    shapes: np.ndarray
    """The columns up to and including the filter."""
    tallies: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def new_table(gaussians: Gaussians) -> Table:
    size = gaussians.count * Column.WIDTH
    return Table(gaussians, lanes(size), lanes(size), floats(gaussians.count * Tally.WIDTH))


def read_draft(table: Table) -> Draft:
    count = table.gaussians.count
    shapes = download(table.gaussians.rows, count, Column.WIDTH, columns=slice(Column.FILTER + 1))
    return Draft(np.arange(count), shapes, download(table.tallies, count, Tally.WIDTH))


def read_labels(table: Table) -> np.ndarray:
    columns = slice(Tally.LABEL, Tally.LABEL + 1)
    return download(table.tallies, table.gaussians.count, Tally.WIDTH, columns=columns)[:, 0].astype(np.uint8)


def rebuild(table: Table, draft: Draft) -> None:
    """An array at a time, so that only one is ever held twice. A Gaussian with no bias starts without moments."""
    gaussians, count, parents = table.gaussians, len(draft.parents), upload(draft.parents, ints)
    shapes, has_moments = upload(draft.shapes), draft.tallies[:, Tally.FIRST_BIAS] > 0

    def gathered(old: Lanes, factors: np.ndarray) -> Lanes:
        new, on_device = lanes(count * Column.WIDTH), upload(factors)
        _gather_rows(old, new, parents, on_device, count)
        qd.sync()  # so that the old one can be freed
        return new

    table.means = gathered(table.means, has_moments)
    table.spreads = gathered(table.spreads, has_moments)
    gaussians.rows, gaussians.count = gathered(gaussians.rows, np.ones(count)), count
    gaussians.spheres, table.tallies = floats(4 * gaussians.clusters), upload(draft.tallies)
    _put_shapes(gaussians, shapes)
    enclose(gaussians)
    qd.sync()


@qd.kernel(fastcache=True)
def _gather_rows(old: Lanes, new: Lanes, parents: Ints, factors: Floats, rows: qd.i32) -> None:
    qd.loop_config(block_dim=256)
    for index in range(rows):
        count = 2 * pieces(new)
        for piece in range(count):
            new[index * count + piece] = factors[index] * old[parents[index] * count + piece]


@qd.kernel(fastcache=True)
def _put_shapes(gaussians: Gaussians, shapes: Floats) -> None:
    qd.loop_config(block_dim=256)
    for index in range(gaussians.count):
        for column in range(Column.FILTER + 1):
            poke(gaussians.rows, index * Column.WIDTH + column, shapes[index * (Column.FILTER + 1) + column])
