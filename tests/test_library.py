import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import ASTRONAUT, CAMERA, EXAMPLES, HOPPER, varied
from PIL import Image

import enface
from enface.geometry import align
from enface.models.exposure import brightened
from enface.models.pack import BUNDLED


def test_every_kind_of_input_gives_one_answer(model):
    image = Image.open(HOPPER)
    embeddings = model.embed([HOPPER, str(HOPPER), HOPPER.read_bytes(), image, np.asarray(image)])
    assert embeddings.shape == (5, 512)
    assert np.allclose(embeddings, model.embed(HOPPER), atol=1e-5)
    assert np.allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-5)


def test_collections_of_any_kind_and_length(model):
    assert model.embed([]).shape == (0, 512)
    assert model.normalize([]).shape == (0, 224, 224, 3)
    assert np.allclose(model.embed(EXAMPLES), model.embed(iter([ASTRONAUT, CAMERA, HOPPER])), atol=1e-5)


@pytest.mark.parametrize("photo", [ASTRONAUT, CAMERA, HOPPER])
def test_a_portrait_is_frontal_and_has_the_stated_landmarks(model, photo):
    portrait = model.normalize(photo)
    assert (portrait.shape, portrait.dtype) == ((224, 224, 3), np.uint8)
    (face,) = model.detect(portrait)
    assert abs(face.yaw) < 10
    assert np.abs(face.landmarks - model.decoder.spec.landmarks).max() < 9


def test_portraits_stay_with_their_people(model):
    photos = [ASTRONAUT, CAMERA, HOPPER]
    scores = model.embed(model.normalize(photos)) @ model.embed(photos).T
    assert scores.diagonal().min() > 0.5
    assert scores[~np.eye(3, dtype=bool)].max() < 0.3


@pytest.mark.parametrize("face_width", [20, 32, 60, 150, 400])
def test_faces_are_found_at_every_size(model, heads, face_width):
    box = model.detect(heads["eileen"])[0].box
    scale = face_width / (box[2] - box[0])
    canvas = Image.new("RGB", (1300, 1100), (90, 110, 100))
    canvas.paste(heads["eileen"].resize((round(256 * scale),) * 2), (150, 60))
    (face,) = model.detect(canvas)
    assert np.allclose(face.box, box * scale + [150, 60, 150, 60], atol=0.2 * face_width)


def test_a_face_may_overflow_the_frame(model):
    whole = model.detect(HOPPER)[0]
    left, top = whole.landmarks.min(axis=0) - 32
    (face,) = model.detect(Image.open(HOPPER).crop((left, top, *(whole.landmarks.max(axis=0) + 28))))
    assert np.allclose(face.landmarks + np.array([left, top]), whole.landmarks, atol=12)


@pytest.mark.parametrize("shape", [(1, 1), (3, 4000), (4000, 3), (200, 300)])
def test_no_face_is_an_empty_list_and_never_a_picture(model, shape):
    picture = np.full((*shape, 3), 128, np.uint8)
    assert model.detect(picture) == []
    for method in (model.normalize, model.embed, lambda photo: model.verify(photo, photo)):
        with pytest.raises(enface.NoFaceError, match="no face"):
            method(picture)


def test_the_main_face_is_the_most_prominent(model, heads):
    canvas = Image.new("RGB", (600, 300))
    canvas.paste(heads["eileen"].resize((128, 128)), (0, 0))
    canvas.paste(heads["grace"], (250, 20))
    assert model.verify(canvas, HOPPER)
    assert model.embed(canvas, face=2) @ model.embed(ASTRONAUT) > 0.7
    with pytest.raises(enface.NoFaceError, match="number 3"):
        model.embed(canvas, face=3)


def test_aligned_crops_skip_detection(model):
    crop = align(np.asarray(Image.open(HOPPER)), model.detect(HOPPER)[0].landmarks)
    assert model.embed(crop, aligned=True) @ model.embed(HOPPER) > 0.99


