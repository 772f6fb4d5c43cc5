"""The renderer. It knows only bundles of rays and Gaussians: no image plane, no near plane and no z."""

from plumbsplat.render.bundle import Bundle, lens_bundle, ray_bundle
from plumbsplat.render.gaussians import Gaussians, download_splats, spatial_order, upload_gaussians
from plumbsplat.render.prepare_backward import Gradients
from plumbsplat.render.renderer import Renderer
from plumbsplat.render.trace import Traced

__all__ = [
    "Bundle",
    "Gaussians",
    "Gradients",
    "Renderer",
    "Traced",
    "download_splats",
    "lens_bundle",
    "ray_bundle",
    "spatial_order",
    "upload_gaussians",
]
