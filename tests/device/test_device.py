import pkgutil
from dataclasses import is_dataclass
from importlib import import_module

import numpy as np
import pytest
import quadrants as qd
from hypothesis import given, settings
from hypothesis import strategies as st

import plumbsplat
from plumbsplat.device import Ints, current_device, download, floats, ints, lanes, upload, use_device, write
from plumbsplat.device.scan import scan, scan_room
from plumbsplat.device.simd import hypot
from plumbsplat.errors import InputError


@qd.kernel
def run_scan(values: Ints, count: qd.i32):
    scan(values, count)


@qd.kernel
def run_hypot(a: qd.types.NDArray[None, 1], b: qd.types.NDArray[None, 1]):
    for i in range(a.shape[0]):
        a[i] = hypot(a[i], b[i])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([0, 1, 1023, 1024, 1025, 2048]) | st.integers(0, 20_000))
def test_scan_is_numpys_cumulative_sum(count):
    values, array = np.random.default_rng(count).integers(0, 50, count), ints(scan_room(count))
    write(array, values)
    run_scan(array, count)
    np.testing.assert_array_equal(download(array, count + 1), np.append(0, np.cumsum(values)))


def test_hypot_is_numpys():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 640)) * 10.0 ** rng.uniform(-9, 9, (2, 640))
    result = upload(a, lanes)
    run_hypot(result, upload(b, lanes))
    np.testing.assert_allclose(download(result, 640), np.hypot(a, b), rtol=1e-6)


@pytest.mark.parametrize("kind", [floats, ints, lanes])
def test_arrays_come_back_whole_or_by_columns(kind):
    values = np.arange(77).reshape(11, 7)
    np.testing.assert_array_equal(download(upload(values, kind), 11, 7), values)
    np.testing.assert_array_equal(download(upload(values, kind), 5, 7, columns=slice(2, 4)), values[:5, 2:4])


def test_no_kernel_takes_a_dataclass_whose_launch_quadrants_would_cache_by_id():
    modules = [
        import_module(found.name)
        for found in pkgutil.walk_packages(plumbsplat.__path__, "plumbsplat.")
        if "__main__" not in found.name
    ]
    kernels = [
        value for module in modules for value in vars(module).values() if getattr(value, "_is_wrapped_kernel", False)
    ]
    taken = {
        meta.annotation for kernel in kernels for meta in kernel._primal.arg_metas if is_dataclass(meta.annotation)
    }
    assert len(taken) > 10
    assert not [kind for kind in taken if kind.__hash__ is not None]


def test_an_unknown_device_is_refused_and_the_current_one_kept():
    before = current_device()
    with pytest.raises(InputError, match="no device called 'tpu'"):
        use_device("tpu")
    assert current_device() is before
