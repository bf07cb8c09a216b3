"""Every trainer, end to end, for a moment, on faces that the bundled decoder makes up."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import HOPPER, save

import enface
from enface.media.photos import read_photo
from enface.models.pack import BUNDLED

torch = pytest.importorskip("torch")

from enface.training.config import resolve_config  # noqa: E402
from enface.training.fnm.bases import FaceBases  # noqa: E402
from enface.training.fnm.config import CriticConfig, FirstStageConfig, FnmConfig  # noqa: E402
from enface.training.fnm.critics import Critics  # noqa: E402
from enface.training.fnm.grain import finest_detail  # noqa: E402
from enface.training.fnm.losses import wasserstein  # noqa: E402
from enface.training.optimizer import Soap, descend  # noqa: E402

SMALL_BASES = "first_stage={batch=2, head_components=4, face_components=4, shape_components=4}"


def checkpoint(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["fnm", "encoder", "lfhn"])
def test_a_run_begun_on_a_gpu_resumes_on_the_cpu(run, faces, tmp_path, kind):
    inputs = {
        "fnm": ["--normal", faces, "--wild", faces, "--set", SMALL_BASES],
        "encoder": ["--people", faces, "--set", "batch=4"],
        "lfhn": [faces],
    }
    command = ["train", kind, *inputs[kind], "-o", tmp_path]
    assert run(*command, "--device", "cuda", "--minutes", 0.1).code == 0
    first = checkpoint(tmp_path)
    assert any(value.is_cuda for part in first["state"].values() if isinstance(part, dict) for value in part.values())
    assert f"Resuming at step {first['steps']}" in run(*command, "--minutes", first["seconds"] / 60 + 0.01).err
    assert checkpoint(tmp_path)["steps"] > first["steps"]


def test_a_missing_gpu_is_an_error(run, faces, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    outcome = run("train", "encoder", "--people", faces, "-o", tmp_path / "run", "--device", "cuda")
    assert (outcome.code, "finds no GPU" in outcome.err, (tmp_path / "run").exists()) == (2, True, False)


def test_fnm_trains_resumes_and_exports_a_pack(run, faces, tmp_path):
    command = (
        "train",
        "fnm",
        "--normal",
        faces / "0",
        "--normal",
        faces / "1",
        "--wild",
        faces,
        "-o",
        tmp_path,
        "--set",
        SMALL_BASES,
    )
    assert run(*command, "--minutes", 0.03).code == 0
    first = checkpoint(tmp_path)
    assert run(*command, "--minutes", first["seconds"] / 60 + 0.01).code == 0
    second = checkpoint(tmp_path)
    assert second["steps"] > first["steps"]
    assert second["state"]["generator"]["decoder.refiner.to_rgb.weight"].any()
    assert json.loads((tmp_path / "config.json").read_text())["seed"] == 0
    assert len(list(tmp_path.glob("samples/*.jpg"))) == 2
    assert list(tmp_path.glob("curves/events*"))
    model = enface.load(tmp_path)
    assert len(model.detect(model.normalize(faces / "0/0.jpg"))) == 1
    assert set(model.pack.manifest.thresholds) <= {"raw", "dlib/raw"}  # The others were fitted to other portraits.
    assert "other settings (seed)" in run(*command, "--seed", 5).err


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("file", ["expert.pt", "expert.pt2"])
def test_the_paper_preset_takes_a_saved_expert_and_the_ablations(run, faces, tmp_path, file):
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 16, 8, 8), torch.nn.BatchNorm2d(16), torch.nn.Tanh()).eval()
    example = (torch.zeros(2, 3, 56, 56),)
    torch.jit._trace.trace(layers, example).save(tmp_path / "expert.pt")
    program = torch.export.export(layers, example, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, tmp_path / "expert.pt2")
    settings = ["expert.size=56", "expert.pixels={}", "batch=2", "normal_batch=2", "critic.head_start=0"]
    outcome = run(
        *(
            "train",
            "fnm",
            "--normal",
            faces / "0",
            "--wild",
            faces / "1",
            "-o",
            tmp_path / "run",
            "--minutes",
            0.001,
        ),
        *("--preset", "paper", "--expert", tmp_path / file, "--no-pixel-loss", "--no-attention"),
        *(f"--set={setting}" for setting in settings),
    )
    assert outcome.code == 0
    assert "identity" in outcome.err
    assert "pixel" not in outcome.err
    assert {name.split(".")[1] for name in checkpoint(tmp_path / "run")["state"]["critics"]} == {"whole"}
    model = enface.load(tmp_path / "run")
    assert (model.normalize(HOPPER).shape, model.embed(HOPPER).shape) == ((224, 224, 3), (16,))


def test_the_encoder_keeps_its_teacher_s_space_and_decoder(run, model, faces, tmp_path):
    assert run("train", "encoder", "--people", faces, "-o", tmp_path, "--minutes", 0.05, "--set", "batch=4").code == 0
    manifest, bundled = enface.load(tmp_path).pack.manifest, model.pack.manifest
    assert (manifest.encoder.space, manifest.decoder, manifest.thresholds) == (
        bundled.encoder.space,
        bundled.decoder,
        {},
    )
    assert manifest.encoder.sha256 != bundled.encoder.sha256


def test_ctrl_c_saves_the_detector_and_the_same_command_finishes(run, faces, tmp_path):
    save(np.random.default_rng(0).integers(0, 255, (90, 120, 3), np.uint8), tmp_path / "scenes/noise.png")
    command = ["train", "detector", "--faces", faces, "--scenes", tmp_path / "scenes", "-o", tmp_path / "run"]
    with subprocess.Popen([sys.executable, "-m", "enface", *command]) as process:
        while not list(tmp_path.glob("run/curves/*")) and process.poll() is None:
            time.sleep(0.1)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
    stopped = checkpoint(tmp_path / "run")
    assert (process.returncode, stopped["steps"] > 0) == (130, True)
    assert f"Resuming at step {stopped['steps']}" in run(*command, "--minutes", stopped["seconds"] / 60 + 0.02).err
    assert checkpoint(tmp_path / "run")["state"]["optimizer"]["state"]
    manifest = enface.load(tmp_path / "run").pack.manifest
    assert manifest.detector.sha256 != enface.load().detector.spec.sha256
    assert manifest.scout is None


def test_a_new_scout_does_the_searching_and_leaves_the_other_models_alone(run, model, faces, tmp_path):
    save(np.random.default_rng(0).integers(0, 255, (90, 120, 3), np.uint8), tmp_path / "scenes/noise.png")
    inputs = "--faces", faces, "--scenes", tmp_path / "scenes", "--set", "batch=2", "--set", "min_score=0.99"
    assert run("train", "detector", "--scout", *inputs, "-o", tmp_path / "run", "--minutes", 0.01).code == 0
    trained = enface.load(tmp_path / "run")
    assert trained.pack.manifest.as_dict() | {"scout": None} == model.pack.manifest.as_dict() | {"scout": None}
    frame = read_photo(faces / "0/0.jpg")
    assert model.locate(frame, effort="frame") and not trained.locate(frame, effort="frame")
    assert trained.locate(frame)  # The finest view is still the detector's.


def test_an_adapter_draws_from_the_other_recogniser(run, model, faces, tmp_path):
    theirs = tmp_path / "theirs.onnx"
    theirs.write_bytes((BUNDLED / model.pack.manifest.encoder.file).read_bytes())
    theirs.with_suffix(".json").write_text('{"size": 112, "channels": "BGR", "mean": 127.5, "std": 127.5}')
    assert (
        run(
            "train",
            "adapter",
            "--recognizer",
            theirs,
            "--photos",
            faces,
            "-o",
            tmp_path / "run",
            "--minutes",
            0.02,
        ).code
        == 0
    )
    adapted, photo = enface.load(tmp_path / "run", recognizer=theirs), faces / "3/0.jpg"
    assert model.verify(adapted.normalize(photo), photo)
    assert (
        "name that with --recognizer" in run("normalize", photo, "-o", tmp_path / "out", "--pack", tmp_path / "run").err
    )


def test_calibrate_reports_groups_and_writes_a_pack_that_uses_the_fit(run, faces, tmp_path):
    (tmp_path / "groups.csv").write_text("Person;Site\n" + "".join(f"{n};{'AB'[n % 2]}\n" for n in range(12)))
    rows = run(
        "calibrate",
        faces,
        "--groups",
        tmp_path / "groups.csv",
        "--far",
        0.05,
        "-o",
        tmp_path / "pack",
        "--json",
    ).rows
    assert [(row["group"], row["impostor_pairs"]) for row in rows] == [
        ("all", 594),
        ("site=a", 135),
        ("site=b", 135),
    ]
    assert rows[0]["false_match_rate"] == pytest.approx(0.05, abs=0.03)
    verdict = enface.load(tmp_path / "pack").verify(faces / "0", faces / "1", far=0.05)
    assert verdict.threshold == pytest.approx(rows[0]["thresholds"]["frontal"])


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        (["--set", "bacth=3"], "bacth"),
        (["--set", "batch"], "expected TOML"),
        (["--minutes", 0], "minutes"),
        (["--preset", "gpu"], "preset"),
        (["--expert", "no_such_network"], "no_such_network"),
        (["--config", "gone.toml"], "gone.toml"),
        (["--wild", "empty"], "empty: no photos"),
    ],
)
def test_a_bad_config_fails_before_anything_is_written(run, faces, tmp_path, monkeypatch, extra, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    outcome = run("train", "fnm", "--normal", faces, "--wild", faces, "-o", "run", *extra)
    assert (outcome.code, cause in outcome.err, (tmp_path / "run").exists()) == (2, True, False)


def test_later_sources_of_settings_win(tmp_path):
    (tmp_path / "c.toml").write_text('preset = "paper"\nnormal = ["a"]\nwild = ["b"]\nseed = 1\nbatch = 4\n')
    config = resolve_config(FnmConfig, tmp_path / "c.toml", {"seed": 2, "batch": None}, ["critic.width=8"])
    assert (config.seed, config.batch, config.critic.width, config.critic.layer_norm) == (2, 4, 8, True)


def test_the_penalty_brings_the_critics_to_their_slope():
    torch.manual_seed(0)
    critics = Critics(CriticConfig(width=2), attention=True)
    real, fake = torch.rand(2, 2, 3, 224, 224)
    assert critics(real).shape == (2, 5)
    optimizer, before = torch.optim.Adam(critics.parameters()), critics.gradient_penalty(real, fake)
    for _ in range(25):
        descend(optimizer, critics.gradient_penalty(real, fake), 4e-3)
    assert critics.gradient_penalty(real, fake) < before / 5


def test_no_flow_reaches_above_the_texture():
    bases = FaceBases(FirstStageConfig(shape_components=1))
    bases.flows.fill_(-25)
    sources = torch.arange(1.5, 224, 4)[:, None] + bases.flow(torch.ones(1, bases.count))[0, 1]
    assert sources.min() >= 0
    assert sources[28, 0] == 113.5 - 25  # The face itself moves in full.


def test_a_chequerboard_is_speckle_and_shading_is_not():
    rows = torch.arange(224.0).expand(1, 3, 224, 224)
    assert finest_detail((rows + rows.mT) % 2 * 2 - 1) == pytest.approx(0.5, abs=0.01)
    assert finest_detail(rows / 112 - 1) < 0.01


def test_the_two_kinds_of_fake_count_half_each():
    assert wasserstein(torch.full((4, 5), 1.0), torch.full((6, 5), 2.0), torch.full((2, 5), 6.0)) == 3


def test_soap_solves_a_badly_conditioned_regression():
    torch.manual_seed(0)
    inputs = torch.randn(512, 16) * torch.logspace(-2, 0, 16) @ torch.linalg.qr(torch.randn(16, 16))[0]
    truth, weight = torch.randn(16, 4), torch.zeros(16, 4, requires_grad=True)
    optimizer = Soap([weight])
    for step in range(400):
        descend(optimizer, (inputs @ (weight - truth)).square().mean(), 0.1 * (1 - step / 400))
    assert (weight - truth).abs().max() < 0.05
