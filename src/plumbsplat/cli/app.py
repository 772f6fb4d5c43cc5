"""The program, and the options that its commands share."""

from typing import Annotated

import typer

app = typer.Typer(
    help="Fisheye photos to Gaussian splats and a mesh, with exact rays.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Device = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda|metal|vulkan|amd", help="auto takes a real GPU, else the CPU.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier command wrote there.")]
