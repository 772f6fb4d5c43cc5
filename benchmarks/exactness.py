"""PSNR of the kernels against the tests' float64 reference, through every lens, on random and trained scenes."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import print_table

from plumbsplat import load_scene

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import reference
from scenes import LENSES, photograph, psnr, random_camera, random_splats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    scene, rng = load_scene(options.run, device=options.device), np.random.default_rng(0)
    cases = {
        "random, dB": (random_splats(rng, 3000, scales=(0.0005, 0.3)), random_camera(rng, None)),
        "trained, dB": (scene.splats, scene.cameras[0].about(scene.splats.origin)),
    }
    columns = {name: {} for name in cases}
    for name, (splats, pose) in cases.items():
        for family, lens in LENSES.items():
            camera, valid = replace(pose, lens=lens), lens.rays()[1]
            ours, truth = photograph(splats, camera), reference.render(splats, camera)
            columns[name][family] = psnr(ours["colour"][valid], truth["colour"][valid])
    print_table(columns)


if __name__ == "__main__":
    main()
