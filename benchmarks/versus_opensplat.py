"""How much sooner we reach OpenSplat's held-out PSNR on a CPU, on a pinhole capture with a binary COLMAP model.

It needs OpenSplat's program. Both train on all but every eighth photo. OpenSplat's result is drawn by an ordinary
splatter, which is what it was trained for.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib  # noqa: F401  It must be loaded before pycolmap.
from pathlib import Path

import numpy as np
import pycolmap
from trials import held_out_scores

from plumbsplat import Capture, load_capture, load_scene
from plumbsplat.evaluate.pictures import score_picture
from plumbsplat.splats import read_ply

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from ordinary_splatter import splat


def theirs(program: Path, capture: Capture, steps: int, folder: Path) -> tuple[float, float, float]:
    """The PSNR, the training loop's seconds and the whole command's."""
    model, withheld = pycolmap.Reconstruction(capture.path / "sparse/0"), capture.photos[::8]
    for photo in withheld:
        model.deregister_frame(model.find_image_with_name(photo.camera.name).frame_id)
    (folder / "sparse/0").mkdir(parents=True)
    model.write_binary(folder / "sparse/0")
    (folder / "images").symlink_to(capture.path.resolve() / "images")
    command = [
        program,
        folder,
        "--cpu",
        "--num-downscales",
        "0",
        "-n",
        str(steps),
        "--keep-crs",
        "-o",
        folder / "s.ply",
    ]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        times = [time.perf_counter() for line in process.stdout if line.startswith("Step")]
    whole, splats = time.perf_counter() - began, read_ply(folder / "s.ply")
    scores = [score_picture(splat(splats, p.camera), *p.read(), p.camera.lens)["psnr"] for p in withheld]
    return float(np.mean(scores)), times[-1] - times[0], whole


def ours(capture: Capture, seconds: float, run: Path, cache: Path) -> tuple[float, float, float]:
    command = [sys.executable, "-m", "plumbsplat", "reconstruct", capture.path, "--out", run, "--overwrite"]
    command += ["--device", "cpu", "--hold-out", "8", "--no-mesh", "--minutes", str(seconds / 60)]
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"XDG_CACHE_HOME": str(cache)})
    whole, loop = time.perf_counter() - began, json.loads((run / "metrics.json").read_text())["train_seconds"]
    return held_out_scores(load_scene(run, device="cpu"), capture)["psnr"], loop, whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("opensplat", type=Path)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--steps", type=int, default=2000, help="OpenSplat's")
    parser.add_argument("--seconds", type=float, nargs="+", default=[5, 5, 10], help="ours; the first starts cold")
    options = parser.parse_args()
    capture = load_capture(options.capture)
    print("| | PSNR | Training, s | Whole command, s |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as name:
        row, folder = "| {} | {:.2f} | {:.1f} | {:.1f} |", Path(name)
        print(row.format("OpenSplat", *theirs(options.opensplat, capture, options.steps, folder / "in")), flush=True)
        for index, seconds in enumerate(options.seconds):
            label = "plumbsplat" if index else "plumbsplat, cold kernel cache"
            print(row.format(label, *ours(capture, seconds, folder / "run", folder / "cache")), flush=True)


if __name__ == "__main__":
    main()
