"""How meshing grows with the surface: the demo's courtyard, and a row of ten, each with its Gaussians and views.

Run it once for each size, since memory is the process's peak.
"""

import argparse
import resource
import time
from dataclasses import replace

import numpy as np
from common import courtyard

from plumbsplat import Scene, Splats
from plumbsplat.capture import CameraFile
from plumbsplat.device import use_device

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("courtyards", type=int)
count = parser.parse_args().courtyards
use_device("cpu")
world, splats, cameras = courtyard(100_000, size=384, views=16)
Scene(splats.take(slice(None, None, 50)), views=CameraFile(tuple(cameras[:1]))).mesh()  # loads the kernels

shifts = np.outer(np.arange(count), [np.ptp(splats.positions[:, 0]), 0, 0])
site = Splats.joined([replace(splats, positions=splats.positions + shift) for shift in shifts])
scene = Scene(site, views=CameraFile(tuple(camera.about(-shift) for shift in shifts for camera in cameras)))
wall, cpu = time.perf_counter(), time.process_time()
triangles = len(scene.mesh().faces)
print(
    f"{triangles:,} triangles in {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} CPU seconds "
    f"and {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
)
