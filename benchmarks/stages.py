"""Time each stage of a training step, and the mesh, on the demo's courtyard through its 200° lens."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from common import Stopwatch, courtyard, describe_machine, print_table, stage_times, still_trainer

from plumbsplat import Camera, Scene, Splats
from plumbsplat.capture import CameraFile
from plumbsplat.device import current_device, use_device

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import reference


def hits_a_view(splats: Splats, cameras: list[Camera]) -> float:
    """The (ray, Gaussian) hits that 1% of the light reaches, from a sample of rays through the float64 reference."""
    rng, hits = np.random.default_rng(0), []
    for camera in cameras[:2]:
        directions, valid = camera.lens.rays()
        some = rng.choice(directions[valid], 200) @ camera.rotation.T
        footprint = reference.footprints(splats.positions, camera)
        hits.append(valid.sum() * reference.trace(splats, camera.position, some, footprint=footprint)["count"].mean())
    return float(np.mean(hits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gaussians", type=int, nargs="+", default=[50_000, 1_000_000])
    parser.add_argument("--size", type=int, default=816)
    parser.add_argument("--views", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-mesh", action="store_true")
    parser.add_argument("--yardstick", type=float, help="nanoseconds a pair of a bare compositing loop, on one core")
    options = parser.parse_args()
    use_device(options.device)

    columns, multiples = {}, {}
    for count in options.gaussians:
        world, splats, cameras = courtyard(count, size=options.size, views=options.views)
        stopwatch = Stopwatch()
        times = stage_times(still_trainer(world, splats, cameras, stopwatch=stopwatch), stopwatch, options.rounds)
        times["whole step"] = sum(times.values())
        column = {f"{stage}, ms": value for stage, value in times.items()}
        if options.yardstick:
            hits = hits_a_view(splats, cameras)
            floor = 1e-6 * options.yardstick * hits / current_device().threads
            column["million hits"] = hits / 1e6
            multiples[f"{count:,} Gaussians"] = {
                f"{stage}, yardsticks a hit": ms / floor for stage, ms in times.items()
            }
        if not options.no_mesh:
            began = time.perf_counter()
            mesh = Scene(splats, views=CameraFile(tuple(cameras))).mesh()
            column |= {"mesh, s": time.perf_counter() - began, "million triangles": len(mesh.faces) / 1e6}
        columns[f"{count:,} Gaussians"] = column
    print(f"{describe_machine()}; {options.views} views of {options.size}²\n")
    print_table(columns)
    if multiples:
        print_table(multiples)


if __name__ == "__main__":
    main()
