"""The command line. Each module here adds its commands, and they import what they need when they run."""

import sys
from importlib import import_module

from plumbsplat.cli.app import app
from plumbsplat.errors import InputError

for _module in ("reconstruct", "prepare", "check", "view", "scale", "export", "render", "scan", "evaluate"):
    import_module(f"{__name__}.{_module}")  # in the order that --help lists them


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
