"""Kill a run at random moments, resume it each time, and compare it with an unbroken one.

With `--small-disk`, a folder on a small file system, the run is also made there while that is full.
"""

import argparse
import contextlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trials import held_out_scores

from plumbsplat import load_capture, load_scene

# Checkpoints come every 2 s here, so that a short run has many, and some kills land in the middle of one.
PROGRAM = (
    "import plumbsplat.pipeline.safety as s; s.SECONDS_BETWEEN, s.MOST_SHARE = 2, 1;"
    "from plumbsplat.cli import main; main()"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--steps", default="1200")
    parser.add_argument("--small-disk", type=Path)
    options, rng = parser.parse_args(), random.Random(0)
    capture = load_capture(options.capture)

    def run(out: Path, seconds: float | None = None) -> int | None:
        words = ["reconstruct", options.capture, "--out", out, "--steps", options.steps, "--hold-out", "8", "--no-mesh"]
        with contextlib.suppress(subprocess.TimeoutExpired):  # by SIGKILL
            command = [sys.executable, "-c", PROGRAM, *words, "--resume"]
            return subprocess.run(command, capture_output=True, timeout=seconds).returncode
        return None

    def report(label: str, out: Path) -> None:
        assert run(out) == 0
        print(f"{label}: {held_out_scores(load_scene(out), capture)['psnr']:.2f} dB", flush=True)

    with tempfile.TemporaryDirectory() as name:
        began = time.perf_counter()
        report("unbroken", Path(name, "whole"))
        longest = 5 + (time.perf_counter() - began) / 7
        outcomes = [run(Path(name, "killed"), rng.uniform(2, longest)) for _ in range(10)]
        assert set(outcomes) <= {None, 0}, outcomes
        report(f"killed {outcomes.count(None)} times", Path(name, "killed"))
    if disk := options.small_disk:
        run(disk / "run", 2 * longest)
        with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
            while filler.write(bytes(1 << 20)):
                pass
        run(disk / "run", longest)
        (disk / "filler").unlink()
        report("with a full disk", disk / "run")


if __name__ == "__main__":
    main()
