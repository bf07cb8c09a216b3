import shutil
import subprocess
import sys

import pytest
from conftest import HOPPER

import enface

torch = pytest.importorskip("torch")

from enface.training.lfhn.config import LfhnConfig  # noqa: E402
from enface.training.lfhn.network import Lfhn, Root  # noqa: E402
from enface.training.lfhn.root import alexnet_filters, oriented_filters  # noqa: E402

SMALL = [
    f"--set={setting}"
    for setting in ("streams=[[16]]", "merge_width=16", "dense_width=16", "batch=8", "learning_rate=3e-3")
]


def test_the_default_network_has_the_paper_s_shapes():
    network = Lfhn(LfhnConfig(people="."), oriented_filters(), people=337)
    shapes = [tuple(weight.shape) for weight in network.parameters() if weight.ndim > 1]
    pointwise = [(200, 96, 1, 1), (400, 200, 1, 1), (300, 96, 1, 1), (500, 700, 1, 1)]
    assert shapes == [(96, 3, 11, 11), *pointwise, (64, 364_500), (337, 64)]
    assert not network.root.convolution.weight.requires_grad
    assert network(torch.rand(2, 3, 227, 227)).shape == (2, 337)


def test_the_normalization_is_torch_s():
    responses = 300 * torch.rand(2, 96, 5, 5)
    expected = torch.nn.functional.local_response_norm(responses, 5, 1e-4, 0.75, 2)
    assert torch.allclose(Root(oriented_filters(), False).normalize(responses), expected, rtol=1e-4)


@pytest.mark.parametrize(("name", "count", "flipped"), [("features.0.weight", 64, False), ("conv1.weight", 96, True)])
def test_either_alexnet_gives_a_root(tmp_path, name, count, flipped):
    filters = torch.randn(count, 3, 11, 11)
    torch.save({name: filters, "classifier.1.weight": torch.zeros(4, 4)}, tmp_path / "alexnet.pth")
    loaded = alexnet_filters(tmp_path / "alexnet.pth")
    assert torch.cosine_similarity(loaded.flatten(), (filters.flip(1) if flipped else filters).flatten(), 0) > 0.999
    assert Lfhn(LfhnConfig(people=".", dense_width=2), loaded, 3)(torch.rand(2, 3, 227, 227)).shape == (2, 3)


def test_a_trained_run_names_its_people_without_torch(run, faces, tmp_path):
    for person in "012":
        shutil.copytree(faces / person, tmp_path / "people" / person, ignore=shutil.ignore_patterns("2.jpg"))
    command = ("train", "lfhn", tmp_path / "people", "-o", tmp_path / "run", "--minutes", 0.1, *SMALL)
    assert run(*command).code == 0
    rows = run("identify", *(faces / f"{person}/2.jpg" for person in "012"), "--model", tmp_path / "run", "--json").rows
    assert [row["faces"][0]["name"] for row in rows] == list("012")
    (stranger,) = enface.Classifier(tmp_path / "run").identify(HOPPER, top=3)
    assert stranger.name in "012"
    assert sum(candidate.score for candidate in stranger.candidates) == pytest.approx(1)
    (row,) = run("evaluate", "folder", faces, "--model", tmp_path / "run", "-o", tmp_path / "report", "--json").rows
    assert row["rank1"] == 25  # The nine people whom it never learnt are all mistakes.
    script = (
        "import sys, enface; enface.Classifier(sys.argv[1]).identify(sys.argv[2]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "run", HOPPER], check=True)
    (tmp_path / "people/0").rename(tmp_path / "people/9")
    assert "people have changed" in run(*command).err
