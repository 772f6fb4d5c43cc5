"""Writing what a run holds besides its splats, and putting it in its place."""

from plumbsplat.blocks import Workers
from plumbsplat.files import replacing
from plumbsplat.lidar.trajectory import write_trajectory
from plumbsplat.pipeline.inputs import Inputs
from plumbsplat.pipeline.meshing import write_run_mesh
from plumbsplat.pipeline.result import Result
from plumbsplat.pipeline.workspace import WorkFolder
from plumbsplat.progress import Reporter
from plumbsplat.run_folder import CHECKPOINT, HELD_OUT, picture_paths, remove_blocks, write_metrics, write_picture
from plumbsplat.run_folder.names import TRAJECTORY
from plumbsplat.run_folder.ownership import TRAJECTORY_MARK
from plumbsplat.run_folder.writing import promote_run
from plumbsplat.scene import Scene


def write_outputs(
    result: Result, inputs: Inputs, workspace: WorkFolder, workers: Workers, report: Reporter, *, mesh: bool
) -> Scene:
    """Write the held-out renders, the scores, the mesh and the report, and give the scene.

    The checkpoint goes last, so a failure on the way never costs the training.
    """
    from plumbsplat.report import write_report  # slow to import

    folder, out = workspace.folder, workspace.out
    for scene, cameras in result.withheld_views():
        for camera, path in zip(cameras, picture_paths(folder / HELD_OUT, cameras), strict=True):
            with replacing(path) as partial:
                write_picture(partial, scene.colours(camera))

    excerpt = result.middle()
    scene = excerpt.scene
    scene.metrics |= excerpt.range_errors(inputs.withheld_scans)
    if inputs.drift:
        with replacing(folder / TRAJECTORY) as partial:
            write_trajectory(partial, inputs.drift.corrected, title=TRAJECTORY_MARK.decode())
    write_metrics(folder, scene.metrics)
    if mesh:
        scene.metrics = write_run_mesh(folder, result.mesh_source, workers, report)

    promote_run(folder, out)
    write_report(out, scene, excerpt.photos_among(inputs.capture.photos))
    (out / CHECKPOINT).unlink(missing_ok=True)
    if mesh:
        remove_blocks(out)
    return scene
