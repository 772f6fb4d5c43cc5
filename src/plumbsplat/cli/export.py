"""The `export` command."""

from pathlib import Path
from typing import Annotated

import typer

from plumbsplat.cli.app import Overwrite, app


@app.command()
def export(
    scene: Annotated[Path, typer.Argument(help="A run folder or a splat file.")],
    out: Annotated[Path, typer.Argument(help="A .spz, .sog, .ply, .glb, .obj, .html, .usdz or .xml (MuJoCo) file.")],
    what: Annotated[str | None, typer.Option(metavar="splats|mesh", help="For .glb and .usdz.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="METRES", help="How far a collider may be from the mesh.  [default: 0.02]")
    ] = None,
    sky: Annotated[bool, typer.Option(help="Surround the scene with its sky, if any of that shows.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Write a scene for a viewer or a simulator, upright and in metres."""
    from plumbsplat.export import export_scene

    exported = export_scene(scene, out, what=what, tolerance=tolerance, sky=sky, overwrite=overwrite)
    typer.echo(exported.summary, err=True)
    for file in exported.files:
        typer.echo(file)
