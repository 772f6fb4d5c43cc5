"""`checkpoint.npz`: all that a run has learnt, so that it can go on. It holds only numbers and one JSON text.

What `start` derives from the capture and the seed is not stored, but derived again.
"""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.appearance.ppisp import response_hinges
from plumbsplat.device import download, lanes, upload
from plumbsplat.files import replacing, stored_arrays
from plumbsplat.render.gaussians import gaussians_from_rows
from plumbsplat.render.layout import Column
from plumbsplat.train.layout import Tally
from plumbsplat.train.loop import Course
from plumbsplat.train.table import Table
from plumbsplat.train.trainer import Trainer

_VERSION = 1
REMEDY = "start again, with --overwrite in place of --resume"


def write_checkpoint(path: Path, trainer: Trainer, course: Course, recipe: dict[str, Any]) -> None:
    """`recipe` is whatever the caller needs to start the same run again."""
    table, count = trainer.table, trainer.table.gaussians.count
    state = {"recipe": recipe, "course": asdict(course), "counts": [trainer.steps, trainer.rays]}
    on_device = {"rows": table.gaussians.rows, "means": table.means, "spreads": table.spreads, "tallies": table.tallies}
    on_host: dict[str, Any] = {"version": _VERSION, "state": json.dumps(state)} | _on_host(trainer)
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in (on_host | on_device).items():  # one at a time, to spare memory
            width = Tally.WIDTH if name == "tallies" else Column.WIDTH
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, download(array, count, width) if name in on_device else array)


def read_recipe(path: Path) -> dict[str, Any]:
    with stored_arrays(path, _VERSION, remedy=REMEDY) as arrays:
        return dict(json.loads(str(arrays["state"]))["recipe"])


def restore(path: Path, trainer: Trainer) -> Course:
    """Into a trainer that was just started by the same recipe."""
    with stored_arrays(path, _VERSION, remedy=REMEDY) as arrays:
        state = json.loads(str(arrays["state"]))
        for name, array in _on_host(trainer).items():
            array[...] = arrays[name].reshape(array.shape)
        tallies = arrays["tallies"].reshape(-1, Tally.WIDTH)
        rows, means, spreads = (
            upload(arrays[name].reshape(len(tallies), Column.WIDTH), lanes) for name in ("rows", "means", "spreads")
        )
        trainer.table = Table(gaussians_from_rows(rows, len(tallies)), means, spreads, upload(tallies))
        trainer.steps, trainer.rays = map(int, state["counts"])
        course = Course(**state["course"])
    for fit in trainer.fit.fits:
        fit.hinges = response_hinges(fit.sensor.response)
        if trainer.refiner and (lens := trainer.refiner.lenses.get(fit.sensor.given)):
            lens.follow()
            fit.sensor.refined = lens.lens
    return course


def _on_host(trainer: Trainer) -> dict[str, Any]:
    fit, refiner = trainer.fit, trainer.refiner
    adams = {"exposures": fit.exposures, "background": fit.background}
    adams |= {f"{name} {k}": adam for k, sensor in enumerate(fit.fits) for name, adam in sensor.adams.items()}
    if refiner:
        adams |= {f"poses {k}": mover for k, mover in enumerate(refiner.poses.movers())}
        adams |= {f"lens {k}": lens.mover for k, lens in enumerate(refiner.lenses.values())}
    arrays = {f"{name} {part}": array for name, adam in adams.items() for part, array in adam.state().items()}
    return arrays | {"readings": fit.readings} | ({"verdicts": refiner.verdicts} if refiner else {})
