import base64
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from damage import check_survives_damage
from PIL import ExifTags, Image
from scipy import ndimage

from plumbsplat.errors import InputError
from plumbsplat.prepare.pictures import prepare_pictures
from plumbsplat.prepare.pictures import sources as gathering
from plumbsplat.prepare.pictures.pairing import find_clips
from plumbsplat.prepare.pictures.tracks import find_tracks, folder_of
from plumbsplat.prepare.pictures.video import VideoStream
from plumbsplat.progress import Reporter
from plumbsplat.sensors import make_lens

QUIET = Reporter(quiet=True)
# 64x48 as the sensor saw it, with (200, 40, 40) on the left and (30, 90, 220) on the right, encoded by libheif.
LANDSCAPE_HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAb5tZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAA"
    "AERAAAIAAQAAAAAB4gABAAAAAAAAACsAAgAAAAACDQABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZl"
    "AgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA/WlwcnAAAADdaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29s"
    "cm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAMAAAAAEAAAAAAAAAAv////AAAAACAAAAEHBpeGkAAAAA"
    "AwgICAAAABhpcG1hAAAAAAAAAAEAAQWBAgMFhAAAABppcmVmAAAAAAAAAA5jZHNjAAIAAQABAAAAV21kYXQAAAAnKAGvCeA5IyS///jSf//39B5D"
    "9gpZwX+8rff31l//76gKIp2i/4f+AAAABkV4aWYAAE1NACoAAAAIAAEBEgADAAAAAQABAAAAAAAA"
)
PORTRAIT_HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAA"
    "AERAAAIAAQAAAAAB7AABAAAAAAAAACsAAgAAAAACFwABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZl"
    "AgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADmaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29s"
    "cm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAMAAAAAEAAAAAAAAAAv////AAAAACAAAAEHBpeGkAAAAA"
    "AwgICAAAAAlpcm90AwAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAFdtZGF0AAAAJygBrwngOSMk"
    "v//40n//9/QeQ/YKWcF/vK3399Zf/++oCiKdov+H/gAAAAZFeGlmAABNTQAqAAAACAABARIAAwAAAAEABgAAAAAAAA=="
)


def gather(out, *sources, frames=None):
    return gathering.gather(sources, out, frames=frames, report=QUIET).times


def tracks_of(out, source, kind="auto"):
    return find_tracks(out, gathering.gather([source], out, frames=None, report=QUIET), kind)


def pictures(stroll, side):
    return [picture for _, picture in stroll[side]]


def shown(path, candidates):
    """Which of the pictures a saved one is."""
    errors = [np.abs(np.asarray(Image.open(path), float) - each).mean() for each in candidates]
    assert min(errors) < 6
    return int(np.argmin(errors))


@pytest.mark.parametrize("layout", ["two streams", "two files", "side by side", "stacked"])
def test_every_layout_of_a_dual_fisheye_gives_the_same_two_tracks(layout, stroll, write_video, tmp_path):
    front, back = pictures(stroll, "front"), pictures(stroll, "back")
    if layout == "two streams":
        sources = [write_video(tmp_path / "a.mp4", front, back, [each[:64, :64] for each in front])]
        sources = [sources[0].rename(tmp_path / "a: é.INSV")]
    elif layout == "two files":
        sources = [write_video(tmp_path / "a_00.mp4", front), write_video(tmp_path / "a_10.mp4", back)]
    else:
        sources = [write_video(tmp_path / "a.mkv", np.concatenate([front, back], axis=1 if layout == "stacked" else 2))]
    gathered = gathering.gather(sources, tmp_path / "out", frames=None, report=QUIET)
    tracks = find_tracks(tmp_path / "out", gathered, "auto")
    assert tracks[0].shares_body(tracks[1])
    assert gathered.times == {f"{side}/{stop:06}.jpg": stop / 2 for side in stroll for stop in range(10)}
    assert len(list(tmp_path.glob("out/**/*.jpg"))) == 20
    for track, truth in zip(tracks, (front, back), strict=True):
        assert (track.kind, track.circle.radius) == ("fisheye", pytest.approx(0.485 * 176, abs=1.5))
        assert [shown(tmp_path / "out/images" / name, truth) for name in track.names] == list(range(10))


