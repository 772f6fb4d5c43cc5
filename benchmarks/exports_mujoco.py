"""Balls on the floor and a body in the doorway of `flat`, in MuJoCo.

python benchmarks/exports_mujoco.py CAPTURE MODEL.xml
"""

import argparse
import sys
import time
from pathlib import Path

import mujoco
import numpy as np
import trimesh

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from physics import drive, drop_balls

RADIUS, BALLS = 0.05, 200


def distances(points: np.ndarray, mesh: trimesh.Trimesh) -> np.ndarray:
    triangles = mesh.triangles
    closest = (trimesh.triangles.closest_point(triangles, np.tile(point, (len(triangles), 1))) for point in points)
    return np.array([np.linalg.norm(each - point, axis=1).min() for each, point in zip(closest, points, strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    truth = trimesh.load_mesh(options.capture / "truth/mesh.ply")
    seen = trimesh.load(options.capture / "truth/surface.ply").vertices
    model = mujoco.MjModel.from_xml_path(str(options.model))
    print(f"{model.nmeshface:,} triangles and {model.ngeom - 1:,} boxes")

    starts = np.random.default_rng(options.seed).permutation(seen[np.abs(seen[:, 2]) < 0.001])[: 2 * BALLS]
    starts = np.add(starts, [0, 0, 1.5])
    starts = starts[distances(starts, truth) > 2 * RADIUS][:BALLS]
    began = time.process_time()
    ends = drop_balls(options.model, starts, radius=RADIUS, seconds=4)
    print(f"{len(ends)} balls from 1.5 m, at {4 / (time.process_time() - began):.2f}x real time with loading")
    errors = 100 * np.abs(distances(ends, truth) - RADIUS)
    print(f"{np.sum(ends[:, 2] < 0)} fell through; they rest {np.median(errors):.2f} cm from the true surface", end=" ")
    print(f"at the median and {errors.max():.2f} cm at most, at {ends[errors.argmax()].round(2)}")

    for name, y in (("doorway", 0.0), ("wall", 1.0)):
        began = time.process_time()
        end = drive(options.model, [-1, y, 0], seconds=2.5)
        speed = 2.5 / (time.process_time() - began)
        print(f"from x = -1 at the {name}, a body 0.6 m wide gets to {end.round(2)}, at {speed:.1f}x with loading")


if __name__ == "__main__":
    main()
