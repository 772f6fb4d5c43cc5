"""What is on show, which every browser tab shares: a scene, its placement, and its layers in the stage's frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plumbsplat.capture import Photo
from plumbsplat.mesh import Mesh
from plumbsplat.placement import Placement
from plumbsplat.report.palette import DEPTH, ramp, rgb, to_bytes
from plumbsplat.report.plan import most_visible
from plumbsplat.run_folder import MESH
from plumbsplat.scene import Scene
from plumbsplat.splats import SH_DC
from plumbsplat.viewer.stage import Stage

if TYPE_CHECKING:
    import trimesh

LABELS = {"unseen": "#9aa3ad", "anchored": "#2f9e8f", "blocking": "#f0522b"}
"""In the order of `Scene.labels`."""
TRAINED, WITHHELD = "#4dabf7", "#ffa94d"
_MOST_SPLATS, _MOST_RETURNS = 1_500_000, 500_000
_CAMERA_SIZE = 0.08


@dataclass(frozen=True, eq=False)
class Exhibit:
    """A layer is made when it is first asked for."""

    scene: Scene
    placement: Placement
    stage: Stage
    path: Path | None = None
    """Of the run folder or splat file; None during training."""
    photos: Sequence[Photo] = field(default_factory=tuple)

    @property
    def has_mesh(self) -> bool:
        return self.path is not None and (self.path / MESH).is_file()

    @cached_property
    def labelled(self) -> Scene:
        """The scene in its labels' colours, with enough of its own brightness to make things out."""
        splats = self.scene.splats
        brightness = (0.5 + SH_DC * splats.harmonics[:, 0].mean(axis=1, keepdims=True)).clip(0, 1)
        colours = np.array([rgb(colour) for colour in LABELS.values()])[self.scene.labels] * (0.55 + 0.7 * brightness)
        return Scene(replace(splats, harmonics=(colours[:, None] - 0.5) / SH_DC))

    def splats(self, *, labelled: bool) -> dict[str, Any]:
        """For viser, which has no harmonics. Of very many, those that cover most."""
        splats = self.labelled.splats if labelled else self.scene.splats
        splats = most_visible(splats, _MOST_SPLATS)
        axes = np.float32(self.stage.scale * self.stage.turn) @ splats.rotations * splats.scales[:, None]
        return {
            "centers": self.stage.from_world(splats.positions + splats.origin).astype(np.float32),
            "covariances": (axes @ axes.mT).clip(-6e4, 6e4),
            "rgbs": (0.5 + SH_DC * splats.harmonics[:, 0]).clip(0, 1),
            "opacities": splats.opacities[:, None],
        }

    @cached_property
    def mesh(self) -> "trimesh.Trimesh":
        import trimesh  # slow to import

        assert self.path is not None
        mesh = Mesh.read(self.path / MESH)
        linear = to_bytes((mesh.colours / 255) ** 2.2)  # as glTF wants them
        vertices = self.stage.from_world(mesh.vertices + mesh.origin)
        return trimesh.Trimesh(vertices, mesh.faces, vertex_colors=linear, process=False)

    @cached_property
    def returns(self) -> dict[str, Any]:
        """Coloured by height."""
        points = self.stage.from_world(self.scene.returns[:: len(self.scene.returns) // _MOST_RETURNS + 1])
        low, high = np.quantile(points[:, 2], [0.01, 0.99])
        colours = ramp((high - points[:, 2]) / max(high - low, 1e-6), DEPTH[:-1])
        return {"points": points.astype(np.float32), "colors": to_bytes(colours)}

    @cached_property
    def cameras(self) -> dict[str, Any]:
        """A small pyramid for each, as line segments."""
        corners = _CAMERA_SIZE * np.array([[0, 0, 0], [-1, -1, 1.2], [1, -1, 1.2], [1, 1, 1.2], [-1, 1, 1.2]])
        edges = corners[[[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1]]] / self.stage.scale
        cameras, withheld = self.scene.cameras, set(self.scene.views.withheld)
        points = np.concatenate([edges @ camera.rotation.T + camera.position for camera in cameras])
        colours = np.array([rgb(WITHHELD if camera.name in withheld else TRAINED) for camera in cameras])
        return {
            "points": self.stage.from_world(points).astype(np.float32),
            "colors": to_bytes(np.repeat(colours, 2 * len(edges), axis=0).reshape(-1, 2, 3)),
        }
