"""Workers, clusters, resuming and devices."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from conftest import ASTRONAUT, names_in

import enface
from enface import journal
from enface.cli import batch
from enface.media.photos import Upload


@pytest.fixture
def photos(faces, both, blank, tmp_path, monkeypatch):
    """A relative folder of faces, with a pair, a blank and a broken file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for number, source in enumerate([*sorted(faces.rglob("*.jpg"))[:12], both, blank]):
        (tmp_path / f"in/{number:02d}{source.suffix}").write_bytes(source.read_bytes())
    (tmp_path / "in/03-broken.jpg").write_bytes(b"not a photo")
    return tmp_path / "in"


@pytest.fixture
def stop_after(monkeypatch):
    """Makes the next command stop as at Ctrl-C, once it has finished some inputs."""
    monkeypatch.setattr(journal, "_SAVE_SECONDS", 0)
    plain = batch.with_progress

    def arm(count):
        def stopping(items, _):
            monkeypatch.setattr(batch, "with_progress", plain)
            yield from items[:count]
            raise KeyboardInterrupt

        monkeypatch.setattr(batch, "with_progress", stopping)

    return arm


def same_archives(first, second):
    first, second = np.load(first), np.load(second)
    return first["paths"].tolist() == second["paths"].tolist() and np.allclose(
        first["embeddings"], second["embeddings"], atol=1e-5
    )


def test_workers_give_the_same_output_and_the_same_complaints(run, photos):
    alone = run("embed", "in", "-o", "alone.npz", "--json")
    assert run("embed", "in", "-o", "shared.npz", "--json", "--workers", 2) == alone
    assert same_archives("alone.npz", "shared.npz")
    assert "in/03-broken.jpg: not a picture" in alone.err


def test_any_executor_serves_the_library(model, photos):
    sources = [ASTRONAUT, Upload(ASTRONAUT.read_bytes(), "upload"), *sorted(photos.glob("0[0-2].jpg"))]
    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(enface.load(executor=pool).normalize(sources[0]), model.normalize(sources[0]))
        assert np.allclose(enface.load(executor=pool).embed(sources), model.embed(sources), atol=1e-5)
        with pytest.raises(enface.ConfigError, match="cannot be sent"):
            enface.load(executor=pool, recognizer=lambda crops: crops).embed(sources)


def test_a_cluster_finishes_the_job_when_a_worker_is_killed(run, faces, tmp_path):
    distributed = pytest.importorskip("distributed")
    for copy in range(12):
        (tmp_path / f"in/{copy}").parent.mkdir(exist_ok=True)
        (tmp_path / f"in/{copy}").symlink_to(faces)
    run("embed", tmp_path / "in", "-o", tmp_path / "alone.npz")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        command = ["embed", tmp_path / "in", "-o", tmp_path / "shared.npz", "--scheduler", cluster.scheduler_address]
        with subprocess.Popen([sys.executable, "-m", "enface", *command, "--json"], stdout=subprocess.PIPE) as job:
            job.stdout.readline()
            busy = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
            assert busy.processing
            next(one for one in cluster.workers.values() if one.pid == busy.pid).process.process._process.kill()
            job.stdout.read()
        assert (job.returncode, busy.address in cluster.scheduler.workers) == (0, False)
    assert same_archives(tmp_path / "alone.npz", tmp_path / "shared.npz")


def test_a_scheduler_that_is_not_there_is_named(run, photos):
    pytest.importorskip("distributed")
    outcome = run("detect", "in", "--scheduler", "nonsense://here")
    assert (outcome.code, "--scheduler nonsense://here" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    "command",
    [
        ["embed", "in", "-o", "out/all.npz"],
        ["normalize", "in", "-o", "out", "--all-faces", "--sheet", "out/sheet.png"],
        ["cluster", "in", "-o", "out"],
        ["detect", "in", "--progress", "out/progress"],
    ],
    ids=lambda command: command[0],
)
def test_a_stopped_batch_resumes_to_the_same_result(run, photos, stop_after, monkeypatch, tmp_path, command):
    whole = run(*command, "--json")
    (tmp_path / "out").rename(tmp_path / "whole")
    stop_after(14)
    run(*command, "--json")
    (tmp_path / "out/01.png").unlink(missing_ok=True)
    (photos / "00.jpg").touch()
    opened, plain = [], enface.pipeline.open_picture
    monkeypatch.setattr(enface.pipeline, "open_picture", lambda photo: opened.append(photo.name) or plain(photo))
    resumed = run(*command, "--json")
    assert sorted(opened) == ["00.jpg", "03-broken.jpg", "13.png"]
    assert (resumed.code, resumed.out) == (whole.code, whole.out)
    assert names_in(tmp_path / "out") == names_in(tmp_path / "whole")
    if command[0] == "embed":
        assert same_archives("out/all.npz", "whole/all.npz")


def test_progress_made_with_other_settings_is_not_reused(run, photos, stop_after):
    stop_after(5)
    run("embed", "in", "-o", "all.npz")
    assert "resuming" not in run("embed", "in", "-o", "all.npz", "--mode", "fused").err
    assert np.load("all.npz")["embeddings"].shape == (13, 1024)


def test_another_file_is_never_taken_for_progress(run, photos, tmp_path):
    run("gallery", "add", "people.db", "Eileen", ASTRONAUT)
    for name in ("people.db", "in/00.jpg"):
        before = (tmp_path / name).read_bytes()
        outcome = run("detect", "in", "--progress", name)
        assert (outcome.code, name in outcome.err, (tmp_path / name).read_bytes()) == (2, True, before)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_killed_command_resumes_and_leaves_no_workers(run, faces, tmp_path):
    psutil = pytest.importorskip("psutil")
    (tmp_path / "in").mkdir()
    for copy in range(6):
        (tmp_path / f"in/{copy}").symlink_to(faces)
    command = ["normalize", tmp_path / "in", "-o", tmp_path / "out"]
    with subprocess.Popen([sys.executable, "-m", "enface", *command, "--workers", "1"], stdout=subprocess.PIPE) as job:
        for _ in range(3):
            job.stdout.readline()
        job.send_signal(signal.SIGSTOP)
        time.sleep(journal._SAVE_SECONDS)
        job.send_signal(signal.SIGCONT)
        for _ in range(70):
            job.stdout.readline()
        workers = psutil.Process(job.pid).children()
        job.kill()
    psutil.wait_procs(workers, timeout=10)
    assert workers and not [one for one in workers if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]
    assert "resuming" in run(*command).err
    assert len(list((tmp_path / "out").rglob("*.png"))) >= 6 * 36


def test_cuda_is_an_error_without_its_runtime(run, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    outcome = run("detect", ASTRONAUT, "--device", "cuda")
    assert (outcome.code, outcome.out, "pip install onnxruntime-gpu" in outcome.err) == (2, "", True)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_cuda_never_falls_back_to_the_cpu(run, monkeypatch):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("CUDA may really start here")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    outcome = run("detect", ASTRONAUT, "--device", "cuda")
    assert (outcome.code, outcome.out, "could not start CUDA" in outcome.err) == (2, "", True)


def test_a_gpu_gives_the_cpus_embeddings(model):
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    assert enface.load(device="cuda").embed(ASTRONAUT) @ model.embed(ASTRONAUT) > 0.97
