"""Recognising a calibration's format by its content, and joining several files into one rig."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from plumbsplat.errors import InputError
from plumbsplat.prepare.calibration.basalt import read_basalt
from plumbsplat.prepare.calibration.camodocal import read_camodocal
from plumbsplat.prepare.calibration.fast_livo import is_fast_livo, read_fast_livo
from plumbsplat.prepare.calibration.kalibr import camera_names, read_kalibr
from plumbsplat.prepare.calibration.metacam import read_metacam
from plumbsplat.prepare.calibration.model import Calibration, Link
from plumbsplat.prepare.calibration.ocamcalib import read_ocamcalib
from plumbsplat.prepare.calibration.own import OWN_KEY, read_own
from plumbsplat.prepare.calibration.ros import read_ros
from plumbsplat.prepare.calibration.spires import read_spires

FORMATS = "Kalibr, Basalt, ROS, CamOdoCal, VINS, FAST-LIVO, OCamCalib, MetaCam or Oxford Spires"
MAX_BYTES = 128_000
_REMEDY = f"give a calibration from {FORMATS}"
_OCAMCALIB = re.compile(r"#[^#\n]*(DIRECT mapping|ocam_model|affine parameters)", re.IGNORECASE)
_OTHER_FORMATS = {
    r"^calib_time:|^P0:": "a KITTI calibration",
    r'"param_type"': "an OpenCalib file",
    r'"transform_matrix"': "a nerfstudio transforms.json, which reconstruct reads from its folder",
    r"^\d+ [A-Z_]{3,} \d+ \d+ ": "a COLMAP cameras.txt, which reconstruct reads from sparse/0",
    r"^\d+\.\d+( \S+){7}$": "a TUM trajectory, which goes to --poses",
    r"^Calibration results": "Kalibr's report, which lies beside the YAML",
}


class _Loader(yaml.SafeLoader):
    """Builds only plain data, and refuses repeated keys and merges, which PyYAML would drop or expand without end."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if key.value in seen or key.value == "<<":
                cause = "a merge key" if key.value == "<<" else f"a second {key.value}"
                raise yaml.MarkedYAMLError(problem=cause, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def _opencv_matrix(loader: _Loader, node: yaml.MappingNode) -> dict[Any, Any]:
    return loader.construct_mapping(node, deep=True)


_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _opencv_matrix)


def read_calibrations(paths: Sequence[Path]) -> Calibration:
    """Read several files as one rig. Files that each hold one camera of the same name lend it their own names."""
    parts = [read_calibration(path) for path in paths]
    uses = Counter(camera.name for part in parts for camera in part.cameras)
    for index, (path, part) in enumerate(zip(paths, parts, strict=True)):
        if len(part.cameras) == 1 and uses[part.cameras[0].name] > 1:
            parts[index] = _renamed(part, path.stem)
    cameras = tuple(camera for part in parts for camera in part.cameras)
    if not cameras:
        raise InputError(f"{paths[0]}: it holds no lens; give the camera's file too")
    name, count = Counter(camera.name for camera in cameras).most_common(1)[0]
    if count > 1:
        raise InputError(f"{paths[-1]}: there is a second calibration of {name}; give one for each camera")
    links = tuple(link for part in parts for link in part.links)
    notes = tuple(note for part in parts for note in part.notes)
    shift, readout = (max((getattr(part, name) for part in parts), key=abs) for name in ("bag_time_shift", "readout"))
    return Calibration(cameras, links, notes, shift, readout, all(part.is_own for part in parts))


def _renamed(calibration: Calibration, name: str) -> Calibration:
    """Rename a calibration's only camera."""
    (camera,) = calibration.cameras
    names = {camera.name: name}
    links = [
        Link(names.get(parent, parent), names.get(child, child), pose) for parent, child, pose in calibration.links
    ]
    return replace(calibration, cameras=(replace(camera, name=name),), links=tuple(links))


def read_calibration(path: str | Path) -> Calibration:
    """Read a file's lenses, in our pixel convention, with their mountings and time shifts."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        with np.errstate(all="ignore"):  # wild numbers are refused by the checks that follow them
            return _read(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; {_REMEDY}, saved as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{path}{line}: not plain YAML ({_one_line(error.problem)}); correct it, or {_REMEDY}"
        ) from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not valid JSON ({error}); correct it") from error
    except KeyError as error:
        raise InputError(f"{path}: the field {error} is missing; add it") from error
    except (TypeError, AttributeError, RecursionError, OverflowError, yaml.YAMLError) as error:
        raise InputError(f"{path}: its fields are not laid out as a calibration's; {_REMEDY}") from error
    except ValueError as error:
        raise InputError(f"{path}: {_one_line(error)}; correct it") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read(text: str) -> Calibration:
    for pattern, name in _OTHER_FORMATS.items():
        if re.search(pattern, text, re.MULTILINE):
            raise InputError(f"it is {name}; {_REMEDY}")
    if len(text) > MAX_BYTES:
        raise InputError(f"it is over {MAX_BYTES // 1000} kB, which no calibration is; {_REMEDY}")
    if _OCAMCALIB.search(text):
        return read_ocamcalib(text)
    if text.lstrip().startswith("{"):
        document = json.loads(text)
    else:  # OpenCV's first line is not YAML, and nor are tabs
        document = yaml.load(re.sub(r"(?m)^[ \t]*%YAML.*", "", text).expandtabs(2), _Loader)
    if isinstance(document, dict):
        if OWN_KEY in document:
            return read_own(document)
        if "value0" in document:
            return read_basalt(document)
        if "sensor" in document:
            return read_spires(document)
        if camera_names(document):
            return read_kalibr(document)
        if "model_type" in document:
            return read_camodocal(document)
        if "camera_matrix" in document and "projection_matrix" in document:
            return read_ros(document)
        if "cameras" in document and "transform_from_lidar" in text:
            return read_metacam(document)
        if is_fast_livo(document):
            return read_fast_livo(document)
    kind = "an OpenCV storage file" if "opencv-matrix" in text else "no calibration that plumbsplat reads"
    raise InputError(f"it is {kind}; {_REMEDY}")


def _one_line(cause: object) -> str:
    return " ".join(str(cause).split())
