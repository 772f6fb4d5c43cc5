"""Compile the kernels for CUDA on a mock driver that runs nothing, and count what a step and a render ask of it.

    python benchmarks/mock_cuda.py DRIVER.c [--check]

DRIVER.c is a stand-in for libcuda that logs its calls to $MOCK_OUT/calls.log, saves each module's PTX there, and has
`mock_mark(name)`. This needs `cc`, and `ptxas` from the package nvidia-cuda-nvcc-cu12. With --check it fails if a count
is over its limit in any step or render. The host's time is shown, but never checked.

Quadrants hands each graph its arguments, under 1 KB, with `cuMemcpyHtoD`. CUDA's programming guide lists copies to the
device of 64 KB or less as asynchronous, so those have a column of their own, and only larger ones count as blocking.
A mock cannot show whether a real driver makes the host wait for them.

A refined lens gets new rays some tens of times in a run. Like densification, that has no limit; it has its own row.
"""

import argparse
import ctypes
import os
import pkgutil
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np

GAUSSIANS, SIDE, PHOTOS, STEPS = 1_000_000, 1600, 8, 96
SPLAT_SHAPES = (3,), (3,), (4,), (), (16, 3)
ASYNCHRONOUS_BYTES = 64 * 1024
ROWS = "step", "step with new rays", "render", "scene.render"
LIMITS = {"step": {"launches": 40, "blocking copies": 1}, "render": {"launches": 15}}


def work() -> None:
    """In a process that has the mock driver: train and render, and mark each step and render in its log."""
    from plumbsplat import Camera, Scene, Settings, Splats, make_lens
    from plumbsplat.capture import Photo
    from plumbsplat.device import use_device
    from plumbsplat.render import Rays, Workspace, lens_bundle, render, upload_gaussians
    from plumbsplat.train import Dataset, Trainer
    from plumbsplat.train.layout import Openness
    from plumbsplat.train.optim.appearance import AppearanceOptimiser
    from plumbsplat.train.optim.refine import Refiner
    from plumbsplat.train.optim.tables import TrainedGaussians
    from plumbsplat.train.sky import Sky
    from plumbsplat.train.sources.photos import PhotoSource
    from plumbsplat.train.start import photo_losses

    class BlankPhoto(Photo):
        def read(self) -> tuple[np.ndarray, np.ndarray]:
            return np.zeros((SIDE, SIDE, 3), np.uint8), np.ones((SIDE, SIDE), bool)

    def marked(name: str, call: Callable[[], object]) -> None:
        driver.mock_mark(name.encode())
        began = time.thread_time()
        call()
        print(name, time.thread_time() - began, flush=True)
        driver.mock_mark(b"between")

    use_device("cuda")
    driver = ctypes.CDLL("libcuda.so")
    rng, focal = np.random.default_rng(0), SIDE / np.radians(160)
    lens = make_lens("OPENCV_FISHEYE", SIDE, SIDE, [focal, focal, SIDE / 2, SIDE / 2, 0, 0, 0, 0])
    cameras = [Camera(str(k), lens, np.eye(4)).about(rng.normal(size=3)) for k in range(PHOTOS)]
    dataset = Dataset([BlankPhoto(camera, Path(camera.name), None, k) for k, camera in enumerate(cameras)], (), None)
    splats = Splats(*(rng.random((GAUSSIANS, *shape), np.float32) for shape in SPLAT_SHAPES))

    # The most that a photo's step does: a sky, the geometry objective, metering, and refinement of poses and lens.
    settings, sky = Settings(coarse_until=()), Sky(np.ones((513, 513, 3)), np.ones((Openness.SIDE, Openness.SIDE)))
    refiner = Refiner(dataset.photos, (), splats.positions[:1000], settings)
    refiner.verdicts[:] = 1
    appearance = AppearanceOptimiser(cameras, sky, settings, None)
    photos = PhotoSource(dataset, photo_losses(settings, None), appearance, refiner, settings, rng)
    trainer = Trainer(TrainedGaussians(upload_gaussians(splats)), settings, photos)
    for step in range(4 * PHOTOS + STEPS):
        marked("step" if step >= 4 * PHOTOS else "warm", lambda: trainer.step(0.75))
    for fit in refiner.lenses.values():
        fit.since = 0  # it is then due
    marked("step with new rays", lambda: trainer.step(0.75))

    rays, workspace = Rays(lens_bundle(lens), np.eye(4)), Workspace()
    scene = Scene(splats, appearance.appearance)
    for turn in range(8):
        marked("render" if turn > 1 else "warm", lambda: render(trainer.model.gaussians, rays, None, workspace))
        marked("scene.render" if turn > 1 else "warm", lambda: scene.render(Camera("new", lens, np.eye(4))))
    marked("rest", compile_the_rest)


