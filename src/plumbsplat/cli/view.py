"""The `view` command."""

from pathlib import Path
from typing import Annotated

import typer

from plumbsplat.cli.app import Device, app
from plumbsplat.errors import InputError


@app.command()
def view(
    scene: Annotated[Path, typer.Argument(help="A run folder or a splat file.")],
    capture: Annotated[Path | None, typer.Option(help="Where the run's photos are, if they have moved.")] = None,
    port: Annotated[int, typer.Option(min=1024, max=65535, help="If it is taken, the next free one is used.")] = 8080,
    device: Device = "auto",
) -> None:
    """Walk through a scene in the browser, and measure it."""
    import time
    from contextlib import closing, suppress

    from plumbsplat.capture import load_capture
    from plumbsplat.scene import load_scene
    from plumbsplat.viewer import Viewer

    loaded = load_scene(scene, device=device)
    photos = load_capture(capture).photos if capture else ()
    if not capture and "capture" in loaded.metrics:
        with suppress(InputError):  # it has moved, and the page says to give --capture
            photos = load_capture(loaded.metrics["capture"]).photos
    with closing(Viewer(port=port)) as viewer, suppress(KeyboardInterrupt):
        viewer.show(loaded, scene, photos)
        typer.echo(f"Open {viewer.url} in a browser. Ctrl+C stops the viewer.")
        while True:
            viewer.tick()
            time.sleep(0.02)
