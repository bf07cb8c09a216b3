"""CFP frontal-profile accuracy by dlib's own distance: python benchmarks/dlib_on_cfp.py CFP [PACK...]

`enface evaluate --recognizer dlib` compares by cosine, as it does every recogniser. dlib was trained for
Euclidean distance, so the figures that judge the decoder come from here.
"""

import sys
from pathlib import Path

import numpy as np

import enface
from enface.evaluation.metrics import cross_validated
from enface.evaluation.protocols.pairs import read_cfp
from enface.media.photos import read_photo
from enface.models.recognizers import dlib_recognizer


def main(root, *packs):
    benchmark, judge = read_cfp(root), dlib_recognizer()
    trial, photos = benchmark.trials[0], [sample.source for sample in benchmark.samples]
    for pack in packs or [None]:
        model, descriptors = enface.load(pack), np.full((len(photos), 2, 128), np.nan)
        for row, scan in enumerate(model.scan(photos)):
            for face in scan.sightings:
                views = [
                    (read_photo(photos[row]), face.face.landmarks),
                    (face.portrait, np.array(model.decoder.spec.landmarks)),
                ]
                descriptors[row] = judge(np.stack([judge.cut(*view) for view in views]))
        raw, normalized = np.linalg.norm(descriptors[trial.first] - descriptors[trial.second], axis=2).T
        found = ~np.isnan(raw)  # The other pairs count as errors.
        for mode, distances in {"raw": raw, "normalized": normalized, "fused": raw + normalized}.items():
            right = cross_validated(-distances[found], trial.same[found], trial.folds[found])
            print(f"{pack or 'bundled'}\t{mode}\t{100 * right.sum() / len(found):.2f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