@pytest.mark.parametrize("suffix", [".tif", ".insp"])
def test_photos_of_two_circles_are_cut_in_two(suffix, stroll, write_photos, tmp_path):
    both = np.concatenate([pictures(stroll, "front")[:3], pictures(stroll, "back")[:3]], axis=2)
    for path in list(write_photos(tmp_path / "in", both, "{}.tif" if suffix == ".tif" else "{}.jpg").iterdir()):
        path.rename(path.with_suffix(suffix))
    tracks_of(tmp_path / "out", tmp_path / "in")
    for side in stroll:
        assert shown(tmp_path / f"out/images/{side}/2{suffix}", pictures(stroll, side)) == 2


def test_a_dropped_frame_does_not_put_the_streams_out_of_step(stroll, write_video, tmp_path):
    front, back = pictures(stroll, "front"), pictures(stroll, "back")
    times = gather(tmp_path, write_video(tmp_path / "a.mp4", front, [*back[:3], None, *back[4:]]))
    stops = {name: round(2 * time) for name, time in times.items()}
    assert set(stops.values()) == set(range(10)) - {3}
    for name, stop in stops.items():
        assert shown(tmp_path / "images" / name, front if "front" in name else back) == stop


@pytest.mark.parametrize("seed", range(3))
def test_each_pause_gives_its_one_sharp_frame(seed, stroll, write_video, tmp_path):
    rng, frames, sharp = np.random.default_rng(seed), [], []
    for picture in pictures(stroll, "front")[::2]:
        pause = [ndimage.gaussian_filter(picture, (1, 1, 0))] * rng.integers(1, 12)
        sharp.append(len(frames) + (at := rng.integers(len(pause))))
        pause[at] = picture
        frames += pause
    assert list(gather(tmp_path, write_video(tmp_path / "a.mp4", frames, rate=30))) == [f"{n:06}.jpg" for n in sharp]


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {}), ("no stated length.mkv", {"live": "1"})])
def test_no_more_frames_are_taken_than_asked_for_and_they_span_the_video(name, options, stroll, write_video, tmp_path):
    frames = [np.roll(stroll["front"][0][1], 3 * step, axis=1) for step in range(50)]
    times = list(gather(tmp_path, write_video(tmp_path / name, frames, rate=10, options=options), frames=5).values())
    assert np.floor(times).tolist() == [0, 1, 2, 3, 4]


def test_a_panorama_is_told_from_a_wide_pinhole_and_from_one_circle(courtyard, stroll, write_photos, tmp_path):
    lenses = {
        "panorama": make_lens("EQUIRECTANGULAR", 128, 64, [128, 64]),
        "auto": make_lens("SIMPLE_PINHOLE", 128, 64, [80, 64, 32]),
        "fisheye": replace(stroll["front"][0][0].lens.resized(64, 64), width=128),
    }
    circle = replace(lenses["fisheye"].circle, x=64)
    lenses["fisheye"] = replace(lenses["fisheye"], cx=64, circle=circle)
    for kind, lens in lenses.items():
        shots = [courtyard.photograph(replace(camera, lens=lens)) for camera, _ in stroll["front"][::3]]
        write_photos(tmp_path / "in" / kind, np.uint8(255 * np.array(shots)))
    tracks = tracks_of(tmp_path / "out", tmp_path / "in")
    assert {folder_of(track.samples(1)): track.kind for track in tracks} == {f"images/{kind}/": kind for kind in lenses}


def test_photos_keep_their_bytes_order_and_masks_without_the_litter(stroll, write_photos, tmp_path):
    source = write_photos(tmp_path / "in/images/vue arrière", pictures(stroll, "back") * 2, "IMG {}.JPG")
    write_photos(tmp_path / "in/masks/vue arrière", [np.eye(176, dtype=bool)], "IMG {}.png")
    (source / "._IMG 0.JPG").write_bytes(b"resource fork")
    (source / "Thumbs.db").touch()
    assert list(gather(tmp_path / "out", tmp_path / "in")) == [f"vue arrière/IMG {n}.JPG" for n in range(20)]
    assert (tmp_path / "out/images/vue arrière/IMG 3.JPG").read_bytes() == (source / "IMG 3.JPG").read_bytes()
    assert np.array_equal(Image.open(tmp_path / "out/masks/vue arrière/IMG 0.JPG.png"), np.eye(176))