@pytest.mark.parametrize("mode", ["raw", "normalized", "fused"])
def test_verify_in_every_mode(heads, blank, mode):
    model = enface.load(mode=mode)
    assert model.verify(HOPPER, [blank, varied(heads["grace"], 1), varied(heads["grace"], 2)])
    verdict = model.verify(HOPPER, ASTRONAUT)
    assert not verdict
    assert verdict.score < verdict.threshold < model.verify(HOPPER, ASTRONAUT, far=1e-6).threshold


def test_a_fused_score_is_the_mean_of_the_other_two():
    raw, normalized, fused = (
        enface.load(mode=mode).verify(HOPPER, CAMERA).score for mode in ("raw", "normalized", "fused")
    )
    assert fused == pytest.approx((raw + normalized) / 2, abs=1e-5)


def test_pooling_makes_one_portrait_of_the_person(model, heads):
    portrait = model.normalize([varied(heads["eileen"], seed) for seed in range(3)], pool=True)
    assert portrait.shape == (224, 224, 3)
    assert model.verify(portrait, ASTRONAUT)


def test_a_value_that_was_not_computed_is_an_error(model):
    (scan,) = model.scan(HOPPER, "embed")
    with pytest.raises(AttributeError, match="portrait"):
        _ = scan.main.portrait


def test_a_damaged_or_newer_pack_is_refused(tmp_path):
    pack = shutil.copytree(BUNDLED, tmp_path / "pack")
    for file in pack.glob("encoder*"):
        file.write_bytes(b"version https://git-lfs")
    with pytest.raises(enface.PackError, match=r"encoder.*SHA-256"):
        enface.load(pack).embed(HOPPER)
    (pack / "pack.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(enface.PackError, match="needs a newer enface"):
        enface.load(pack)


@pytest.mark.parametrize(
    ("key", "value"), [("min_score", 1.5), ("min_score", float("nan")), ("file", "../a.onnx"), ("min_scor", 0.5)]
)
def test_a_bad_value_in_a_manifest_is_named(tmp_path, key, value):
    manifest = json.loads((BUNDLED / "pack.json").read_text())
    manifest["detector"][key] = value
    (tmp_path / "pack.json").write_text(json.dumps(manifest))
    with pytest.raises(enface.PackError, match=f"pack.json: .*{key}"):
        enface.load(tmp_path)


def test_the_bundled_pack_fits_its_size_limits(model):
    sizes = {file: (BUNDLED / file).stat().st_size for file in model.pack.manifest.files}
    assert set(sizes) == {path.name for path in BUNDLED.glob("*.onnx")}
    assert sum(sizes.values()) <= 32e6
    assert sizes[model.pack.manifest.decoder.file] + sizes[model.pack.manifest.appearance.file] <= 20e6


def test_photos_that_share_a_batch_get_the_faces_that_they_get_alone(model, faces, blank):
    photos = [*sorted(faces.glob("*/*.jpg"))[:5], blank, HOPPER, ASTRONAUT]
    for photo, scan in zip(photos, model.scan_batch(photos, "detect", None, False), strict=True):
        shared, alone = [one.face.landmarks for one in scan.sightings], [one.landmarks for one in model.detect(photo)]
        np.testing.assert_allclose(shared, alone, atol=0.01)


def test_only_dark_crops_are_brightened_and_they_keep_their_identity(model):
    crop = align(np.asarray(Image.open(HOPPER)), model.detect(HOPPER)[0].landmarks)
    crops = np.stack([crop, crop // 8, 0 * crop])
    fair, dark, black = brightened(crops)
    assert np.array_equal(fair, crop) and not black.any() and dark.mean() > 4 * crops[1].mean()
    assert model.embed(crops[1], aligned=True) @ model.embed(crop, aligned=True) > 0.95


def test_inference_imports_no_torch():
    script = f"import sys, enface.cli; enface.load().normalize({str(HOPPER)!r}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
