"""Seconds for each export of a million Gaussians on the demo's courtyard, and of their mesh, from the command line.

python benchmarks/exports_speed.py FOLDER [NAME...]      the run is made in FOLDER once, which takes minutes
"""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import courtyard, print_table

from plumbsplat import Scene
from plumbsplat.capture import CameraFile
from plumbsplat.run_folder import MESH

EXPORTS = {name: [] for name in ("a.spz", "a.sog", "a.glb", "a.html", "a.obj", "a.usdz", "a.xml")} | {
    "mesh.glb": ["--what=mesh"]
}


def main() -> None:
    folder = Path(sys.argv[1])
    if not (run := folder / "run").joinpath(MESH).exists():
        _, splats, cameras = courtyard(1_000_000, size=816, views=8)
        views = replace(CameraFile(tuple(cameras)), units="metres", up=np.array([0.0, 0, 1]))
        scene = Scene(splats, views=views)
        scene.save(run, overwrite=True)
        scene.mesh().save(run / MESH)
    columns = {}
    for name in sys.argv[2:] or EXPORTS:
        began = time.perf_counter()
        command = [sys.executable, "-m", "plumbsplat", "export", run, folder / name, "--overwrite", *EXPORTS[name]]
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
        assert status == 0
        columns[name] = {
            "seconds": time.perf_counter() - began,
            "CPU seconds": usage.ru_utime + usage.ru_stime,
            "GB of memory": usage.ru_maxrss / 1e6,
        }
    print_table(columns)


if __name__ == "__main__":
    main()
