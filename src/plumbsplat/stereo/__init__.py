"""A coarse look at the scene before training: depths by stereo, planes for what has no texture, and the sky."""

from plumbsplat.stereo.labels import Kind
from plumbsplat.stereo.samples import PixelSamples
from plumbsplat.stereo.sky import SkyChoice
from plumbsplat.stereo.survey import Survey, survey

__all__ = ["Kind", "PixelSamples", "SkyChoice", "Survey", "survey"]
