"""Train FNM: equation 6, alternating between the critics and the decoder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from enface.arrays import Pixels
from enface.media.folders import FoundPhoto
from enface.media.sheets import paired_sheet
from enface.models.pack import Pack, write_pack
from enface.pipeline import Pipeline
from enface.training.device import computing_on, fast_precision
from enface.training.expert import Expert, load_expert
from enface.training.faces import list_photos
from enface.training.fnm.config import FnmConfig
from enface.training.fnm.critics import Critics
from enface.training.fnm.data import NormalSet, WildSet
from enface.training.fnm.exporting import export_generator
from enface.training.fnm.generators import BasisGenerator, Batch, PaperGenerator
from enface.training.fnm.losses import wasserstein
from enface.training.optimizer import Soap, descend, ramp
from enface.training.run import continue_from, run_training
from enface.training.tensors import to_pixels, to_tensor


def train_fnm(config: FnmConfig, folder: Path) -> Pack:
    normal, wild = list_photos(config.normal, config.leave_out), list_photos(config.wild, config.leave_out)
    pack = Pack.open(config.pack)
    with computing_on(config.device):
        expert = load_expert(config.expert, pack)
        return run_training(folder, config, partial(FnmTrainer, config, pack, expert, normal, wild))


class FnmTrainer:
    def __init__(
        self,
        config: FnmConfig,
        pack: Pack,
        expert: Expert,
        normal: list[FoundPhoto],
        wild: list[FoundPhoto],
        cache: Path,
    ) -> None:
        self.config, self.pack, self.expert = config, pack, expert
        pipeline, first_stage = Pipeline(pack), config.first_stage
        self.normal = NormalSet(normal, pipeline, cache, config.aligned)
        self.wild = WildSet(wild, pipeline, expert.size, cache, config.aligned)
        self.generator = (
            BasisGenerator(expert, self.wild, self.normal, first_stage)
            if first_stage
            else PaperGenerator(expert, self.wild, self.normal)
        )
        self.critics = Critics(config.critic, config.attention)
        for network in (self.generator.adversarial_part, self.critics):
            network.to(memory_format=torch.channels_last)
        self.average = AveragedModel(self.generator.adversarial_part, multi_avg_fn=_update_means, use_buffers=True)
        self.decoder_optimizer = (
            Soap(self.generator.adversarial_part.parameters(), config.weight_decay)
            if first_stage
            else _adam(self.generator.adversarial_part, config.weight_decay)
        )
        self.critic_optimizer = _adam(self.critics, config.weight_decay)
        networks = {"generator": self.generator.trained, "critics": self.critics, "average": self.average}
        if config.start_from:
            # Without attention there is one critic, so an earlier run's five do not fit.
            continue_from(
                config.start_from,
                {name: part for name, part in networks.items() if config.attention or name != "critics"},
            )
        self.stateful = networks | {
            "decoder_optimizer": self.decoder_optimizer,
            "critic_optimizer": self.critic_optimizer,
        }
        if isinstance(self.generator, BasisGenerator):
            self.draft_optimizer = Soap(self.generator.first_stage.parameters(), weight_decay=0.05)
            self.stateful["draft_optimizer"] = self.draft_optimizer
        self.sample_crops = self.wild.crops[self.wild.draw(24, np.random.default_rng(0))]

    def step(self, progress: float, random: Generator) -> dict[str, float]:
        first_stage = self.config.first_stage
        share = first_stage.share if first_stage else 0.0
        if isinstance(self.generator, BasisGenerator) and progress < share:
            figures = self.generator.first_stage_losses(random)
            rate = self.generator.config.learning_rate * ramp(progress, 0, share)
            descend(self.draft_optimizer, torch.stack(list(figures.values())).sum(), rate)
        else:
            figures = self._adversarial_step(
                ramp(progress, share, 1) if self.config.decay_learning_rate else 1.0, random
            )
        return {name: value.item() for name, value in figures.items()}

    def _adversarial_step(self, pace: float, random: Generator) -> dict[str, Tensor]:
        config = self.config
        with fast_precision():
            batch = self.generator.generate(config.batch, config.normal_batch, random)
        head_start = config.critic.head_start
        for _ in range(head_start if self.average.n_averaged < head_start else 1):
            figures = self._update_critics(batch, pace, random)
        with fast_precision():
            scores = self.critics(batch.portraits)
        figures["identity"] = batch.identity_error
        loss = config.identity_weight * batch.identity_error - config.adversarial_weight * wasserstein(
            0.0, scores[: config.batch], scores[config.batch :]
        )
        loss = loss + config.speckle_weight * batch.speckle
        if config.pixel_loss:
            figures["pixel"] = batch.pixel_error
            loss = loss + config.pixel_weight * figures["pixel"]
        descend(self.decoder_optimizer, loss, pace * config.learning_rate)
        self.average.update_parameters(self.generator.adversarial_part)
        return figures

    def _update_critics(self, batch: Batch, pace: float, random: Generator) -> dict[str, Tensor]:
        config, fake = self.config, batch.portraits.detach()
        real = batch.real
        if len(real) < config.batch:
            real = torch.cat([real, self.generator.real_portraits(config.batch - len(real), random)])
        with fast_precision():
            scores = self.critics(torch.cat([real, fake])).split([len(real), config.batch, config.normal_batch])
            penalty = self.critics.gradient_penalty(real, fake[: config.batch])
        gap = wasserstein(*scores)
        descend(
            self.critic_optimizer,
            gap + config.critic.penalty_weight * penalty,
            pace * config.critic.learning_rate,
        )
        return {"wasserstein": -gap, "penalty": config.critic.penalty_weight * penalty}

    def sample(self) -> Pixels:
        crops = to_tensor(self.sample_crops)
        with torch.no_grad(), self._averaged():
            portraits = self.generator.decoder(self.expert(crops), self.generator.appearance(crops))
        return paired_sheet(list(self.sample_crops), list(to_pixels(portraits)))

    def export(self, folder: Path) -> Pack:
        with self._averaged():
            parts = export_generator(self.generator, to_tensor(self.sample_crops[:3]), self.config.licence)
        if self.config.expert.is_named:
            return write_pack(folder, self.pack.parts("detector", "scout") | {"encoder": self.expert.to_part()} | parts)
        return write_pack(
            folder, self.pack.parts("detector", "scout", "encoder") | parts, self.pack.manifest.raw_thresholds
        )

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        """Swap in the running mean of the weights, which lacks the jitter of the last adversarial step."""
        part = self.generator.adversarial_part
        latest = deepcopy(part.state_dict())
        part.load_state_dict(self.average.module.state_dict())
        part.eval()
        try:
            yield
        finally:
            part.load_state_dict(latest)
            part.train()


def _update_means(means: Sequence[Tensor], latest: Sequence[Tensor], count: Tensor | int) -> None:
    """Over about the last tenth of the steps so far, and at most the last 500."""
    get_ema_multi_avg_fn(1 - max(0.002, 10 / (10 + int(count))))(means, latest, count)


def _adam(network: nn.Module, weight_decay: float) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [
        {
            "params": [weight for weight in network.parameters() if weight.ndim > 1],
            "weight_decay": weight_decay,
        },
        {"params": [weight for weight in network.parameters() if weight.ndim <= 1]},
    ]
    return torch.optim.Adam(groups, betas=(0.0, 0.9), fused=True)
