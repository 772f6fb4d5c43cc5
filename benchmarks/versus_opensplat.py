"""How much sooner we reach OpenSplat's held-out PSNR on a CPU, on a pinhole capture with a binary COLMAP model.

It needs OpenSplat's program. Both train on all but every eighth photo, and each draws its own result.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zlib  # noqa: F401  It must be loaded before pycolmap.
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pycolmap
from PIL import Image
from trials import held_out_scores

from plumbsplat import Capture, load_capture, load_scene
from plumbsplat.capture import Photo
from plumbsplat.evaluate.pictures import score_picture


def opensplat(program: Path, capture: Capture, folder: Path, without: Sequence[Photo], steps: int) -> list:
    """The command that trains on a copy of the capture without some photos, into `s.ply`."""
    model = pycolmap.Reconstruction(capture.path / "sparse/0")
    for photo in without:
        model.deregister_frame(model.find_image_with_name(photo.camera.name).frame_id)
    (folder / "sparse/0").mkdir(parents=True)
    model.write_binary(folder / "sparse/0")
    (folder / "images").symlink_to(capture.path.resolve() / "images")
    return [program, folder, "--cpu", "--num-downscales", "0", "-n", str(steps), "--keep-crs", "-o", folder / "s.ply"]


def theirs(program: Path, capture: Capture, steps: int, folder: Path) -> tuple[float, float, float]:
    """The PSNR, the training loop's seconds and the whole command's.

    OpenSplat draws one withheld photo a run, after every tenth step. So it stops one step short, and that last step is
    resumed for each photo. No other renderer will do: its CPU build blends in an order of its own.
    """
    withheld, scores = capture.photos[::8], []
    command, began = opensplat(program, capture, folder, withheld, steps - 1), time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        times = [time.perf_counter() for line in process.stdout if line.startswith("Step")]
    whole = time.perf_counter() - began
    for index, photo in enumerate(withheld):
        own, others = folder / str(index), [other for other in withheld if other is not photo]
        drawing = ["--resume", folder / "s.ply", "--val-image", photo.camera.name, "--val-render", own]
        subprocess.run([*opensplat(program, capture, own, others, steps), *drawing], check=True, capture_output=True)
        picture = np.asarray(Image.open(own / f"{steps}.png")) / 255
        scores.append(score_picture(picture, *photo.read(), photo.camera.lens)["psnr"])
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
    parser.add_argument("--steps", type=int, default=2000, help="OpenSplat's, a multiple of ten")
    parser.add_argument("--seconds", type=float, nargs="+", default=[6, 6, 8, 12], help="ours; the first starts cold")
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
