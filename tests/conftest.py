"""Fixtures for the whole suite."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of outside captures that PLUMBSPLAT_TEST_DATA names. Without it, the test is skipped."""
    folder = os.environ.get("PLUMBSPLAT_TEST_DATA")
    if not folder:
        pytest.skip("PLUMBSPLAT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def gpu_name() -> str:
    """The GPU back end that tests use. They skip without it, unless PLUMBSPLAT_TEST_GPU asked for it."""
    from plumbsplat.device import use_device
    from plumbsplat.errors import InputError

    name = os.environ.get("PLUMBSPLAT_TEST_GPU")
    try:
        return use_device(name or "vulkan").name
    except InputError:
        if name:
            raise
        pytest.skip("no Vulkan device; PLUMBSPLAT_TEST_GPU names another back end")
    finally:
        use_device("cpu")


@pytest.fixture(scope="module", autouse=True)
def _on_cpu():
    from plumbsplat.device import use_device

    use_device("cpu")
