"""Naming faces with a trained LFHN."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from enface.errors import PackError
from enface.models.pack import Pack
from enface.models.session import Device
from enface.pipeline import Pipeline
from enface.recognition.inputs import Photos, as_many, is_one, readable
from enface.recognition.scanning import scan_media
from enface.recognition.search import Candidate, Identity, best_rows
from enface.scans import Sighting


class Classifier:
    """A run of `enface train lfhn`. It knows only its own people, and gives anyone else one of their names."""

    def __init__(self, run: str | os.PathLike[str], threads: int | None = None, device: Device = "cpu") -> None:
        pack = Pack.open(run, device)
        if (spec := pack.manifest.classifier) is None:
            raise PackError(f"{pack.folder}: has no classifier; train one with `enface train lfhn`")
        self.names = spec.names
        # Its probabilities serve as signatures, so tracks pool them as they would embeddings.
        self.model = Pipeline(pack, threads, spec)

    def identify(self, photos: Photos, *, top: int = 1, aligned: bool = False) -> Any:
        """An `Identity` for every face, whose scores are probabilities; a list a photo for many."""
        scans = readable(scan_media(self.model, as_many(photos), "embed", None, aligned))
        found = [self.search(scan.sightings, top=top) for scan in scans]
        return found[0] if is_one(photos) else found

    def search(self, sightings: Sequence[Sighting], *, top: int = 1) -> list[Identity]:
        identities = []
        for sighting in sightings:
            chances = sighting.signature / np.sum(sighting.signature)
            candidates = [Candidate(self.names[row], float(chances[row])) for row in best_rows(chances, top)]
            identities.append(
                Identity(sighting.face, candidates[0].name, candidates[0].score, None, candidates, sighting.span)
            )
        return identities
