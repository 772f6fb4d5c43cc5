"""How much of an error in the cameras refinement removes: 2 cm and 0.5° in every training pose, 1% in focal length."""

import argparse
from pathlib import Path

import numpy as np
from trials import held_out_scores, with_errors

from plumbsplat import load_capture, reconstruct
from plumbsplat.sensors.twists import twists_between


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path, help="with exact poses, in metres")
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=3.0)
    options = parser.parse_args()
    capture = load_capture(options.capture)
    wrong = with_errors(capture, np.random.default_rng(0), degrees=0.5, focal=1.01)
    scene = reconstruct(wrong, options.out, minutes=options.minutes, hold_out=8)
    pairs = [
        (p.camera, c) for p, c in zip(capture.photos, scene.cameras, strict=True) if c.name not in scene.views.withheld
    ]
    left = twists_between(
        *(np.array([camera.world_from_camera for camera in each]) for each in zip(*pairs, strict=True))
    )
    turn, shift = np.linalg.norm(left.reshape(-1, 2, 3), axis=2).mean(axis=0)
    focal = np.mean([abs(found.lens.focal / true.lens.focal - 1) for true, found in pairs])
    print(f"Left: {100 * shift:.2f} cm, {np.degrees(turn):.3f}° and {100 * focal:.2f}% of the focal length.")
    print(held_out_scores(scene, capture))


if __name__ == "__main__":
    main()
