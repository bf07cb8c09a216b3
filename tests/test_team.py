"""Every trainer under `accelerate launch`, in two CPU processes."""

import json
import socket
import subprocess
import sys

import pytest

pytest.importorskip("accelerate")

import enface

# One launch runs them all, since starting torch twice takes longer than they do.
SCRIPT = """
import json, sys
from enface.cli import main
from enface.training import run, team
from enface.training.expert import fingerprint
from torch import nn

def train_and_tell(trainer, clock, folder, config):
    train(trainer, clock, folder, config)
    networks = [part for part in trainer.stateful.values() if isinstance(part, nn.Module)]
    weights = nn.ParameterList(weight for network in networks for weight in network.parameters())
    (folder / f"{team.rank()}.json").write_text(json.dumps([clock.steps, fingerprint(weights), draws[-1]]))

def noting_draws(seed):
    draws.append(seed)
    return seed_torch(seed)

draws, train, run._train = [], run._train, train_and_tell
seed_torch, run.torch.manual_seed = run.torch.manual_seed, noting_draws
for arguments in json.loads(sys.argv[1]):
    try:
        main(arguments)
    except SystemExit as stop:
        assert stop.code == 0
"""


def test_two_processes_see_different_batches_and_end_with_the_same_weights(faces, blank, tmp_path):
    small_bases = "first_stage={batch=2, head_components=4, face_components=4, shape_components=4}"
    (scenes := tmp_path / "scenes").mkdir()
    blank.rename(scenes / blank.name)
    trainers = {
        "fnm": ["--normal", faces / "0", "--normal", faces / "1", "--wild", faces, "--set", small_bases],
        "encoder": ["--people", faces, "--set", "batch=4"],
        "detector": ["--faces", faces, "--scenes", scenes, "--set", "batch=2"],
        "detector --scout": ["--faces", faces, "--scenes", scenes, "--set", "batch=2"],
        "adapter": ["--photos", faces, "--recognizer", tmp_path / "foreign.onnx"],
        "lfhn": [faces, "--set", "dense_width=4", "--set", "merge_width=16"],
    }
    pack = enface.load().pack
    (tmp_path / "foreign.onnx").write_bytes(pack.read(pack.manifest.encoder))
    (tmp_path / "foreign.json").write_text('{"size": 112, "channels": "BGR", "mean": 127.5, "std": 127.5}')
    commands = [
        ["train", *kind.split(), *inputs, "-o", tmp_path / kind, "--minutes", "0.04"]
        for kind, inputs in trainers.items()
    ]
    (tmp_path / "all.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2", "--main_process_port", port]
    done = subprocess.run(
        [sys.executable, *launch, tmp_path / "all.py", json.dumps(commands, default=str)],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [str(tmp_path / kind / "pack") for kind in trainers]
    for kind in trainers:
        leader, other = (json.loads((tmp_path / kind / f"{rank}.json").read_text()) for rank in (0, 1))
        assert leader[:2] == other[:2] and leader[2] != other[2], kind
