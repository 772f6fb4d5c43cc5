import numpy as np
from scipy.spatial import KDTree

from plumbsplat import load_capture
from plumbsplat.demo import make_capture
from plumbsplat.prepare.robot.points import triangulate
from plumbsplat.progress import Reporter


def test_points_from_posed_photos_lie_on_the_true_surface(tmp_path):
    world = make_capture(tmp_path, size=256, stops=12, lidar=False)
    cameras = [photo.camera for photo in load_capture(tmp_path).photos]
    points = triangulate(tmp_path, cameras, Reporter(quiet=True))
    gaps = KDTree(world.sample_surface(200_000)[0]).query(points)[0]
    assert len(points) > 50
    assert np.median(gaps) < 0.15
    assert np.mean(gaps < 0.5) > 0.85
