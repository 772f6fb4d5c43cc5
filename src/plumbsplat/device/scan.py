"""Prefix sums that run on every back end. Quadrants' own need a GPU with wide subgroups."""

import quadrants as qd

from plumbsplat.device.arrays import Ints
from plumbsplat.device.simd import Value


def scan_room(count: int) -> int:
    """The length an array needs for `scan` to sum `count` values in it."""
    return count + 2 + (count >> 10) + 1


@qd.func
def scan(values: Ints, count: Value) -> None:
    """Replace `count` values by the sum of those before each, and append their total. Call at a kernel's top level.

    Threads sum chunks of 1,024; one thread sums the chunks, which are kept behind the values.
    """
    for chunk in range((count >> 10) + 1):
        summed = 0
        for i in range(chunk << 10, qd.min((chunk + 1) << 10, count)):
            summed += values[i]
        values[count + 1 + chunk] = summed
    qd.loop_config(serialize=True)
    for _ in range(1):
        before = 0
        for chunk in range((count >> 10) + 1):
            summed = values[count + 1 + chunk]
            values[count + 1 + chunk] = before
            before += summed
        values[count] = before
    for chunk in range((count >> 10) + 1):
        before = values[count + 1 + chunk]
        for i in range(chunk << 10, qd.min((chunk + 1) << 10, count)):
            value = values[i]
            values[i] = before
            before += value
