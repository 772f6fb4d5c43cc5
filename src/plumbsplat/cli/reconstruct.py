"""The commands that make a run."""

from pathlib import Path
from typing import Annotated

import typer

from plumbsplat.cli.app import Device, Overwrite, app
from plumbsplat.cli.summary import summarise

Minutes = Annotated[float | None, typer.Option(help="Wall-clock time for the training loop.")]
Steps = Annotated[int | None, typer.Option(help="Training steps, instead of --minutes.")]
_DEMO_MINUTES = 0.75


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The run folder; the capture goes into its capture/.")] = Path("demo"),
    size: Annotated[int, typer.Option(min=16, max=4096, help="Of the photos, in pixels.")] = 320,
    minutes: Minutes = None,
    steps: Steps = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Make a small capture, reconstruct it, and say what to open."""
    from plumbsplat import pipeline
    from plumbsplat.demo import make_capture
    from plumbsplat.device import use_device
    from plumbsplat.progress import Reporter
    from plumbsplat.run_folder import claimed

    use_device(device)
    with claimed(out, overwrite=overwrite), Reporter().task("Photographing a courtyard") as advance:
        make_capture(out / "capture", size=size, on_photo=lambda done, total: advance(done / total))
    minutes = _DEMO_MINUTES if minutes is None and steps is None else minutes
    scene = pipeline.reconstruct(out / "capture", out, minutes=minutes, steps=steps, hold_out=8, overwrite=True)
    summarise(scene, out)


@app.command()
def reconstruct(
    capture: Annotated[Path, typer.Argument(help="A folder of posed photos, such as `prepare` or COLMAP writes.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    minutes: Minutes = None,
    steps: Steps = None,
    hold_out: Annotated[int | None, typer.Option(help="Withhold every n-th photo, and render it instead.")] = None,
    no_lidar: Annotated[bool, typer.Option("--no-lidar", help="Use the photos alone.")] = False,
    no_mesh: Annotated[bool, typer.Option("--no-mesh", help="Stop after the splats.")] = False,
    downscale: Annotated[int, typer.Option(help="Shrink the photos by this factor.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="For every random choice.")] = 0,
    settings: Annotated[Path | None, typer.Option(help="A TOML file of experimental settings.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out from its checkpoint.")] = False,
    view: Annotated[bool, typer.Option("--view", help="Watch training in a browser.")] = False,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Turn a capture into splats and a mesh."""
    from plumbsplat.capture import load_capture

    loaded = load_capture(capture, downscale=downscale)
    from plumbsplat import pipeline
    from plumbsplat.train import Settings

    scene = pipeline.reconstruct(
        loaded,
        out,
        minutes=minutes,
        steps=steps,
        hold_out=hold_out,
        lidar=not no_lidar,
        mesh=not no_mesh,
        seed=seed,
        device=device,
        settings=Settings.read(settings) if settings else None,
        resume=resume,
        view=view,
        overwrite=overwrite,
    )
    summarise(scene, out)


@app.command()
def mesh(
    run: Annotated[Path, typer.Argument(help="A folder that reconstruct wrote.")], device: Device = "auto"
) -> None:
    """Write a run's mesh.ply."""
    from plumbsplat.device import current_device
    from plumbsplat.pipeline import mesh_run
    from plumbsplat.progress import Reporter
    from plumbsplat.scene import load_scene

    scene, report = load_scene(run, device=device), Reporter()
    report.say(f"Meshing {len(scene.splats):,} Gaussians on {current_device()}.")
    mesh_run(scene, run, report)
    summarise(scene, run)
