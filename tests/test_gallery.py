import csv
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from conftest import ASTRONAUT, CAMERA, HOPPER, ROOT, names_in, save, varied

import enface
from enface.recognition.gallery_file import GalleryFile

# Enrols made-up faces as fast as it can, and prints each name once its transaction has returned.
WRITER = """
import sys, numpy as np
from pathlib import Path
from enface.recognition.gallery_file import Entry, GalleryFile
file = GalleryFile(Path(sys.argv[1]), create=True)
for number in range(int(sys.argv[3])):
    name = f"{sys.argv[2]}{number}"
    file.insert([Entry(name, name, 1, 1.0, 0.0, name.encode() * 2000, np.ones(512))], "test")
    print(name, flush=True)
"""


def start_writer(path, prefix, count):
    return subprocess.Popen([sys.executable, "-c", WRITER, path, prefix, str(count)], stdout=subprocess.PIPE, text=True)


def query(path, statement):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(statement).fetchall()


@pytest.fixture
def gallery(model, tmp_path):
    with enface.Gallery(tmp_path / "people.db", model) as gallery:
        gallery.add("Grace", HOPPER)
        gallery.add("Eileen", ASTRONAUT)
        yield gallery


@pytest.fixture
def file(gallery, tmp_path):
    return tmp_path / "people.db"


def test_every_face_is_named_or_unknown(gallery, both):
    found = sorted(gallery.identify(both, top=5), key=lambda one: one.face.box[0])
    assert [[candidate.name for candidate in one.candidates] for one in found] == [
        ["Eileen", "Grace"],
        ["Grace", "Eileen"],
    ]
    assert [one.name for one in found] == ["Eileen", "Grace"]
    assert gallery.identify(CAMERA)[0].name is None


def test_an_empty_gallery_knows_nobody(model, tmp_path):
    with enface.Gallery(tmp_path / "new.db", model) as gallery:
        assert gallery.identify(HOPPER)[0].name is None


def test_adding_embeds_only_what_is_new(heads, tmp_path):
    seen = []

    def counting(crops):
        seen.extend(crops)
        return crops[:, ::16, ::16]

    with enface.Gallery(tmp_path / "g.db", enface.load(recognizer=counting)) as gallery:
        gallery.add("Grace", HOPPER)
        results = gallery.add("grace ", [shutil.copy(HOPPER, tmp_path / "copy.jpg"), varied(heads["grace"], 0)])
        assert ([result.status for result in results], len(seen)) == (["known", "added"], 2)
        assert gallery.people() == {"Grace": 2}


def test_one_face_cannot_be_two_people(gallery):
    with pytest.raises(enface.GalleryError, match="already enrolled as Grace"):
        gallery.add("Ada", HOPPER)
    assert "Ada" not in gallery.people()


def test_equally_prominent_faces_need_a_choice(run, both, tmp_path):
    outcome = run("gallery", "add", tmp_path / "g.db", "Someone", both)
    assert outcome.code == 2
    assert "both.jpg: 2 faces are about equally prominent" in outcome.err
    assert run("gallery", "add", tmp_path / "g.db", "Someone", both, "--face", 2).code == 0
    assert [
        face["name"] for face in run("identify", both, "--gallery", tmp_path / "g.db", "--json").rows[0]["faces"]
    ] == [None, "Someone"]


def test_another_encoder_gets_its_own_embeddings_from_the_stored_crops(gallery, file, caplog):
    with enface.Gallery(file, enface.load(mode="fused")) as other:
        (found,) = other.identify(HOPPER)
    assert (found.name, "re-embedding 2 faces" in caplog.text) == ("Grace", True)
    assert found.score > 0.95
    assert query(file, "SELECT count(*) FROM signatures") == [(4,)]
    assert gallery.identify(HOPPER)[0].score == pytest.approx(1, abs=1e-4)


def test_two_functions_never_share_embeddings(file):
    for function in (lambda crops: crops[:, ::8, ::8] - 128.0, lambda crops: 128.0 - crops[:, ::8, ::8]):
        with enface.Gallery(file, enface.load(recognizer=function)) as gallery:
            assert gallery.identify(HOPPER, threshold=0.9)[0].name == "Grace"


def test_a_change_by_another_writer_is_seen(gallery, file):
    assert gallery.identify(HOPPER)[0].name == "Grace"
    with enface.Gallery(file) as other:
        other.rename("grace", "Admiral Hopper")
        assert gallery.identify(HOPPER)[0].name == "Admiral Hopper"
        with pytest.raises(enface.GalleryError, match="already named"):
            other.rename("Eileen", "admiral hopper")
        other.remove("Admiral Hopper")
    assert gallery.identify(HOPPER)[0].name is None


