"""This checkout beside an earlier one, on a CPU, through the public API: a step, a render, and the time to a PSNR.

    python benchmarks/versus_release.py OTHER_CHECKOUT step
    python benchmarks/versus_release.py OTHER_CHECKOUT quality CAPTURE... [--minutes 3 1]

Each side runs in a process of its own, with that checkout's source on its path.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import plumbsplat

HERE = Path(__file__).parents[1]


def time_step_and_render(folder: str, gaussians: int, steps: int) -> dict[str, float]:
    """Milliseconds, at full size with every default part of a step, on the demo's photos and true points."""
    capture = replace(plumbsplat.load_capture(folder), points=pickle.loads(Path(folder, "points.pickle").read_bytes()))
    # The count is reached by two densifications in the first fifth of the steps, and nothing is pruned after.
    growth = {"max_gaussians": gaussians, "seed_share": 0.33, "densify_until": 0.2, "densifications": 2}
    settings = plumbsplat.Settings(**growth, coarse_until=(), min_opacity=0, min_weight=0)
    scene = plumbsplat.reconstruct(capture, steps=steps, lidar=False, settings=settings, device="cpu", quiet=True)
    seconds = []
    for camera in scene.cameras * 3:
        began = time.perf_counter()
        scene.render(camera)
        seconds.append(time.perf_counter() - began)
    step, render = scene.metrics["train_seconds"] / steps, np.mean(seconds[len(scene.cameras) :])
    return {"Gaussians": len(scene.splats), "step, ms": 1e3 * step, "scene.render, ms": 1e3 * render}


def train_and_score(folder: str, minutes: float | None, steps: int | None, lidar: bool) -> dict[str, float]:
    """The mean PSNR over the valid pixels of every 8th photo, which is withheld."""
    capture = plumbsplat.load_capture(folder)
    length = {"minutes": minutes, "steps": steps}
    scene = plumbsplat.reconstruct(capture, **length, hold_out=8, lidar=lidar, device="cpu", quiet=True)
    scores, photos = [], {photo.camera.name: photo for photo in capture.photos}
    for camera in scene.cameras:
        if camera.name in scene.views.withheld:
            rgb, usable = photos[camera.name].read()
            errors = (scene.render(camera).colour - rgb / 255)[usable & camera.lens.rays()[1]]
            scores.append(-10 * np.log10(np.mean(errors**2)))
    metrics = scene.metrics
    return {
        "PSNR": np.mean(scores),
        "seconds": metrics["train_seconds"],
        "steps": metrics["steps"],
        "Gaussians": len(scene.splats),
    }


def run_in(checkout: Path, function: str, *arguments: Any) -> dict[str, float]:
    command = [sys.executable, __file__, "--call", function, json.dumps(arguments)]
    variables = os.environ | {"PYTHONPATH": str(checkout.resolve() / "src")}
    return json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)


def show(label: str, other: dict[str, float], ours: dict[str, float]) -> None:
    for key in other:
        print(f"| {label}: {key} | {other[key]:,.6g} | {ours[key]:,.6g} | {other[key] / ours[key]:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("what", choices=["step", "quality"])
    parser.add_argument("captures", type=Path, nargs="*")
    parser.add_argument("--gaussians", type=int, nargs="+", default=[50_000, 1_000_000])
    parser.add_argument("--minutes", type=float, nargs=2, default=[3, 1], help="the other's, and ours")
    parser.add_argument("--steps", type=int, help="for both, instead of minutes")
    parser.add_argument("--no-lidar", action="store_true")
    options = parser.parse_args()
    print("| | Other | Ours | Other over ours |\n|---|---:|---:|---:|")
    for capture in options.captures:
        lengths = [(None, options.steps) if options.steps else (minutes, None) for minutes in options.minutes]
        sides = zip((options.other, HERE), lengths, strict=True)
        show(
            capture.name,
            *(run_in(side, "train_and_score", str(capture), *length, not options.no_lidar) for side, length in sides),
        )
    if options.what == "step":
        from plumbsplat.demo import make_capture

        with tempfile.TemporaryDirectory() as folder:
            world = make_capture(Path(folder), size=816, stops=4)
            for count in options.gaussians:
                Path(folder, "points.pickle").write_bytes(pickle.dumps(world.sample_surface(count)[0]))
                arguments = "time_step_and_render", folder, count, options.steps or 80
                show(f"{count:,}", *(run_in(side, *arguments) for side in (options.other, HERE)))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        print(
            json.dumps({key: float(value) for key, value in globals()[sys.argv[2]](*json.loads(sys.argv[3])).items()})
        )
    else:
        main()
