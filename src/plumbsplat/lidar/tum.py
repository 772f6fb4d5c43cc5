"""The lines of a trajectory file: TUM's, or columns that a header names."""

import math
import re
from collections.abc import Iterable, Iterator

LAYOUT = "timestamp tx ty tz qx qy qz qw"
_POSE = ("x", "y", "z", "qx", "qy", "qz", "qw")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_COLUMNS = {  # the first that fits a name holds
    "": r"twist|vel|cov|^[vb]_",
    "nsec": r"^(nsec|nanosec)s?$",
    "sec": r"^secs?$",
    "stamp": r"stamp",
    "time": r"^t$|time|second",
    **{f"q{axis}": rf"(^q|quat|orient|rot).*{axis}$" for axis in "xyzw"},
    **{axis: rf"{axis}$" for axis in "xyz"},
}


def read_rows(lines: Iterable[str]) -> Iterator[tuple[int, list[float]]]:
    """Each pose's line number, and its time and `tx ty tz qx qy qz qw`. A ValueError's text starts with the line."""
    columns: dict[str, int] = {}
    count, started = 8, False
    for number, line in enumerate(lines, 1):
        data, _, comment = line.partition("#")
        fields = _fields(data)
        if not started and sum(bool(_NUMBER.fullmatch(field)) for field in fields) < 5:  # a title or a header
            names = fields or _fields(comment)
            if named := _named_columns(names):
                columns, count = named, len(names)
        elif fields:
            started = True
            try:
                yield number, _parse(fields, columns if len(fields) == count else {})
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from error


def _fields(text: str) -> list[str]:
    text = re.sub(r"""\[[^]]*]|\([^)]*\)|["']""", "", text).replace("−", "-")  # units and quotes
    if ";" in text or ("." not in text and len(text.split()) > 7 and ", " not in text):  # any comma is a decimal one
        text = text.replace(",", ".")
    return re.sub("[,;|]", " ", text).split()


def _named_columns(names: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, name in enumerate(names):
        columns.setdefault(next((key for key, fits in _COLUMNS.items() if re.search(fits, name.lower())), ""), index)
    return columns if columns.keys() >= set(_POSE) and columns.keys() & {"stamp", "time", "sec"} else {}


def _parse(fields: list[str], columns: dict[str, int]) -> list[float]:
    if columns:
        clock = next(key for key in ("stamp", "time", "sec") if key in columns)
        values = [float(fields[columns[key]]) for key in (clock, *_POSE)]
        if clock == "sec" and "nsec" in columns:
            values[0] += float(fields[columns["nsec"]]) * 1e-9
    elif len(fields) == 8:
        values = [float(field) for field in fields]
    else:
        raise ValueError(f"{len(fields)} values in place of the 8 of TUM's format, {LAYOUT}")
    if not all(map(math.isfinite, values)):
        raise ValueError("a value is not finite")
    if abs(math.hypot(*values[4:]) - 1) > 0.02:
        raise ValueError(f"its rotation is not a unit quaternion, as in {LAYOUT}")
    return values
