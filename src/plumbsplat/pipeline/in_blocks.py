"""A run in blocks, from the end of its coarse pass: cut, train, merge."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from plumbsplat.blocks import BlockTask, Box, Store, Workers, assign_photos, cut, sample_ends, train_block
from plumbsplat.blocks.assign import RayEnds
from plumbsplat.capture import Photo
from plumbsplat.pipeline.inputs import Inputs
from plumbsplat.pipeline.recipe import Recipe
from plumbsplat.pipeline.result import MergedBlocks
from plumbsplat.pipeline.safety import interruptible
from plumbsplat.pipeline.workspace import WorkFolder
from plumbsplat.progress import Reporter
from plumbsplat.run_folder import replace_splats
from plumbsplat.scene import Scene
from plumbsplat.train import Priors
from plumbsplat.train.stages import block_length, block_settings


def train_in_blocks(
    coarse: Scene,
    priors: Priors,
    inputs: Inputs,
    recipe: Recipe,
    workspace: WorkFolder,
    workers: Workers,
    report: Reporter,
) -> MergedBlocks:
    """Train each block that is not yet finished. Even if that is stopped, those that are replace the coarse scene."""
    refined = {camera.name: camera for camera in coarse.cameras}
    photos = [replace(photo, camera=refined[photo.camera.name]) for photo in inputs.training.photos]
    ends = sample_ends(coarse, [photo.camera for photo in photos])
    store = Store.find(workspace.folder)
    if store is None:
        boxes = cut(Box(), ends.points, ends.photo_of, recipe.blocks or 1, ends.padding)
        store = Store.create(workspace.folder, coarse.splats, boxes, ends.padding)
    at_once = workers.at_once(len(store.boxes))
    task_for = partial(_task, store, coarse, priors, photos, ends, recipe, at_once)

    with interruptible():
        try:
            finished = store.finished()
            _train([task_for(block) for block in store.blocks if block not in finished], inputs, workers, report)
        except KeyboardInterrupt:
            report.say(f"Stopped. {workspace.describe()}; --resume keeps the finished blocks.")
            raise
        finally:
            metrics = _merge(store, coarse, workspace.folder, at_once)
    return MergedBlocks(replace(coarse, metrics=metrics), store)


def _task(
    store: Store,
    coarse: Scene,
    priors: Priors,
    all_photos: list[Photo],
    ends: RayEnds,
    recipe: Recipe,
    at_once: int,
    block: int,
) -> BlockTask:
    assignment = assign_photos(ends, store.padded(block))
    photos = [all_photos[index] for index in assignment.photos]
    lenses = {photo.camera.lens for photo in photos}
    appearance = replace(
        coarse.appearance,
        exposures={photo.camera.name: coarse.appearance.exposures[photo.camera.name] for photo in photos},
        sensors=tuple(sensor for sensor in coarse.appearance.sensors if sensor.refined in lenses),
    )
    pixels = priors.survey.pixels
    is_inside = store.padded(block).holds(pixels.points - store.origin)
    rounds = -(-len(store.boxes) // at_once)
    return BlockTask(
        store=store,
        block=block,
        photos=photos,
        appearance=appearance,
        priors=replace(priors, survey=replace(priors.survey, pixels=pixels.take(is_inside))),
        length=block_length(recipe.length, photo_share=len(photos) / len(all_photos), rounds=rounds),
        settings=block_settings(recipe.settings, pixel_share=assignment.share),
        shrink=recipe.shrink or 1.0,
        seed=recipe.seed,
        loss=recipe.loss,
    )


def _train(tasks: list[BlockTask], inputs: Inputs, workers: Workers, report: Reporter) -> None:
    if not tasks:
        return
    store = tasks[0].store
    count = f"the last {len(tasks)} of {len(store.boxes)}" if len(tasks) < len(store.boxes) else len(tasks)
    with report.task(f"Training {count} blocks, {workers.at_once(len(tasks))} at a time") as advance:
        for task in tasks:
            if inputs.scans and not store.has(task.block, "returns"):
                store.write_returns(task.block, inputs.scans)
        workers.run([partial(train_block, task) for task in tasks], advance)


def _merge(store: Store, coarse: Scene, folder: Path, at_once: int) -> dict[str, Any]:
    """Write the run's splats from the finished blocks and the rest of the coarse scene, and give its metrics."""
    finished = store.finished()
    labels = store.labels(finished)
    seconds = sum(block["train_seconds"] for block in finished.values())
    metrics = coarse.metrics | {
        "train_seconds": round(coarse.metrics["train_seconds"] + seconds / at_once, 2),
        "steps": coarse.metrics["steps"] + sum(block["steps"] for block in finished.values()),
        "gaussians": len(labels),
        "blocks": list(finished.values()),
    }
    replace_splats(folder, store.parts(finished), store.origin, metrics, labels if len(coarse.labels) else None)
    return metrics
