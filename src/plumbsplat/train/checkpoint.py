"""`checkpoint.npz`: all that a run has learnt, so that it can go on. It holds only numbers and one JSON text.

What `start` derives from the capture and the seed is not stored, but derived again.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.files import replacing, stored_arrays
from plumbsplat.train.dataset import Dataset
from plumbsplat.train.loop import TrainingState
from plumbsplat.train.migration import from_version_1, from_version_2
from plumbsplat.train.trainer import Trainer

_VERSION = 3
REMEDY = "start again, with --overwrite in place of --resume"


def write_checkpoint(path: Path, trainer: Trainer, state: TrainingState, recipe: dict[str, Any]) -> None:
    """`recipe` is whatever the caller needs to start the same run again. A diverged run replaces nothing."""
    trainer.check_finite()
    arrays: dict[str, Any] = {"version": _VERSION, "state": json.dumps({"recipe": recipe, "training": asdict(state)})}
    arrays |= trainer.state_dict()
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_recipe(path: Path) -> dict[str, Any]:
    with stored_arrays(path, 1, _VERSION, remedy=REMEDY) as arrays:
        return dict(json.loads(str(arrays["state"]))["recipe"])


def restore(path: Path, trainer: Trainer, dataset: Dataset, seed: int) -> TrainingState:
    """Into a trainer that was just started by the same recipe, from this dataset and seed."""
    with stored_arrays(path, 1, _VERSION, remedy=REMEDY) as stored:
        arrays = from_version_1(stored) if stored["version"] == 1 else stored
        if stored["version"] <= 2:
            arrays = from_version_2(arrays, trainer.state_dict(), dataset, trainer.settings, seed)
        trainer.load_state_dict(arrays)
        return TrainingState(**json.loads(str(arrays["state"]))["training"])
