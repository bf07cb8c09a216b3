"""Calibrate a pack on the people whom its training left out."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np

import enface
from enface.models.encoder import unit_rows
from enface.models.pack import write_pack
from enface.recognition.calibration import LabelledFaces, fit_thresholds


def calibrate(pack, people, output):
    """Write `pack` to `output` with thresholds for each mode, and for dlib too if it is installed."""
    owners = {photo: str(folder) for folder in people for photo in sorted(folder.rglob("*.jpg"))}
    thresholds = {}
    for recognizer in (None, "dlib") if find_spec("dlib") else (None,):
        model = enface.load(pack, recognizer=recognizer, mode="fused")
        scans = zip(model.scan(list(owners), "embed"), owners.values(), strict=True)
        fused = LabelledFaces.of(*zip(*((scan.main, person) for scan, person in scans if scan.sightings), strict=True))
        raw, normalized = (replace(fused, signatures=unit_rows(half)) for half in np.hsplit(fused.signatures, 2))
        for mode, faces in {"raw": raw, "normalized": normalized, "fused": fused}.items():
            thresholds[model.matcher.replace("fused", mode)] = fit_thresholds(faces)
    return write_pack(output, model.pack.parts(), thresholds)
