"""A posed photo and its mask, read from disk on demand."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from plumbsplat.errors import InputError
from plumbsplat.sensors import Camera, Lens

Size = tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class Photo:
    """An image file and the camera that took it. Photos from one stop of a rig share `frame`.

    `time` is in seconds, if it is known. With a rolling shutter, it and the pose are the middle row's.
    """

    camera: Camera
    path: Path
    mask_path: Path | None
    frame: int
    time: float | None = None

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Colours (H, W, 3) in uint8 and `usable` (H, W), at the lens's size.

        Pixels are as stored, whatever EXIF says, because COLMAP posed them so. A pixel is usable unless its mask or
        its alpha is 0; which pixels have rays is for the lens to say.
        """
        size = self.camera.lens.width, self.camera.lens.height
        with _opened(self.path) as image:
            rgb, usable = np.array(_resized_rgb(image, size)), _opaque(image, size)
        if self.mask_path is not None:
            with _opened(self.mask_path) as mask:
                usable &= _resized_flags(_nonzero(mask), size) & _opaque(mask, size)
        return rgb, usable


def stored_size(path: Path, lens: Lens) -> Size:
    """The size of an image or mask, which must be the lens's scaled, give or take a pixel."""
    with _opened(path) as image:
        width, height = image.size
    if abs(width * lens.height - height * lens.width) > lens.width + lens.height:
        raise InputError(
            f"{path}: {width}x{height} is not the shape of its calibration, {lens.width}x{lens.height}; "
            "undo the crop or rotation, or calibrate again"
        )
    return width, height


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such image; restore it, or remove it from the COLMAP model") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: unreadable ({error}); replace it with a whole JPEG or PNG") from error


def _is_deep(image: Image.Image) -> bool:
    """Whether it is 16-bit grey, which Pillow's conversions would clip rather than scale."""
    return image.mode.startswith("I")


def _resized_rgb(image: Image.Image, size: Size) -> Image.Image:
    draft = image.draft(None, (2 * size[0], 2 * size[1]))  # a JPEG decodes faster at a fraction of its size
    if _is_deep(image):
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = image.convert("RGBA")
    return image.convert("RGB").resize(size, Image.Resampling.BICUBIC, box=draft[1] if draft else None)


def _nonzero(mask: Image.Image) -> np.ndarray:
    if _is_deep(mask) or mask.mode in ("1", "L"):
        return np.asarray(mask) != 0
    return np.asarray(mask.convert("RGBA"))[..., :3].max(axis=2) != 0


def _opaque(image: Image.Image, size: Size) -> np.ndarray:
    if not image.has_transparency_data:
        return np.ones(size[::-1], bool)
    return _resized_flags(np.asarray(image.convert("RGBA").getchannel("A")) != 0, size)


def _resized_flags(usable: np.ndarray, size: Size) -> np.ndarray:
    """A resized pixel is usable only if all the pixels that it blends are."""
    ignored = Image.fromarray(~usable * np.uint8(255))
    return np.asarray(ignored.resize(size, Image.Resampling.BILINEAR)) == 0
