"""One training step."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from plumbsplat.device import exclusive
from plumbsplat.render import Workspace
from plumbsplat.render.gaussians import all_finite
from plumbsplat.train.history import LossHistory, diverged
from plumbsplat.train.optim.adam import GaussianAdam
from plumbsplat.train.optim.anchors import Anchors
from plumbsplat.train.optim.appearance import AppearanceOptimiser
from plumbsplat.train.optim.densify import Densifier
from plumbsplat.train.optim.planes import PlanePrior
from plumbsplat.train.optim.refine import Refiner
from plumbsplat.train.optim.tables import TrainedGaussians
from plumbsplat.train.parts import (
    Batch,
    Later,
    Optimiser,
    Source,
    StateDict,
    Stateful,
    Update,
    joined_state,
    load_joined_state,
)
from plumbsplat.train.settings import Settings
from plumbsplat.train.sources.beams import BeamSource
from plumbsplat.train.sources.photos import PhotoSource


class Trainer:
    """Gaussians, the sources of rays that they learn from, and the optimisers that follow each source's batches."""

    def __init__(
        self,
        model: TrainedGaussians,
        settings: Settings,
        photos: PhotoSource,
        *,
        beams: BeamSource | None = None,
        anchors: Anchors | None = None,
        planes: PlanePrior | None = None,
    ) -> None:
        self.model, self.settings, self.photos, self.anchors = model, settings, photos, anchors
        self.appearance: AppearanceOptimiser = photos.appearance
        self.refiner: Refiner | None = photos.refiner
        self._densifier, self.history, self.steps = Densifier(model, settings, anchors), LossHistory(), 0
        adam = GaussianAdam(model, settings, focal=photos.focal)

        self._planes, constraints = planes, [part.constrain for part in (planes, anchors) if part]
        gaussians: list[Optimiser] = [adam.step, *constraints, model.update_bounds]
        cameras: list[Optimiser] = [self.appearance.step, *([self.refiner.step] if self.refiner else [])]
        self.sources: list[tuple[Source, Sequence[Optimiser]]] = [
            (photos, [self._densifier.observe, *gaussians, *cameras])
        ]
        if beams:
            self.sources.append((beams, [*([anchors.follow_beams] if anchors else []), *gaussians]))
        self._parts: dict[str, Stateful] = {"model": model, "appearance": self.appearance, "losses": self.history}
        if self.refiner:
            self._parts["refiner"] = self.refiner
        self._workspace = Workspace()
        self._later: list[Later] = []

    def step(self, progress: float) -> None:
        """Learn from each source. `progress` runs from 0 to 1 over the run, and sets every schedule."""
        with exclusive:
            earlier, self._later = self._later, []
            for source, optimisers in self.sources:
                for batch in source.batches(self.steps, progress):
                    self._learn(batch, optimisers, progress)
            for finish in earlier:  # their numbers came back with this step's render, and a GPU is busy meanwhile
                finish()
            self.steps += 1

    def _learn(self, batch: Batch, optimisers: Sequence[Optimiser], progress: float) -> None:
        frame = batch.render(self.model.gaussians, self._workspace)

        grad_outputs = frame.zero_gradients()
        for loss in batch.losses:
            if value := loss(frame, batch.target, grad_outputs):
                self._later.append(partial(self.history.record, loss.name, self.steps, value))

        gradients, statistics = frame.backward(grad_outputs, to_rays=batch.to_rays)
        for loss in batch.losses:
            loss.add_direct_gradients(frame, gradients, statistics)

        for optimiser in optimisers:
            if finish := optimiser(Update(batch, frame, gradients, statistics, progress)):
                self._later.append(finish)

    def finish(self) -> None:
        """Do what the last step left for the next one."""
        with exclusive:
            while self._later:
                self._later.pop(0)()
            self.check_finite()

    def densify(self, target: int) -> None:
        """Label the Gaussians afresh, prune them, and grow them towards a `target` count."""
        with exclusive:
            self.check_finite()
            if self._planes:
                self._planes.fade_sunken()
            self._densifier.densify(target)

    def check_finite(self) -> None:
        """Raise InputError if training has diverged. Such Gaussians are not drawn, so no loss shows them."""
        with exclusive:
            if not all_finite(self.model.gaussians):
                raise diverged("some Gaussians are", self.steps)

    def balance(self, progress: float) -> None:
        """Look at every photo, and correct all their exposures at once."""
        with exclusive:
            self.finish()
            batches = (self.photos.plain_batch(index, progress) for index in range(len(self.photos)))
            self.appearance.balance(self.model.gaussians, batches, self._workspace)

    def state_dict(self) -> StateDict:
        with exclusive:
            return joined_state(self._parts) | {"counts": np.array([self.steps, self.photos.rays])}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Into a trainer that was just made from the same capture, settings and seed."""
        with exclusive:
            load_joined_state(self._parts, state)
            self.steps, self.photos.rays = map(int, state["counts"])
            if self.refiner:
                self.refiner.update_sensors(self.appearance.appearance.sensors)
