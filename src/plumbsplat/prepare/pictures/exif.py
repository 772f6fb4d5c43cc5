"""What a phone notes in its photos: which of its lenses took each, and which way up it was held."""

import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image

_DEGREES = {3: 180, 6: 270, 8: 90}  # by EXIF's orientation
_TAG = ExifTags.Base


class Notes(NamedTuple):
    lens: Hashable = ()  # alike in the photos of one lens at one zoom
    degrees: int = 0  # the anticlockwise turn that sets the photo upright


def read_notes(path: Path) -> Notes:
    """Of a whole photo. Only a JPEG's are read, since Pillow turns a TIFF itself."""
    with warnings.catch_warnings(action="ignore"), Image.open(path) as image:  # it warns of damaged notes
        if image.format not in ("JPEG", "MPO"):
            return Notes()
        exif = image.getexif()
        shot = exif.get_ifd(ExifTags.IFD.Exif)
        lens = exif.get(_TAG.Model), shot.get(_TAG.FocalLength), shot.get(_TAG.FocalLengthIn35mmFilm)
        return Notes(tuple(str(each) for each in lens if each), _DEGREES.get(exif.get(_TAG.Orientation, 1), 0))
