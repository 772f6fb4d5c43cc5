"""Device arrays. All are flat; each user's `layout.py` says what lies where."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
import quadrants as qd

from plumbsplat.device.choose import current_device
from plumbsplat.device.simd import peek, poke

Floats: TypeAlias = qd.types.NDArray[qd.f32, 1]
Ints: TypeAlias = qd.types.NDArray[qd.i32, 1]
Lanes: TypeAlias = qd.types.NDArray[None, 1]
"""Floats in the same order as `Floats`, but indexed by vectors of `Device.lanes`. `peek` reads a single one."""
_Record = TypeVar("_Record")


def floats(count: int) -> Floats:
    return qd.ndarray(qd.f32, max(count, 1))


def ints(count: int) -> Ints:
    return qd.ndarray(qd.i32, max(count, 1))


def lanes(count: int) -> Lanes:
    """Room for `count` floats, zeroed."""
    width = current_device().lanes
    return qd.Vector.ndarray(width, qd.f32, max(-(-count // width), 1))


def upload(values: np.ndarray, kind: Callable[[int], Any] = floats) -> Any:
    """A new array of the `kind` (`floats`, `ints` or `lanes`) that holds the values in C order."""
    array = kind(values.size)
    write(array, values)
    return array


def write(array: Any, values: np.ndarray) -> None:
    """Overwrite the start of an array."""
    if not current_device().is_gpu:
        _in_place(array, values.shape)[...] = values
    elif values.size:
        _write(array, np.ascontiguousarray(values, _dtype(array)).reshape(-1))


def download(array: Any, *shape: int, columns: slice = slice(None)) -> np.ndarray:
    """The start of an array in the given shape, or only some `columns` of that shape's last axis."""
    if not current_device().is_gpu:
        return _in_place(array, shape)[..., columns].copy()
    first, last, _ = columns.indices(shape[-1])
    values: np.ndarray = np.empty((*shape[:-1], last - first), _dtype(array))
    if values.size:
        _read(array, values.reshape(-1, last - first), int(shape[-1]), int(first))
    return values


class Pool:
    """Working arrays by name that grow but never shrink, so that a steady loop allocates nothing."""

    def __init__(self) -> None:
        self._arrays: dict[str, tuple[int, Any]] = {}
        self._records: dict[type, Any] = {}

    def __call__(self, name: str, kind: Callable[[int], Any], count: int) -> Any:
        """An array with room for at least `count` values. Its contents are lost when it grows."""
        if name not in self._arrays or self._arrays[name][0] < count:
            qd.sync()  # Vulkan and Metal never free an array that is dropped while in use
            self._arrays.pop(name, None)
            self._arrays[name] = (count + count // 4, kind(count + count // 4))
        return self._arrays[name][1]

    def steady(self, record: _Record) -> _Record:
        """The pool's one dataclass of this kind, with these fields. Quadrants spends a while on each that is new."""
        kept: _Record = self._records.setdefault(type(record), record)
        vars(kept).update(vars(record))
        return kept


def _in_place(array: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The start of a CPU's array, to be used at once. A launch would cost more than most copies do."""
    return array.to_numpy(copy=False).reshape(-1)[: math.prod(shape)].reshape(shape)


def _dtype(array: Any) -> type:
    return np.int32 if array.dtype == qd.i32 else np.float32


@qd.kernel(fastcache=True)
def _write(array: Lanes, values: qd.types.NDArray[None, 1]) -> None:
    qd.loop_config(block_dim=256)
    for i in range(values.shape[0]):
        poke(array, i, values[i])


@qd.kernel(fastcache=True)
def _read(array: Lanes, values: qd.types.NDArray[None, 2], stride: qd.i32, first: qd.i32) -> None:
    qd.loop_config(block_dim=256)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            values[row, column] = peek(array, row * stride + first + column)
