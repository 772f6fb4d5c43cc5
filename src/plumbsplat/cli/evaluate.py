"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated

import typer

from plumbsplat.cli.app import Device, app
from plumbsplat.cli.summary import summarise
from plumbsplat.errors import InputError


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
        summarise(load_scene(run, device=device), run)
        return
    scores = evaluate_run(run, truth, align=align, device=device)
    typer.echo(format_scores(scores))
    (run / "evaluation.json").write_text(json.dumps({"version": 1} | scores, indent=1) + "\n", encoding="utf-8")
