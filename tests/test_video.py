from dataclasses import replace

import numpy as np
import pytest
from conftest import ASTRONAUT, HOPPER, names_in, varied

import enface
from enface.media.video import read_frames
from enface.recognition.tracks import link_tracks

av = pytest.importorskip("av")


def write_video(path, frames, rotation=0, rate=12):
    """Stores the frames so that a player, turning them by `rotation` counter-clockwise, shows them as given."""
    frames = [np.ascontiguousarray(np.rot90(np.asarray(frame), -rotation // 90)) for frame in frames]
    with av.open(str(path), "w") as video:
        height, width = frames[0].shape[:2]
        stream = video.add_stream("mpeg4", rate, bit_rate=2_000_000, width=width, height=height)
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())
    return path


@pytest.fixture
def cut(heads, tmp_path):
    """A second of Grace, then a cut to Eileen in the same place."""
    return write_video(
        tmp_path / "cut.mp4",
        [varied(heads[name], seed) for name in ("grace", "eileen") for seed in range(12)],
    )


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_rotation_is_honoured(heads, tmp_path, rotation):
    upright = np.asarray(heads["grace"])[:, 16:240]
    _, frame = next(read_frames(write_video(tmp_path / "phone.mov", [upright] * 2, rotation)))
    assert np.abs(frame - upright.astype(int)).mean() < 6


def test_a_cut_starts_a_new_track_with_its_own_name_and_times(run, cut, tmp_path):
    run("gallery", "add", tmp_path / "g.db", "Grace", HOPPER)
    rows = run("identify", cut, "--gallery", tmp_path / "g.db", "--json", "--draw", tmp_path / "drawn").rows
    assert [row["faces"][0]["name"] for row in rows] == ["Grace", None]
    assert np.allclose([(row["start"], row["end"]) for row in rows], [(0, 0.9), (1, 1.9)], atol=0.1)
    assert names_in(tmp_path / "drawn") == ["cut-2.jpg", "cut.jpg"]


def test_each_track_gets_one_portrait(run, model, cut, tmp_path):
    first, second = (row["faces"][0]["output"] for row in run("normalize", cut, "-o", tmp_path / "out", "--json").rows)
    assert model.verify(first, HOPPER)
    assert model.verify(second, ASTRONAUT)


def test_people_who_swap_places_keep_their_tracks(model, heads, tmp_path):
    order = [heads["grace"], heads["eileen"]]
    frames = [np.hstack(order)] * 6 + [np.zeros((256, 512, 3), np.uint8)] * 4 + [np.hstack(order[::-1])] * 6
    (scan,) = model.scan(write_video(tmp_path / "swap.mkv", frames), "embed", face=None)
    assert [(one.span.start, round(one.span.end)) for one in scan.sightings] == [(0, 1), (0, 1)]
    scores = np.stack([one.signature for one in scan.sightings]) @ model.embed([HOPPER, ASTRONAUT]).T
    assert scores.max(axis=0).min() > 0.8


@pytest.mark.parametrize("content", [b"", b"not a video", b"ffconcat version 1.0\nfile cut.mp4\n"])
def test_a_bad_video_is_named(model, cut, tmp_path, content):
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(enface.PhotoError, match=r"bad\.mp4: "):
        model.detect(tmp_path / "bad.mp4")


def test_skipping_frames_keeps_six_a_second_at_their_true_times(tmp_path):
    with av.open(str(tmp_path / "fade.mp4"), "w") as video:
        stream = video.add_stream("mpeg4", 30, width=64, height=64, options={"bf": "2"})
        for level in range(90):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), 2 * level, np.uint8), "rgb24")))
        video.mux(stream.encode())
    times, levels = np.array([(time, frame.mean()) for time, frame in read_frames(tmp_path / "fade.mp4")]).T
    assert len(times) in (18, 19)
    assert np.abs(levels - 60 * times).max() < 4


@pytest.mark.parametrize(("scores", "tracks"), [([0.75], 0), ([0.85], 1), ([0.65] * 3, 0), ([0.65, 0.75], 1)])
def test_a_face_that_is_never_clear_makes_no_track(model, scores, tracks):
    sightings = [scan.main for scan in model.scan([HOPPER] * len(scores), "embed")]
    for sighting, score in zip(sightings, scores, strict=True):
        sighting.face = replace(sighting.face, score=score)
    assert len(link_tracks((time, [one]) for time, one in enumerate(sightings))) == tracks


def test_a_tiny_face_in_a_large_video_is_one_track(model, heads, tmp_path):
    frame = np.full((1080, 1920, 3), 90, np.uint8)
    frame[500:548, 900:948] = heads["grace"].resize((48, 48))
    [track] = next(model.scan(write_video(tmp_path / "far.mp4", [frame] * 20, rate=6), "embed", face=None)).sightings
    assert track.span.start == 0 and track.span.end >= 3
