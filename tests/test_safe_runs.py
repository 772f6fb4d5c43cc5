"""Stopping, resuming, and what must not be lost."""

import errno
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from scenes import psnr

from plumbsplat import InputError, Scene, Settings, load_capture, load_scene, reconstruct
from plumbsplat.run_folder import claimed
from plumbsplat.train.trainer import Trainer

OPTIONS = {"steps": 160, "hold_out": 8, "mesh": False, "quiet": True}


def stopped_run(capture, folder, number=signal.SIGINT, at=90, **options):
    step = Trainer.step

    def step_and_signal(trainer, *arguments):
        if trainer.steps == at:
            os.kill(os.getpid(), number)
        return step(trainer, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", step_and_signal)
        reconstruct(capture, folder, **OPTIONS | options)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_usable_scene_and_the_usual_handler(small_capture, tmp_path, number):
    usual = signal.getsignal(number)
    stopped_run(small_capture[0], tmp_path, number, at=5, lidar=False)
    scene = load_scene(tmp_path)
    assert scene.metrics["steps"] == 6
    assert scene.render(scene.cameras[0]).opacity.mean() > 0.2
    assert signal.getsignal(number) == usual


def test_a_resumed_run_ends_as_an_unbroken_one_does(small_capture, tmp_path):
    folder, world = small_capture
    stopped_run(folder, tmp_path)
    with pytest.raises(InputError, match="--resume"):
        reconstruct(folder, tmp_path, **OPTIONS)
    with pytest.raises(InputError, match="another seed"):
        reconstruct(folder, tmp_path, resume=True, seed=3, quiet=True)
    capture = load_capture(folder)
    with pytest.raises(InputError, match="other photos"):
        reconstruct(type(capture)(folder, capture.photos[1:], capture.points), tmp_path, resume=True, quiet=True)

    scenes = reconstruct(folder, tmp_path, resume=True, mesh=False, quiet=True), reconstruct(folder, **OPTIONS)
    resumed, unbroken = (
        np.mean([psnr(s.render(c).colour, world.photograph(c)) for c in s.cameras[::3]]) for s in scenes
    )
    assert resumed == pytest.approx(unbroken, abs=0.2)
    assert scenes[0].metrics["steps"] == 160
    assert len(scenes[0].labels) == len(load_scene(tmp_path).labels) == len(scenes[0].splats)
    assert not (tmp_path / "checkpoint.npz").exists()
    assert len(reconstruct(folder, tmp_path, resume=True, quiet=True).splats) == len(scenes[0].splats)


def test_a_full_disk_keeps_the_last_checkpoint_and_a_damaged_one_is_named(small_capture, tmp_path, monkeypatch):
    stopped_run(small_capture[0], tmp_path, at=3, steps=10, lidar=False)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        reconstruct(small_capture[0], tmp_path, resume=True, quiet=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    whole = before[tmp_path / "checkpoint.npz"]
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + b"damage" + whole[middle + 6 :]):
        (tmp_path / "checkpoint.npz").write_bytes(damaged)
        with pytest.raises(InputError, match=r"checkpoint\.npz: unreadable"):
            reconstruct(small_capture[0], tmp_path, resume=True, quiet=True)


def test_a_failure_in_meshing_keeps_the_splats_and_resuming_trains_no_more(small_capture, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Scene, "mesh", lambda *_, **__: 1 / 0)
        reconstruct(small_capture[0], tmp_path, steps=20, lidar=False, quiet=True)
    splats = load_scene(tmp_path).splats
    np.testing.assert_array_equal(
        reconstruct(small_capture[0], tmp_path, resume=True).splats.positions, splats.positions
    )
    assert "triangles" in json.loads((tmp_path / "metrics.json").read_text())


def test_two_runs_cannot_write_one_folder(small_capture, tmp_path):
    command = [sys.executable, "-m", "plumbsplat", "reconstruct", small_capture[0], "--out", tmp_path, "--overwrite"]
    with claimed(tmp_path, overwrite=False):
        result = subprocess.run([*command, "--device", "cpu"], capture_output=True, text=True, timeout=60)
    assert (result.returncode, "another run" in result.stderr) == (1, True)
    assert not list(tmp_path.iterdir())


def test_a_stored_array_cannot_run_code(small_run, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    small_run[1].save(tmp_path / "run")
    np.savez(tmp_path / "run/labels.npz", version=1, labels=np.array([Trap()]))
    with pytest.raises(InputError, match=r"labels\.npz"):
        load_scene(tmp_path / "run")
    assert not (tmp_path / "ran").exists()


def test_photos_that_do_not_fit_in_memory_train_the_same(small_capture):
    kept, streamed = (
        reconstruct(small_capture[0], steps=20, lidar=False, settings=Settings(photo_megabytes=size), quiet=True)
        for size in (100, 0)
    )
    assert psnr(kept.render(kept.cameras[0]).colour, streamed.render(kept.cameras[0]).colour) > 45
