"""The commands that make a run."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from plumbsplat.cli.app import Device, Overwrite, app
from plumbsplat.cli.summary import summarise

Minutes = Annotated[float | None, typer.Option(help="Wall-clock time for the training loop.")]
Steps = Annotated[int | None, typer.Option(help="Training steps, instead of --minutes.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Do the blocks on a Ray cluster; local starts one.")]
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
    from plumbsplat.run_folder import check_run_folder, locked

    use_device(device)
    with locked(out):
        check_run_folder(out, overwrite=overwrite)
        with Reporter().task("Photographing a courtyard") as advance:
            make_capture(out / "capture", size=size, on_photo=lambda done, total: advance(done / total))
    minutes = _DEMO_MINUTES if minutes is None and steps is None else minutes
    pipeline.reconstruct(out / "capture", out, minutes=minutes, steps=steps, hold_out=8, overwrite=True)
    summarise(out)


@app.command()
def reconstruct(
    capture: Annotated[Path, typer.Argument(help="A folder of posed photos, such as `prepare` or COLMAP writes.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    minutes: Minutes = None,
    steps: Steps = None,
    hold_out: Annotated[int | None, typer.Option(help="Withhold every n-th photo, and render it instead.")] = None,
    no_lidar: Annotated[bool, typer.Option("--no-lidar", help="Use the photos alone.")] = False,
    sky: Annotated[Literal["auto", "yes", "no"], typer.Option(help="Whether the photos show sky.")] = "auto",
    no_mesh: Annotated[bool, typer.Option("--no-mesh", help="Stop after the splats.")] = False,
    downscale: Annotated[int, typer.Option(help="Shrink the photos by this factor.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="For every random choice.")] = 0,
    settings: Annotated[Path | None, typer.Option(help="A TOML file of experimental settings.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out from its checkpoint.")] = False,
    view: Annotated[bool, typer.Option("--view", help="Watch training in a browser.")] = False,
    blocks: Annotated[int | None, typer.Option(help="Cut the site into so many; by default, as memory needs.")] = None,
    ray: Ray = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Turn a capture into splats and a mesh."""
    from plumbsplat.capture import load_capture

    loaded = load_capture(capture, downscale=downscale)
    from plumbsplat import pipeline
    from plumbsplat.train import Settings

    pipeline.reconstruct(
        loaded,
        out,
        minutes=minutes,
        steps=steps,
        hold_out=hold_out,
        lidar=not no_lidar,
        sky=sky,
        mesh=not no_mesh,
        seed=seed,
        device=device,
        settings=Settings.read(settings) if settings else None,
        blocks=blocks,
        ray=ray,
        resume=resume,
        view=view,
        overwrite=overwrite,
    )
    summarise(out)


@app.command()
def mesh(
    run: Annotated[Path, typer.Argument(help="A folder that reconstruct wrote.")],
    ray: Ray = None,
    device: Device = "auto",
) -> None:
    """Write a run's mesh.ply."""
    from plumbsplat.blocks import workers_at
    from plumbsplat.device import use_device
    from plumbsplat.pipeline import mesh_run
    from plumbsplat.progress import Reporter

    report = Reporter()
    report.say(f"Meshing on {use_device(device)}.")
    with workers_at(ray, device, [run]) as workers:
        mesh_run(run, report, workers=workers)
    summarise(run)
