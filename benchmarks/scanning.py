"""How fast and how true a simulated LiDAR is: python benchmarks/scanning.py RUN TRUE_MESH X Y Z."""

import sys
import time

import numpy as np
import trimesh
from scipy.spatial import KDTree

import plumbsplat
from plumbsplat import simulate
from plumbsplat.lidar import Trajectory
from plumbsplat.lidar.deskew import deskew

scene, truth, place = plumbsplat.load_scene(sys.argv[1]), trimesh.load_mesh(sys.argv[2]), np.array(sys.argv[3:], float)
samples, faces = trimesh.sample.sample_surface(truth, 500_000, seed=0)
tree = KDTree(samples)
for name in ("hesai-qt64", "ouster-os1-128", "livox-mid360"):
    for speed in (0, 1):
        path = Trajectory(np.array([0.0, 1]), place + np.array([[0, 0, 0], [speed, 0, 0]]), np.eye(4)[[3, 3]])
        lidar, walls, cpus = simulate.LIDARS[name], [], []
        for _ in range(6):
            wall, cpu = time.perf_counter(), time.process_time()
            swept = simulate.scan(scene, lidar, path)
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
        points = deskew(swept.points, swept.times, path, tolerance=0.01).points[::7]
        nearest = trimesh.triangles.closest_point(truth.triangles[faces[tree.query(points)[1]]], points)
        error, beams = np.median(np.linalg.norm(points - nearest, axis=1)), len(lidar.beams(0).times)
        print(
            f"{name} at {speed} m/s: median {100 * error:.2f} cm from the mesh, "
            f"{beams / min(walls):,.0f} beams a second, {beams / min(cpus):,.0f} a CPU second"
        )
