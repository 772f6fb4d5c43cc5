"""Writing a recording's images as photo files. A file is copied as it is, and raw pixels become 8-bit PNG."""

import math
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from plumbsplat.capture.deep_images import split_alpha, white_level
from plumbsplat.capture.images import image_size, open_image, read_deep
from plumbsplat.capture.photo import read_mask, stored_size
from plumbsplat.errors import InputError
from plumbsplat.prepare.robot.images import eight_bit
from plumbsplat.prepare.robot.recording import DamagedImageError, ImageFile, Message, RawImage
from plumbsplat.sensors import Lens

_MAX_SKEW = 0.25  # pixels; resampling would blur more than a smaller shift does


class _Target(NamedTuple):
    """Where an image goes, and what it must fit."""

    path: Path
    origin: str  # names the image in the recording, for messages
    lens: Lens | None  # None while it is yet to be calibrated
    skew: tuple[float, float]

    @property
    def samples_path(self) -> Path:
        """Where its pixels wait, if they have over 8 bits."""
        return self.path.with_suffix(".npy")

    @property
    def shift(self) -> float:
        """The furthest, in the lens's pixels, that removing the skew moves a pixel."""
        if self.lens is None:
            return 0.0
        return max(abs(self.skew[0]) * self.lens.height, abs(self.skew[1]) * self.lens.width) / 2


class PhotoWriter:
    """Writes into a capture's `images/` and `masks/`.

    Pixels of over 8 bits wait on disk until `finish`, since one scale must serve all of a camera's photos.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: dict[str, list[tuple[_Target, str]]] = defaultdict(list)
        self._notes: dict[tuple[str, str], str] = {}

    def add(self, message: Message, stem: str, lens: Lens | None, skew: tuple[float, float]) -> str:
        """Write the image under the name `stem`, which is `<camera>/<time>`, and return that with its suffix."""
        camera = stem.partition("/")[0]
        image = message.load()
        mask = image.mask if isinstance(image, ImageFile) else None
        origin = f"{message.stream.name}, the image at {message.time:.6f} s"
        target = _Target(self._folder / "images" / f"{stem}.png", origin, lens, skew)
        target.path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(image, ImageFile):
            copy = target._replace(path=target.path.with_suffix(image.suffix))
            write_checked(copy.path, image.data)
            if target.shift <= _MAX_SKEW:
                self._check_size(copy)
                return self._with_mask(copy, mask)
            image = _read_pixels(copy.path)
            copy.path.unlink()
        if image.pixels.dtype == np.uint8:
            self._write_png(target, eight_bit(image, 255))
        else:
            np.save(target.samples_path, image.pixels)
            self._waiting[camera].append((target, image.bayer))
        return self._with_mask(target, mask)

    def finish(self) -> list[str]:
        """Write the photos that were waiting, and return sentences for the user about what was changed."""
        for camera, waiting in self._waiting.items():
            white = white_level(np.atleast_3d(np.load(target.samples_path)) for target, _ in waiting)
            for target, bayer in waiting:
                self._write_png(target, eight_bit(RawImage(np.load(target.samples_path), bayer), white))
                target.samples_path.unlink()
            self._notes[camera, "scale"] = f"its images are scaled to 8 bits, with {white:g} as white"
        return [f"{camera}: {note}." for (camera, _), note in self._notes.items()]

    def _write_png(self, target: _Target, pixels: np.ndarray) -> None:
        if target.shift > _MAX_SKEW:
            pixels = _without_skew(pixels, target, Image.Resampling.BICUBIC)
            self._notes[target.path.parent.name, "skew"] = f"resampled to remove a skew of {target.shift:.1f} px"
        Image.fromarray(pixels).save(target.path, "PNG", compress_level=1, compress_type=zlib.Z_RLE)
        self._check_size(target)

    def _check_size(self, target: _Target) -> None:
        if (lens := target.lens) is None:
            return
        try:
            width, height = stored_size(target.path, lens)
        except InputError as error:
            raise InputError(f"{target.origin}: {str(error).removeprefix(f'{target.path}: ')}") from error
        if (width, height) != (lens.width, lens.height):
            note = f"its {width}x{height} images are taken as resized from the calibration's {lens.width}x{lens.height}"
            self._notes[target.path.parent.name, "size"] = note

    def _with_mask(self, target: _Target, mask: Path | None) -> str:
        """Write the photo's mask, if it has one, and return the photo's name."""
        name = target.path.relative_to(self._folder / "images").as_posix()
        if mask:
            usable = read_mask(mask) * np.uint8(255)
            if target.shift > _MAX_SKEW:
                usable = _without_skew(usable, target, Image.Resampling.NEAREST)
            path = self._folder / "masks" / f"{name}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(usable > 0).save(path)
        return name


def write_checked(path: Path, data: bytes) -> None:
    """Write an image file. If it cannot be decoded to its end, remove it and raise `DamagedImageError`."""
    path.write_bytes(data)
    try:
        image_size(path)
        with open_image(path) as image:
            image.draft(None, (1, 1))  # a JPEG decodes faster at an eighth of its size
            image.load()
    except InputError as error:
        path.unlink()
        raise DamagedImageError(str(error).removeprefix(f"{path}: ").partition("; replace")[0]) from error


def _read_pixels(path: Path) -> RawImage:
    if (samples := read_deep(path)) is not None:
        return RawImage(split_alpha(samples)[0].squeeze())
    with open_image(path) as image:
        return RawImage(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))


def _without_skew(pixels: np.ndarray, target: _Target, resampling: Image.Resampling) -> np.ndarray:
    """Resample uint8 pixels (H, W, ...) to what the lens alone would show. The edge is repeated outwards."""
    assert target.lens is not None
    height, width = pixels.shape[:2]
    cx, cy = target.lens.resized(width, height).principal_point
    x_per_y, y_per_x = target.skew
    margin = min(math.ceil(2 * target.shift * width / target.lens.width), width) + 2
    padded = np.pad(pixels, [(margin, margin)] * 2 + [(0, 0)] * (pixels.ndim - 2), mode="edge")
    source_from_target = 1, x_per_y, margin - x_per_y * cy, y_per_x, 1, margin - y_per_x * cx
    image = Image.fromarray(padded).transform((width, height), Image.Transform.AFFINE, source_from_target, resampling)
    return np.asarray(image)
