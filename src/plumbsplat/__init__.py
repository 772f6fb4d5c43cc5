"""Fisheye photos to Gaussian splats and a mesh."""
