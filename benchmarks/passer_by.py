"""What a person within a metre of every stop costs the demo, and what of them is left in its mesh."""

import argparse
from pathlib import Path

import numpy as np
from trials import held_out_scores, surface_distances

from plumbsplat import Settings, load_capture, reconstruct
from plumbsplat.demo import make_capture

_STRAY = 0.2
"""Metres from any true surface."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    empty, visited = options.folder / "empty", options.folder / "visited"
    truth = make_capture(empty).mesh()
    make_capture(visited, passer_by=True)
    runs = {
        "nobody": (empty, Settings()),
        "a passer-by": (visited, Settings()),
        "a passer-by, every pixel trusted": (visited, Settings(outlier_tolerance=0)),
    }
    print("| | Fitted PSNR | Stray vertices |\n|---|---:|---:|")
    for name, (capture, settings) in runs.items():
        scene = reconstruct(capture, steps=options.steps, hold_out=8, settings=settings, quiet=True)
        vertices, eyes = scene.mesh().vertices, np.array([camera.position for camera in scene.cameras])
        walked = (np.linalg.norm(vertices[:, None, :2] - eyes[:, :2], axis=2).min(axis=1) < 1.2) & (vertices[:, 2] < 2)
        strays = np.count_nonzero(surface_distances(vertices[walked], truth) > _STRAY)
        print(f"| {name} | {held_out_scores(scene, load_capture(empty))['psnr_fitted']:.2f} | {strays} |", flush=True)


if __name__ == "__main__":
    main()
