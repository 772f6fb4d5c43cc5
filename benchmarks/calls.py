"""Time what users call, small and large, on a run. Each figure is the better of two tries, or of one if it is slow."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import plumbsplat


def seconds(work: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 2 and sum(times) < 10:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--frames", type=int, default=1000)
    options = parser.parse_args()
    scene, folder = plumbsplat.load_scene(options.run), Path(tempfile.mkdtemp())
    cameras, directions = scene.cameras, np.random.default_rng(0).standard_normal((10_000_000, 3), np.float32)
    many = tuple(replace(cameras[k % len(cameras)], name=f"{k}.png") for k in range(options.frames))
    for name, some in {"one": many[:1], "many": many}.items():
        replace(scene.views, cameras=some).write(folder / f"{name}.json")

    def command(*words: object) -> Callable[[], object]:
        return lambda: subprocess.run([sys.executable, "-m", "plumbsplat", *words], check=True, capture_output=True)

    render = "render", options.run, "--out", folder / "frames", "--overwrite", "--cameras"
    calls = {
        "`--help`": command("--help"),
        "`render`, one frame": command(*render, folder / "one.json"),
        f"`render`, {options.frames:,} frames": command(*render, folder / "many.json"),
        "`load_scene`": lambda: plumbsplat.load_scene(options.run),
        "`scene.render`": lambda: scene.render(cameras[1]),
        "`scene.cast`, ten rays": lambda: scene.cast(cameras[1].position, directions[:10]),
        "`scene.cast`, ten million": lambda: scene.cast(cameras[1].position, directions),
        "`scene.save`": lambda: scene.save(folder / "run", overwrite=True),
    }
    print(f"{len(scene.splats):,} Gaussians\n\n| Call | Seconds |\n|---|---:|")
    for name, work in calls.items():
        print(f"| {name} | {seconds(work):.3g} |", flush=True)


if __name__ == "__main__":
    main()
