"""Telling a calibration's format by what it holds."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from plumbsplat.errors import InputError
from plumbsplat.prepare.calibration.basalt import read_basalt
from plumbsplat.prepare.calibration.kalibr import camera_names, read_kalibr
from plumbsplat.prepare.calibration.rig import Calibration
from plumbsplat.prepare.calibration.spires import read_spires

MOST_BYTES = 128_000
_REMEDY = "give a Kalibr camchain YAML, a Basalt JSON or Oxford Spires' sensor.yaml"
_OTHER_FORMATS = {
    r"^calib_time:|^P0:": "a KITTI calibration",
    r'"param_type"': "an OpenCalib file",
    r'"transform_matrix"': "a nerfstudio transforms.json, which reconstruct reads from its folder",
    r"!!opencv-matrix": "an OpenCV storage file",
    r"^camera_matrix:": "a ROS camera_info file, which holds no mounting",
    r"^\d+ [A-Z_]{3,} \d+ \d+ ": "a COLMAP cameras.txt, which reconstruct reads from sparse/0",
    r"^\d+\.\d+( \S+){7}$": "a TUM trajectory, which goes to --poses",
    r"^Calibration results": "Kalibr's report, which lies beside the YAML",
}


class _Loader(yaml.SafeLoader):
    """Builds only plain data. PyYAML would keep the last of two entries of one name, and expand merges without end."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if key.value in seen or key.value == "<<":
                cause = "a merge key" if key.value == "<<" else f"a second {key.value}"
                raise yaml.MarkedYAMLError(problem=cause, problem_mark=key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_calibration(path: str | Path) -> Calibration:
    """Lenses in our pixel convention, with their mountings and time shifts."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
        return _read(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; {_REMEDY}, saved as UTF-8") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not plain YAML ({error.problem}); correct it") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: not valid JSON ({error}); correct it") from error
    except KeyError as error:
        raise InputError(f"{path}: the field {error} is missing; add it") from error
    except (TypeError, AttributeError, RecursionError, OverflowError, yaml.YAMLError) as error:
        raise InputError(f"{path}: its fields are not laid out as a calibration's; {_REMEDY}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}; correct it") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _read(text: str) -> Calibration:
    for pattern, name in _OTHER_FORMATS.items():
        if re.search(pattern, text, re.MULTILINE):
            raise InputError(f"it is {name}; {_REMEDY}")
    if len(text) > MOST_BYTES:
        raise InputError(f"it is over {MOST_BYTES // 1000} kB, which no calibration is; {_REMEDY}")
    if text.lstrip().startswith("{"):
        document = json.loads(text)
    else:  # OpenCV's first line is not YAML, and nor are tabs
        document = yaml.load(re.sub(r"(?m)^\s*%YAML.*", "", text).expandtabs(2), _Loader)
    if isinstance(document, dict):
        if "value0" in document:
            return read_basalt(document)
        if "sensor" in document:
            return read_spires(document)
        if camera_names(document):
            return read_kalibr(document)
    raise InputError(f"it is no calibration that plumbsplat reads; {_REMEDY}")
