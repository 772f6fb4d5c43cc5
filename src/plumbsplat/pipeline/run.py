"""A whole run: train, save, mesh and report."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from plumbsplat.blocks import Store, workers_at
from plumbsplat.capture import Capture, Photo, load_capture
from plumbsplat.device import use_device
from plumbsplat.errors import InputError
from plumbsplat.pipeline.job import Job
from plumbsplat.pipeline.meshing import mesh_run
from plumbsplat.pipeline.recipe import Recipe
from plumbsplat.pipeline.safety import Keeper, interruptible, stop_requests
from plumbsplat.pipeline.site import Site
from plumbsplat.progress import Reporter
from plumbsplat.run_folder import CHECKPOINT, HELD_OUT, SPLATS, claimed, picture_paths, write_metrics, write_picture
from plumbsplat.scene import Scene, load_scene
from plumbsplat.sensors import Camera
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
    used unless `lidar` is false. A `loss` is added to ours, and `view` shows training in a browser.

    A site too large for the device is trained in `blocks`, here or on the `ray` cluster at that address, or "local".
    That needs `out`. If the merged splats are too many for memory, the scene that comes back is coarse in parts.

    Ctrl-C or SIGTERM saves the scene into `out` as it stands and raises KeyboardInterrupt; `resume` goes on from there.
    """
    report, length = Reporter(quiet=quiet), Length(steps, minutes)
    if out is None and (resume or ray or (blocks or 1) > 1):
        raise InputError("to resume a run, or to train in blocks, give a run folder")
    capture = capture if isinstance(capture, Capture) else load_capture(capture)
    if blocks is not None and not 0 < blocks <= len(capture.photos):
        raise InputError(f"--blocks {blocks} does not suit {len(capture.photos)} photos; give from 1 to that many")
    recipe = Recipe(length, hold_out, lidar, seed, capture.downscale, settings or Settings(), blocks if out else 1)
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
    with claimed(out, overwrite=overwrite or resuming), workers_at(ray, device, [out, capture.path]) as workers:
        if resuming:
            recipe = recipe.resumed(read_recipe(out / CHECKPOINT), capture, out / CHECKPOINT)
            if recipe.downscale != capture.downscale:
                capture = load_capture(capture.path, downscale=recipe.downscale)
        job = Job(capture, recipe, loss, report, workers.devices())
        if resuming:
            job.course = restore(out / CHECKPOINT, job.trainer)
            report.say(f"Resuming at {job.course.progress:.0%}{' of the coarse pass' * job.in_blocks}.")
        elif earlier := Store.find(out):
            earlier.remove()
        _train(job, Keeper(out / CHECKPOINT, job, report), view, report)
        scene = job.finish()
        if job.course.progress < 1 or not job.in_blocks:
            scene.save(out, overwrite=True)
        if job.course.progress < 1:
            report.say(f"Stopped at {job.course.progress:.0%}. {out} holds the scene so far; --resume continues it.")
            raise KeyboardInterrupt
        if job.in_blocks:
            scene = _finish_site(Site(job, scene, out, workers), job, mesh, report)
        else:
            _render_withheld(scene, scene.cameras, out)
            if mesh:
                scene.metrics = mesh_run(out, report, scene=scene)
            _report(scene, capture.photos, out)
        (out / CHECKPOINT).unlink(missing_ok=True)
        if mesh and (store := Store.find(out)):
            store.remove()
    return scene


def _finish_site(site: Site, job: Job, mesh: bool, report: Reporter) -> Scene:
    with interruptible():
        try:
            site.train(report)
        except KeyboardInterrupt:
            report.say(f"Stopped. {site.folder} holds the scene so far; --resume keeps the finished blocks.")
            raise
        finally:
            site.merge()
    for scene, cameras in site.round_withheld():
        _render_withheld(scene, cameras, site.folder)
    scene, is_whole_at = site.near(np.median([camera.position for camera in site.coarse.cameras], axis=0))
    scene.metrics |= job.range_errors(scene, is_whole_at)
    write_metrics(site.folder, scene.metrics)
    if mesh:
        scene.metrics = mesh_run(site.folder, report, workers=site.workers)
    _report(scene, [photo for photo in job.capture.photos if is_whole_at(photo.camera.position)], site.folder)
    return scene


def _train(job: Job, keeper: Keeper | None, view: bool, report: Reporter) -> None:
    with ExitStack() as stack:
        asked, show = keeper and stack.enter_context(stop_requests()), None
        if view:
            from plumbsplat.viewer import watching  # an extra

            show = stack.enter_context(watching(job.capture.photos))
        advance = stack.enter_context(report.task("Coarse pass" if job.in_blocks else "Training"))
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


def _render_withheld(scene: Scene, cameras: Sequence[Camera], folder: Path) -> None:
    names = set(scene.views.withheld)
    withheld = [camera for camera in cameras if camera.name in names]
    for camera, path in zip(withheld, picture_paths(folder / HELD_OUT, withheld), strict=True):
        write_picture(path, scene.render(camera).colour)


def _report(scene: Scene, photos: Sequence[Photo], folder: Path) -> None:
    from plumbsplat.report import write_report  # slow to import

    write_report(folder, scene, photos)
