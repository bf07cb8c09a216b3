import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ASTRONAUT, CAMERA, HOPPER, varied

import enface
from enface.models import recognizers
from enface.models.pack import BUNDLED

SIGNED = {"size": 112, "channels": "RGB", "mean": 127.5, "std": 127.5}


def with_spec(path, **changes):
    path.with_suffix(".json").write_text(json.dumps(SIGNED | changes))
    return path


@pytest.fixture
def encoder_file(model, tmp_path):
    return shutil.copy(BUNDLED / model.pack.manifest.encoder.integers.file, tmp_path / "theirs.onnx")


def test_an_onnx_file_with_a_spec_is_run_as_it_says(model, encoder_file):
    assert np.allclose(enface.load(recognizer=with_spec(encoder_file)).embed(HOPPER), model.embed(HOPPER), atol=1e-5)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_channel_order_scaling_size_and_a_fixed_batch_are_honoured(tmp_path):
    torch = pytest.importorskip("torch")
    path, average = (
        tmp_path / "means.onnx",
        torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()),
    )
    torch.onnx.export(average, (torch.zeros(1, 3, 64, 64),), path, dynamo=False)
    recognizer = recognizers.load_recognizer(with_spec(path, size=64, channels="bgr", mean=[1, 2, 3], std=10))
    assert np.allclose(recognizer(np.full((3, 64, 64, 3), [103, 52, 21], np.uint8)), [[2, 5, 10]] * 3)
    with pytest.raises(enface.PackError, match=r"means\.onnx: takes"):
        enface.load(recognizer=with_spec(path)).embed(HOPPER)


def test_nothing_is_guessed_without_a_spec(encoder_file):
    with pytest.raises(enface.PackError, match=r"theirs\.json: .*should state"):
        enface.load(recognizer=encoder_file)
    encoder_file.with_suffix(".json").write_text('{"size": 112, "mean": 0, "std": 1}')
    with pytest.raises(enface.PackError, match="channels"):
        enface.load(recognizer=encoder_file)


def test_another_model_s_thresholds_are_never_borrowed(run, encoder_file):
    outcome = run("verify", HOPPER, HOPPER, "--recognizer", with_spec(encoder_file))
    assert (outcome.code, "enface calibrate" in outcome.err) == (2, True)
    assert run("verify", HOPPER, HOPPER, "--recognizer", encoder_file, "--mode", "fused", "--threshold", 0.5).code == 0


def test_a_wrong_name_gets_the_right_ones():
    with pytest.raises(enface.PackError, match="sface, buffalo_l"):
        enface.load(recognizer="bufalo")


def test_a_function_sees_portraits_in_normalized_mode(model):
    seen = enface.load(recognizer=model.encoder.function, mode="normalized").embed(HOPPER)
    assert np.allclose(seen, enface.load(mode="normalized").embed(HOPPER), atol=1e-5)


def test_a_known_name_is_fetched_with_its_licence_shown_and_its_hash_checked(run, monkeypatch, encoder_file):
    asked = []
    monkeypatch.setattr(
        pytest.importorskip("huggingface_hub"),
        "hf_hub_download",
        lambda *where: asked.append(where) or encoder_file,
    )
    outcome = run("verify", HOPPER, ASTRONAUT, "--recognizer", "Buffalo_S", "--threshold", 0.5)
    assert (outcome.code, asked) == (1, [("immich-app/buffalo_s", "recognition/model.onnx")])
    assert "non-commercial" in outcome.err
    assert "SHA-256" in run("verify", HOPPER, ASTRONAUT, "--recognizer", "sface").err


@pytest.mark.parametrize("mode", ["raw", "normalized", "fused"])
def test_dlib_comes_with_thresholds(heads, mode):
    pytest.importorskip("dlib")
    model = enface.load(recognizer="dlib", mode=mode)
    assert model.verify(HOPPER, varied(heads["grace"], 0))
    assert not model.verify(HOPPER, CAMERA)


def test_a_real_download_reaches_the_runtime(monkeypatch):
    """No face model is small and open enough to fetch in a test, so this text model gets as far as its inputs."""
    if not os.environ.get("CI"):
        pytest.skip("downloads 23 MB; set CI=1 to run it")
    text_model = replace(
        recognizers.HUB_MODELS["auraface"], repository="Xenova/all-MiniLM-L6-v2", file="onnx/model_quantized.onnx"
    )
    monkeypatch.setitem(recognizers.HUB_MODELS, "auraface", text_model)
    with pytest.raises(enface.PackError, match=r"model_quantized\.onnx: takes tensor\(int64\)"):
        enface.load(recognizer="auraface").embed(HOPPER)
