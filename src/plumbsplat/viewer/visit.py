"""One browser tab: its layers, and the exact render that replaces the splats while its camera is still."""

import math
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from plumbsplat.viewer.exhibit import Exhibit
from plumbsplat.viewer.eye import Eye
from plumbsplat.viewer.panel import Panel
from plumbsplat.viewer.pictures import beside_photo, draw, window_camera
from plumbsplat.viewer.tape import Later, Tape

if TYPE_CHECKING:
    from viser import ClientHandle, SceneClickEvent

_STILL_SECONDS = 0.25
_PIXELS = (640 * 360, 1920 * 1080)
"""A quick render, then a full one."""
_DEPTH_SLACK = 1.02
"""So that cameras, scans and the tape show where they touch a surface."""


class Visit:
    """Only `_moved` runs on the server's threads. All else runs on the one that may run kernels."""

    def __init__(self, client: "ClientHandle", exhibit: Exhibit, later: Later, place: Callable[..., None]) -> None:
        self.client, self.exhibit, self.eye = client, exhibit, Eye(client, exhibit.stage)
        self._root, self._nodes = client.scene.add_frame("/layers", show_axes=False), dict[str, Any]()
        self._lock, self._changed, self._renders, self._seen = threading.Lock(), time.monotonic(), 0, np.zeros(10)
        self._labelled = False
        with client.gui.add_folder("Tape measure"):
            self._tape = Tape(client, exhibit, later, place)
        self.panel = panel = Panel(client.gui, exhibit)
        for control in (panel.colouring, panel.exact, panel.compare, *panel.layers.values()):
            control.on_update(later(lambda _: self._arrange()))
        panel.photo.on_update(later(lambda _: self._go_to_photo()))
        panel.move.on_click(later(lambda _: self._move(panel.move.value)))
        client.scene.on_click()(later(self._click))
        client.camera.on_update(self._moved)
        if exhibit.scene.cameras:
            self.eye.stand_at(exhibit.entrance)
        else:
            self.eye.overview()

    def show(self, exhibit: Exhibit) -> None:
        """Swap in a later state of training, or the same scene placed anew."""
        restaged, earlier = exhibit.stage is not self.exhibit.stage, self.exhibit
        self.exhibit = exhibit
        if restaged:
            self.eye.restage(exhibit.stage)
            while self._nodes:
                self._nodes.popitem()[1].remove()
        elif exhibit.scene is not earlier.scene and "splats" in self._nodes:
            self._nodes["splats"].set_gaussians(**exhibit.splats(labelled=self._labelled))
        self._tape.show(exhibit)
        self._arrange(keep_picture=not restaged)

    def settle(self, *, sharp: bool) -> None:
        """Send the next exact render, if one is due. Unless `sharp`, only the quick one ever is."""
        panel, changed, step = self.panel, self._changed, self._renders
        if time.monotonic() - changed < _STILL_SECONDS or step >= (len(_PIXELS) if sharp else 1):
            return
        window, depth, self._renders = self.eye.window, None, len(_PIXELS)  # so that a failure is not tried again
        if panel.compare.value:
            camera = next(camera for camera in self.exhibit.scene.cameras if camera.name == panel.photo.value)
            picture, last = beside_photo(self.exhibit, camera, panel.colouring.value, **window), True
        elif panel.exact.value and panel.layers["splats"].value:
            pose, fov = self.eye.world_from_camera, self.client.camera.fov
            camera = window_camera(pose, fov=fov, pixels=_PIXELS[step], **window)
            picture, distances = draw(self.exhibit, camera, panel.colouring.value)
            depth = distances * camera.lens.rays()[0][..., 2] * (_DEPTH_SLACK * self.exhibit.stage.scale)
            last = math.prod(window.values()) <= _PIXELS[step]
        else:
            return
        with self._lock, self.client.atomic():
            if self._changed == changed:
                self.client.scene.set_background_image(picture, "jpeg", jpeg_quality=92, depth=depth)
                self._renders = len(_PIXELS) if last else step + 1
                if "splats" in self._nodes:
                    self._nodes["splats"].visible = False
            else:
                self._renders = 0
        if "splats" not in self._nodes and panel.layers["splats"].value:  # they are many, so a picture went first
            self._nodes["splats"] = self._add_layer("splats", visible=False)
            if self._changed != changed:
                self._unsettle(keep_picture=False)

    def _moved(self, camera: Any) -> None:
        seen = np.array([*camera.position, *camera.wxyz, camera.fov, camera.image_width, camera.image_height])
        if np.abs(seen - self._seen).max() > 1e-4:
            self._seen = seen
            self._unsettle(keep_picture=self.panel.compare.value)

    def _unsettle(self, *, keep_picture: bool) -> None:
        with self._lock, self.client.atomic():
            self._changed, self._renders = time.monotonic(), 0
            splats = self._nodes.get("splats")
            if not keep_picture and not (splats and splats.visible and self.panel.layers["splats"].value):
                self.client.scene.set_background_image(None)
                if splats:
                    splats.visible = self.panel.layers["splats"].value

    def _arrange(self, *, keep_picture: bool = False) -> None:
        """Make the tab show what its controls say."""
        panel = self.panel
        labelled = panel.colouring.value == "Laser's labels"
        if labelled != self._labelled and "splats" in self._nodes:
            self._nodes["splats"].set_gaussians(**self.exhibit.splats(labelled=labelled))
        panel.legend.visible = self._labelled = labelled
        panel.caption.visible, self._root.visible = panel.compare.value, not panel.compare.value
        for name, wanted in panel.layers.items():
            if wanted.value and name not in self._nodes:
                self._nodes[name] = self._add_layer(name)
            elif name in self._nodes and name != "splats":
                self._nodes[name].visible = wanted.value
        self._unsettle(keep_picture=keep_picture)

    def _add_layer(self, name: str, *, visible: bool = True) -> Any:
        scene, exhibit, node = self.client.scene, self.exhibit, f"/layers/{name}"
        if name == "splats":
            return scene.add_gaussian_splats(node, **exhibit.splats(labelled=self._labelled), visible=visible)
        if name == "mesh":
            return scene.add_glb(node, exhibit.mesh, cast_shadow=False, receive_shadow=False)
        if name == "cameras":
            return scene.add_line_segments(node, **exhibit.cameras, thickness=1.5, thickness_units="screen")
        return scene.add_point_cloud(
            node, **exhibit.returns, point_size=0.012, point_shape="circle", precision="float32"
        )

    def _go_to_photo(self) -> None:
        self.eye.stand_at(next(c for c in self.exhibit.scene.cameras if c.name == self.panel.photo.value))
        self._arrange()

    def _move(self, how: str) -> None:
        pose, stage = self.eye.world_from_camera, self.exhibit.stage
        if how == "Overview":
            self.eye.overview()
        elif how == "Walk":
            self.eye.look(pose[:3, 3], pose[:3, 2])
        else:
            depth = float(self.exhibit.scene.ranges(pose[:3, 3], pose[:3, 2]))
            self.eye.look(pose[:3, 3], pose[:3, 2], pivot=depth if 0 < depth < math.inf else stage.radius / stage.scale)

    def _click(self, click: "SceneClickEvent") -> None:
        if not self.panel.compare.value:
            stage, direction = self.exhibit.stage, np.array(click.ray_direction)
            self._tape.click(stage.to_world(click.ray_origin), direction @ stage.turn / np.linalg.norm(direction))
