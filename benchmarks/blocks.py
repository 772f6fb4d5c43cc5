"""Ten times the demo's area and photos, in blocks, against the demo in one piece; and what a second worker gives.

Each run is the whole command, mesh included, with as many steps for each photo. Memory is the most that any one
process held. Captures that are already in the folder are used again.
"""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
from trials import held_out_scores

from plumbsplat import load_capture, load_scene
from plumbsplat.demo import make_capture


def run(capture: Path, out: Path, *words: object, cores: int | None = None) -> tuple[float, float, float, float]:
    """Seconds in all and in the block stage, and the gigabytes of the driver and of the largest other process."""
    command = [sys.executable, "-m", "plumbsplat", "reconstruct", capture, "--out", out, "--overwrite", "--hold-out", 8]
    allowed, peaks, began = sorted(os.sched_getaffinity(0))[:cores], {}, time.perf_counter()
    with psutil.Popen(
        [*map(str, [*command, "--device", "cpu", *words])],
        stdout=subprocess.DEVNULL,
        stderr=(log := out.with_suffix(".log").open("w")),
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    ) as driver:
        while driver.poll() is None:
            with contextlib.suppress(OSError, TypeError, psutil.Error):  # a process has just ended
                for process in (driver, *driver.children(recursive=True)):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[process.pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1e6
            time.sleep(1)
    assert driver.returncode == 0, log.name
    stage = re.search(r"at a time: done in (\d+):(\d+)", Path(log.name).read_text())
    seconds = time.perf_counter() - began, 60 * int(stage[1]) + int(stage[2]) if stage else 0
    return *seconds, peaks.pop(driver.pid), max(peaks.values(), default=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=600, help="for the demo")
    options = parser.parse_args()
    demo, site, steps = options.folder / "demo", options.folder / "site", options.steps
    for capture, courts in ((demo, 1), (site, 10)):
        if not capture.exists():
            make_capture(capture, courts=courts, stops=24 * courts)
    stage_alone = "--steps", 2 * steps, "--blocks", 4, "--no-mesh", "--ray", "local"
    runs = {
        "the demo": (demo, ("--steps", steps), None),
        "ten times that, 10 blocks on Ray": (site, ("--steps", 10 * steps, "--blocks", 10, "--ray", "local"), None),
        "the demo, 4 blocks, one one-core worker": (demo, stage_alone[:-2], 1),
        "the demo, 4 blocks, two one-core workers": (demo, stage_alone, 2),
    }
    print("| | Whole, s | Blocks, s | Driver, GB | Worker, GB | PSNR |\n|---|---:|---:|---:|---:|---:|")
    for index, (name, (capture, words, cores)) in enumerate(runs.items()):
        figures = run(capture, out := options.folder / f"run{index}", *words, cores=cores)
        psnr = held_out_scores(load_scene(out), load_capture(capture))["psnr"]
        print("| {} | {:.0f} | {:.0f} | {:.2f} | {:.2f} | {:.1f} |".format(name, *figures, psnr), flush=True)


if __name__ == "__main__":
    main()
