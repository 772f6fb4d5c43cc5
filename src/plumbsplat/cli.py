"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from plumbsplat.errors import InputError

if TYPE_CHECKING:
    from plumbsplat.scene import Scene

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
Minutes = Annotated[float | None, typer.Option(help="Wall-clock time for the training loop.")]
Steps = Annotated[int | None, typer.Option(help="Training steps, instead of --minutes.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier command wrote there.")]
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
    from plumbsplat.run_folder import claim_folder

    use_device(device)
    claim_folder(out, overwrite=overwrite)
    with Reporter().task("Photographing a courtyard") as advance:
        make_capture(out / "capture", size=size, on_photo=lambda done, total: advance(done / total))
    minutes = _DEMO_MINUTES if minutes is None and steps is None else minutes
    scene = pipeline.reconstruct(out / "capture", out, minutes=minutes, steps=steps, hold_out=8, overwrite=True)
    _summarise(scene, out)


@app.command()
def reconstruct(
    capture: Annotated[Path, typer.Argument(help="A folder with images/ and a COLMAP model in sparse/0/.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    minutes: Minutes = None,
    steps: Steps = None,
    hold_out: Annotated[int | None, typer.Option(help="Withhold every n-th photo, and render it instead.")] = None,
    no_lidar: Annotated[bool, typer.Option("--no-lidar", help="Use the photos alone.")] = False,
    no_mesh: Annotated[bool, typer.Option("--no-mesh", help="Stop after the splats.")] = False,
    downscale: Annotated[int, typer.Option(help="Shrink the photos by this factor.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="For every random choice.")] = 0,
    settings: Annotated[Path | None, typer.Option(help="A TOML file of experimental settings.")] = None,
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
        overwrite=overwrite,
    )
    _summarise(scene, out)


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
    _summarise(scene, run)


@app.command()
def evaluate(
    run: Annotated[Path, typer.Argument(help="A folder that reconstruct wrote.")],
    truth: Annotated[Path | None, typer.Option(help="A survey cloud or mesh to score the geometry against.")] = None,
    align: Annotated[Path | None, typer.Option(help="A file with the 4x4 transform into the truth's frame.")] = None,
    device: Device = "auto",
) -> None:
    """Say how well a run measures. With --truth, also write evaluation.json."""
    if align and not truth:
        raise InputError("--align is the transform into a truth's frame; give --truth too")
    import json

    from plumbsplat.evaluate import evaluate_run, format_scores
    from plumbsplat.scene import load_scene

    if truth is None:
        _summarise(load_scene(run, device=device), run)
        return
    scores = evaluate_run(run, truth, align=align, device=device)
    typer.echo(format_scores(scores))
    (run / "evaluation.json").write_text(json.dumps({"version": 1} | scores, indent=1) + "\n", encoding="utf-8")


def _summarise(scene: "Scene", run: Path) -> None:
    metrics = scene.metrics
    typer.echo(
        f"{run / 'splats.ply'}: {len(scene.splats):,} Gaussians. Open it in any 3DGS viewer, such as SuperSplat."
    )
    if "triangles" in metrics:
        typer.echo(f"{run / 'mesh.ply'}: {metrics['triangles']:,} triangles. Open it in MeshLab or Blender.")
    if scene.views.withheld:
        typer.echo(f"{run / 'held_out'}: renders of the {len(scene.views.withheld)} views that training never saw.")
    if "withheld_beams" in metrics:
        median = "most missed" if metrics["range_median_cm"] is None else f"median {metrics['range_median_cm']:.1f} cm"
        typer.echo(
            f"Range error on {metrics['withheld_beams']:,} withheld beams: {median}, "
            f"{metrics['range_within_10cm']:.0%} within 10 cm, {metrics['range_missed']:.1%} never stopped."
        )
    if scene.splats.origin.any():
        typer.echo(f"Coordinates in these files are relative to {scene.splats.origin.tolist()}.")


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
