"""Fit a map from another recogniser's embeddings to those that the decoder draws from."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from enface.arrays import Pixels
from enface.errors import ConfigError
from enface.media.folders import FoundPhoto
from enface.media.sheets import paired_sheet
from enface.models.pack import Pack, Part, write_pack
from enface.models.recognizers import HUB_MODELS
from enface.pipeline import Pipeline
from enface.training.cache import cached_arrays, job_name
from enface.training.config import Location, TrainConfig
from enface.training.export import to_onnx
from enface.training.faces import list_photos, pose_balanced_odds, stamps_of
from enface.training.optimizer import descend, ramp
from enface.training.run import run_training

log = logging.getLogger(__name__)

_SHOWN = 16
_FEWEST_FACES = 20


class AdapterConfig(TrainConfig):
    minutes: PositiveFloat = 0.25
    recognizer: str
    photos: list[Location] = Field(min_length=1)
    max_photos: int = Field(6000, ge=_FEWEST_FACES)
    """A random sample of this many is used; running the recogniser on them is most of the job."""


class AdapterNetwork(nn.Module):
    mean: Tensor
    whitening: Tensor

    def __init__(self, foreign: Tensor, own: Tensor) -> None:
        """Starts as the ridge regression from (N, D) `foreign` to (N, E) `own` embeddings."""
        super().__init__()
        variances, axes = torch.linalg.eigh(foreign.T.cov())
        self.register_buffer("mean", foreign.mean(0))
        self.register_buffer("whitening", axes / (variances + 0.05 * variances.mean() + 1e-12).sqrt())
        width = foreign.shape[1]
        self.direct = nn.Linear(width, own.shape[1])
        self.hidden = nn.Sequential(nn.Linear(width, 512), nn.SiLU(), nn.Dropout(0.3), nn.Linear(512, own.shape[1]))
        white, targets = (foreign - self.mean) @ self.whitening, own * own.shape[1] ** 0.5
        with torch.no_grad():
            self.direct.weight.copy_(
                torch.linalg.solve(white.T @ white + width * torch.eye(width), white.T @ targets).T
            )
            self.direct.bias.copy_(targets.mean(0))

    def forward(self, foreign: Tensor) -> Tensor:
        white = (foreign - self.mean) @ self.whitening
        white = white + 0.4 * torch.randn_like(white) if self.training else white
        return self.direct(white) + self.hidden(white)


def train_adapter(config: AdapterConfig, folder: Path) -> Pack:
    photos, pack = list_photos(config.photos, config.leave_out), Pack.open(config.pack)
    if pack.manifest.adapter:
        raise ConfigError(f"{pack.folder}: already has an adapter; start from the pack that it was fitted for")
    pipeline = Pipeline(pack, recognizer=config.recognizer)
    pipeline.warm_up("normalize", config.aligned)
    rows = np.random.default_rng(config.seed).permutation(len(photos))[: config.max_photos]
    return run_training(folder, config, partial(AdapterTrainer, config, pipeline, [photos[row] for row in rows]))


class AdapterTrainer:
    def __init__(self, config: AdapterConfig, pipeline: Pipeline, photos: list[FoundPhoto], cache: Path) -> None:
        self.config, self.pipeline = config, pipeline
        name = job_name(stamps_of(photos), pipeline.fingerprint, pipeline.encoder.name)
        self.known = cached_arrays(cache / name, partial(self._embed, photos))
        self.foreign, self.own = (torch.from_numpy(self.known[key]) for key in ("foreign", "own"))
        self.odds = pose_balanced_odds(self.known["yaws"])
        self.network = AdapterNetwork(self.foreign, self.own)
        self.optimizer = torch.optim.AdamW(self.network.parameters(), weight_decay=0.1)
        self.stateful = {"network": self.network, "optimizer": self.optimizer}

    def _embed(self, photos: list[FoundPhoto]) -> dict[str, np.ndarray]:
        log.info("Embedding %d photos", len(photos))
        rows, heads = [], list[Pixels]()
        for scan in self.pipeline.scan_photos([photo.path for photo in photos], "embed", aligned=self.config.aligned):
            if scan.error:
                log.warning("Skipped %s", scan.error)
            else:
                rows.append((scan.main.signature, scan.main.embedding, scan.main.face.yaw))
                heads += [scan.main.head] if len(heads) < _SHOWN else []
        if len(rows) < _FEWEST_FACES:
            raise ConfigError(
                f"{self.config.photos[0]}: {len(rows)} faces; an adapter needs {_FEWEST_FACES}, and likes thousands"
            )
        foreign, own, yaws = map(np.array, zip(*rows, strict=True))
        return {"foreign": foreign, "own": own, "yaws": yaws, "heads": np.array(heads)}

    def step(self, progress: float, random: Generator) -> dict[str, float]:
        rows = torch.as_tensor(random.choice(len(self.odds), 256, p=self.odds))
        error = 1 - functional.cosine_similarity(self.network.train()(self.foreign[rows]), self.own[rows]).mean()
        descend(self.optimizer, error, 2e-3 * ramp(progress))
        return {"error": error.item()}

    def sample(self) -> Pixels:
        heads, decoder = self.known["heads"], self.pipeline.decoder
        with torch.no_grad():
            embeddings = functional.normalize(self.network.eval()(self.foreign[: len(heads)])).numpy()
        codes = np.stack([one.appearance for one in self.pipeline.describe_heads(heads, "encode")])
        return paired_sheet(list(heads), list(decoder(embeddings, codes)))

    def export(self, folder: Path) -> Pack:
        name, pack = self.config.recognizer.lower(), self.pipeline.pack
        fields = {
            "recognizer": self.pipeline.recognizer.name,
            "known_as": name if name in ("dlib", *HUB_MODELS) else None,
            "licence": self.config.licence,
        }
        part = Part(to_onnx(self.network, {"foreign": self.foreign[:3]}, ["embedding"]), fields)
        return write_pack(folder, pack.parts() | {"adapter": part}, pack.manifest.raw_thresholds)
