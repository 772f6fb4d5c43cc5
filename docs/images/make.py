"""Draw the README's picture from a demo run.

plumbsplat demo --out demo --size 384 --steps 1200
python docs/images/make.py demo
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

import plumbsplat
from plumbsplat import simulate
from plumbsplat.report.palette import DEPTH, depth_colours, ramp, to_bytes

SIDE, WIDE = 440, 900


def body(position, yaw=0, pitch=0):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("ZY", [yaw, pitch], degrees=True).as_matrix(), position
    return pose


def pinhole(pose, size, degrees):
    lens = simulate.choose_lens("pinhole", size=size, degrees=degrees)
    return plumbsplat.Camera("view", lens, pose @ simulate.BODY_FROM_CAMERA)


run = Path(sys.argv[1])
scene, camera = plumbsplat.load_scene(run), pinhole(body((-5.6, -1.2, 1.6), 24, -5), (WIDE, SIDE), 92)

ahead = [photo for photo in scene.cameras if photo.rotation[0, 2] > 0.5]
nearest = min(ahead, key=lambda photo: np.linalg.norm(photo.position - camera.position))
photo = Image.open(run / "capture/images" / nearest.name).resize((SIDE, SIDE), Image.Resampling.LANCZOS)

traced = scene.render(camera)
shape = depth_colours(traced.depth)[0] * (0.8 + 0.35 * traced.normal @ [-0.35, 0.75, 0.55])[..., None]
past = (np.arange(WIDE) + 0.2 * (np.arange(SIDE)[:, None] - SIDE / 2) - 0.7 * WIDE)[..., None]
view = np.select([past < -1, past < 1], [traced.colour, 1], shape)

lidar = body((-2.6, -1.8, 1.7))
points = simulate.scan(scene, simulate.LIDARS["ouster-os0-128"], lidar).points + lidar[:3, 3]
pixels, seen = pinhole(body((-15, -13, 21), 41, 45), (2 * SIDE, 2 * SIDE), 41).sees(points)
scan = np.zeros((2 * SIDE, 2 * SIDE, 3))
columns, rows = pixels[seen].astype(int).T
scan[rows, columns] = ramp(0.8 - points[seen, 2] / 5, DEPTH[:4])
scan = 2 * scan.reshape(SIDE, 2, SIDE, 2, 3).mean(axis=(1, 3))

sheet = Image.fromarray(np.hstack([photo, to_bytes(view), to_bytes(scan)]))
pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(22)
for text, x in {"Fisheye photos": 24, "Splats": 464, "Depth": 1064, "Simulated LiDAR": 1364}.items():
    pen.rounded_rectangle((x - 10, SIDE - 50, x + pen.textlength(text, font) + 10, SIDE - 14), 8, "#14171c")
    pen.text((x, SIDE - 32), text, "white", font, anchor="lm")
sheet.save(Path(__file__).with_name("demo.jpg"), quality=84, optimize=True)
