"""A whole run: train, save, mesh and report."""

import time
from contextlib import ExitStack
from pathlib import Path

from plumbsplat.capture import Capture, load_capture
from plumbsplat.device import use_device
from plumbsplat.errors import InputError
from plumbsplat.pipeline.job import Job
from plumbsplat.pipeline.recipe import Recipe
from plumbsplat.pipeline.safety import Keeper, stop_requests
from plumbsplat.progress import Reporter
from plumbsplat.run_folder import (
    CHECKPOINT,
    HELD_OUT,
    MESH,
    SPLATS,
    claimed,
    picture_paths,
    write_metrics,
    write_picture,
)
from plumbsplat.scene import Scene, load_scene
from plumbsplat.train import Length, Loss, Settings
from plumbsplat.train.checkpoint import read_recipe, restore


def reconstruct(
    capture: Capture | str | Path,
    out: str | Path | None = None,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    hold_out: int | None = None,
    lidar: bool = True,
    mesh: bool = True,
    seed: int = 0,
    device: str = "auto",
    settings: Settings | None = None,
    loss: Loss | None = None,
    resume: bool = False,
    view: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Scene:
    """Train splats on a capture. With `out`, also write the run folder: splats, held-out renders and the `mesh`.

    `minutes` or `steps` is the length of the training loop; by default it suits the capture and the device.
    `hold_out` withholds every n-th photo in name order, starting with the first. Scans in the capture's `lidar/` are
    used unless `lidar` is false. A `loss` is added to ours, and `view` shows training in a browser.

    Ctrl-C or SIGTERM saves the scene into `out` as it stands and raises KeyboardInterrupt; `resume` goes on from there.
    """
    report, length = Reporter(quiet=quiet), Length(steps, minutes)
    if resume and out is None:
        raise InputError("to resume a run, give its folder")
    capture = capture if isinstance(capture, Capture) else load_capture(capture)
    recipe = Recipe(length, hold_out, lidar, seed, capture.downscale, settings or Settings())
    use_device(device)
    if out is None:
        job = Job(capture, recipe, loss, report)
        _train(job, None, view, report)
        return job.finish()

    out = Path(out)
    picture_paths(out / HELD_OUT, capture.split(hold_out)[1])
    resuming = resume and (out / CHECKPOINT).exists()
    if resume and not (resuming or overwrite) and (out / SPLATS).exists():
        report.say(f"{out} is finished, so there is nothing to resume.")
        return load_scene(out)
    with claimed(out, overwrite=overwrite or resuming):
        if resuming:
            recipe = recipe.resumed(read_recipe(out / CHECKPOINT), capture, out / CHECKPOINT)
            if recipe.downscale != capture.downscale:
                capture = load_capture(capture.path, downscale=recipe.downscale)
        job = Job(capture, recipe, loss, report)
        if resuming:
            job.course = restore(out / CHECKPOINT, job.trainer)
            report.say(f"Resuming at {job.course.progress:.0%}.")
        _train(job, Keeper(out / CHECKPOINT, job, report), view, report)
        scene = job.finish()
        scene.save(out, overwrite=True)
        if job.course.progress < 1:
            report.say(f"Stopped at {job.course.progress:.0%}. {out} holds the scene so far; --resume continues it.")
            raise KeyboardInterrupt
        _present(scene, capture, out, mesh, report)
        (out / CHECKPOINT).unlink(missing_ok=True)
    return scene


def mesh_run(scene: Scene, folder: Path, report: Reporter) -> None:
    """Write the mesh of a scene into its run folder."""
    began = time.perf_counter()
    with claimed(folder, overwrite=True):
        with report.task("Meshing") as advance:
            mesh = scene.mesh(on_progress=advance)
            mesh.save(folder / MESH)
        scene.metrics |= {"mesh_seconds": round(time.perf_counter() - began, 2), "triangles": len(mesh.faces)}
        write_metrics(folder, scene.metrics)
    if not len(mesh.faces):
        report.say("The mesh is empty, because no surface is opaque yet. Train for longer.")


def _train(job: Job, keeper: Keeper | None, view: bool, report: Reporter) -> None:
    with ExitStack() as stack:
        asked, show = keeper and stack.enter_context(stop_requests()), None
        if view:
            from plumbsplat.viewer import watching  # an extra

            show = stack.enter_context(watching(job.capture.photos))
        advance = stack.enter_context(report.task("Training"))
        for progress in job.steps():
            advance(progress)
            if show:
                show(job.scene, progress)
            if keeper and asked:
                if asked.is_set():
                    break
                keeper.keep_if_due()
        if keeper:
            keeper.keep()


def _present(scene: Scene, capture: Capture, folder: Path, mesh: bool, report: Reporter) -> None:
    from plumbsplat.report import write_report  # slow to import

    withheld = [camera for camera in scene.cameras if camera.name in scene.views.withheld]
    for camera, path in zip(withheld, picture_paths(folder / HELD_OUT, withheld), strict=True):
        write_picture(path, scene.render(camera).colour)
    if mesh:
        mesh_run(scene, folder, report)
    write_report(folder, scene, capture.photos)
