"""What lies between the scene's light and a photo's pixels: the background, the lens and the sensor."""

from plumbsplat.appearance.isp import Picture, PictureGradients, develop
from plumbsplat.appearance.light import Background, light_of, meter, upload_background
from plumbsplat.appearance.model import Appearance
from plumbsplat.appearance.optics import Optics
from plumbsplat.appearance.sensor import Sensor

__all__ = [
    "Appearance",
    "Background",
    "Optics",
    "Picture",
    "PictureGradients",
    "Sensor",
    "develop",
    "light_of",
    "meter",
    "upload_background",
]
