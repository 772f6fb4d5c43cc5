"""A whole run: read the inputs, train in one piece or in blocks, and write the outputs."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from plumbsplat.blocks import workers_at
from plumbsplat.capture import Capture, load_capture
from plumbsplat.device import use_device
from plumbsplat.errors import InputError
from plumbsplat.pipeline.in_blocks import train_in_blocks
from plumbsplat.pipeline.inputs import read_inputs
from plumbsplat.pipeline.one_piece import train_in_one_piece
from plumbsplat.pipeline.outputs import write_outputs
from plumbsplat.pipeline.recipe import Recipe, as_length, as_settings
from plumbsplat.pipeline.result import Excerpt, Result
from plumbsplat.pipeline.resuming import check_finished, resumed
from plumbsplat.pipeline.workspace import is_finished, open_workspace
from plumbsplat.progress import Reporter, obeying_quiet
from plumbsplat.scene import Scene, load_scene
from plumbsplat.stereo import SkyChoice
from plumbsplat.train import LossFunction, Settings


@obeying_quiet
def reconstruct(
    capture: Capture | str | Path,
    out: str | Path | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    hold_out: int | None = None,
    lidar: bool = True,
    sky: SkyChoice = "auto",
    mesh: bool = True,
    seed: int = 0,
    device: str = "auto",
    settings: Settings | Mapping[str, Any] | None = None,
    loss: LossFunction | None = None,
    blocks: int | None = None,
    ray: str | None = None,
    resume: bool = False,
    view: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Scene:
    """Train splats on a capture. With `out`, also write the run folder: splats, held-out renders and the `mesh`.

    `minutes` or `steps` is the length of the training loop; by default it suits the capture and the device.
    `hold_out` withholds every n-th photo in name order, starting with the first. Scans in the capture's `lidar/` are
    used unless `lidar` is false. `sky` is "yes" or "no" to say whether the photos show any. A `loss` is added to ours,
    and `view` shows training in a browser.

    A site too large for the device is trained in `blocks`, here or on the `ray` cluster at that address, or "local".
    That needs `out`. If the merged splats are too many for memory, the scene that comes back is coarse in parts.

    Ctrl-C or SIGTERM saves the scene into `out` as it stands and raises KeyboardInterrupt; `resume` goes on from there.
    With `overwrite`, an earlier run in `out` stays as it is until the new one is whole.
    """
    report = Reporter(quiet=quiet)
    capture = capture if isinstance(capture, Capture) else load_capture(capture)
    recipe = Recipe(
        length=as_length(steps, minutes),
        hold_out=hold_out,
        lidar=bool(lidar),
        sky=sky,
        seed=seed,
        downscale=capture.downscale,
        settings=as_settings(settings),
        blocks=blocks,
        loss=loss,
    )
    if recipe.blocks is not None and not 0 < recipe.blocks <= len(capture.photos):
        raise InputError(f"--blocks {blocks} does not suit {len(capture.photos)} photos; give from 1 to that many")
    if out is None and (resume or ray or recipe.in_blocks):
        raise InputError("to resume a run, or to train in blocks, give a run folder")
    use_device(device)
    if out is None:
        return _reconstruct_in_memory(capture, recipe, report, view=view)

    out = Path(out)
    if resume and not overwrite and is_finished(out):
        check_finished(out, capture, recipe)
        report.say(f"{out} is finished, so there is nothing to resume.")
        return load_scene(out)

    with (
        open_workspace(out, capture, recipe.hold_out, resume=resume, overwrite=overwrite) as workspace,
        workers_at(ray, device, [out, capture.path]) as workers,
    ):
        if workspace.is_resumed:
            capture, recipe = resumed(workspace.checkpoint, capture, recipe)
        inputs = read_inputs(capture, recipe, report)
        recipe = recipe.completed(inputs.cameras, devices=workers.devices())

        scene, priors = train_in_one_piece(inputs, recipe, workspace, report, view=view)
        result = Result(scene)
        if recipe.in_blocks:
            result = train_in_blocks(scene, priors, inputs, recipe, workspace, workers, report)

        return write_outputs(result, inputs, workspace, workers, report, mesh=mesh)


def _reconstruct_in_memory(capture: Capture, recipe: Recipe, report: Reporter, *, view: bool) -> Scene:
    inputs = read_inputs(capture, recipe, report)
    recipe = replace(recipe, blocks=1).completed(inputs.cameras)
    scene, _ = train_in_one_piece(inputs, recipe, None, report, view=view)
    scene.metrics |= Excerpt(scene).range_errors(inputs.withheld_scans)
    return scene
