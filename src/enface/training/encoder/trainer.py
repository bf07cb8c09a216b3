"""Distil an encoder: block by block, then as a whole, with hard views pulled toward clean ones."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from enface.arrays import Indices, Pixels
from enface.errors import ConfigError
from enface.geometry import arcface_template, estimate_yaw
from enface.media.folders import FoundPhoto
from enface.media.sheets import contact_sheet
from enface.models.pack import Pack, write_pack
from enface.pipeline import Pipeline
from enface.training.cache import cached_arrays, job_name
from enface.training.device import computing_on, fast_precision
from enface.training.distillation import recording
from enface.training.encoder import network
from enface.training.encoder.blockwise import BlockwiseTutor, lines_up
from enface.training.encoder.config import EncoderConfig
from enface.training.encoder.conversion import convert
from enface.training.encoder.integers import to_integers
from enface.training.encoder.targets import person_targets
from enface.training.encoder.views import Views
from enface.training.expert import Expert, fingerprint, load_expert
from enface.training.faces import cut_faces, list_photos, pose_balanced_odds
from enface.training.optimizer import Soap, descend, ramp
from enface.training.run import SETTINGS, continue_from, run_training
from enface.training.tensors import to_pixels, to_tensor

_MARGIN = 8  # Spare pixels around each crop, so that jitter shows more photo and not black.
_RANGE_EXAMPLES = 512


def train_encoder(config: EncoderConfig, folder: Path) -> Pack:
    photos, labelled = (
        list_photos(config.photos, config.leave_out),
        list_photos(config.people, config.leave_out),
    )
    if config.student and not timm.is_model(config.student):
        raise ConfigError(f"student: timm has no model named {config.student}")
    pack = Pack.open(config.pack)
    with computing_on(config.device):
        teacher = load_expert(config.teacher, pack)
        config = config.model_copy(update={"student": config.student or _default_student(config, teacher)})
        return run_training(folder, config, partial(EncoderTrainer, config, pack, teacher, photos, labelled))


def _default_student(config: EncoderConfig, teacher: Expert) -> str:
    if config.start_from and (earlier := config.start_from / SETTINGS).is_file():
        return json.loads(earlier.read_bytes()).get("student") or network.NAME
    return network.NAME if config.convert_from else teacher.fields.get("architecture") or network.NAME


class EncoderTrainer:
    def __init__(
        self,
        config: EncoderConfig,
        pack: Pack,
        teacher: Expert,
        photos: list[FoundPhoto],
        labelled: list[FoundPhoto],
        cache: Path,
    ) -> None:
        self.config, self.pack, self.teacher = config, pack, teacher
        self.student = timm.create_model(str(self.config.student), num_classes=teacher.dimensions)
        for name, parameter in self.student.named_parameters():
            if "gamma" in name:  # Layer scales start near zero, which suits long runs and stalls short ones.
                nn.init.constant_(parameter, 0.3)
        if config.start_from:
            continue_from(config.start_from, {"student": self.student})
        self.student.to(memory_format=torch.channels_last)
        template, size = arcface_template(teacher.size, _MARGIN), teacher.size + 2 * _MARGIN
        self.faces = cut_faces(photos + labelled, Pipeline(pack), cache, template, size, config.aligned)
        self.yaws = np.array([estimate_yaw(points) for points in self.faces.landmarks])
        self.odds = pose_balanced_odds(self.yaws)
        self.optimizer = Soap(self.student.parameters(), relative=True)
        self.stateful: dict[str, Any] = {"student": self.student, "optimizer": self.optimizer}
        self.tutor, self.blockwise_until = None, 0.0
        self.views, random = Views(self.faces.crops, self.yaws, teacher.size), np.random.default_rng(0)
        examples = [teacher.prepare(self.views.strangers(self._draw(32, random), 0)) for _ in range(6)]
        if config.convert_from:
            convert(Pack.open(config.convert_from), self.student, torch.cat(examples))
        if lines_up(self.student, teacher.network, examples[0]):
            self.tutor, self.blockwise_until = (
                BlockwiseTutor(self.student, teacher.network, examples),
                config.blockwise_share,
            )
            self.stateful["blockwise_optimizer"] = self.tutor.optimizer
        if self.blockwise_until < 1:
            self.targets = self._improved_embeddings(labelled, cache)

    def _improved_embeddings(self, labelled: list[FoundPhoto], cache: Path) -> Tensor:
        clean = self.faces.crops[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        name = job_name(self.faces.name, fingerprint(self.teacher))
        stored = cached_arrays(cache / name, lambda: {"embeddings": self.teacher.embed_all(clean).numpy(force=True)})
        folders = {
            photo: photo.path.parents[len(photo.relative.parts) - 2] for photo in labelled if photo.relative.parent.name
        }
        people = [folders.get(photo, photo.path) for photo in self.faces.photos]
        return person_targets(torch.as_tensor(stored["embeddings"]), self.yaws, people, self.config.pull)

    def _draw(self, count: int, random: Generator) -> Indices:
        return random.choice(len(self.faces), count, p=self.odds)

    def step(self, progress: float, random: Generator) -> dict[str, float]:
        rows = self._draw(self.config.batch, random)
        if self.tutor and progress < self.blockwise_until:
            rate = self.config.blockwise_learning_rate * ramp(progress, 0, self.blockwise_until)
            pictures = self.teacher.prepare(self.views.strangers(rows, self.config.invention))
            return {"blocks": self.tutor.step(pictures, rate, random)}
        figures = self._whole_losses(rows)
        rate = self.config.learning_rate * ramp(progress, self.blockwise_until, 1)
        descend(self.optimizer, torch.stack(list(figures.values())).sum(), rate)
        return {name: loss.item() for name, loss in figures.items()}

    def _whole_losses(self, rows: Indices) -> dict[str, Tensor]:
        tutor = self.tutor if self.config.hint_weight else None
        hard_count = max(1, int(len(rows) * self.config.hard_share))
        improved, copied = rows[:hard_count], rows[hard_count:]
        views = self.views.strangers(copied, self.config.invention), self.views.hard(improved)
        pictures = self.teacher.prepare(torch.cat(views))
        with fast_precision():
            with torch.no_grad(), recording(tutor.teacher_blocks if tutor else []) as wanted:
                answers = functional.normalize(self.teacher.network(pictures[: len(copied)]).float())
            with recording(tutor.student_blocks if tutor else []) as given:
                embeddings = functional.normalize(self.student(pictures).float())
        errors = 1 - (embeddings * torch.cat([answers, self.targets[improved]])).sum(1)
        figures = {"copied": errors[: len(copied)].mean(), "hard": errors[len(copied) :].sum() / len(copied)}
        if tutor:
            pairs = enumerate(zip(given, wanted, strict=True))
            hints = [tutor.sensitivity.of(block, ours, theirs) for block, ((_, ours), (_, theirs)) in pairs]
            figures["hints"] = self.config.hint_weight * torch.stack(hints).mean()
        return figures

    def sample(self) -> Pixels:
        """Hard views, each with the cosine between the student's embedding and the teacher's of the clean photo."""
        torch.manual_seed(0)
        rows = self._draw(32, np.random.default_rng(0))
        pictures = self.views.hard(rows)
        views = list(to_pixels(pictures))
        clean = to_tensor(self.faces.crops[rows, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN])
        with torch.no_grad():
            embeddings = self.student.eval()(self.teacher.prepare(pictures))
            cosines = functional.cosine_similarity(embeddings, self.teacher(clean))
        self.student.train()
        for view, cosine in zip(views, cosines, strict=True):
            cv2.putText(view, f"{cosine:.2f}", (3, 14), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (0, 255, 0))
        return contact_sheet(views, 8, self.teacher.size)

    def export(self, folder: Path) -> Pack:
        fields = self.teacher.fields | {"architecture": str(self.config.student), "licence": self.config.licence}
        encoder = Expert(self.student, fields).to_part(half=True)
        if isinstance(self.student, network.SwiftNet):
            torch.manual_seed(0)
            examples = self.views.hard(self._draw(min(_RANGE_EXAMPLES, 4 * len(self.faces)), np.random.default_rng(0)))
            encoder = replace(encoder, integers=to_integers(self.student, self.teacher.prepare(examples)))
        parts = self.pack.parts("detector", "scout") | {"encoder": encoder}
        if fields["space"] == self.pack.manifest.encoder.space:
            parts |= self.pack.parts("appearance", "decoder")
        return write_pack(folder, parts)
