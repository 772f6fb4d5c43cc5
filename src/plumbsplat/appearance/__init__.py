"""What lies between the scene's light and a photo's pixels: background, exposure and the lens's rim."""

from plumbsplat.appearance.develop import Darkroom, Film, load_film
from plumbsplat.appearance.model import Appearance

__all__ = ["Appearance", "Darkroom", "Film", "load_film"]
