"""From checkpoints of format version 1 to version 2."""

import json
from collections.abc import Mapping

import numpy as np

from plumbsplat.train.parts import StateDict

_PARAMETERS = [*range(11), *(16 + 16 * channel + function for function in range(16) for channel in range(3))]
"""Its rows had 64 columns: the 3D filter in the twelfth, and each channel's harmonics together from the 17th."""
_FILTER = 11
_ADAM = {"values": "values", "steps": "steps", "means": "exp_avg", "squares": "exp_avg_sq"}


def from_version_1(stored: Mapping[str, np.ndarray]) -> StateDict:
    state, tallies = json.loads(str(stored["state"])), stored["tallies"].reshape(-1, 16)
    rows, means, roots = (stored[name].reshape(len(tallies), 64) for name in ("rows", "means", "spreads"))
    heights = np.vecdot(tallies[:, 10:13], rows[:, :3])
    arrays = {
        "state": np.array(json.dumps({"training": state["course"]})),
        "counts": np.array(state["counts"]),
        "model/parameters": rows[:, _PARAMETERS],
        "model/filters": rows[:, _FILTER],
        "model/exp_avg": means[:, _PARAMETERS],
        "model/exp_avg_sq": roots[:, _PARAMETERS] ** 2,
        "model/corrections": tallies[:, :2],
        "model/seen": tallies[:, 2:5],
        "model/anchors": np.column_stack([tallies[:, 5:14], heights, rows[:, 10]]),
        "appearance/readings": stored["readings"],
    }
    for name in stored:
        owner, _, part = name.rpartition(" ")
        if owner:
            prefix = "refiner" if owner.startswith(("poses", "lens")) else "appearance"
            arrays[f"{prefix}/{owner}/{_ADAM[part]}"] = stored[name]
    return arrays | ({"refiner/verdicts": stored["verdicts"]} if "verdicts" in stored else {})
