"""The encoder that is shaped for 8 bits."""

import sqlite3
from contextlib import closing
from copy import deepcopy

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import enface  # noqa: E402
from enface.models.pack import Part, write_pack  # noqa: E402
from enface.training.encoder.balancing import balance  # noqa: E402
from enface.training.encoder.conversion import convert  # noqa: E402
from enface.training.encoder.network import SwiftNet  # noqa: E402
from enface.training.expert import pack_expert  # noqa: E402
from enface.training.importing import import_pack  # noqa: E402
from enface.training.tensors import to_tensor  # noqa: E402


@pytest.fixture(scope="module")
def crops(model, faces):
    return np.stack([scan.main.head[16:-16, 16:-16] for scan in model.scan(faces, "embed")])


@pytest.fixture
def twinless(model, tmp_path):
    """The bundled pack's folder, without the encoder's 8-bit twin."""
    encoder = model.pack.part("encoder")
    return write_pack(tmp_path / "pack", model.pack.parts() | {"encoder": Part(encoder.graph, encoder.fields)}).folder


@torch.no_grad()
def test_balancing_changes_the_weights_and_not_the_answers(model, crops):
    network, pictures = pack_expert(model.pack).network, to_tensor(crops[:8])
    balance(balanced := deepcopy(network), pictures)
    assert not torch.allclose(balanced.stages[2].blocks[0].expand.weight, network.stages[2].blocks[0].expand.weight)
    assert torch.cosine_similarity(balanced(pictures), network(pictures)).min() > 0.9999


def test_a_cpu_runs_the_8_bit_twin_which_agrees_with_the_original(model, crops, twinless):
    cosines = (enface.load(twinless).embed(crops, aligned=True) * model.embed(crops, aligned=True)).sum(1)
    assert 0.97 < cosines.mean() < 0.9999


def test_an_evaluation_does_not_take_the_twins_cached_embeddings_for_the_originals(run, faces, twinless, tmp_path):
    counts = []
    for options in ([], [], ["--pack", twinless]):
        assert run("evaluate", "folder", faces, "--mode", "raw", "-o", tmp_path / "out", *options).code == 0
        with closing(sqlite3.connect(tmp_path / "out/embeddings.cache")) as db:
            counts += db.execute("SELECT count(*) FROM features").fetchone()
    assert counts == [counts[0], counts[0], 2 * counts[0]]


@torch.no_grad()
def test_conversion_carries_over_the_blocks_that_keep_their_shape(shared, crops, tmp_path):
    pack = import_pack(shared / "models/yunet_n_dynamic.onnx", shared / "models/edgeface_xs_q.pt", tmp_path)
    source, pictures = pack_expert(pack).network, to_tensor(crops[:8])
    convert(pack, network := SwiftNet(512), pictures)
    assert torch.allclose(network.stem(pictures), source.stem(pictures), atol=1e-4)
    given = source.stages[3].downsample(source.stages[:3](source.stem(pictures)))
    wanted = source.stages[3].blocks[0](given) - given
    assert (network.stages[3].blocks[0](given) - given - wanted).norm() < 0.1 * wanted.norm()


def test_conversion_refuses_another_architecture(model, crops):
    with pytest.raises(enface.ConfigError, match="needs an edgenext_x_small"):
        convert(model.pack, SwiftNet(512), to_tensor(crops[:2]))
