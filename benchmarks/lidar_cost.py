"""What the LiDAR costs: its share of a step, and with --returns the time and memory for a very large set of scans."""

import argparse
import resource
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

from common import Stopwatch, describe_machine

from plumbsplat import reconstruct
from plumbsplat.demo import World, make_capture, scan
from plumbsplat.demo.lidar import write_sweep
from plumbsplat.train.trainer import Trainer


def scan_densely(world: World, folder: Path, returns: float) -> None:
    """Sweeps of 128 × 2048 beams all along the walk, until there are that many returns."""
    for stale in folder.glob("*.pcd"):
        stale.unlink()
    sweeps = 0
    while returns > 0:
        start = round(sweeps * 0.618034 % 1 * world.duration, 6)
        sweep = scan(world, start, beams=128, columns=2048, seed=sweeps)
        write_sweep(folder / f"{start:012.6f}.pcd", sweep)
        returns, sweeps = returns - len(sweep.points), sweeps + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path, nargs="?", help="by default the demo's")
    parser.add_argument("--returns", type=float, help="scan the demo's courtyard until there are this many")
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        capture = options.capture or Path(scratch)
        if not options.capture:
            world = make_capture(capture)
            if options.returns:
                scan_densely(world, capture / "lidar", options.returns)
        stopwatch = Stopwatch()
        with mock.patch("plumbsplat.train.loop.Trainer", partial(Trainer, stopwatch=stopwatch)):
            began = time.perf_counter()
            scene = reconstruct(capture, steps=options.steps)
        seconds, laser = time.perf_counter() - began, stopwatch.seconds.pop("laser")
    print(describe_machine(), scene.metrics)
    print(
        f"The laser adds {laser / stopwatch.seconds.total():.0%} to a step. Loading and training took {seconds:.0f} s."
    )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB.")


if __name__ == "__main__":
    main()
