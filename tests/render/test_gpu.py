"""The same source on a GPU back end gives what it gives on the CPU."""

import numpy as np
import pytest
from scenes import LENSES, gradients, photograph, psnr, random_camera, random_splats

from plumbsplat.device import use_device
from plumbsplat.render import lens_bundle
from plumbsplat.render.layout import Out


@pytest.mark.parametrize("geometry", [False, True])
def test_renders_and_gradients_agree(gpu_name, geometry):
    rng = np.random.default_rng(0)
    splats, camera = random_splats(rng, 700, scales=(0.005, 0.4)), random_camera(rng, LENSES["fisheye 220"])
    slopes = rng.normal(size=(camera.lens.width * camera.lens.height, Out.WIDTH))
    results = []
    for name in (gpu_name, "cpu"):
        use_device(name)
        by = gradients(splats, lens_bundle(camera.lens), camera.world_from_camera, slopes, geometry=geometry)
        results.append((photograph(splats, camera), by))
    (gpu_picture, gpu_gradients), (cpu_picture, cpu_gradients) = results
    for name in ("colour", "opacity", "normal"):
        assert psnr(gpu_picture[name], cpu_picture[name]) > 70, name
    assert np.isclose(gpu_picture["depth"], cpu_picture["depth"], atol=1e-4).mean() > 0.999
    for on_gpu, on_cpu in zip(gpu_gradients, cpu_gradients, strict=True):
        assert np.linalg.norm(on_gpu - on_cpu) < 3e-3 * np.linalg.norm(on_cpu)
