"""Training one block: the coarse scene goes on learning, from only the rays that reach the block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from plumbsplat.appearance import Appearance
from plumbsplat.blocks.reach import find_reach
from plumbsplat.blocks.store import Store
from plumbsplat.capture import CameraFile, Photo
from plumbsplat.device import current_device
from plumbsplat.mesh.stations import find_stations, sample_returns
from plumbsplat.render import download_splats
from plumbsplat.run_folder import Run
from plumbsplat.splats import Splats
from plumbsplat.train import Dataset, Length, LossFunction, Priors, Settings, TrainingState, go_on, train
from plumbsplat.train.stages import COARSE

_BLEND = 0.6
"""Two blocks are blended within this share of the padding, on either side of their common face."""
_FAINTEST = 0.005


@dataclass(frozen=True, eq=False)
class BlockTask:
    """All that a worker is sent. The rest it reads from the `store`, and from the photos' files."""

    store: Store
    block: int
    photos: Sequence[Photo]
    """The block's photos, with their cameras as the coarse pass refined them."""
    appearance: Appearance
    priors: Priors
    """The coarse pass's, in the input's frame."""
    length: Length
    settings: Settings
    shrink: float
    """How many times smaller than their cameras say the photos are trained on."""
    seed: int
    loss: LossFunction | None


def train_block(task: BlockTask, on_progress: Callable[[float], None]) -> None:
    """Learn what lies in the padded box, and store it faded out towards the faces of the box itself.

    Two blocks explain a surface by different Gaussians, so a sharp crop would leave holes along the cut.
    """
    store, cameras = task.store, tuple(photo.camera for photo in task.photos)
    rng, origin = np.random.default_rng([task.seed, task.block]), np.median([c.position for c in cameras], axis=0)
    coarse, scans = store.read_coarse(), store.read_returns(task.block)
    inside = store.padded(task.block).holds(coarse.positions)
    coarse = coarse.about(origin)
    photos, needed = find_reach(coarse, inside, [replace(p, camera=p.camera.about(origin)) for p in task.photos])
    coarse = coarse.take(needed)

    dataset = Dataset(photos, (), np.zeros((0, 3)), scans and scans.about(origin)).shrunk(task.shrink)
    priors = replace(task.priors, survey=task.priors.survey.about(origin))
    trainer = go_on(coarse, task.appearance, priors, dataset, task.settings, rng, task.loss)
    state = TrainingState(seeds=trainer.model.gaussians.count, first=COARSE, detail=priors.detail)
    for progress in train(trainer, task.length, state):
        on_progress(progress)

    splats = download_splats(trainer.model.gaussians, origin).about(store.origin)
    shares = store.boxes[task.block].shares(splats.positions, _BLEND * store.padding)
    splats = _thinned(splats, shares)
    own = splats.opacities > _FAINTEST
    metrics = {
        "train_seconds": round(state.seconds, 2),
        "steps": trainer.steps,
        "gaussians": int(own.sum()),
        "photos": len(photos),
        "device": current_device().name,
    }
    labels = trainer.anchors.labels()[own] if trainer.anchors else np.zeros(own.sum(), np.uint8)
    run = Run(splats.take(own), views=CameraFile(cameras), metrics=metrics, labels=labels)
    if scans:
        run.stations, run.returns = find_stations(scans), sample_returns(scans)
    store.write_block(task.block, run)


def _thinned(splats: Splats, shares: np.ndarray) -> Splats:
    """Keep these shares (N,) of the Gaussians' optical depth, at half their peak, where a ray typically meets one."""
    opacities = 2 * (1 - (1 - splats.opacities / 2) ** shares)
    logits = logit(opacities.clip(1e-6, 1 - 1e-6))
    return replace(splats, opacity_logits=np.where(shares < 1, logits, splats.opacity_logits))
