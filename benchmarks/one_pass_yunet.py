"""CFP frontal-profile accuracy without enface's detection: python benchmarks/one_pass_yunet.py CFP YUNET PACK

OpenCV runs YuNet once on each photo, as most scripts do. Set beside `enface evaluate cfp` on the same pack,
this shows what enface's search and second look add.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import enface
from enface.evaluation.metrics import cross_validated
from enface.evaluation.protocols.pairs import read_cfp
from enface.geometry import align


def main(root, yunet, pack):
    benchmark, model = read_cfp(root), enface.load(pack)
    detector = cv2.FaceDetectorYN.create(str(yunet), "", (320, 320), score_threshold=0.3)
    trial, embeddings = benchmark.trials[0], np.full((len(benchmark.samples), 512), np.nan)
    for row, sample in enumerate(benchmark.samples):
        image = cv2.imread(str(sample.source))
        detector.setInputSize(image.shape[1::-1])
        if (faces := detector.detect(image)[1]) is not None:
            crop = align(image, faces[0, 4:14].reshape(5, 2))
            embeddings[row] = model.embed(cv2.cvtColor(crop, cv2.COLOR_BGR2RGB), aligned=True)
    scores = (embeddings[trial.first] * embeddings[trial.second]).sum(axis=1)
    found = ~np.isnan(scores)  # The other pairs count as errors.
    print(f"{100 * cross_validated(scores[found], trial.same[found], trial.folds[found]).sum() / len(found):.2f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
