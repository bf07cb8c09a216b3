"""The run folder, and the loop that every trainer shares."""

import json
import logging
import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import filelock
import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from enface.arrays import Pixels
from enface.errors import ConfigError, EnfaceError, explain
from enface.files import replacing
from enface.media.photos import write_picture
from enface.models.pack import RUN_PACK, Pack
from enface.training import team
from enface.training.config import TrainConfig

log = logging.getLogger(__name__)

CHECKPOINT, SETTINGS = "checkpoint.pt", "config.json"
_REPORT_SECONDS, _CHECKPOINT_SECONDS = 30, 120


class Trainer(Protocol):
    stateful: dict[str, Any]
    """Networks and optimizers by name; the checkpoint holds the state dict of each."""

    def step(self, progress: float, random: np.random.Generator) -> dict[str, float]:
        """Train on one batch, `progress` (0..1) of the way through the run; return figures to plot."""

    def sample(self) -> Pixels:
        """A picture of the results on inputs that never change."""

    def export(self, folder: Path) -> Pack: ...


def run_training(folder: Path, config: TrainConfig, build: Callable[[Path], Trainer]) -> Pack:
    """Train for the config's minutes, resuming if the folder has a checkpoint, and export the pack.

    `build` makes the trainer, and gets a folder in which to keep what it prepares.
    """
    team.join(getattr(config, "device", "cpu"))
    with ExitStack() as held:
        with team.leader_first():
            if not team.rank():
                held.enter_context(_claimed(folder, config))
            torch.manual_seed(config.seed)
            trainer = build(folder / "cache")
            clock = _restore(trainer, folder / CHECKPOINT)
        _train(trainer, clock, folder, config)
        with team.leader_first():
            return Pack.open(folder) if team.rank() else trainer.export(folder / RUN_PACK)


@dataclass
class _Clock:
    steps: int = 0
    seconds: float = 0.0


def _train(trainer: Trainer, clock: _Clock, folder: Path, config: TrainConfig) -> None:
    budget, saved, stopped = config.minutes * 60, clock.seconds, False
    curves = None if team.rank() else SummaryWriter(str(folder / "curves"), purge_step=clock.steps + 1)
    with curves or nullcontext(), _stop_request() as stop:
        while clock.seconds < budget and not stopped:
            team.copy_leaders(trainer.stateful.values())
            figures = defaultdict(list)
            report_at = min(clock.seconds + _REPORT_SECONDS, budget)
            while clock.seconds < report_at and not stopped:
                started = time.monotonic()
                # Seeded by step, so that a resumed run draws what an unbroken one would.
                random = np.random.default_rng([config.seed, clock.steps, team.rank()])
                torch.manual_seed(int(random.integers(2**62)))
                for name, value in trainer.step(clock.seconds / budget, random).items():
                    if not math.isfinite(value):
                        raise EnfaceError(f"{folder}: {name} diverged at step {clock.steps}; lower the learning rate")
                    figures[name].append(value)
                took, asked_to_stop = team.largest([time.monotonic() - started, stop.is_set()])
                clock.steps, clock.seconds, stopped = clock.steps + 1, clock.seconds + took, bool(asked_to_stop)
            if curves:
                _report(curves, figures, clock, config.minutes)
                if clock.seconds - saved >= _CHECKPOINT_SECONDS or clock.seconds >= budget or stopped:
                    _save(trainer, folder, clock)
                    saved = clock.seconds
    if stopped:
        log.warning("Stopped and saved. The same command resumes.")
        raise KeyboardInterrupt


def _report(curves: SummaryWriter, figures: Mapping[str, list[float]], clock: _Clock, minutes: float) -> None:
    means = {name: float(np.mean(values)) for name, values in figures.items()}
    for name, mean in means.items():
        curves.add_scalar(name, mean, clock.steps)
    summary = "  ".join(f"{name} {mean:.4f}" for name, mean in means.items())
    log.info("%.1f/%g min  step %d  %s", clock.seconds / 60, minutes, clock.steps, summary)


def continue_from(folder: Path, networks: Mapping[str, torch.nn.Module]) -> None:
    """Load these networks, by name, from an earlier run's checkpoint."""
    try:
        state = torch.load(folder / CHECKPOINT, "cpu", weights_only=True)["state"]
        for name, network in networks.items():
            network.load_state_dict(state[name])
    except OSError as error:
        raise ConfigError(f"{folder / CHECKPOINT}: {explain(error)}") from error
    except (KeyError, RuntimeError) as error:
        raise ConfigError(f"{folder}: that run trained other networks than this one does") from error


@contextmanager
def _claimed(folder: Path, config: TrainConfig) -> Iterator[None]:
    """Hold the folder for this process, and refuse to mix two different runs in it."""
    path, fields = folder / SETTINGS, config.model_dump(mode="json")
    if folder.is_dir() and not path.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise ConfigError(f"{folder}: holds other files; choose a new folder for the run")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise ConfigError(f"{folder}: another process is training here") from error
    try:
        if (folder / CHECKPOINT).exists():
            stored = json.loads(path.read_bytes())
            changed = [key for key in fields if key not in ("minutes", "device") and stored.get(key) != fields[key]]
            if changed:
                raise ConfigError(
                    f"{folder}: was started with other settings ({', '.join(changed)}); choose a new folder"
                )
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(fields, indent=2) + "\n", encoding="utf-8")
        yield
    finally:
        lock.release()


@contextmanager
def _stop_request() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM set an event, so that the step in progress ends and is saved."""
    stop = threading.Event()
    on_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in signals}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _save(trainer: Trainer, folder: Path, clock: _Clock) -> None:
    state = {name: holder.state_dict() for name, holder in trainer.stateful.items()}
    with replacing(folder / CHECKPOINT) as scratch:
        torch.save({"format_version": 1, **vars(clock), "state": state}, scratch)
    write_picture(folder / "samples" / f"{clock.steps:07d}.jpg", trainer.sample())


def _restore(trainer: Trainer, path: Path) -> _Clock:
    if not path.exists():
        return _Clock()
    checkpoint = torch.load(path, "cpu", weights_only=True)
    for name, holder in trainer.stateful.items():
        holder.load_state_dict(checkpoint["state"][name])
    log.info("Resuming at step %d", checkpoint["steps"])
    return _Clock(checkpoint["steps"], checkpoint["seconds"])
