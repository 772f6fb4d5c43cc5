"""A texture for a mesh, baked from the splats as the capture's cameras see them."""

from plumbsplat.texture.bake import Texture, bake_texture

__all__ = ["Texture", "bake_texture"]
