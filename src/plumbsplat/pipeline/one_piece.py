"""Training on all the photos at once, with progress, checkpoints and a clean stop."""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

import numpy as np

from plumbsplat.device import current_device
from plumbsplat.lidar import Scans
from plumbsplat.mesh.stations import find_stations, sample_returns
from plumbsplat.pipeline.corrections import describe_corrections
from plumbsplat.pipeline.inputs import Inputs
from plumbsplat.pipeline.recipe import Recipe
from plumbsplat.pipeline.resuming import provenance
from plumbsplat.pipeline.safety import Checkpointer, stop_requests
from plumbsplat.pipeline.training import Training
from plumbsplat.pipeline.workspace import WorkFolder
from plumbsplat.progress import Reporter
from plumbsplat.run_folder import replace_run
from plumbsplat.scene import Scene
from plumbsplat.sensors import Lens
from plumbsplat.train import Priors
from plumbsplat.train.plan import BYTES_PER_RAY, full_size_minutes, most_rays, shrunk_lens


class _Stopped(Exception):
    """Leaves the training task without its line that says it is done."""


def train_in_one_piece(
    inputs: Inputs, recipe: Recipe, workspace: WorkFolder | None, report: Reporter, *, view: bool
) -> tuple[Scene, Priors]:
    """Train the whole scene, or the coarse pass of a run in blocks. Give it, and what stereo found.

    With a `workspace`, Ctrl-C or SIGTERM saves the scene there as it stands, and raises KeyboardInterrupt.
    """
    _announce(inputs, recipe, report)
    training = Training(inputs, recipe)
    report.say(_describe_sky(training.priors, recipe))
    made_from, checkpointer = None, None
    if workspace:
        made_from = provenance(inputs.capture, recipe)
        checkpointer = Checkpointer(
            workspace.checkpoint, partial(training.write_checkpoint, provenance=made_from), report
        )
    if workspace and workspace.is_resumed:
        training.restore(workspace.checkpoint)
        report.say(f"Resuming at {training.progress:.0%}{' of the coarse pass' if recipe.in_blocks else ''}.")

    with ExitStack() as stack:
        show = None
        if view:
            from plumbsplat.viewer import watching  # an extra

            show = stack.enter_context(watching(inputs.capture.photos))
        is_stopped = _take_steps(
            training, "Coarse pass" if recipe.in_blocks else "Training", checkpointer, show, report
        )
    scene, priors, progress = training.scene(), training.priors, training.progress
    del training, checkpointer  # to free the device's memory

    if corrections := scene.metrics.get("refinement"):
        report.say("\n".join(describe_corrections(corrections, scene.views.units)))
    if inputs.scans:
        _add_scans(scene, inputs.scans)
    if inputs.drift:
        scene.metrics["drift"] = inputs.drift.metrics()
    if workspace:
        scene.metrics["recipe"] = made_from
        if not workspace.has_blocks:  # those that are finished may be merged there already
            replace_run(workspace.folder, scene)
        if is_stopped:
            report.say(f"Stopped at {progress:.0%}. {workspace.describe()}; --resume continues it.")
            raise KeyboardInterrupt
    return scene, priors


def _take_steps(
    training: Training, name: str, checkpointer: Checkpointer | None, show: Callable | None, report: Reporter
) -> bool:
    """Train to the end, or until a signal asks to stop. Tell whether one did."""
    with stop_requests(enabled=checkpointer is not None) as stop:
        with suppress(_Stopped), report.task(name) as advance:
            for progress in training.steps():
                advance(progress)
                if show:
                    show(training.scene, progress)
                if stop.is_set():
                    raise _Stopped
                if checkpointer:
                    checkpointer.write_if_due()
        if checkpointer:
            checkpointer.write()
    return stop.is_set()


def _announce(inputs: Inputs, recipe: Recipe, report: Reporter) -> None:
    scans = inputs.scans
    beams = f" and {scans.count:,} returns (noise {100 * scans.noise:.1f} cm)" if scans else ""
    manner = f", as a coarse pass and {recipe.blocks} blocks" if recipe.in_blocks else ""
    report.say(f"Training on {len(inputs.cameras)} photos{beams} for {recipe.length}{manner}, on {current_device()}.")
    if (shrink := recipe.shrink or 1) > 1:
        own = max((camera.lens for camera in inputs.cameras), key=lambda lens: lens.width * lens.height)
        lens = shrunk_lens(own, shrink)
        sizes = f"Photos of {own.width}x{own.height} are trained on at {lens.width}x{lens.height}"
        report.say(f"{sizes}{_why_shrunk(inputs, recipe, own)}.")


def _describe_sky(priors: Priors, recipe: Recipe) -> str:
    if share := np.mean(priors.openness > 0):
        unless = " If that is a ceiling, give --sky no." if recipe.sky == "auto" else ""
        return f"Sky shows in about {max(share, 0.01):.0%} of all directions.{unless}"
    return (
        "There is no sky, as --sky says."
        if recipe.sky == "no"
        else "No sky was found." + (recipe.sky == "auto") * " If there is some, give --sky yes."
    )


def _why_shrunk(inputs: Inputs, recipe: Recipe, own: Lens) -> str:
    if recipe.settings.max_pixels:
        return ", as max_pixels says"
    needed = f"would need at least --minutes {math.ceil(full_size_minutes(inputs.cameras))}"
    if own.width * own.height > most_rays():
        return f". Their full detail {needed}, and the setting max_pixels, at {BYTES_PER_RAY} bytes a pixel"
    return f", to suit the time. Their full detail {needed}"


def _add_scans(scene: Scene, scans: Scans) -> None:
    """Keep with the scene what its mesh and its report need of the scans."""
    scene.stations = find_stations(scans)
    scene.returns = sample_returns(scans)
    scene.metrics["range_noise_cm"] = round(100 * scans.noise, 2)
