"""A run or a splat file, set upright in a format's axes."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from plumbsplat.errors import InputError
from plumbsplat.export.sky import Sky, shows_sky
from plumbsplat.mesh import Mesh
from plumbsplat.placement import Placement, read_placement
from plumbsplat.render import spatial_order
from plumbsplat.run_folder import MESH, is_run, read_run, read_splat_file
from plumbsplat.scene import Scene
from plumbsplat.splats import Splats, transformed
from plumbsplat.splats.shell import Shell
from plumbsplat.texture import Texture, bake_texture

AXES = {
    "z up": np.eye(3),
    "y up": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "y down": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
}
"""The rotation (3, 3) from z up to each format's axes. All are about x."""


@dataclass(frozen=True, eq=False)
class ExportSource:
    """The scene that a writer exports. The run's origin becomes zero, so that float32 holds map coordinates."""

    path: Path
    axes: str
    with_sky: bool = True

    @property
    def is_run(self) -> bool:
        return is_run(self.path)

    @property
    def name(self) -> str:
        """The scene's name for titles, without the characters that XML and USD cannot hold."""
        return "".join(filter(str.isprintable, self.path.resolve().name if self.path.is_dir() else self.path.stem))

    @cached_property
    def run(self) -> Scene:
        return Scene(**vars(read_run(self.path) if self.is_run else read_splat_file(self.path)))

    @cached_property
    def placement(self) -> Placement:
        return read_placement(self.path, self.run)

    @cached_property
    def file_from_world(self) -> np.ndarray:
        """The similarity (4, 4) from the input's own coordinates to the file's."""
        matrix = self.placement.upright_from_world()
        matrix[:3, :3] = AXES[self.axes] @ matrix[:3, :3]
        matrix[:3, 3] -= matrix[:3, :3] @ self.run.splats.origin
        return matrix

    @property
    def units(self) -> str:
        return "unscaled" if self.placement.metres_per_unit is None else "metres"

    @property
    def provenance(self) -> dict[str, Any]:
        """The metadata that a file holds, which tells how to get back to the input's coordinates."""
        return {"version": 1, "units": self.units, "file_from_world": self.file_from_world.tolist()}

    @cached_property
    def background(self) -> Sky:
        """What lies behind the Gaussians, which is black if the sky is not wanted."""
        table = self.run.appearance.background if self.with_sky else np.zeros((2, 2, 3))
        return Sky(table, self.file_from_world[:3, :3])

    @cached_property
    def sky(self) -> Sky | None:
        """The background, if it is wanted and any of it shows."""
        return self.background if self.with_sky and shows_sky(self.run) else None

    def shell(self) -> Shell | None:
        """Return the sky for a file that holds only Gaussians."""
        return self.sky.shell(len(self.run.splats)) if self.sky else None

    def splats(self) -> Splats:
        """Return the Gaussians in the file's frame, in spatial order, which compresses best."""
        splats = self.run.splats
        if not len(splats):
            raise InputError(f"{self.path} holds no Gaussians; there is nothing to export")
        ordered = replace(splats.take(spatial_order(splats.positions)), origin=np.zeros(3))
        return transformed(ordered, self.file_from_world[:3, :3])

    def mesh(self) -> Mesh:
        """Return the run's mesh in the file's frame."""
        if not self.is_run:
            raise InputError(f"{self.path} is a splat file, which has no mesh; give a run folder")
        if not (self.path / MESH).exists():
            raise InputError(f"{self.path} has no {MESH}; make it with `plumbsplat mesh`, or export the splats alone")
        mesh = Mesh.read(self.path / MESH)
        if not len(mesh.faces):
            raise InputError(f"{self.path / MESH} has no triangles; train for longer, or export the splats alone")
        vertices = (mesh.vertices + (mesh.origin - self.run.splats.origin)) @ self.file_from_world[:3, :3].T
        return replace(mesh, vertices=vertices.astype(np.float32), origin=np.zeros(3))

    def eyes(self) -> np.ndarray:
        """Return the cameras' positions (E, 3) in the file's frame."""
        positions = np.reshape([camera.position for camera in self.run.cameras], (-1, 3))
        return (positions - self.run.splats.origin) @ self.file_from_world[:3, :3].T

    def texture(self, mesh: Mesh) -> Texture:
        """Bake a texture for a mesh in the file's frame: the run's own, or a simpler one."""
        vertices = mesh.vertices @ np.linalg.inv(self.file_from_world[:3, :3]).T
        return bake_texture(self.run, replace(mesh, vertices=vertices, origin=self.run.splats.origin))
