"""What lies between the scene's light and a photo's pixels: the background, the lens and the sensor."""

from plumbsplat.appearance.develop import Darkroom
from plumbsplat.appearance.film import Film, shade_film
from plumbsplat.appearance.model import Appearance
from plumbsplat.appearance.optics import Optics
from plumbsplat.appearance.sensor import Sensor

__all__ = ["Appearance", "Darkroom", "Film", "Optics", "Sensor", "shade_film"]
