"""Each data set's layout, built from made-up people whom the encoder tells apart without error."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
from conftest import names_in, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import enface
from enface.evaluation.protocols import multipie, pairs
from enface.evaluation.protocols.insightface import read_bin
from enface.evaluation.protocols.lists import read_list
from enface.geometry import align
from enface.media.photos import read_photo, to_jpeg

pytest.importorskip("matplotlib")

IJBA_HEADER = "TEMPLATE_ID,SUBJECT_ID,FILE,MEDIA_ID,SIGHTING_ID,FRAME,FACE_X,FACE_Y,FACE_WIDTH,FACE_HEIGHT,RIGHT_EYE_X"


@pytest.fixture
def evaluate(run, tmp_path):
    def call(*arguments, code=0):
        outcome = run("evaluate", *arguments, "-o", tmp_path / "report", "--json")
        assert outcome.code == code, outcome.err
        return {(row["protocol"], row["mode"]): row for row in outcome.rows} or outcome.err

    return call


@pytest.fixture
def place(faces, tmp_path):
    def copy(person, photo, relative):
        (tmp_path / relative).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(faces / f"{person}/{photo}.jpg", tmp_path / relative)

    return copy


def write(path, lines, ending="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}{ending}" for line in lines).encode())
    return path


@pytest.fixture
def cfp(place, tmp_path):
    """Folds 6 and 7, of two people each. As in a partial copy, the lists also name absent photos."""
    root, fronts, profiles = tmp_path / "cfp", [], []
    for person in range(5):
        fronts += [f"Data/Images/{person:03d}/frontal/{photo:02d}.jpg" for photo in (1, 2)]
        profiles += [f"Data/Images/{person:03d}/profile/01.jpg"]
        for photo, name in enumerate([*fronts[-2:], profiles[-1]] if person < 4 else []):
            place(person, photo, f"cfp/{name}")
    for letter, names in {"F": fronts, "P": profiles}.items():
        write(root / f"Protocol/Pair_list_{letter}.txt", [f"{n} ../{name}" for n, name in enumerate(names, 1)], "\r\n")
    for fold, (a, b) in {"06": (0, 1), "07": (2, 3)}.items():
        for name, other in {"FP": lambda person: person + 1, "FF": lambda person: 2 * person + 2}.items():
            write(root / f"Protocol/Split/{name}/{fold}/same.txt", [f"{2 * p + 1},{other(p)}" for p in (a, b)])
            write(
                root / f"Protocol/Split/{name}/{fold}/diff.txt",
                [f"{2 * p + 1},{other(q)}" for p, q in ((a, b), (b, a))],
            )
    return root


def test_cfp_gives_a_row_a_protocol_and_mode_with_json_and_a_report(evaluate, model, cfp, tmp_path):
    rows = evaluate("cfp", cfp)
    assert list(rows) == [(name, mode) for name in ("FP", "FF") for mode in ("raw", "normalized", "fused")]
    assert {(row["accuracy"], row["eer"], row["auc"], row["pairs"]) for row in rows.values()} == {(100, 0, 100, 8)}
    record = json.loads((tmp_path / "report/cfp.json").read_text())
    assert (record["models"]["encoder"], record["results"]) == (model.pack.manifest.encoder.sha256, list(rows.values()))
    page = (tmp_path / "report/cfp.html").read_text()
    assert page.count("<img") == page.count('src="data:image') >= 5
    assert "Map of embeddings" in page


def test_cfp_counts_a_lost_face_and_notices_an_edited_photo(evaluate, cfp, blank, tmp_path):
    assert evaluate("cfp", cfp, "--mode", "raw")["FP", "raw"]["accuracy"] == 100
    shutil.copy(blank, cfp / "Data/Images/000/profile/01.jpg")
    row = evaluate("cfp", cfp, "--mode", "raw")["FP", "raw"]
    assert (row["accuracy"], row["pairs"], row["pairs_without_a_face"]) == (75, 8, 2)
    assert "Worst mistakes" in (tmp_path / "report/cfp.html").read_text()
    (cfp / "Data/Images/000/profile/01.jpg").unlink()
    assert evaluate("cfp", cfp, "--mode", "raw", code=2)["FP", "raw"]["accuracy"] == 75


def test_a_second_run_embeds_nothing(cfp, tmp_path):
    from enface.evaluation.runner import evaluate

    seen = []
    model = enface.load(recognizer=enface.CropModel(lambda crops: seen.extend(crops) or crops[:, ::8, ::8], "pixels"))
    first, second = (evaluate(pairs.read_cfp(cfp), model, tmp_path).rows for _ in range(2))
    assert (len(seen), first) == (12, second)


def test_a_subset_of_folds(evaluate, cfp):
    assert evaluate("cfp", cfp, "--folds", "7", "--mode", "raw")["FP", "raw"]["pairs"] == 4
    assert "has no fold 5" in evaluate("cfp", cfp, "--folds", "5-7", code=2)


@pytest.mark.parametrize("header", [["2\t2"], [], ["name,imagenum1,imagenum2,"]])
def test_lfw_folds_do_not_depend_on_the_header(place, tmp_path, header):
    for person, name in enumerate("ABCD"):
        for photo in (1, 2):
            place(person, photo, f"lfw/lfw-funneled/{name}/{name}_{photo:04d}.jpg")
    lines = [
        line for a, b in ("AB", "CD") for line in (f"{a}\t1\t2", f"{b}\t1\t2", f"{a}\t1\t{b}\t2", f"{b}\t1\t{a}\t2")
    ]
    benchmark = pairs.read_lfw(write(tmp_path / "lfw/pairs.txt", header + lines).parent)
    (trial,) = benchmark.trials
    assert (trial.folds.tolist(), trial.same.tolist()) == ([1] * 4 + [2] * 4, [True, True, False, False] * 2)
    assert [sample.source.exists() for sample in benchmark.samples] == [True] * 8


def test_cplfw_and_calfw_deal_each_half_into_the_folds(evaluate, place, tmp_path):
    for person in range(10):
        for photo in range(2):
            place(person, photo, f"calfw/aligned images/P{person}_{photo}.jpg")
    genuine = [f"P{person}_{photo}.jpg {person + 1}" for person in range(10) for photo in range(2)]
    impostors = [f"P{(person + photo) % 10}_{photo}.jpg 0" for person in range(10) for photo in range(2)]
    source = write(tmp_path / "calfw/pairs_CALFW.txt", ["image label", *genuine, *impostors], "\r\n")
    assert pairs.read_pairs(source).trials[0].folds.tolist() == [*range(1, 11)] * 2
    assert evaluate("pairs", source.parent, "--mode", "raw")["CALFW", "raw"]["accuracy"] == 100


def test_an_insightface_pack_is_taken_as_aligned(evaluate, model, faces, tmp_path):
    photos = [read_photo(faces / f"{(row + side * (row % 2)) % 12}/{side}.jpg") for row in range(20) for side in (0, 1)]
    crops = [to_jpeg(align(photo, model.detect(photo)[0].landmarks), 90) for photo in photos]
    (tmp_path / "cfp_fp.bin").write_bytes(pickle.dumps((crops, [True, False] * 10)))
    row = evaluate("pairs", tmp_path / "cfp_fp.bin", "--mode", "raw")["cfp_fp", "raw"]
    assert (row["accuracy"], row["folds"]) == (100, 10)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("wrap", [bytes, lambda data: np.frombuffer(data, np.uint8).reshape(-1, 1).copy()])
@pytest.mark.parametrize("flags", [[True], np.array([True]), [np.True_]])
def test_every_kind_of_bin_reads_alike(tmp_path, protocol, wrap, flags):
    (tmp_path / "a.bin").write_bytes(pickle.dumps(([wrap(b"\xff\xd8one"), wrap(b"two")], flags), protocol))
    assert read_bin(tmp_path / "a.bin") == ([b"\xff\xd8one", b"two"], [True])


def test_a_bin_cannot_run_code(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content in ([Maker()], [np.array([Maker()], object)]):
        (tmp_path / "a.bin").write_bytes(pickle.dumps((content * 2, [True])))
        with pytest.raises(enface.ConfigError, match=r"a\.bin: "):
            read_bin(tmp_path / "a.bin")
    assert not (tmp_path / "ran").exists()


@given(
    st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 9999)), min_size=1, max_size=5),
    st.sampled_from([",", ", ", ";", "\t", " "]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from([[], ["a,b"], ["Fold six", "a,b"]]),
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path_factory, rows, separator, encoding, ending, above):
    path = tmp_path_factory.mktemp("lists") / "same.txt"
    path.write_bytes(ending.join(above + [f"{a}{separator}{b}" for a, b in rows]).encode(encoding))
    assert list(read_list(path, pairs.two_numbers, "two indices")) == rows


def test_a_bad_line_is_named_and_never_dropped(tmp_path):
    with pytest.raises(enface.ConfigError, match=r"same\.txt: line 2 is not two indices"):
        list(read_list(write(tmp_path / "same.txt", ["1,2", "3", "4,5"]), pairs.two_numbers, "two indices"))


def test_ijba_follows_boxes_templates_and_splits(evaluate, faces, tmp_path):
    root = tmp_path / "ijba"

    def row(template, person, photo):
        # The subject is the smaller face, so only the box tells who is meant. The disk's names differ from the list's.
        picture = Image.new("RGB", (450, 300))
        picture.paste(Image.open(faces / "11/0.jpg").resize((300, 300)))
        picture.paste(Image.open(faces / f"{person}/{photo}.jpg").resize((150, 150)), (300, 50))
        save(picture, root / (f"frames/{person}_0000{photo}.png" if photo else f"img/{person}.JPG"))
        listed = f"frame/{person}_0000{photo}.png,{person}" if photo else f"img/{person}.jpeg,{100 + person}"
        return f"{template},{person},{listed},0,,325.5,90,100,105.25,"

    for split in (1, 2):
        # Template ids are reused for other people in the second split.
        people = {1: [0, 1, 2], 2: [2, 3, 0]}[split]
        stills = [row(10 + n, person, 0) for n, person in enumerate(people)]
        videos = [row(20 + n, person, photo) for n, person in enumerate(people) for photo in (1, 2)]
        write(root / f"IJB-A_11_sets/split{split}/verify_metadata_{split}.csv", [IJBA_HEADER + "\r", *stills, *videos])
        comparisons = [f"{10 + a},{20 + b}" for a in range(3) for b in range(3)]
        write(root / f"IJB-A_11_sets/split{split}/verify_comparisons_{split}.csv", comparisons, "\r\n")
        write(root / f"IJB-A_1N_sets/split{split}/search_gallery_{split}.csv", [IJBA_HEADER + "\r", *stills[:2]])
        write(root / f"IJB-A_1N_sets/split{split}/search_probe_{split}.csv", [IJBA_HEADER + "\r", *videos])
    verified, searched = evaluate("ijba", root, "--mode", "raw").values()
    assert (verified["tar@far=0.001"], verified["pairs"], verified["splits"]) == (100, 18, 2)
    assert (searched["rank1"], searched["tpir@fpir=0.01"], searched["probes"]) == (100, 100, 6)


@pytest.mark.parametrize("name", ["ijbb", "ijbc"])
def test_ijb_b_and_c_use_the_given_landmarks(evaluate, model, place, tmp_path, name):
    meta, members, points = tmp_path / f"data/{name.upper()}/meta", [], []
    for number, (person, photo) in enumerate((person, photo) for person in range(3) for photo in range(3)):
        landmarks = model.detect(place(person, photo, f"data/{name.upper()}/loose_crop/{number}.jpg"))[0].landmarks
        members.append(f"{number}.jpg {(90 if photo else 10) + person} {number}")
        points.append(f"{number}.jpg {' '.join(map(str, landmarks.ravel()))} 0.9")
    write(meta / f"{name}_face_tid_mid.txt", members)
    write(meta / f"{name}_name_5pts_score.txt", points)
    write(
        meta / f"{name}_template_pair_label.txt",
        [f"{10 + a} {90 + b} {int(a == b)}" for a in range(3) for b in range(3)],
    )
    for part, rows in {
        "gallery_G1": ["11,1", "10,0"],
        "gallery_G2": ["12,2"],
        "probe_mixed": ["90,0", "92,2", "91,1", "91,1"],
    }.items():
        write(meta / f"{name}_1N_{part}.csv", ["TEMPLATE_ID,SUBJECT_ID", *rows])
    verified, searched = evaluate("ijbc", tmp_path / "data", "--mode", "raw").values()
    assert (verified["tar@far=1e-06"], verified["pairs"], searched["rank1"], searched["splits"]) == (100, 9, 100, 2)


@pytest.fixture
def pie(place, tmp_path):
    for person, (number, sessions) in enumerate({7: [1], 151: [1, 2], 201: [1], 250: [1, 4], 300: [2, 3]}.items()):
        for session in sessions:
            for recording in (1, 2):
                for photo, camera in enumerate(["05_1", "11_0", "08_1"]):
                    for light in (6, 7):
                        name = f"{number:03d}_{session:02d}_{recording:02d}_{camera.replace('_', '')}_{light:02d}"
                        place(
                            person,
                            photo,
                            f"pie/session{session:02d}/multiview/{number:03d}/{recording:02d}/{camera}/{name}_crop.png",
                        )
    return tmp_path / "pie"


def test_multipie_settings_take_the_right_photos(evaluate, pie, tmp_path):
    first = evaluate("multipie", pie, "--mode", "raw", "--gallery-light", 6)["Setting-1", "raw"]
    assert (first["rank1"], first["gallery"], first["gallery_light"]) == (100, 3, 6)
    assert (first["by"]["yaw"], list(first["by"]["light"])) == ({"90": {"percent": 100, "count": 6}}, ["06", "07"])
    assert "published: FNM + Light CNN" in (tmp_path / "report/multipie.html").read_text()
    # Neutral recordings: one of 201, three of 250 (session 4 has two), and two of 300.
    second = multipie.read_multipie(pie, "2")
    assert len(second.trials[0].probe_people) == 2 * (1 + 3 + 2)
    assert [sample.source.name[:16] for sample in second.samples[:3]] == [
        "300_02_01_051_07",
        "250_01_01_051_07",
        "201_01_01_051_07",
    ]
    by_image = multipie.read_multipie(pie, "lfhn")
    assert len(by_image.samples) == 5 * 6
    assert not set(by_image.trials[0].gallery.rows) & set(by_image.trials[0].probes.rows)


def test_lfhn_s_split_holds_out_the_paper_s_share():
    shots = [
        multipie.Shot(person, 1, 1, camera, light, None)
        for person in range(337)
        for camera in ("051", "110")
        for light in range(20)
    ]
    assert np.mean([shot.held_out for shot in shots]) == pytest.approx(11_100 / 101_100, abs=0.01)


def test_multipie_splits_into_fnm_s_sets_without_test_people(run, pie, tmp_path):
    assert run("evaluate", "multipie", pie, "--split", tmp_path / "sets").code == 0
    expected = [
        f"{kind}/007_01_01_{camera}_0{light}_crop.png"
        for kind, camera in (("normal", "051"), ("wild", "110"))
        for light in (6, 7)
    ]
    assert names_in(tmp_path / "sets") == expected


def test_a_folder_with_labels_and_roles(evaluate, place, tmp_path):
    for person in range(3):
        for photo in range(3):
            place(person, photo, f"people/{person}/{photo}.jpg")
    place(0, 0, "people/1/2.jpg")  # Mislabelled.
    assert evaluate("folder", tmp_path / "people", "--mode", "raw")["1:N", "raw"]["probes"] == 6
    lines = [
        f"people\\{person}\\{photo}.JPG;{'Probe' if photo else 'gallery'};<b>${photo}^$"
        for person in range(3)
        for photo in range(3)
    ]
    labels = write(tmp_path / "labels.csv", ["Path;Role;Light", *lines])
    row = evaluate("folder", tmp_path / "people", "--labels", labels, "--mode", "raw")["1:N", "raw"]
    assert [cell["percent"] for cell in row["by"]["light"].values()] == [100, 66.67]
    assert "<b>" not in (tmp_path / "report/folder.html").read_text()
    assert "matches 3 photos" in evaluate(
        "folder", tmp_path / "people", "--labels", write(labels, ["file,x", "0.jpg,1"]), code=2
    )
