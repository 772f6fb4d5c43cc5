"""Writing a run's mesh."""

import time
from pathlib import Path
from typing import Any

from plumbsplat.blocks import Store, Workers, mesh_blocks
from plumbsplat.mesh.mesh import ply_header
from plumbsplat.progress import Reporter
from plumbsplat.run_folder import CHECKPOINT, MESH, SPLATS, claimed, read_metrics, write_metrics
from plumbsplat.scene import Scene, load_scene


def mesh_run(
    folder: Path, report: Reporter, *, scene: Scene | None = None, workers: Workers | None = None
) -> dict[str, Any]:
    """From the run's blocks while it has them, and otherwise from its `scene`. Gives its metrics."""
    began, store = time.perf_counter(), Store.find(folder)
    if store and not _is_merged(store, folder):
        store = None
    scene = None if store else scene or load_scene(folder)
    with claimed(folder, overwrite=True):
        with report.task("Meshing") as advance:
            if scene:
                mesh = scene.mesh(on_progress=advance)
                mesh.save(folder / MESH)
                triangles = len(mesh.faces)
            elif store:
                triangles = mesh_blocks(store, workers or Workers(), folder / MESH, advance)
        metrics = read_metrics(folder) | {"mesh_seconds": round(time.perf_counter() - began, 2), "triangles": triangles}
        write_metrics(folder, metrics)
        if store and not (folder / CHECKPOINT).exists():
            store.remove()
    if not triangles:
        report.say("The mesh is empty, because no surface is opaque yet. Train for longer.")
    return metrics


def _is_merged(store: Store, folder: Path) -> bool:
    """Whether all blocks are trained, and the run's splats have not been edited since."""
    counts = [metrics["gaussians"] for metrics in store.finished().values()]
    return len(counts) == len(store.boxes) and f"element vertex {sum(counts)}" in ply_header(folder / SPLATS)
