"""Trials of an exported MuJoCo model."""

import mujoco
import numpy as np


def drop_balls(path, starts, *, radius=0.05, seconds=2.0):
    """Where balls (N, 3) end up. They pass through each other, and rolling friction brings them to rest."""
    spec = mujoco.MjSpec.from_file(str(path))
    for start in starts:
        ball = spec.worldbody.add_body(pos=start)
        ball.add_freejoint()
        ball.add_geom(size=[radius, 0, 0], conaffinity=0, condim=6, friction=[1, 0.01, 0.01])
    data = mujoco.MjData(model := spec.compile())
    mujoco.mj_step(model, data, round(seconds / model.opt.timestep))
    return data.qpos.reshape(-1, 7)[:, :3].copy()


def drive(path, start, *, width=0.6, height=1.0, seconds=4.0):
    """Where an upright cylinder, which stands on the floor under `start`, gets to when pushed along x at 1 m/s."""
    spec = mujoco.MjSpec.from_file(str(path))
    body = spec.worldbody.add_body(pos=np.add(start, [0, 0, height / 2 + 0.05]))
    for name, axis in zip("xyz", np.eye(3), strict=True):
        body.add_joint(name=name, type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
    shape = {"type": mujoco.mjtGeom.mjGEOM_CAPSULE, "size": [width / 2, (height - width) / 2, 0]}
    body.add_geom(**shape, mass=20, friction=[0.1, 0, 0], priority=1)
    for name in "xy":
        spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_velocity(kv=300)
    data = mujoco.MjData(model := spec.compile())
    data.ctrl[:] = 1, 0
    mujoco.mj_step(model, data, round(seconds / model.opt.timestep))
    return data.xpos[-1] - [0, 0, height / 2]
