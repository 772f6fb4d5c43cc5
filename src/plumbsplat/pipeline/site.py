"""A run in blocks, from the end of its coarse pass: cut, train, merge."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.blocks import Box, Lesson, Store, Workers, assign_photos, cut, sample_ends, train_block
from plumbsplat.pipeline.job import Job
from plumbsplat.progress import Reporter
from plumbsplat.run_folder import replace_splats
from plumbsplat.scene import Scene
from plumbsplat.sensors import Camera
from plumbsplat.splats import Splats
from plumbsplat.train.plan import most_gaussians
from plumbsplat.train.stages import block_length, block_settings


class Site:
    """The run folder holds the coarse scene at first, and then the blocks that are finished in its place."""

    def __init__(self, job: Job, coarse: Scene, folder: Path, workers: Workers) -> None:
        self._job, self.coarse, self.folder, self.workers = job, coarse, folder, workers
        cameras = {camera.name: camera for camera in coarse.cameras}
        training = job.capture.split(job.recipe.hold_out)[0].photos
        self._photos = [replace(photo, camera=cameras[photo.camera.name]) for photo in training]
        self._ends = ends = sample_ends(coarse, [photo.camera for photo in self._photos])
        if (store := Store.find(folder)) is None:
            coarse.save(folder, overwrite=True)
            boxes = cut(Box(), ends.points, ends.photo_of, job.recipe.blocks or 1, ends.padding)
            store = Store.create(folder, coarse.splats, boxes, ends.padding)
        self.store = store
        self._shown: tuple[list[int], Scene] = [], coarse

    def train(self, report: Reporter) -> None:
        store, finished = self.store, self.store.finished()
        if not (left := [block for block in store.blocks if block not in finished]):
            return
        count = f"the last {len(left)} of {len(store.boxes)}" if finished else len(left)
        with report.task(f"Training {count} blocks, {self.workers.at_once(len(left))} at a time") as advance:
            for block in left:
                if self._job.scans and not store.has(block, "returns"):
                    store.write_returns(block, self._job.scans)
            self.workers.run([partial(train_block, self._lesson(block)) for block in left], advance)

    def merge(self) -> None:
        """Write the run's splats and metrics, from the blocks that are finished."""
        store, finished, coarse = self.store, self.store.finished(), self.coarse.metrics
        labels, at_once = store.labels(finished), self.workers.at_once(len(store.boxes))
        seconds, steps = (sum(each[key] for each in finished.values()) for key in ("train_seconds", "steps"))
        self._metrics: dict[str, Any] = coarse | {
            "train_seconds": round(coarse["train_seconds"] + seconds / at_once, 2),
            "steps": coarse["steps"] + steps,
            "gaussians": len(labels),
            "blocks": list(finished.values()),
        }
        has_labels = len(self.coarse.labels) > 0
        replace_splats(self.folder, store.parts(finished), store.origin, self._metrics, labels if has_labels else None)

    def near(self, position: np.ndarray) -> tuple[Scene, Callable[[np.ndarray], bool]]:
        """The merged scene, with as many blocks round a place as fit in memory, and the rest of it coarse.

        Also whether it is in full detail at any other place.
        """
        store = self.store
        order = np.argsort([box.distances(position - store.origin) for box in store.boxes])
        held = np.cumsum([self._metrics["blocks"][block]["gaussians"] for block in order])
        fine = sorted(order[: max(np.count_nonzero(held <= 2 * most_gaussians()), 1)].tolist())
        if fine != self._shown[0]:
            labels = store.labels(fine) if len(self.coarse.labels) else self.coarse.labels
            splats = Splats.joined(list(store.parts(fine)))
            self._shown = fine, replace(self.coarse, splats=splats, labels=labels, metrics=self._metrics)
        return self._shown[1], lambda place: any(store.boxes[block].holds(place - store.origin) for block in fine)

    def round_withheld(self) -> Iterator[tuple[Scene, list[Camera]]]:
        """For each block, the withheld cameras that stand in it, and the scene near them."""
        names = set(self.coarse.views.withheld)
        withheld = [camera for camera in self.coarse.cameras if camera.name in names]
        for box in self.store.boxes:
            if cameras := [camera for camera in withheld if box.holds(camera.position - self.store.origin)]:
                yield self.near(np.mean([camera.position for camera in cameras], axis=0))[0], cameras

    def _lesson(self, block: int) -> Lesson:
        job, store, appearance = self._job, self.store, self.coarse.appearance
        assignment = assign_photos(self._ends, store.padded(block))
        photos = [self._photos[index] for index in assignment.photos]
        lenses, rounds = {p.camera.lens for p in photos}, -(-len(store.boxes) // self.workers.at_once(len(store.boxes)))
        return Lesson(
            store=store,
            block=block,
            photos=photos,
            appearance=replace(
                appearance,
                exposures={photo.camera.name: appearance.exposures[photo.camera.name] for photo in photos},
                sensors=tuple(sensor for sensor in appearance.sensors if sensor.refined in lenses),
            ),
            openness=job.openness,
            length=block_length(job.recipe.length, photo_share=len(photos) / len(self._photos), rounds=rounds),
            settings=block_settings(job.recipe.settings, pixel_share=assignment.share),
            seed=job.recipe.seed,
            loss=job.loss,
        )
