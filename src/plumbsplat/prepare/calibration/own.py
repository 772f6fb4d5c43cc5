"""The calibration that plumbsplat finds from a walk, and writes for the next one."""

import json
from pathlib import Path
from typing import Any

from plumbsplat.capture.timing import read_readout
from plumbsplat.prepare.calibration.model import CalibratedCamera, Calibration, Link
from plumbsplat.prepare.calibration.values import numbers, pose_from_rows
from plumbsplat.sensors import make_lens

OWN_FILE = "rig_calibration.json"
OWN_KEY = "plumbsplat_calibration"
_VERSION = 1


def write_own(path: Path, calibration: Calibration, walk: dict[str, float]) -> None:
    """Write cameras whose links are to the LiDAR. `walk` holds figures of the walk, which are not read again."""
    mountings = {link.child: link.parent_from_child for link in calibration.links}
    cameras = [
        {
            "name": camera.name,
            "model": camera.lens.model,
            "size": [camera.lens.width, camera.lens.height],
            "params": list(camera.lens.params),
            "lidar_from_camera": mountings[camera.name].round(9).tolist(),
            "topic": camera.topic,
            "time_shift": round(camera.time_shift, 6),
        }
        for camera in calibration.cameras
    ]
    document = {OWN_KEY: _VERSION, "cameras": cameras, "readout": calibration.readout, "walk": walk}
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def read_own(document: dict[str, Any]) -> Calibration:
    """Undo `write_own`."""
    if document[OWN_KEY] != _VERSION:
        raise ValueError(f"it is in format {document[OWN_KEY]}, not {_VERSION}")
    cameras, links = [], []
    for entry in document["cameras"]:
        name = str(entry["name"])
        width, height = map(round, numbers(entry["size"], 2, f"{name}'s size"))
        params = numbers(entry["params"], len(entry["params"]), f"{name}'s params")
        lens = make_lens(entry["model"], width, height, params)
        (shift,) = numbers([entry.get("time_shift", 0)], 1, f"{name}'s time_shift")
        cameras.append(CalibratedCamera(name, lens, str(entry.get("topic", "")), shift))
        links.append(Link("lidar", name, pose_from_rows(entry["lidar_from_camera"], f"{name}'s lidar_from_camera")))
    return Calibration(tuple(cameras), tuple(links), readout=read_readout(document, timed=True), is_own=True)
