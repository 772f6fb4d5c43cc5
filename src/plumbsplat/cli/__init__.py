"""The command line. Each module here adds its commands, and they import what they need when they run."""

import sys
from importlib import import_module
from pkgutil import iter_modules

from plumbsplat.cli.app import app
from plumbsplat.errors import InputError

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
