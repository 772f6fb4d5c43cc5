"""Work in NumPy, which lets go of the interpreter's lock, on all the cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from plumbsplat.device import current_device

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 8
"""More would only queue for the lock."""


def threads() -> int:
    return min(current_device().threads, _MOST_THREADS)


def in_parallel(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    with ThreadPoolExecutor(threads()) as pool:
        return list(pool.map(function, items))


def stretches(count: int, length: int) -> list[slice]:
    """Cut a range into parts whose temporary arrays stay in the cache."""
    return [slice(start, start + length) for start in range(0, count, length)]
