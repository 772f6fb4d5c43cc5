"""Sums over all of a bundle's packets, with no atomics on a CPU.

Packets are shared out 64 at a time, and each share adds to rows of its own, which the host then adds up. So the loop
over pieces must have `block_dim=64`.
"""

from typing import TypeAlias

import numpy as np
import quadrants as qd

from plumbsplat.device.arrays import Lanes, Pool, download
from plumbsplat.device.simd import Static, Value, add_totals

Sums: TypeAlias = Lanes
"""Rows that are vectors of 16 on every device."""


def sum_rows(count: int) -> Sums:
    return qd.Vector.ndarray(16, qd.f32, max(count, 1))


@qd.kernel(fastcache=True)
def clear_sums(sums: Sums, count: qd.i32) -> None:
    qd.loop_config(block_dim=256)
    for row in range(count):
        sums[row] = qd.Vector.zero(qd.f32, 16)


@qd.func
def add_to_share(sums: Sums, packet: Value, rows: Value, row: Value, vectors: Static) -> None:
    """Add 16 vectors to one of the `rows` that are being summed."""
    add_totals(sums, (packet >> 6) * rows + row, vectors)


class Totals:
    """`clear` it, launch a kernel that calls `add_to_share`, and `read` it."""

    def __init__(self) -> None:
        self._pool = Pool()

    def clear(self, packets: int, rows: int) -> Sums:
        self._shares, self._rows = (packets >> 6) + 1, rows
        self._sums = self._pool("sums", sum_rows, self._shares * rows)
        clear_sums(self._sums, self._shares * rows)
        return self._sums

    def read(self) -> np.ndarray:
        """(16 × rows,)."""
        return download(self._sums, self._shares, 16 * self._rows).sum(axis=0, dtype=float)
