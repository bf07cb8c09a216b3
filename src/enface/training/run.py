"""The run folder, and the loop that every trainer shares."""

import json
import logging
import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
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
from enface.training.config import TrainConfig

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.pt"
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
    with _claimed(folder, config):
        torch.manual_seed(config.seed)
        trainer = build(folder / "cache")
        steps, seconds = _restore(trainer, folder / CHECKPOINT)
        budget, saved = config.minutes * 60, seconds
        with SummaryWriter(str(folder / "curves"), purge_step=steps + 1) as curves, _stop_request() as stop:
            while seconds < budget and not stop.is_set():
                figures = defaultdict(list)
                report_at = min(seconds + _REPORT_SECONDS, budget)
                while seconds < report_at and not stop.is_set():
                    started = time.monotonic()
                    # Seeded by step, so that a resumed run draws what an unbroken one would.
                    random = np.random.default_rng([config.seed, steps])
                    torch.manual_seed(int(random.integers(2**62)))
                    for name, value in trainer.step(seconds / budget, random).items():
                        if not math.isfinite(value):
                            raise EnfaceError(f"{folder}: {name} diverged at step {steps}; lower the learning rate")
                        figures[name].append(value)
                    steps, seconds = steps + 1, seconds + time.monotonic() - started
                means = {name: float(np.mean(values)) for name, values in figures.items()}
                for name, mean in means.items():
                    curves.add_scalar(name, mean, steps)
                summary = "  ".join(f"{name} {mean:.4f}" for name, mean in means.items())
                log.info("%.1f/%g min  step %d  %s", seconds / 60, config.minutes, steps, summary)
                if seconds - saved >= _CHECKPOINT_SECONDS or seconds >= budget or stop.is_set():
                    _save(trainer, folder, steps, seconds)
                    saved = seconds
        if stop.is_set():
            log.warning("Stopped and saved. The same command resumes.")
            raise KeyboardInterrupt
        return trainer.export(folder / RUN_PACK)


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
    path, fields = folder / "config.json", config.model_dump(mode="json")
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


def _save(trainer: Trainer, folder: Path, steps: int, seconds: float) -> None:
    state = {name: holder.state_dict() for name, holder in trainer.stateful.items()}
    with replacing(folder / CHECKPOINT) as scratch:
        torch.save({"format_version": 1, "steps": steps, "seconds": seconds, "state": state}, scratch)
    write_picture(folder / "samples" / f"{steps:07d}.jpg", trainer.sample())


def _restore(trainer: Trainer, path: Path) -> tuple[int, float]:
    if not path.exists():
        return 0, 0.0
    checkpoint = torch.load(path, "cpu", weights_only=True)
    for name, holder in trainer.stateful.items():
        holder.load_state_dict(checkpoint["state"][name])
    log.info("Resuming at step %d", checkpoint["steps"])
    return checkpoint["steps"], checkpoint["seconds"]
