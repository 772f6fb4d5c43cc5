"""From Gaussians and the views that trained them to a mesh."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from plumbsplat.mesh.contour import contour
from plumbsplat.mesh.decimation import decimated
from plumbsplat.mesh.depths import render_depths
from plumbsplat.mesh.fusion import Votes, fuse
from plumbsplat.mesh.mesh import Mesh
from plumbsplat.mesh.octree import Cube, Octree
from plumbsplat.mesh.planes import flattened
from plumbsplat.mesh.returns import fitted_to_returns
from plumbsplat.mesh.sampling import cube_round, octree_for
from plumbsplat.mesh.smoothing import denoised, relaxed
from plumbsplat.mesh.stations import Station
from plumbsplat.mesh.surface import Surface
from plumbsplat.mesh.trimming import trimmed, without_crumbs
from plumbsplat.render import Gaussians
from plumbsplat.sensors import Camera
from plumbsplat.splats import Splats

VOTING = 0.6
"""Rendering the views and polling them take about this share of the time."""
_SWELL = 0.6
"""A fine leaf is solid if the surface comes within this share of its width, or thin parts would slip between leaves."""
_LEAST_SUPPORT = 0.1
"""With less, a vertex lies on the edge of a shadow or of a view, and not on a surface."""
_NAME_FACTORS = np.array([0x2545F4914F6CDD1D, 0x369DEA0F31A53F85])
"""Large odd factors turn the codes of a vertex's two leaves into one name."""


@dataclass(frozen=True)
class Evidence:
    """What saw the Gaussians, in their frame."""

    cameras: Sequence[Camera]
    stations: Sequence[Station]
    returns: np.ndarray
    """(N, 3)."""

    @property
    def eyes(self) -> np.ndarray:
        """The positions (E, 3) of all the views."""
        return np.array([camera.position for camera in self.cameras] + [each.position for each in self.stations])


def extract_mesh(
    splats: Splats, gaussians: Gaussians, evidence: Evidence, on_progress: Callable[[float], None]
) -> Mesh:
    """The Gaussians are the splats on the device, about their origin."""
    cube = cube_round(splats.positions, evidence.eyes)
    tree, votes = poll_views(gaussians, evidence, cube, lambda done: on_progress(VOTING * done))
    surface = raw_surface(tree, votes, evidence.eyes)
    on_progress(0.7)
    surface = faired(surface, evidence)
    on_progress(0.9)
    surface = decimated(surface, locked=np.zeros(len(surface.vertices), bool))
    return Mesh(surface.vertices, surface.faces, surface.colours, splats.origin)


def poll_views(
    gaussians: Gaussians,
    evidence: Evidence,
    cube: Cube,
    on_progress: Callable[[float], None],
    may_split: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> tuple[Octree, Votes]:
    """Cut a cube into leaves that are fine round the surface, and give the views' votes on each."""
    maps = render_depths(gaussians, evidence.cameras, evidence.stations, lambda done: on_progress(done / 2))
    tree = octree_for(maps, cube)
    tree = tree.pruned(may_split) if may_split else tree
    return tree, fuse(tree.centres, tree.widths, maps, lambda done: on_progress(0.5 + done / 2))


def raw_surface(tree: Octree, votes: Votes, eyes: np.ndarray) -> Surface:
    """Give the part that was seen of the surface between the solid and the empty leaves."""
    is_fine = tree.widths < 2 * votes.grains
    leaves, faces = contour(tree, votes.distances > _SWELL * is_fine * tree.widths)
    (behind, before), (solid, empty) = votes.distances[leaves.T], tree.centres[leaves.T]
    # Away from the ends, or the faces round a leaf's centre would have no area.
    shares = (behind / np.minimum(behind - before, -1e-30)).clip(0.1, 0.9)
    support = votes.support[leaves] + 1e-9
    colours = np.einsum("vk,vkc->vc", support, votes.colours[leaves]) / support.sum(axis=1, keepdims=True)
    surface = Surface(
        faces=faces.astype(np.int32),
        vertices=solid + shares[:, None] * (empty - solid),
        colours=colours.round().astype(np.uint8),
        grains=votes.grains[leaves[:, 1]],
        names=tree.codes[leaves] @ _NAME_FACTORS,
    )
    return without_crumbs(trimmed(surface, support.min(axis=1) > _LEAST_SUPPORT), eyes)


def faired(surface: Surface, evidence: Evidence) -> Surface:
    """Move the vertices, to take out the Gaussians' noise and bias."""
    if not len(surface.faces):
        return surface
    surface = flattened(denoised(relaxed(surface, rounds=2, rates=1, across=0)))
    if len(evidence.returns):
        surface = fitted_to_returns(surface, evidence.returns, evidence.eyes)
    return denoised(surface)
