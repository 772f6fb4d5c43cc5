"""The `render` command."""

from pathlib import Path
from typing import Annotated

import typer

from plumbsplat.cli.app import Device, Overwrite, app
from plumbsplat.errors import InputError


@app.command()
def render(
    scene: Annotated[Path, typer.Argument(help="A run folder or a 3DGS PLY file.")],
    cameras: Annotated[Path, typer.Option(help="A COLMAP model folder or a cameras.json.")],
    out: Annotated[Path, typer.Option(help="The folder for <image name>.png.")],
    depth: Annotated[bool, typer.Option("--depth", help="Also write <image name>.depth.npy.")] = False,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Render a scene through any cameras."""
    import numpy as np

    from plumbsplat.capture import read_cameras
    from plumbsplat.device import current_device
    from plumbsplat.progress import Reporter
    from plumbsplat.run_folder import picture_paths, write_picture
    from plumbsplat.scene import load_scene

    views = read_cameras(cameras)
    paths = picture_paths(out, views)
    if not overwrite and (taken := next(filter(Path.exists, paths), None)):
        raise InputError(f"{taken} exists; choose another folder, or give --overwrite")
    loaded = load_scene(scene, device=device)
    with Reporter().task(f"Rendering {len(views)} views on {current_device()}") as advance:
        for done, (camera, path) in enumerate(zip(views, paths, strict=True), 1):
            traced = loaded.render(camera)
            write_picture(path, traced.colour)
            if depth:
                np.save(path.with_suffix(".depth.npy"), traced.depth)
            advance(done / len(views))
    typer.echo(out)