def test_removing_a_person_erases_their_bytes(gallery, file):
    traces = query(
        file,
        "SELECT photo_hash, substr(jpeg, 900, 32), substr(vector, 1, 32) "
        "FROM faces JOIN heads ON id = face JOIN signatures USING (face) WHERE id = 1",
    )[0]
    traces = [b"Grace", b"grace", traces[0].encode(), *traces[1:]]
    assert all(trace in file.read_bytes() for trace in traces)
    gallery.remove("Grace")
    assert not any(trace in file.read_bytes() for trace in traces)
    assert names_in(file.parent) == ["people.db"]
    assert gallery.people() == {"Eileen": 1}


def test_a_kill_at_any_moment_loses_nothing_acknowledged(tmp_path):
    path, acknowledged = tmp_path / "g.db", set()
    for round_number, delay in enumerate(np.random.default_rng(0).uniform(0, 0.03, 5)):
        with start_writer(path, f"round{round_number}-", 10**6) as writer:
            first = writer.stdout.readline()
            time.sleep(delay)
            writer.kill()
            acknowledged |= set((first + writer.stdout.read()).split("\n")[:-1])
        with closing(GalleryFile(path, create=False)) as file:
            assert acknowledged <= set(file.people())
            assert all(row.signature is not None and file.head(row.face) for row in file.rows("test"))
    assert len(acknowledged) >= 5
    assert query(path, "PRAGMA integrity_check") == [("ok",)]


def test_two_writers_at_once_lose_nothing(tmp_path):
    writers = [start_writer(tmp_path / "g.db", prefix, 60) for prefix in "ab"]
    acknowledged = [name for writer in writers for name in writer.communicate()[0].split()]
    assert len(acknowledged) == 120
    with enface.Gallery(tmp_path / "g.db") as gallery:
        assert set(gallery.people()) == set(acknowledged)


def test_a_full_disk_is_an_error_and_loses_nothing(gallery, file):
    resource = pytest.importorskip("resource")
    size = file.stat().st_size
    outcome = subprocess.run(
        [sys.executable, "-m", "enface", "gallery", "add", file, "Lav", CAMERA],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        capture_output=True,
        text=True,
    )
    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert "people.db: disk" in outcome.stderr
    assert gallery.people() == {"Eileen": 1, "Grace": 1}
    assert gallery.add("Lav", CAMERA)[0].status == "added"


def test_other_files_are_left_alone(run, tmp_path):
    photo = shutil.copy(HOPPER, tmp_path / "photo.jpg")
    query(tmp_path / "other.db", "CREATE TABLE notes (text)")
    for path in (photo, tmp_path / "other.db"):
        before = path.read_bytes()
        assert run("gallery", "add", path, "Grace", HOPPER).code == 2
        assert path.read_bytes() == before
    assert run("identify", HOPPER, "--gallery", tmp_path / "typo.db").code == 2
    assert not (tmp_path / "typo.db").exists()


def test_a_newer_format_is_refused(file):
    query(file, "PRAGMA user_version = 2")
    with pytest.raises(enface.GalleryError, match="needs a newer enface"):
        enface.Gallery(file)


def test_a_format_1_gallery_opens_whole(model, tmp_path):
    with enface.Gallery(shutil.copy(ROOT / "tests/data/gallery-format-1.db", tmp_path), model) as gallery:
        assert gallery.people() == {"Eileen Collins": 1, "Grace Hopper": 1}
        assert [faces[0].name for faces in gallery.identify([HOPPER, ASTRONAUT])] == [
            "Grace Hopper",
            "Eileen Collins",
        ]


def test_the_whole_job_by_commands(run, heads, both, blank, tmp_path):
    file, formula = tmp_path / "g.db", '=HYPERLINK("x")'
    for name, head in heads.items():
        save(varied(head, 0), tmp_path / "known" / name / "1.jpg")
    shutil.copy(blank, tmp_path / "known/grace")
    assert run("gallery", "import", file, tmp_path / "known").out == "2 added, 0 already there, 1 left out\n"
    assert run("gallery", "rename", file, "grace", formula).code == 0
    assert run("gallery", "list", file, "--json").rows == [
        {"name": formula, "photos": 1},
        {"name": "eileen", "photos": 1},
    ]
    outcome = run(
        "identify", both, CAMERA, "--gallery", file, "--draw", tmp_path / "drawn", "--csv", tmp_path / "t.csv"
    )
    assert (outcome.code, names_in(tmp_path / "drawn")) == (0, ["both.jpg", "camera.jpg"])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as table:
        assert sorted(row["name"] for row in csv.DictReader(table)) == ["", f"'{formula}", "eileen"]
    assert run("gallery", "remove", file, "nobody").code == 2
