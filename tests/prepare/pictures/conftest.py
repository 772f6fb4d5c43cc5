"""Pictures of the demo's courtyard, and ways to save them as cameras do."""

import av
import numpy as np
import pytest
from PIL import Image

from plumbsplat.demo import demo_cameras, make_world


@pytest.fixture(scope="session")
def courtyard():
    return make_world()


@pytest.fixture(scope="session")
def stroll(courtyard):
    """Cameras and uint8 pictures by side, for 10 stops along 7 metres."""
    cameras = demo_cameras(courtyard, size=176, stops=36)[:20]
    shots = [(camera, np.uint8(255 * courtyard.photograph(camera))) for camera in cameras]
    return {"front": shots[::2], "back": shots[1::2]}


@pytest.fixture(scope="session")
def write_photos():
    def write(folder, pictures, name="{}.png"):
        folder.mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / name.format(number))
        return folder

    return write


@pytest.fixture(scope="session")
def write_video():
    def write(path, *tracks, rate=2, options=None, tag=lambda stream: None):
        """H.264, with a stream for each list of pictures. None is a dropped frame. `tag` sets each stream up."""
        with av.open(path, "w", options=options) as video:
            streams = [video.add_stream("libx264", rate=rate, options={"crf": "12", "preset": "fast"}) for _ in tracks]
            for stream, pictures in zip(streams, tracks, strict=True):
                stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
                tag(stream)
            for stream, pictures in zip(streams, tracks, strict=True):
                for number, picture in enumerate(pictures):
                    if picture is not None:
                        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture))
                        frame.pts = number
                        video.mux(stream.encode(frame))
                video.mux(stream.encode())
        return path

    return write