def test_links_back_and_earlier_results_add_no_photos_and_a_folder_s_mask_is_one(stroll, write_photos, tmp_path):
    source = write_photos(tmp_path / "in", pictures(stroll, "front")[:2])
    write_photos(source, [np.eye(176, dtype=bool)], "mask.png")
    write_photos(source / "capture/images", pictures(stroll, "front")[:2])
    (source / "capture/capture.json").touch()
    (source / "again").symlink_to(source)
    assert list(gather(tmp_path / "out", source)) == ["0.png", "1.png"]
    assert np.array_equal(Image.open(tmp_path / "out/masks/1.png.png"), np.eye(176))


def test_live_photos_are_photos_and_raw_files_are_named(stroll, write_photos, tmp_path, capsys):
    for name in ("IMG_0.DNG", "IMG_0.MOV", "IMG_1.DNG", "IMG_1.MOV"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"\.DNG files are not read; export them as JPEG"):
        gather(tmp_path / ".out", tmp_path)
    write_photos(tmp_path, pictures(stroll, "front")[:1], "IMG_{}.JPG")
    (tmp_path / "IMG_0.HEIC").touch()  # the same photo again
    assert list(gathering.gather([tmp_path], tmp_path / ".out", frames=None, report=Reporter()).times) == ["IMG_0.JPG"]
    assert "Left out 1, such as IMG_1.DNG" in capsys.readouterr().err


def test_heic_photos_become_jpegs_of_one_lens_however_the_phone_was_held(write_photos, tmp_path):
    write_photos(tmp_path / "in/masks", [np.tri(48, 64, dtype=bool)], "IMG_{}.png")
    for number, content in enumerate([LANDSCAPE_HEIC, PORTRAIT_HEIC, LANDSCAPE_HEIC]):
        (tmp_path / f"in/IMG_{number}.HEIC").write_bytes(content)
        (tmp_path / f"in/IMG_{number}.MOV").touch()
    (track,) = tracks_of(tmp_path / "out", tmp_path / "in", "pinhole")
    assert (track.names, track.size) == (("IMG_0.jpg", "IMG_1.jpg", "IMG_2.jpg"), (64, 48))
    for name in track.names:
        np.testing.assert_allclose(track.photo(name).read()[0][24, [8, 56]], [[200, 40, 40], [30, 90, 220]], atol=5)
    assert np.array_equal(track.photo("IMG_0.jpg").read()[1], np.tri(48, 64))
    check_survives_damage(tmp_path / "in/IMG_1.HEIC", lambda path: gather(tmp_path / "again", path))


INSTA360 = "VID_20240131_120000_{}.insv".format


@pytest.mark.parametrize(
    "clips",
    [
        [[INSTA360("00_001"), INSTA360("10_001")], [INSTA360("00_002"), INSTA360("10_002")]],
        [[INSTA360("00_001")], [INSTA360("00_002")]],
        [[INSTA360("00_001")], [INSTA360("10_002")]],
        [["card 2/GPFR0007.MP4", "card 1/GPBK0007.MP4"], ["card 2/GF010007.MP4", "card 1/GB010007.MP4"]],
        [["GX010042.MP4"], ["GX020042.MP4"]],
        [["left_1.mp4", "right_1.mp4"], ["left_2.mp4", "right_2.mp4"]],
        [["part1.mp4"], ["part2.mp4"], ["part3.mp4"]],
        [["cam0.mp4", "cam1.mp4"]],
    ],
)
def test_segments_of_equal_length_are_paired_by_their_names(clips):
    names = sorted(name for clip in clips for name in clip)
    found = find_clips([[VideoStream(Path(name), 0, (64, 64), 1800, 1 / 30, 1, False)] for name in names])
    assert sorted([stream.path.as_posix() for stream in clip.streams] for clip in found) == sorted(clips)


def test_an_insta360_s_two_files_may_differ_in_length():
    back, front = (
        VideoStream(Path(INSTA360(end)), 0, (64, 64), s, 1 / 30, 1, False) for end, s in [("10_001", 9), ("00_001", 8)]
    )
    assert [clip.streams for clip in find_clips([[back], [front]])] == [[front, back]]


