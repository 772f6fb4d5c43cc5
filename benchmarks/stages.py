"""Time each stage of a training step, and the mesh, on the demo's courtyard through its 200° lens."""

import argparse
import time

from common import Stopwatch, courtyard, describe_machine, print_table, stage_times, still_trainer

from plumbsplat import Scene
from plumbsplat.capture import CameraFile
from plumbsplat.device import use_device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gaussians", type=int, nargs="+", default=[50_000, 1_000_000])
    parser.add_argument("--size", type=int, default=816)
    parser.add_argument("--views", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-mesh", action="store_true")
    options = parser.parse_args()
    use_device(options.device)

    columns = {}
    for count in options.gaussians:
        world, splats, cameras = courtyard(count, size=options.size, views=options.views)
        stopwatch = Stopwatch()
        times = stage_times(still_trainer(world, splats, cameras, stopwatch=stopwatch), stopwatch, options.rounds)
        column = {f"{stage}, ms": value for stage, value in (times | {"whole step": sum(times.values())}).items()}
        if not options.no_mesh:
            began = time.perf_counter()
            mesh = Scene(splats, views=CameraFile(tuple(cameras))).mesh()
            column |= {"mesh, s": time.perf_counter() - began, "million triangles": len(mesh.faces) / 1e6}
        columns[f"{count:,} Gaussians"] = column
    print(f"{describe_machine()}; {options.views} views of {options.size}²\n")
    print_table(columns)


if __name__ == "__main__":
    main()
