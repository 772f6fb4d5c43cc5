"""The choices that make one run of a capture differ from another."""

import hashlib
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from plumbsplat.capture import Capture
from plumbsplat.errors import InputError
from plumbsplat.train import Length, Settings
from plumbsplat.train.checkpoint import REMEDY


@dataclass(frozen=True)
class Recipe:
    length: Length
    hold_out: int | None
    lidar: bool
    seed: int
    downscale: int
    settings: Settings
    blocks: int | None = None

    def stored(self, capture: Capture) -> dict[str, Any]:
        return asdict(self) | {"capture": _fingerprint(capture)}

    def resumed(self, stored: dict[str, Any], capture: Capture, path: Path) -> Self:
        """The recipe in a checkpoint. Choices may be left out, or given as before, but not changed."""
        try:
            values = {field.name: stored[field.name] for field in fields(self)}
            values["length"], values["settings"] = Length(**values["length"]), Settings(**values["settings"])
            before = type(self)(**values)
        except (KeyError, TypeError) as error:
            raise InputError(f"{path}: damaged ({error}); {REMEDY}") from error
        if stored.get("capture") != _fingerprint(capture):
            raise InputError(f"{path} is of a run on other photos or poses than {capture.path}; give that capture")
        for field in fields(self):
            if getattr(self, field.name) not in (getattr(_UNSAID, field.name), getattr(before, field.name)):
                raise InputError(
                    f"{path} is of a run with another {field.name.replace('_', '-')}; leave that option out"
                )
        return before


_UNSAID = Recipe(Length(), None, True, 0, 1, Settings())


def _fingerprint(capture: Capture) -> str:
    poses = (
        photo.camera.name.encode() + photo.camera.world_from_camera.astype("f4").round(3).tobytes()
        for photo in capture.photos
    )
    return hashlib.sha256(b"".join(poses)).hexdigest()