def test_a_phone_s_photos_are_set_upright_and_sorted_by_lens(stroll, write_photos, tmp_path):
    upright, mask = [each[50:130, 60:120] for each in pictures(stroll, "front")[:4]], np.tri(80, 60, dtype=bool)
    (tmp_path / "in").mkdir()
    for number, picture in enumerate(upright):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 13 if number == 2 else 26}
        Image.fromarray(np.rot90(picture)).save(tmp_path / f"in/{number}.jpg", exif=exif, quality=97, subsampling=0)
    write_photos(tmp_path / "in/masks", [mask, np.rot90(mask)])
    main, wide = tracks_of(tmp_path / "out", tmp_path / "in", "pinhole")
    assert (main.names, wide.names, main.size) == (("0.jpg", "1.jpg", "3.jpg"), ("2.jpg",), (60, 80))
    assert [shown(tmp_path / f"out/images/{number}.jpg", upright) for number in range(4)] == [0, 1, 2, 3]
    assert all(np.array_equal(main.photo(name).read()[1], mask) for name in main.names[:2])
    write_photos(tmp_path / "in/masks", [mask[:30]])
    with pytest.raises(InputError, match=r"^0\.jpg: its mask is of another shape"):
        prepare_pictures([tmp_path / "in"], tmp_path / "again", report=QUIET)


def test_a_video_is_taken_as_players_show_it(stroll, write_video, tmp_path):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(-90)

    upright = [ndimage.gaussian_filter(each, (2, 2, 0)) for each in pictures(stroll, "front")]
    names = gather(tmp_path, write_video(tmp_path / "a.mp4", [np.rot90(each)[:, ::2] for each in upright], tag=tag))
    assert shown(tmp_path / "images" / next(iter(names)), upright) == 0


def test_a_title_that_is_not_utf8_does_no_harm(stroll, write_video, tmp_path):
    path = write_video(tmp_path / "a.mkv", pictures(stroll, "front"), tag=lambda it: it.metadata.update(title="Cafe"))
    path.write_bytes(path.read_bytes().replace(b"Cafe", "Café".encode("latin-1"), 1))
    assert len(gather(tmp_path, path)) == 10


def test_hdr_and_a_forgotten_second_file_are_pointed_out(stroll, write_video, tmp_path, capsys):
    def tag(stream):
        stream.codec_context.color_trc = 18

    video = write_video(tmp_path / "a.mp4", pictures(stroll, "front"), tag=tag)
    (tmp_path / "VID_10_007.insv").touch()
    gathering.gather([video.rename(tmp_path / "VID_00_007.insv")], tmp_path, frames=None, report=Reporter())
    said = capsys.readouterr().err
    assert "give VID_10_007.insv too" in said
    assert "is HDR" in said


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_cut_or_corrupted_video_is_refused_by_name(suffix, stroll, write_video, tmp_path):
    path = write_video(tmp_path / f"walk{suffix}", pictures(stroll, "front") * 3, rate=5)
    whole = path.read_bytes()
    for damaged in (b"", whole[:100], whole[: len(whole) // 2], np.random.default_rng(0).bytes(5000)):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=rf"^\S*walk{suffix}: [^\n]+; [^\n]+$"):
            gather(tmp_path, path)


def test_bad_sources_and_options_are_refused(stroll, write_photos, tmp_path, monkeypatch):
    def refused(message, source, **options):
        with pytest.raises(InputError, match=message):
            prepare_pictures([source], tmp_path / "out", report=QUIET, **options)

    refused("no photos or videos there", tmp_path)
    refused("no lens has 3 different pictures", write_photos(tmp_path / "two", pictures(stroll, "front")[:2]))
    source = write_photos(tmp_path / "in", pictures(stroll, "front"))
    refused("--lens wide is not", source, lens="wide")
    refused("--frames 1 is too few", source, frames=1)
    (source / "4.png").write_bytes((source / "4.png").read_bytes()[:2000])
    refused(r"^4\.png: unreadable", source)
    monkeypatch.setattr(gathering, "MAX_PHOTOS", 9)
    refused("10 photos are over the limit of 9", source)


def test_deep_photos_that_are_cut_in_two_keep_one_scale(stroll, tmp_path):
    (tmp_path / "in").mkdir()
    both = np.concatenate([pictures(stroll, "front"), pictures(stroll, "back")], axis=2)[:4, ..., 1]
    for number, gain in enumerate([16, 16, 16, 4]):
        Image.fromarray(np.uint16(both[number]) * gain).save(tmp_path / f"in/{number}.png")
    out = tmp_path / "out"
    front, _ = find_tracks(out, gathering.gather([tmp_path / "in"], out, frames=None, report=QUIET), "auto")
    read = [front.photo(name).read()[0].mean() for name in front.names]
    assert read == pytest.approx(both[..., : front.size[0]].mean(axis=(1, 2)) * [1, 1, 1, 0.25], rel=0.02)
