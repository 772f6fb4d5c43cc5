"""What a run holds, in a few lines."""

from pathlib import Path

import typer


def summarise(run: Path) -> None:
    from plumbsplat.capture import CameraFile
    from plumbsplat.run_folder import CAMERAS, HELD_OUT, MESH, REPORT, SPLATS, read_metrics

    metrics, views = read_metrics(run), CameraFile.read(run / CAMERAS)
    count = f" {metrics['gaussians']:,} Gaussians." if "gaussians" in metrics else ""
    typer.echo(f"{run / SPLATS}:{count} Open it in any 3DGS viewer, such as SuperSplat.")
    if "triangles" in metrics:
        typer.echo(f"{run / MESH}: {metrics['triangles']:,} triangles. Open it in MeshLab or Blender.")
    if (run / REPORT).exists():
        typer.echo(f"{run / REPORT}: how well it came out. `plumbsplat view` walks through it.")
    if views.withheld:
        typer.echo(f"{run / HELD_OUT}: renders of the {len(views.withheld)} views that training never saw.")
    if "withheld_beams" in metrics:
        median = "most missed" if metrics["range_median_cm"] is None else f"median {metrics['range_median_cm']:.1f} cm"
        typer.echo(
            f"Range error on {metrics['withheld_beams']:,} withheld beams: {median}, "
            f"{metrics['range_within_10cm']:.0%} within 10 cm, {metrics['range_missed']:.1%} never stopped."
        )
    if views.origin.any():
        typer.echo(f"Coordinates in these files are relative to {views.origin.tolist()}.")
