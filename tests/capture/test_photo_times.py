"""Photos' times and the readout."""

import json
from dataclasses import replace

import pytest

from plumbsplat.capture import load_capture


def describe(folder, **fields):
    (folder / "capture.json").write_text(json.dumps({"version": 1, **fields}))
    return folder


@pytest.mark.parametrize(
    ("stems", "times"),
    [
        (["0.000000", "0.666667"], [0, 0.666667]),
        (["1700000000250000000", "1700000001250000000"], [1700000000.25, 1700000001.25]),
        (["image_1700000000_250000000", "image_1700000001"], [1700000000.25, 1700000001]),
        (["0001", "0002"], [None, None]),
        (["frame_051820", "frame_051821"], [None, None]),
        (["PXL_20240312_143015123", "PXL_20240312_143016123"], [None, None]),
        (["20240312143015", "20240312143016"], [None, None]),
        (["20240312143059.5", "20240312143100.5"], [None, None]),
        (["1700000000.25", "extra"], [None, None]),
    ],
)
def test_only_timestamps_are_times(make_capture, cameras, stems, times):
    named = [replace(camera, name=f"cam/{stem}.png") for camera, stem in zip(cameras, stems, strict=False)]
    assert [photo.time for photo in load_capture(make_capture(named)).photos] == pytest.approx(times, abs=1e-6)


@pytest.mark.parametrize("per_second", [1, 10**9])
def test_stated_times_and_readout_survive_a_split(folder, cameras, per_second):
    times = {camera.name: (1_700_000_000 + index) * per_second for index, camera in enumerate(cameras)}
    training, _ = load_capture(describe(folder, times=times, readout=0.03), downscale=2).split(3)
    assert [photo.time - 1.7e9 for photo in training.photos] == pytest.approx([1, 2, 4, 5], abs=1e-6)
    assert (training.readout, training.downscale) == (0.03, 2)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"readout": 0.03}, "needs to know when"),
        ({"readout": 30}, "such as 0.03"),
        ({"times": {"back/0.png": 1}}, "lacks 5 of the photos, such as back/1.png"),
        ({"times": [1, 2]}, "not an object"),
    ],
)
def test_bad_timing_is_named(folder, refused, fields, cause):
    refused(f"capture.json: .*{cause}", load_capture, describe(folder, **fields))


def test_a_misspelt_field_gets_a_note(folder):
    (note,) = load_capture(describe(folder, readout_time=0.03)).notes
    assert note.startswith('"readout_time" in capture.json is not read')
