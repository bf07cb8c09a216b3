import shutil
import sys

import numpy as np
import pytest
from conftest import ASTRONAUT, EXAMPLES, HOPPER, names_in, save, varied
from PIL import Image


def test_normalize_writes_what_the_library_returns(run, model, tmp_path):
    outcome = run("normalize", EXAMPLES, "-o", tmp_path, "--json", "--sheet", tmp_path / "sheet.jpg")
    assert outcome.code == 0
    assert names_in(tmp_path) == ["astronaut.png", "camera.png", "grace_hopper.png", "sheet.jpg"]
    for row in outcome.rows:
        written = np.asarray(Image.open(row["faces"][0]["output"]), int)
        assert np.abs(written - model.normalize(row["path"])).max() <= 1


def test_a_bad_file_is_named_and_the_rest_are_finished(run, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(HOPPER.read_bytes()[:3000])
    outcome = run("normalize", tmp_path / "cut.jpg", tmp_path / "gone.jpg", HOPPER, "-o", tmp_path / "out")
    assert outcome.code == 2
    assert "cut.jpg: image file is truncated" in outcome.err
    assert "gone.jpg: No such file" in outcome.err
    assert names_in(tmp_path / "out") == ["grace_hopper.png"]


def test_no_face_fails_only_when_no_photo_has_one(run, blank, tmp_path):
    alone = run("normalize", blank, "-o", tmp_path / "out")
    assert (alone.code, names_in(tmp_path / "out")) == (2, [])
    assert "blank.png: no face" in alone.err
    assert run("normalize", blank, HOPPER, "-o", tmp_path / "out").code == 0


def test_no_output_overwrites_another(run, heads, both, tmp_path):
    for name in (
        "in/a.jpg",
        "in/a.png",
        "in/sub/a.jpg",
        "in/both-2.jpg",
        "in/B.jpg",
        "in/b.jpg",
        "other/sub/a.jpg",
    ):
        save(heads["grace"], tmp_path / name)
    shutil.move(both, tmp_path / "in")
    for _ in range(2):
        assert run("normalize", tmp_path / "in", tmp_path / "other", "-o", tmp_path / "out", "--all-faces").code == 0
        assert names_in(tmp_path / "out") == sorted(
            [
                "a.jpg.png",
                "a.png.png",
                "in/sub/a.png",
                "other/sub/a.png",
                "both.png",
                "both-2.png",
                "both.jpg-2.png",
                "B.jpg.png",
                "b.jpg~2.png",
            ]
        )


def test_writing_beside_the_inputs_harms_none_and_can_be_rerun(run, heads, tmp_path):
    original = save(heads["grace"], tmp_path / "a.png").read_bytes()
    for _ in range(2):
        assert run("normalize", tmp_path, "-o", tmp_path).code == 0
        assert names_in(tmp_path) == ["a.png", "a.png.png"]
    # Nor a photo that is not among the inputs.
    assert run("normalize", save(heads["eileen"], tmp_path / "a.jpg"), "-o", tmp_path).code == 0
    assert run("normalize", HOPPER, "-o", tmp_path, "--sheet", tmp_path / "a.png").code == 2
    assert (tmp_path / "a.png").read_bytes() == original


def test_pooling_writes_one_portrait(run, model, heads, tmp_path):
    for seed in range(3):
        save(varied(heads["grace"], seed), tmp_path / "grace" / f"{seed}.png")
    assert run("normalize", tmp_path / "grace", "--pool", "-o", tmp_path / "out").code == 0
    assert names_in(tmp_path / "out") == ["grace.png"]
    assert np.array_equal(Image.open(tmp_path / "out/grace.png"), model.normalize(tmp_path / "grace", pool=True))


def test_detect_gives_a_row_a_photo(run, both, blank):
    two, none = run("detect", both, blank, "--json").rows
    assert none == {"path": str(blank), "faces": []}
    assert [set(face) for face in two["faces"]] == [{"box", "landmarks", "score", "yaw"}] * 2
    assert np.shape(two["faces"][0]["landmarks"]) == (5, 2)


def test_embed_saves_arrays_without_pickles(run, model, blank, tmp_path):
    assert run("embed", HOPPER, blank, ASTRONAUT, "-o", tmp_path / "e.npz").code == 0
    with np.load(tmp_path / "e.npz", allow_pickle=False) as saved:
        assert saved["paths"].tolist() == [str(HOPPER), str(ASTRONAUT)]
        assert np.allclose(saved["embeddings"], model.embed([HOPPER, ASTRONAUT]), atol=1e-5)


def test_verify_answers_by_exit_code(run, heads, blank, tmp_path):
    same = run("verify", HOPPER, save(varied(heads["grace"], 0), tmp_path / "set/1.jpg").parent, "--json")
    assert (same.code, same.rows[0]["match"]) == (0, True)
    assert run("verify", HOPPER, ASTRONAUT).code == 1
    unsure = run("verify", blank, blank, "--json")
    assert (unsure.code, unsure.rows[0]["match"]) == (2, False)
    assert run("verify", HOPPER, tmp_path / "gone.jpg").code == 2


@pytest.mark.parametrize("option", [("--far", "0"), ("--far", "nan"), ("--threshold", "3"), ("--pack", "nowhere")])
def test_a_bad_option_is_never_taken_for_different_people(run, option):
    assert run("verify", HOPPER, HOPPER, *option).code == 2


def test_control_codes_in_a_file_name_do_not_reach_the_terminal(run, tmp_path):
    assert "\x1b" not in run("detect", tmp_path / "\x1b[2J.jpg").err


def test_a_missing_extra_gives_the_install_command(run, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "av", None)
    assert 'pip install ".[video]"' in run("detect", tmp_path / "clip.mp4").err


def test_pack_show_lists_the_licences(run):
    rows = run("pack", "show", "--json").rows
    assert [row["role"] for row in rows] == ["detector", "scout", "encoder", "appearance", "decoder"]
    assert all("non-commercial" in row["licence"] for row in rows)


def test_bench_times_every_stage(run, blank):
    rows = {row["stage"]: row for row in run("bench", "--seconds", 0, "--threads", 1, "--json").rows}
    assert {"read", "detect", "encode", "draw", "file to embed", "file to normalize"} <= set(rows)
    assert all(row["per_second"] == pytest.approx(1000 / row["milliseconds"]) for row in rows.values())
    outcome = run("bench", blank)
    assert (outcome.code, "no face" in outcome.err) == (2, True)
