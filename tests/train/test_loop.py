"""A run's length, and what each of its steps does."""

from dataclasses import replace

import numpy as np
import pytest

from plumbsplat import Settings, load_capture, reconstruct
from plumbsplat.blocks import BlockTask, Box, Store, train_block
from plumbsplat.device import current_device
from plumbsplat.train import Dataset, Length, TrainingState, start, train
from plumbsplat.train.sources.photo_batch import PhotoBatch


@pytest.fixture(scope="module")
def capture(small_capture):
    return load_capture(small_capture[0], downscale=2)


@pytest.mark.parametrize(("already", "steps"), [(0, 15), (18, 6)], ids=["new", "resumed"])
def test_minutes_are_honoured_and_compiling_does_not_count(capture, monkeypatch, already, steps):
    trainer, _ = start(Dataset(capture.photos, (), capture.points), Settings(), np.random.default_rng(0))
    compilation, step, now = current_device().compilation, trainer.step, [1000.0]
    monkeypatch.setattr(compilation, "seconds", 50.0)
    monkeypatch.setattr(compilation, "add", lambda seconds, was_cached: None)  # real compiling takes no time here

    def slow_step(progress):
        compiling = 100 * (trainer.steps in (0, 4))
        compilation.seconds += compiling
        now[0] += 1.5 + compiling
        step(progress)

    monkeypatch.setattr(trainer, "step", slow_step)
    state, shares = TrainingState(trainer.model.gaussians.count, seconds=already, progress=already / 30), []
    for share in train(trainer, Length(minutes=0.5), state, clock=lambda: now[0]):
        now[0] += 0.5  # such as for a checkpoint, which does count
        shares.append(share)
    seconds = already + 1.5 + 2 * np.arange(steps + 1)
    assert shares == pytest.approx(np.minimum(seconds / 30, 1))
    assert (trainer.steps, state.seconds) == (steps + 1, seconds[-1])


def test_a_custom_loss_is_called_at_every_step_and_leaves_the_steps_in_viewer_order(capture, monkeypatch):
    render, by_centre, called = PhotoBatch.render, [], []

    def noting_render(batch, *arguments):
        by_centre.append(batch.options.by_centre)
        return render(batch, *arguments)

    def loss(traced, camera):
        called.append(by_centre[-1])
        return {"loss": 0.25 * traced.colour.size}

    monkeypatch.setattr(PhotoBatch, "render", noting_render)
    reconstruct(capture, steps=20, lidar=False, quiet=True)
    usual = sum(by_centre)
    by_centre.clear()
    scene = reconstruct(capture, steps=20, lidar=False, loss=loss, quiet=True)
    assert sum(by_centre) == usual > 0
    assert called == [False] * 20, "it always gets a render in each ray's own order"
    assert scene.metrics["losses"]["custom"] == [[step, 0.25] for step in range(20)]


def test_a_block_with_one_photo_trains(small_capture, small_run, tmp_path):
    coarse = small_run[1]
    photo = replace(load_capture(small_capture[0]).photos[1], camera=coarse.cameras[1])
    store = Store.create(tmp_path, coarse.splats, [Box()], 0.5)
    _, priors = start(Dataset([photo], (), np.zeros((0, 3))), Settings(), np.random.default_rng(0))
    task = BlockTask(
        store, 0, [photo], coarse.appearance, priors, Length(steps=5), Settings(), shrink=1, seed=0, loss=None
    )
    train_block(task, lambda done: None)
    metrics = store.finished()[0]
    assert (metrics["photos"], metrics["steps"]) == (1, 5)
    assert metrics["gaussians"] > 100
