"""Meshing the merged Gaussians a block at a time, with no cracks.

All blocks share one octree. Each leaf's centre lies in one box, and the views are polled on it there, once. The faces
follow from those votes alone, so two pieces meet along the same edges, and are welded by their vertices' names.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from plumbsplat.blocks.boxes import Box
from plumbsplat.blocks.store import Store
from plumbsplat.blocks.workers import Workers
from plumbsplat.capture import CameraFile
from plumbsplat.mesh.decimation import decimated
from plumbsplat.mesh.extract import VOTING, Evidence, faired, poll_views, raw_surface
from plumbsplat.mesh.fusion import Votes
from plumbsplat.mesh.mesh import write_mesh
from plumbsplat.mesh.octree import Cube, Octree, distinct
from plumbsplat.mesh.sampling import cube_round
from plumbsplat.render import spatial_order, upload_gaussians
from plumbsplat.run_folder import Run
from plumbsplat.run_folder.names import CAMERAS
from plumbsplat.splats import Splats

_HALO = 16
"""A block also meshes so many leaves past its box, so that it trims and smooths its edge as its neighbour does."""


def mesh_blocks(store: Store, workers: Workers, path: Path, on_progress: Callable[[float], None]) -> int:
    """Write the mesh of a store whose blocks are all trained, and give the number of triangles."""
    cameras = (camera for k in store.blocks for camera in CameraFile.read(store.folder / str(k) / CAMERAS).cameras)
    cube = cube_round(store.read_coarse().positions, np.array([camera.position for camera in cameras]) - store.origin)
    jobs = [partial(_poll, store, block, cube) for block in store.blocks if not store.has(block, "votes")]
    workers.run(jobs, lambda done: on_progress(VOTING * done))
    jobs = [partial(_mesh, store, block, cube) for block in store.blocks if not store.has(block, "mesh")]
    workers.run(jobs, lambda done: on_progress(VOTING + (1 - VOTING) * done))
    return _weld(store, path)


def _evidence(store: Store, run: Run) -> Evidence:
    cameras = [camera.about(store.origin) for camera in run.views.cameras]
    return Evidence(cameras, [station.about(store.origin) for station in run.stations], run.returns - store.origin)


def _is_near(box: Box, margin: float, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Tell which nodes come within `margin` times their own width of a box."""
    return box.distances(centres) <= (margin + 0.5) * widths


def _poll(store: Store, block: int, cube: Cube, on_progress: Callable[[float], None]) -> None:
    """Poll the block's views on its box. They see the merged Gaussians in the padded box.

    The coarse scene stands in for whatever else lies between those and the views.
    """
    box, run, coarse = store.padded(block), store.read_block(block), store.read_coarse()
    others = (store.read_block(k).splats for k in store.blocks if k != block and store.boxes[k].meets(box))
    evidence = _evidence(store, run)
    between = Box(np.minimum(box.low, evidence.eyes.min(axis=0)), np.maximum(box.high, evidence.eyes.max(axis=0)))
    hiding = ~box.holds(coarse.positions) & (between.distances(coarse.positions) < 3 * coarse.scales.max(axis=1))
    splats = Splats.joined(
        [run.splats, *(each.take(box.holds(each.positions)) for each in others), coarse.take(hiding)]
    )
    gaussians = upload_gaussians(splats.take(spatial_order(splats.positions)))
    tree, votes = poll_views(gaussians, evidence, cube, on_progress, partial(_is_near, store.boxes[block], 0))
    store.write(block, "votes", {"codes": tree.codes} | votes._asdict())


def _gather(store: Store, block: int, cube: Cube) -> tuple[Octree, Votes]:
    """Give the shared tree in a block's box and its halo, with the votes of each leaf's own block."""
    box, codes = store.boxes[block], []
    is_near = partial(_is_near, box, _HALO)
    for other in store.blocks:
        with store.read(other, "votes") as arrays:
            theirs = Octree(cube, arrays["codes"])
        # Only large nodes of a far block can matter, and those are found without decoding the rest.
        gap = np.maximum(store.boxes[other].low - box.high, box.low - store.boxes[other].high).max()
        codes.append(theirs.coarsened(gap / (_HALO + 1)).pruned(is_near).codes)
    tree = Octree(cube, distinct(np.concatenate(codes)))

    votes, is_wanted = Votes.none(tree.widths), is_near(tree.centres, tree.widths)
    for other in store.blocks:
        leaves = np.flatnonzero(is_wanted & store.boxes[other].holds(tree.centres))
        if len(leaves):
            with store.read(other, "votes") as arrays:
                found = Octree(cube, arrays["codes"]).find(cube.encode(tree.centres[leaves]))
                for name, values in votes._asdict().items():
                    values[leaves] = arrays[name][found]
    return tree, votes


def _mesh(store: Store, block: int, cube: Cube, on_progress: Callable[[float], None]) -> None:
    evidence = _evidence(store, store.read_block(block))
    surface = raw_surface(*_gather(store, block, cube), evidence.eyes)
    is_own = store.boxes[block].holds(surface.vertices)[surface.faces[:, 0]]
    shared = surface.names[np.intersect1d(surface.faces[is_own], surface.faces[~is_own])]
    on_progress(0.3)
    surface = faired(surface, evidence).with_faces(surface.faces[is_own])
    surface = decimated(surface, locked=np.isin(surface.names, shared))
    seams = np.flatnonzero(np.isin(surface.names, shared))
    arrays = {"vertices": surface.vertices, "colours": surface.colours, "faces": surface.faces}
    store.write(block, "mesh", arrays | {"seams": seams, "keys": surface.names[seams]})


def _weld(store: Store, path: Path) -> int:
    """Join the pieces in one file. Vertices that pieces may share come first, once each, and then all others."""

    def pieces(*names: str) -> Iterator[list[np.ndarray]]:
        for block in store.blocks:
            with store.read(block, "mesh") as arrays:
                yield [arrays[name] for name in names]

    on_seams, inner_count, face_count = [], 0, 0
    for vertices, colours, faces, seams, keys in pieces("vertices", "colours", "faces", "seams", "keys"):
        on_seams.append((vertices[seams], colours[seams], keys))
        inner_count += len(vertices) - len(seams)
        face_count += len(faces)
    seam_vertices, seam_colours, all_keys = map(np.concatenate, zip(*on_seams, strict=True))
    names, firsts = np.unique(all_keys, return_index=True)

    def all_vertices() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield seam_vertices[firsts], seam_colours[firsts]
        for vertices, colours, seams in pieces("vertices", "colours", "seams"):
            yield np.delete(vertices, seams, axis=0), np.delete(colours, seams, axis=0)

    def all_faces() -> Iterator[np.ndarray]:
        written = len(names)
        for colours, faces, seams, keys in pieces("colours", "faces", "seams", "keys"):
            inner = np.isin(np.arange(len(colours)), seams, invert=True)
            numbers = written + np.cumsum(inner) - 1
            numbers[seams] = np.searchsorted(names, keys)
            written += inner.sum()
            yield numbers[faces]

    write_mesh(path, store.origin, (len(names) + inner_count, face_count), all_vertices(), all_faces())
    return face_count
