"""dlib's recogniser, which takes no part in training, as the judge of identity."""

from importlib.util import find_spec
from pathlib import Path

import dlib
import numpy as np

from enface.geometry import ARCFACE_TEMPLATE, fit_similarity, warp

# The package itself imports the retired pkg_resources, so only its files are used.
MODELS = Path(find_spec("face_recognition_models").origin).parent / "models"
CHIP_SIZE = 150
# dlib's own detector misses most profiles, so its chips are cut by our landmarks.
_CHIP_TEMPLATE = (ARCFACE_TEMPLATE - [5.7, 17.6]) * CHIP_SIZE / 101.8


class DlibJudge:
    def __init__(self):
        self._network = dlib.face_recognition_model_v1(str(MODELS / "dlib_face_recognition_resnet_model_v1.dat"))

    def __call__(self, image, landmarks):
        """The (128,) descriptor of the face with these (5, 2) landmarks; compare by Euclidean distance."""
        chip = warp(image, fit_similarity(np.asarray(landmarks), _CHIP_TEMPLATE), CHIP_SIZE)
        return np.array(self._network.compute_face_descriptor(chip))