def compile_the_rest() -> None:
    """Launch the kernels that the steps above did not, and fail if any is left."""
    import plumbsplat
    from plumbsplat.demo import make_capture
    from plumbsplat.device.launch import Kernel
    from plumbsplat.texture.paint import paint
    from plumbsplat.train import Dataset, Settings, start
    from plumbsplat.train.optim.densify import Densifier

    with tempfile.TemporaryDirectory() as folder:
        make_capture(Path(folder), size=64, stops=4)
        capture, scans = plumbsplat.load_capture(folder), plumbsplat.lidar.read_scans(Path(folder, "lidar"))
        photos = [replace(photo, camera=replace(photo.camera, shutter=np.ones(6))) for photo in capture.photos]
        trainer, _ = start(Dataset(photos, (), capture.points, scans), Settings(), np.random.default_rng(0))
        trainer.step(0.5)
        trainer.balance(0.5)
    count = trainer.model.gaussians.count  # device memory reads as zero, so the densifier must be told what to split
    with mock.patch.object(Densifier, "_judge", return_value=(np.arange(count), np.ones(count))):
        trainer.densify(2 * count)
    rng = np.random.default_rng(0)
    scene = plumbsplat.Scene(plumbsplat.Splats(*(rng.random((999, *shape)) for shape in SPLAT_SHAPES)))
    scene.cast(rng.random((999, 3)), rng.random((999, 3)))
    paint(scene, [photos[0].camera], rng.random((99, 3)), rng.random((99, 3)), 0.01)

    names = (found.name for found in pkgutil.walk_packages(plumbsplat.__path__, "plumbsplat."))
    modules = [
        import_module(name) for name in names if not name.startswith(("plumbsplat.__main__", "plumbsplat.torch"))
    ]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    if missed := [
        f"{kernel.__module__}.{kernel.__name__}"
        for kernel in kernels
        if not kernel.compiled._primal.compiled_kernel_data_by_key
    ]:
        sys.exit(f"never compiled: {', '.join(sorted(missed))}")


def driver_calls(log: Path) -> dict[str, list[Counter[str]]]:
    """By the marks' names, the calls after each."""
    calls: dict[str, list[Counter[str]]] = {}
    for section in log.read_text().split("mark ")[1:]:
        head, *lines = section.splitlines()
        calls.setdefault(head.partition(" live=")[0], []).append(Counter(map(kind_of_call, lines)))
    return calls


def kind_of_call(line: str) -> str:
    kind, _, size = line.partition(" ")
    return "h2d_small" if kind == "h2d_blocking" and int(size) <= ASYNCHRONOUS_BYTES else kind


def counts(calls: Counter[str]) -> dict[str, int]:
    return {
        "launches": calls["launch"] + calls["graph_launch"],
        "argument copies": calls["h2d_small"],
        "other uploads": calls["h2d"] + calls["h2d_blocking"],
        "blocking copies": calls["d2h_blocking"] + calls["h2d_blocking"],
        "allocations": calls["alloc"],
    }


def assemble(ptx: Path) -> list[tuple[str, int, int, int]]:
    """Each of a module's functions: its name, registers, bytes of stack and bytes of spills."""
    ptxas = next(Path(sys.prefix).glob("lib/*/site-packages/nvidia/cuda_nvcc/bin/ptxas"))
    command = [ptxas, "-v", "-arch=sm_90", ptx, "-o", ptx.with_suffix(".cubin")]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    found = re.findall(
        r"properties for (\w+_kernel_\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill.*\n.*Used (\d+)", said
    )
    return [(name, int(registers), int(stack), int(spills)) for name, stack, spills, registers in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the log, the PTX and the kernel cache")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = options.keep or Path(name)
        subprocess.run(["cc", "-O1", "-w", "-shared", "-fPIC", options.driver, "-o", folder / "libcuda.so"], check=True)
        variables = dict.fromkeys(["MOCK_OUT", "LD_LIBRARY_PATH", "XDG_CACHE_HOME"], str(folder))
        variables["PLUMBSPLAT_SKIP_SELF_TEST"] = "1"
        command = [sys.executable, __file__, "--work"]
        lines = subprocess.run(
            command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True
        ).stdout
        calls = driver_calls(folder / "calls.log")
        with ThreadPoolExecutor(2) as pool:
            functions = [each for found in pool.map(assemble, sorted(folder.glob("*.ptx"))[1:]) for each in found]

    faults = []
    columns = [*map(str.capitalize, counts(Counter())), "Host, ms"]
    print(f"| | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    times = [line.rpartition(" ") for line in lines.splitlines()]
    for mark in ROWS:
        each = [counts(found) for found in calls[mark]]
        seconds = [float(taken) for name, _, taken in times if name == mark]
        cells = [f"{statistics.mean(c[key] for c in each):.1f} (most {max(c[key] for c in each)})" for key in each[0]]
        print(f"| {mark} | {' | '.join(cells)} | {1e3 * statistics.mean(seconds):.2f} |")
        limits = LIMITS.get(mark, {})
        faults += [
            f"a {mark} has over {most} {key}" for key, most in limits.items() if max(c[key] for c in each) > most
        ]
    print(f"\n{len(functions)} loops compiled, with at most {max(function[1] for function in functions)} registers.")
    faults += [
        f"{name} has {stack} bytes of stack and spills {spills}"
        for name, _, stack, spills in functions
        if stack or spills
    ]
    print("\n".join(faults) or "None spills or uses the stack, and every count is within its limit.")
    sys.exit(int(options.check and bool(faults)))


if __name__ == "__main__":
    work() if sys.argv[1:] == ["--work"] else main()
