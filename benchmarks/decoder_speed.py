"""Time per aligned face against a network of the paper's size: python benchmarks/decoder_speed.py [PACK]"""

import sys
import timeit

import numpy as np
import timm
import torch

import enface
from enface.models.session import open_session
from enface.training.export import to_onnx
from enface.training.fnm.decoders import PaperDecoder


def main(pack=None):
    model, crops = enface.load(pack, threads=1), np.random.default_rng(0).integers(0, 256, (8, 224, 224, 3), np.uint8)
    # Random weights take as long as trained ones.
    trunk = timm.create_model("resnet50", num_classes=0, global_pool="")
    graph = to_onnx(
        torch.nn.Sequential(trunk, PaperDecoder(2048, 7).layers),
        {"crop": torch.rand(2, 3, 224, 224)},
        ["portrait"],
        half=False,
    )
    paper = open_session(graph, "the paper's network")
    for batch in (crops[:1], crops):
        planes = batch.transpose(0, 3, 1, 2).astype(np.float32)
        jobs = (
            lambda batch=batch: model.normalize(batch, aligned=True),
            lambda planes=planes: paper.run(None, {"crop": planes}),
        )
        ours, theirs = (
            1e3 * np.median([[timeit.timeit(job, number=1) for job in jobs] for _ in range(7)], axis=0) / len(batch)
        )
        print(f"batch of {len(batch)}: enface {ours:.1f} ms a face, paper-sized {theirs:.1f} ms, 1/{theirs / ours:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
