"""The command line. Each module here adds its commands, and they import what they need when they run."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import MetaPathFinder

from plumbsplat.cli.app import app
from plumbsplat.errors import InputError

_LESS_MEMORY = "free some, or use smaller pictures (--downscale, --size) or more --blocks"

for _module in ("reconstruct", "prepare", "check", "view", "scale", "export", "render", "scan", "evaluate", "doctor"):
    import_module(f"{__name__}.{_module}")  # in the order that --help lists them


def main() -> None:
    """Run a command. Bad input, a failed write and a lack of memory each end it with one line and status 1."""
    try:
        with _without_torch():
            app()
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {_describe_os_error(error)}")
    except MemoryError as error:
        cause = " ".join(str(error).split())
        sys.exit(f"error: out of memory{f' ({cause})' if cause else ''}; {_LESS_MEMORY}")


class _NoTorch(MetaPathFinder):
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "torch":
            raise ModuleNotFoundError("no command needs torch", name=name)


@contextmanager
def _without_torch() -> Iterator[None]:
    """Quadrants imports PyTorch wherever it is installed, which takes seconds and hundreds of megabytes."""
    sys.meta_path.insert(0, finder := _NoTorch())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def _describe_os_error(error: OSError) -> str:
    if error.filename is None or error.strerror is None:
        return str(error)
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "make room, or write to another disk" if is_full else "check the path and its permissions"
    return f"{error.filename}: {error.strerror}; {remedy}"
