"""The one table of Gaussians in training: parameters, Adam's moments and tallies, all with a row each."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import quadrants as qd

from plumbsplat.device import Floats, Ints, Lanes, download, floats, ints, lanes, upload
from plumbsplat.device.simd import pieces, poke
from plumbsplat.render import Gaussians
from plumbsplat.render.gaussians import enclose, gaussians_from_rows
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


def rebuild(table: Table, draft: Draft) -> Table:
    size = len(draft.parents) * Column.WIDTH
    new = Table(gaussians_from_rows(lanes(size), len(draft.parents)), lanes(size), lanes(size), upload(draft.tallies))
    parents, shapes = upload(draft.parents, ints), upload(draft.shapes)
    _copy_rows(table, new, parents, shapes)
    enclose(new.gaussians)
    qd.sync()  # so that the old table can be freed
    return new


@qd.kernel(fastcache=True)
def _copy_rows(old: Table, new: Table, parents: Ints, shapes: Floats) -> None:
    qd.loop_config(block_dim=256)
    for index in range(new.gaussians.count):
        count, kept = (
            2 * pieces(new.means),
            qd.select(new.tallies[index * Tally.WIDTH + Tally.FIRST_BIAS] > 0, 1.0, 0.0),
        )
        for piece in range(count):
            here, there = index * count + piece, parents[index] * count + piece
            new.gaussians.rows[here] = old.gaussians.rows[there]
            new.means[here], new.spreads[here] = kept * old.means[there], kept * old.spreads[there]
        for column in range(Column.FILTER + 1):
            poke(new.gaussians.rows, index * Column.WIDTH + column, shapes[index * (Column.FILTER + 1) + column])
