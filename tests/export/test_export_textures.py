"""Other programs find the scene's colours in each textured format."""

import shutil
import zipfile
from dataclasses import replace
from io import BytesIO

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image
from pxr import Usd, UsdGeom, UsdShade, UsdValidation
from scenes import discs, unit
from scipy.spatial import KDTree

from plumbsplat import InputError
from plumbsplat.export import export_scene
from plumbsplat.render.sphere import grid_directions
from plumbsplat.splats import SH_DC, transformed, write_ply

Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


def true_colours(points):
    return 128 + 100 * np.sin(2 * points)


@pytest.fixture(scope="module")
def painted(rooms, tmp_path_factory):
    """The rooms with opaque splats of the mesh's colours, under a sky whose colour tells the direction."""
    folder = shutil.copytree(rooms.folder, tmp_path_factory.mktemp("painted") / "run")
    shape = trimesh.Trimesh(rooms.mesh.vertices, rooms.mesh.faces)
    points, faces = trimesh.sample.sample_surface(shape, 15_000, seed=0)
    splats = discs(points, shape.face_normals[faces], 0.04)
    splats.harmonics[:, 0] = (true_colours(points) / 255 - 0.5) / SH_DC
    write_ply(folder / "splats.ply", replace(transformed(splats, rooms.linear), origin=rooms.scene.splats.origin))
    appearance = rooms.scene.appearance
    upright = unit(grid_directions(len(appearance.background)) @ rooms.linear)
    replace(appearance, background=0.5 + 0.4 * upright).write(folder / "appearance.json")
    return folder


def looked_up(picture, upward_uvs):
    x, y = ((upward_uvs * [1, -1] + [0, 1]) * picture.shape[1::-1]).astype(int).T
    return picture[y, x, :3]


def by_trimesh(part):
    """The faces' middles with z up, and their colours."""
    material = part.visual.material
    picture = np.asarray(material.image if hasattr(material, "image") else material.baseColorTexture)
    return part.triangles_center @ Y_UP, looked_up(picture, part.visual.uv[part.faces].mean(axis=1))


def test_the_glb_has_the_textured_mesh_inside_a_dome(rooms, painted, tmp_path):
    path = export_scene(painted, tmp_path / "a.glb", what="mesh").files[0]
    mesh, dome = sorted(trimesh.load_scene(path, process=False).dump(), key=lambda part: part.area)
    assert len(mesh.faces) == len(rooms.mesh.faces)
    assert KDTree(rooms.mesh.vertices).query(mesh.vertices @ Y_UP)[0].max() < 0.001
    centres, colours = by_trimesh(mesh)
    assert np.abs(colours - true_colours(centres)).mean() < 4

    centres, colours = by_trimesh(dome)
    assert np.abs(colours / 255 - (0.5 + 0.4 * unit(centres - dome.bounds.mean(axis=0) @ Y_UP))).max() < 0.03
    assert (np.vecdot(dome.face_normals, dome.triangles_center) < -3).all()
    assert (
        len(trimesh.load_scene(export_scene(painted, tmp_path / "b.glb", what="mesh", sky=False).files[0]).dump()) == 1
    )


def test_the_obj_names_its_companions_whatever_it_is_called_and_replaces_only_its_own(rooms, painted, tmp_path):
    for _ in range(2):
        files = export_scene(painted, tmp_path / "my #1 é.obj", overwrite=True).files
    assert sorted(tmp_path.iterdir()) == sorted(files) and not set(" #") & set(files[1].name + files[2].name)
    mesh = trimesh.load_mesh(files[0], process=False)
    assert len(mesh.faces) == len(rooms.mesh.faces)
    centres, colours = by_trimesh(mesh)
    assert np.abs(colours - true_colours(centres)).mean() < 4
    Image.new("RGB", (8, 8)).save(files[2])
    with pytest.raises(InputError, match="did not write it"):
        export_scene(painted, files[0], overwrite=True)


def test_the_usdz_binds_a_valid_textured_material(painted, tmp_path):
    path = export_scene(painted, tmp_path / "a.usdz", what="mesh", tolerance=0.5).files[0]
    stage = Usd.Stage.Open(str(path))
    mesh = UsdGeom.Mesh(stage.GetPrimAtPath("/Scene/Mesh"))
    surface = UsdShade.MaterialBindingAPI(mesh).ComputeBoundMaterial()[0].ComputeSurfaceSource()[0]
    centres = np.array(mesh.GetPointsAttr().Get())[np.reshape(mesh.GetFaceVertexIndicesAttr().Get(), (-1, 3))].mean(1)
    colours = 0
    for name in ("diffuseColor", "emissiveColor"):
        image = UsdShade.Shader(surface.GetInput(name).GetConnectedSource()[0])
        primvar = image.GetInput("st").GetConnectedSource()[0].GetInput("varname").Get()
        uvs = np.reshape(UsdGeom.PrimvarsAPI(mesh).GetPrimvar(primvar).ComputeFlattened(), (-1, 3, 2)).mean(axis=1)
        inner = image.GetInput("file").Get().resolvedPath.split("[")[1].rstrip("]")
        picture = np.asarray(Image.open(BytesIO(zipfile.Path(path, inner).read_bytes())))
        colours += image.GetInput("scale").Get()[0] * looked_up(picture, uvs)
    assert np.abs(colours - true_colours(centres)).mean() < 4
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)] == []


def test_mujoco_finds_the_colours(painted, tmp_path):
    model = mujoco.MjModel.from_xml_path(str(export_scene(painted, tmp_path / "a.xml", tolerance=0.1).files[0]))
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    centres = model.mesh_vert[model.mesh_face].mean(axis=1) @ data.geom_xmat[0].reshape(3, 3).T + data.geom_xpos[0]
    texture = model.texture("a/visual").data
    x, y = (model.mesh_texcoord[model.mesh_facetexcoord].mean(axis=1) * texture.shape[1::-1]).astype(int).T
    assert np.abs(texture[y, x, :3] - true_colours(centres)).mean() < 4
