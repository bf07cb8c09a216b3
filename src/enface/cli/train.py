"""`enface train`. Trainers are imported when they run, so that no other command needs torch."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from enface.cli import options
from enface.cli.printing import say
from enface.extras import needs_extra
from enface.models.pack import Pack

app = typer.Typer(help="Train models. Each run folder is also a --pack, and the same command resumes it.")

Run = Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run's folder.")]
Minutes = Annotated[float | None, Option("--minutes", help="Of training steps alone.")]
Seed = Annotated[int | None, Option("--seed")]
Device = Annotated[str | None, Option("--device", metavar="cpu|cuda", help="Default: cpu.")]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE.toml", help="Settings; options override them.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting, in TOML.")]
StartFrom = Annotated[Path | None, Option("--start-from", metavar="RUN", help="Continue an earlier run's networks.")]
Photos = Annotated[list[Path] | None, Option("--photos", metavar="DIR", help="Unlabelled photos of faces.")]
Network = Annotated[str | None, Option(help="A timm model name or a saved network. Default: the pack's encoder.")]


@app.command()
def fnm(
    run: Run,
    normal: Annotated[list[Path] | None, Option(metavar="DIR", help="Frontal, neutral, evenly lit faces.")] = None,
    wild: Annotated[list[Path] | None, Option(metavar="DIR", help="Faces in any pose and light.")] = None,
    preset: Annotated[str | None, Option(metavar="cpu|paper", help="Default: cpu.")] = None,
    expert: Network = None,
    no_pixel_loss: Annotated[bool, Option("--no-pixel-loss", help="Ablation: drop equation 5.")] = False,
    no_attention: Annotated[bool, Option("--no-attention", help="Ablation: one critic, not five.")] = False,
    minutes: Minutes = None,
    seed: Seed = None,
    device: Device = None,
    start_from: StartFrom = None,
    pack: options.PackPath = None,
    aligned: options.Aligned = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Train a decoder that draws portraits, without pairs or identity labels."""
    with needs_extra("train"):
        from enface.training.config import resolve_config
        from enface.training.fnm.config import FnmConfig
        from enface.training.fnm.trainer import train_fnm
    given = _shared(minutes, seed, pack, aligned) | {
        "normal": normal,
        "wild": wild,
        "preset": preset,
        "device": device,
        "expert": _network(expert),
        "start_from": start_from,
        "pixel_loss": False if no_pixel_loss else None,
        "attention": False if no_attention else None,
    }
    _announce(train_fnm(resolve_config(FnmConfig, config, given, settings or ()), run))


@app.command()
def lfhn(
    people: Annotated[Path, Argument(metavar="DIR", help="Has a subfolder a person, or is Multi-PIE.")],
    run: Run,
    alexnet: Annotated[Path | None, Option(metavar="FILE", help="AlexNet weights for the frozen root.")] = None,
    minutes: Minutes = None,
    seed: Seed = None,
    device: Device = None,
    pack: options.PackPath = None,
    aligned: options.Aligned = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Train a classifier for one closed set of people, for `enface identify --model RUN`."""
    with needs_extra("train"):
        from enface.training.config import resolve_config
        from enface.training.lfhn.config import LfhnConfig
        from enface.training.lfhn.trainer import train_lfhn
    given = _shared(minutes, seed, pack, aligned) | {"people": people, "alexnet": alexnet, "device": device}
    _announce(train_lfhn(resolve_config(LfhnConfig, config, given, settings or ()), run))


@app.command()
def encoder(
    run: Run,
    photos: Photos = None,
    people: Annotated[list[Path] | None, Option(metavar="DIR", help="Has a subfolder a person.")] = None,
    teacher: Network = None,
    minutes: Minutes = None,
    seed: Seed = None,
    device: Device = None,
    start_from: StartFrom = None,
    pack: options.PackPath = None,
    aligned: options.Aligned = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Distil a recogniser into a small encoder that shares its embedding space."""
    with needs_extra("train"):
        from enface.training.config import resolve_config
        from enface.training.encoder.config import EncoderConfig
        from enface.training.encoder.trainer import train_encoder
    given = _shared(minutes, seed, pack, aligned) | {"device": device}
    given |= {"photos": photos, "people": people, "teacher": _network(teacher), "start_from": start_from}
    _announce(train_encoder(resolve_config(EncoderConfig, config, given, settings or ()), run))


@app.command()
def detector(
    run: Run,
    faces: Annotated[list[Path] | None, Option(metavar="DIR", help="Unlabelled photos of faces.")] = None,
    scenes: Annotated[list[Path] | None, Option(metavar="DIR", help="Photos without any face.")] = None,
    scout: Annotated[bool, Option("--scout", help="Train the faster network that proposes faces to it.")] = False,
    minutes: Minutes = None,
    seed: Seed = None,
    start_from: StartFrom = None,
    pack: options.PackPath = None,
    aligned: options.Aligned = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Distil the pack's detector into a new one, on mosaics of faces and scenes."""
    with needs_extra("train"):
        from enface.training.config import resolve_config
        from enface.training.detector.config import DetectorConfig, ScoutConfig
        from enface.training.detector.scout_trainer import train_scout
        from enface.training.detector.trainer import train_detector
    given = _shared(minutes, seed, pack, aligned) | {"faces": faces, "scenes": scenes, "start_from": start_from}
    if scout:
        _announce(train_scout(resolve_config(ScoutConfig, config, given, settings or ()), run))
    else:
        _announce(train_detector(resolve_config(DetectorConfig, config, given, settings or ()), run))


@app.command()
def adapter(
    run: Run,
    recognizer: options.RecognizerName = None,
    photos: Photos = None,
    minutes: Minutes = None,
    seed: Seed = None,
    pack: options.PackPath = None,
    aligned: options.Aligned = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Map another recogniser's embeddings into the decoder's space, so that portraits are drawn from them."""
    with needs_extra("train"):
        from enface.training.adapter import AdapterConfig, train_adapter
        from enface.training.config import resolve_config
    given = _shared(minutes, seed, pack, aligned) | {"recognizer": recognizer, "photos": photos}
    _announce(train_adapter(resolve_config(AdapterConfig, config, given, settings or ()), run))


def _announce(pack: Pack) -> None:
    from enface.training.team import rank

    if not rank():
        say(str(pack.folder))


def _shared(minutes: float | None, seed: int | None, pack: Path | None, aligned: bool) -> dict[str, Any]:
    return {"minutes": minutes, "seed": seed, "pack": pack, "aligned": aligned or None}


def _network(name: str | None) -> dict[str, Any] | None:
    if name is None:
        return None
    return {"weights": name} if Path(name).is_file() else {"architecture": name}
