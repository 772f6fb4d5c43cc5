"""COLMAP's names for lenses."""

import math
from collections.abc import Callable, Iterable

from plumbsplat.errors import InputError
from plumbsplat.sensors.equirectangular import Equirectangular
from plumbsplat.sensors.fisheye import Fisheye
from plumbsplat.sensors.lens import Lens
from plumbsplat.sensors.pinhole import Pinhole


def _panorama(*, width: int, height: int, w: float, h: float) -> Lens:
    """COLMAP repeats the image size as the parameters w and h."""
    return Equirectangular.of_size(width, height)


# Each model's family, and the field that each of its parameters fills; `f` fills both fx and fy.
MODELS: dict[str, tuple[Callable[..., Lens], str]] = {
    "SIMPLE_PINHOLE": (Pinhole, "f cx cy"),
    "PINHOLE": (Pinhole, "fx fy cx cy"),
    "SIMPLE_RADIAL": (Pinhole, "f cx cy k1"),
    "RADIAL": (Pinhole, "f cx cy k1 k2"),
    "OPENCV": (Pinhole, "fx fy cx cy k1 k2 p1 p2"),
    "FULL_OPENCV": (Pinhole, "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    "SIMPLE_FISHEYE": (Fisheye, "f cx cy"),
    "FISHEYE": (Fisheye, "fx fy cx cy"),
    "SIMPLE_RADIAL_FISHEYE": (Fisheye, "f cx cy k1"),
    "RADIAL_FISHEYE": (Fisheye, "f cx cy k1 k2"),
    "OPENCV_FISHEYE": (Fisheye, "fx fy cx cy k1 k2 k3 k4"),
    "EQUIRECTANGULAR": (_panorama, "w h"),
}


def make_lens(model: str, width: int, height: int, params: Iterable[float]) -> Lens:
    """The lens that a line of COLMAP's `cameras.txt` describes."""
    if model not in MODELS:
        raise InputError(f"lens model {model} is not supported; calibrate with one of {', '.join(MODELS)}")
    family, layout = MODELS[model]
    names, values = layout.split(), [float(value) for value in params]
    if len(values) != len(names):
        raise InputError(f"lens model {model} has {len(values)} parameters; give these {len(names)}: {layout}")
    fields = dict(zip(names, values, strict=True))
    for name, value in {"width": width, "height": height, **fields}.items():
        if not math.isfinite(value) or (value <= 0 and name in ("width", "height", "f", "fx", "fy")):
            raise InputError(f"lens model {model} has {name} = {value}, which no lens can have; calibrate it again")
    if "f" in fields:
        fields["fx"] = fields["fy"] = fields.pop("f")
    return family(width=int(width), height=int(height), **fields)
