"""The textured GLB as another renderer draws it: trimesh reads the file, and Mitsuba renders it unlit.

python benchmarks/exports_texture.py RUN VIEWS [--out FOLDER]

VIEWS is a COLMAP model of pinhole cameras in the run's frame, with a true picture NAME beside it for each. Scores fit
one gain to each picture. Needs `pip install mitsuba`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import mitsuba as mi
import numpy as np
import pycolmap
import trimesh
from PIL import Image

from plumbsplat.export import export_scene

SAMPLES = 9


def unlit_scene(path: Path) -> "mi.Scene":
    """Load each textured part of a GLB as a surface whose albedo is its texture."""
    shapes = {}
    for index, part in enumerate(trimesh.load_scene(path, process=False).dump()):
        picture = mi.Bitmap(np.array(part.visual.material.baseColorTexture.convert("RGB")))
        texture = {"type": "bitmap", "bitmap": picture, "wrap_mode": "clamp"}
        properties = mi.Properties()
        properties["bsdf"] = mi.load_dict({"type": "twosided", "both": {"type": "diffuse", "reflectance": texture}})
        shape = mi.Mesh("part", len(part.vertices), len(part.faces), props=properties, has_vertex_texcoords=True)
        buffers = mi.traverse(shape)
        buffers["vertex_positions"], buffers["faces"] = np.float32(part.vertices).ravel(), np.uint32(part.faces).ravel()
        buffers["vertex_texcoords"] = np.float32(part.visual.uv * [1, -1] + [0, 1]).ravel()
        buffers.update()
        shapes[f"part{index}"] = shape
    return mi.load_dict({"type": "scene", "integrator": {"type": "aov", "aovs": "albedo:albedo"}, **shapes})


def draw(scene: "mi.Scene", lens: pycolmap.Camera, file_from_camera: np.ndarray) -> np.ndarray:
    """Render bytes (H, W, 3) through a pinhole whose principal point is its picture's middle."""
    pose = file_from_camera @ np.diag([-1.0, -1, 1, 1])  # Mitsuba's x is to the left, and its y is up
    pose[:3, :3] /= np.linalg.norm(pose[:3, 0])
    sensor = {
        "type": "perspective",
        "fov": float(np.degrees(2 * np.arctan(lens.width / 2 / lens.focal_length_x))),
        "to_world": mi.ScalarTransform4f(pose.tolist()),
        "film": {"type": "hdrfilm", "width": lens.width, "height": lens.height, "rfilter": {"type": "box"}},
        "sampler": {"type": "stratified", "sample_count": SAMPLES},
    }
    return np.array(mi.util.convert_to_bitmap(np.array(mi.render(scene, sensor=mi.load_dict(sensor)))[..., -3:]))


def fitted_psnr(picture: np.ndarray, true: np.ndarray) -> float:
    gain = np.vdot(picture, true) / max(np.vdot(picture, picture), 1e-9)
    return float(-10 * np.log10(np.mean(((gain * picture).clip(0, 1) - true) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="with a mesh")
    parser.add_argument("views", type=Path)
    parser.add_argument("--out", type=Path, help="a folder to keep the GLB and its pictures in")
    options = parser.parse_args()
    mi.set_variant("llvm_ad_rgb")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.out or Path(scratch)
        began = time.perf_counter(), time.process_time()
        exported = export_scene(options.run, folder / "mesh.glb", what="mesh", overwrite=True)
        print(f"{exported.summary}; {time.perf_counter() - began[0]:.1f} s, {time.process_time() - began[1]:.1f} CPU s")
        scene, model, scores = unlit_scene(exported.files[0]), pycolmap.Reconstruction(options.views), []
        for image in model.images.values():
            world_from_camera = np.vstack([image.cam_from_world().inverse().matrix(), [0, 0, 0, 1]])
            picture = draw(scene, image.camera, exported.file_from_world @ world_from_camera)
            Image.fromarray(picture).save(folder / image.name)
            scores.append(
                fitted_psnr(picture / 255, np.asarray(Image.open(options.views / image.name).convert("RGB")) / 255)
            )
    print(f"fitted PSNR over {len(scores)} views: mean {np.mean(scores):.1f} dB, worst {min(scores):.1f} dB")


if __name__ == "__main__":
    main()
