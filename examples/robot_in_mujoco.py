"""A two-wheeled robot drives through a run in MuJoCo, along the path of the photos, with a fisheye and a LiDAR on it.

    plumbsplat demo
    python examples/robot_in_mujoco.py demo drive

MuJoCo moves the robot on the exported colliders, and plumbsplat makes what its sensors see from the splats.
"""

from pathlib import Path

import mujoco
import numpy as np
import typer

import plumbsplat
from plumbsplat.export import export_scene
from plumbsplat.lidar import Trajectory
from plumbsplat.run_folder import write_picture
from plumbsplat.simulate import LIDARS, cameras_along, choose_lens, scan, write_scans

ROBOT = """
<mujoco>
  <option integrator="implicitfast"/>
  <worldbody>
    <body name="robot">
      <freejoint/>
      <geom type="box" size="0.18 0.14 0.03" pos="-0.08 0 0" mass="8"/>
      <geom name="caster" size="0.08" pos="-0.25 0 -0.04" condim="1" priority="1"/>
      <site name="mast" pos="0 0 0.5"/>
      <body pos="0 0.2 0"><joint name="left" axis="0 1 0" armature="0.02"/><geom size="0.12" mass="1"/></body>
      <body pos="0 -0.2 0"><joint name="right" axis="0 1 0" armature="0.02"/><geom size="0.12" mass="1"/></body>
    </body>
  </worldbody>
  <actuator>
    <velocity joint="left" kv="3" forcerange="-3 3"/>
    <velocity joint="right" kv="3" forcerange="-3 3"/>
  </actuator>
</mujoco>
"""
WHEEL_RATE = 6  # radians a second


def drive(model_path: Path, waypoints: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Times (T,) and poses of the mast (T, 4, 4), in the model's frame. The robot starts under the first waypoint."""
    world = mujoco.MjSpec.from_file(str(model_path))
    world.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    world.attach(mujoco.MjSpec.from_string(ROBOT), frame=world.worldbody.add_frame(), prefix="robot/")
    data = mujoco.MjData(model := world.compile())
    mujoco.mj_forward(model, data)
    colliders = np.uint8([0, 0, 0, 1, 0, 0])
    height = mujoco.mj_ray(model, data, waypoints[0], np.array([0, 0, -1.0]), colliders, True, -1, None)
    data.qpos[:3] = waypoints[0] - [0, 0, height - 0.15]
    mujoco.mj_forward(model, data)

    times, poses, mast = [], [], data.site("robot/mast")
    while data.time < seconds:
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = mast.xmat.reshape(3, 3), mast.xpos
        times.append(data.time)
        poses.append(pose)
        while len(waypoints) and np.linalg.norm(waypoints[0, :2] - mast.xpos[:2]) < 0.3:
            waypoints = waypoints[1:]
        data.ctrl[:] = 0
        if len(waypoints):
            ahead, left = (waypoints[0, :2] - mast.xpos[:2]) @ pose[:2, :2]
            bearing = np.arctan2(left, ahead)
            data.ctrl[:] = WHEEL_RATE * (max(np.cos(bearing), 0) + np.clip(bearing, -0.5, 0.5) * np.array([-1, 1]))
        mujoco.mj_step(model, data, 10)
    return np.array(times), np.array(poses)


def main(run: Path, out: Path, seconds: float = 20, pictures_a_second: float = 2, overwrite: bool = False) -> None:
    scene = plumbsplat.load_scene(run)
    exported = export_scene(run, out / "scene.xml", overwrite=overwrite)
    model_from_world = exported.file_from_world
    first_lens = [camera for camera in scene.cameras if camera.lens == scene.cameras[0].lens]
    waypoints = np.array([model_from_world[:3] @ [*camera.position, 1] for camera in first_lens])
    times, poses = drive(exported.files[0], waypoints, seconds)

    metres_per_unit = np.linalg.norm(model_from_world[0, :3])
    poses = np.linalg.inv(model_from_world) @ poses
    poses[:, :3, :3] *= metres_per_unit
    trajectory = Trajectory.of(times, poses)
    fisheye = choose_lens("fisheye", size=(400, 400))
    cameras = cameras_along(trajectory, fisheye, fps=pictures_a_second, body=True)
    for camera in cameras:
        write_picture(out / "fisheye" / camera.name, scene.render(camera).colour)
    starts = np.arange(len(cameras)) / pictures_a_second
    sweeps = (scan(scene, LIDARS["hesai-qt64"], trajectory, time, metres_per_unit=metres_per_unit) for time in starts)
    write_scans(out / "lidar", sweeps, trajectory, metres_per_unit=metres_per_unit, overwrite=overwrite)
    print(f"{len(cameras)} pictures and scans are in {out}")


if __name__ == "__main__":
    typer.run(main)
