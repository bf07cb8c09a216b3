"""The bundled pack on test people, and the evaluator on the published models. These need ../shared."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import HOPPER, ROOT

import enface
from enface.evaluation.protocols.pairs import read_cfp
from enface.evaluation.runner import evaluate
from enface.media.folders import find_photos
from enface.models.pack import write_pack


def test_cfp_accuracy(shared, model, tmp_path):
    profiles, fronts = evaluate(read_cfp(shared / "data/test/cfp"), model, tmp_path).rows
    assert profiles["accuracy"] >= 93
    assert fronts["accuracy"] >= 98.5


def test_london_profiles_are_identified(shared, model):
    people = sorted((shared / "data/test/london").iterdir())
    gallery = model.embed([person / "neutral_front.jpg" for person in people])
    probes = model.embed([photo for person in people for photo in person.glob("*_profile.jpg")])
    assert np.mean((probes @ gallery.T).argmax(axis=1) == np.repeat(range(len(people)), 4)) >= 0.94


def test_the_detector_finds_profiles_and_leaves_scenes_alone(shared, model):
    profiles = sorted(shared.glob("data/test/cfp/Data/Images/*/profile/*.jpg"))
    assert np.mean([bool(scan.sightings) for scan in model.scan(profiles, "detect")]) >= 0.995
    assert np.mean([bool(faces) for faces in model.detect(shared / "data/test/scenes")]) <= 0.02


def test_tight_crops_in_poor_light_are_found_as_well_with_the_scout_as_without(shared, model, tmp_path):
    write_pack(tmp_path, model.pack.parts("detector", "encoder"))
    photos = find_photos([shared / "data/test/yaleb"])[::12]
    scouted, plain = (
        {scan.name for scan in one.scan([photo.path for photo in photos], "detect") if scan.sightings}
        for one in (model, enface.load(tmp_path))
    )
    assert len(plain) > 0.8 * len(photos) and plain <= scouted


def test_portraits_help_dlib(shared):
    pytest.importorskip("dlib")
    script = [sys.executable, ROOT / "benchmarks/dlib_on_cfp.py", shared / "data/test/cfp"]
    raw, normalized, fused = (float(line.split()[-1]) for line in subprocess.check_output(script).splitlines())
    assert normalized >= 86
    assert 100 - fused <= 0.8 * (100 - max(raw, 89.8))


def test_the_published_models_import_and_score_as_published(shared, run, tmp_path):
    pytest.importorskip("torch")
    models = shared / "models/yunet_n_dynamic.onnx", shared / "models/edgeface_xs_q.pt"
    assert run("pack", "import", *models, "-o", tmp_path / "pack").code == 0
    imported = enface.load(tmp_path / "pack")
    assert imported.verify(imported.normalize(HOPPER), HOPPER)
    profiles, _ = evaluate(read_cfp(shared / "data/test/cfp"), imported, tmp_path).rows
    # These models score 94.9 from one pass of the detector; the second look adds up to two points.
    assert 94.9 - 0.8 <= profiles["accuracy"] <= 94.9 + 2.5
