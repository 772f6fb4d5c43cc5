"""Packages that only some commands need."""

from importlib.util import find_spec

from plumbsplat.errors import InputError


def require(module: str, *, extra: str, to: str) -> None:
    """Say which `extra` to install, unless its `module` is there. `to` is what it is needed for: "read a video"."""
    if find_spec(module) is None:
        raise InputError(f'{module} is needed to {to}; install it with: pip install ".[{extra}]" in the clone')
