"""How fast and how well `prepare` poses pictures whose poses are known.

python benchmarks/posing.py CAPTURE --out DIR [--video]     its photos alone, or the same as one video
python benchmarks/posing.py CAPTURE --out DIR --walk 200    first generate CAPTURE, a loop through three equal courts
"""

import argparse
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from plumbsplat.capture import Capture, load_capture
from plumbsplat.demo import make_capture
from plumbsplat.prepare import prepare


def write_video(capture: Capture, path: Path) -> dict[str, str]:
    """H.264, with a stream each for front/ and back/. Gives the photos' names by those that their frames will get."""
    names = {}
    with av.open(path, "w") as video:
        streams = {side: video.add_stream("libx264", rate=2, options={"crf": "16"}) for side in ("front", "back")}
        for stream in streams.values():
            stream.codec_context.width, stream.codec_context.height = Image.open(capture.photos[0].path).size
        for side, stream in streams.items():
            for number, photo in enumerate(each for each in capture.photos if each.camera.name.startswith(side)):
                video.mux(stream.encode(av.VideoFrame.from_image(Image.open(photo.path))))
                names[f"{side}/{number:06}.jpg"] = photo.camera.name
            video.mux(stream.encode())
    return names


def compare(found: Capture, given: Capture, names: dict[str, str]) -> None:
    """Print the errors left after a similarity fit, in the given capture's units."""
    truth = {photo.camera.name: photo.camera for photo in given.photos}
    ours = [photo.camera for photo in found.photos]
    theirs = [truth[names.get(camera.name, camera.name)] for camera in ours]
    a, b = (np.array([camera.position for camera in cameras]) for cameras in (ours, theirs))
    similarity, moved, _ = trimesh.registration.procrustes(a, b, reflection=False)
    errors = moved - b
    turn = similarity[:3, :3] / np.cbrt(np.linalg.det(similarity))
    turns = Rotation.from_matrix([y.rotation.T @ turn @ x.rotation for x, y in zip(ours, theirs, strict=True)])
    last = max(index for index, camera in enumerate(ours) if Path(camera.name).parent == Path(ours[0].name).parent)
    print(f"posed {len(ours)} of {len(truth)}, with {len(found.points):,} points")
    print(f"path {np.linalg.norm(np.diff(b[: last + 1], axis=0), axis=1).sum():.1f} long")
    distances = np.linalg.norm(errors, axis=1)
    print(f"positions: {np.sqrt(np.mean(distances**2)):.4f} RMS, {distances.max():.4f} at worst")
    print(f"rotations: {np.degrees(turns.magnitude().max()):.3f}° at worst")
    print(f"the last stop is {np.linalg.norm(errors[last] - errors[0]):.4f} off against the first")
    angles = np.radians([30, 60, 85, 95, 100])
    rays = np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)])
    for x, y in {x.lens: (x.lens, y.lens) for x, y in zip(ours, theirs, strict=True)}.values():
        if y.has_rim:
            print(
                "lens, pixels off at 30, 60, 85, 95 and 100°:", (x.project(rays)[0] - y.project(rays)[0])[:, 0].round(2)
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--video", action="store_true")
    parser.add_argument("--walk", type=int, metavar="STOPS")
    options = parser.parse_args()
    if options.walk and not options.capture.exists():
        make_capture(options.capture, size=400, stops=options.walk, courts=3, lidar=False)
    given = load_capture(options.capture)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "video.mp4") if options.video else options.capture / "images"
        names = write_video(given, source) if options.video else {}
        wall, cpu = time.perf_counter(), time.process_time()
        prepare(source, options.out)
    print(f"{time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU seconds")
    compare(load_capture(options.out), given, names)


if __name__ == "__main__":
    main()
