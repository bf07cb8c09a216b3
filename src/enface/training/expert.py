"""A frozen face recogniser in torch: FNM's expert, and the teacher of a distilled encoder."""

import hashlib
import warnings
from pathlib import Path
from typing import Annotated, Any, cast

import safetensors.torch
import timm
import torch
from pydantic import PlainSerializer, PlainValidator, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from enface.arrays import Pixels
from enface.errors import PackError, explain
from enface.models.pack import Pack, Part
from enface.models.specs import PixelFormat
from enface.training.config import Settings
from enface.training.device import fast_precision
from enface.training.encoder.network import enface_swift  # noqa: F401 (importing it registers it with timm)
from enface.training.export import to_onnx, weights_of
from enface.training.saved_networks import load_network
from enface.training.tensors import to_tensor

_PixelSetting = Annotated[PixelFormat, PlainValidator(PixelFormat.checked), PlainSerializer(PixelFormat.as_dict)]
_UNKNOWN_LICENCE = "that of the weights it was made from"


class ExpertConfig(Settings):
    """With neither `architecture` nor `weights`, the expert is the pack's own encoder."""

    architecture: str | None = None
    """A timm model name. Without `weights`, timm's pretrained ones are downloaded."""
    weights: Path | None = None
    """A state dict for `architecture`, or without one a whole network: a `.pt2` archive or TorchScript."""
    dimensions: int = 0
    """The width of the timm model's last layer; 0 drops that layer and takes the pooled features."""
    size: PositiveInt | None = None
    pixels: _PixelSetting | None = None
    """Both are required with `weights`, which do not say how they want their pictures."""
    licence: str = _UNKNOWN_LICENCE

    @property
    def is_named(self) -> bool:
        return bool(self.architecture or self.weights)


class Expert(nn.Module):
    def __init__(self, network: nn.Module, fields: dict[str, Any]) -> None:
        """`fields` are those of the network's EncoderSpec; `dimensions` and `space` may be left to work out."""
        super().__init__()
        self.network = network.eval().to(torch.get_default_device()).to(memory_format=torch.channels_last)
        for parameter in network.parameters():
            parameter.requires_grad_(False)
        self.size: int = fields["size"]
        self.pixels = PixelFormat.checked(fields["pixels"])
        self.dimensions: int = self(torch.zeros(2, 3, self.size, self.size)).shape[1]
        self.fields = {"space": fingerprint(network), **fields, "dimensions": self.dimensions}

    def prepare(self, pictures: Tensor) -> Tensor:
        """(N, 3, any, any) RGB in -1..1 to the network's own input."""
        if pictures.shape[-1] != self.size:
            pictures = functional.interpolate(pictures, self.size, mode="bilinear", antialias=True)
        if self.pixels != PixelFormat():
            pictures = pictures.flip(1) if self.pixels.channels == "BGR" else pictures
            mean, std = (pictures.new_tensor(values)[:, None, None] for values in (self.pixels.mean, self.pixels.std))
            pictures = (pictures * 127.5 + 127.5 - mean) / std
        return pictures.contiguous(memory_format=torch.channels_last)

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, 3, any, any) aligned RGB in -1..1 to (N, dimensions) unit embeddings."""
        return functional.normalize(_pooled(self.network(self.prepare(pictures))).float())

    def describe(self, pictures: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The unit embeddings, and up to two last (N, channels, side, side) feature maps, deepest last."""
        prepared, network = self.prepare(pictures), cast(Any, self.network)
        if hasattr(network, "forward_intermediates"):
            features, maps = network.forward_intermediates(prepared, indices=2)
            output = network.forward_head(features)
        else:
            output = network(prepared)
            maps = [output if output.ndim == 4 else output[:, :, None, None]]
        return functional.normalize(_pooled(output).float()), maps

    @torch.no_grad()
    def embed_all(self, crops: Pixels) -> Tensor:
        """(N, dimensions) unit embeddings of many (N, any, any, 3) RGB crops, each averaged with its mirror's."""
        rows = []
        with fast_precision():
            for start in range(0, len(crops), 32):
                pictures = to_tensor(crops[start : start + 32])
                rows.append(self(pictures) + self(pictures.flip(3)))
        return functional.normalize(torch.cat(rows))

    def to_part(self, half: bool = False) -> Part:
        example = self.prepare(torch.rand(3, 3, self.size, self.size) * 2 - 1).contiguous()
        network = self.network if self.fields.get("architecture") else _Pooling(self.network)
        return Part(to_onnx(network, {"crop": example}, ["embedding"], half=half), self.fields)


class _Pooling(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, prepared: Tensor) -> Tensor:
        return _pooled(self.network(prepared))


def _pooled(output: Tensor) -> Tensor:
    return output.mean((2, 3)) if output.ndim == 4 else output


def load_expert(config: ExpertConfig, pack: Pack) -> Expert:
    return named_expert(config) if config.is_named else pack_expert(pack)


def pack_expert(pack: Pack) -> Expert:
    part = pack.parts("encoder")["encoder"]
    spec = pack.manifest.encoder
    if spec.architecture is None:
        raise PackError(f"{pack.folder}: its encoder cannot be rebuilt in torch; name the original with --expert")
    network = timm.create_model(spec.architecture, num_classes=spec.dimensions)
    network.load_state_dict(weights_of(part.graph))
    return Expert(network, part.fields)


def named_expert(config: ExpertConfig) -> Expert:
    source = config.weights or config.architecture
    size, pixels = config.size, config.pixels
    if config.weights and not (size and pixels):
        raise PackError(f"{source}: state its input with the settings expert.size and expert.pixels")
    try:
        if config.architecture is None:
            network = load_network(cast(Path, config.weights))
        else:
            network = timm.create_model(
                config.architecture, pretrained=not config.weights, num_classes=config.dimensions
            )
            if config.weights:
                _load_weights(network, config.weights)
            published: Any = network.pretrained_cfg
            size = size or published["input_size"][-1]
            pixels = pixels or PixelFormat.checked(
                {key: [255 * value for value in published[key]] for key in ("mean", "std")}
            )
        # Only a network with its last layer can be rebuilt from its name and width, and only without
        # batch norm, which the exporter folds away.
        rebuildable = config.dimensions and not any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())
        architecture = config.architecture if rebuildable else None
        return Expert(
            network, {"size": size, "pixels": pixels, "licence": config.licence, "architecture": architecture}
        )
    except Exception as error:  # torch, safetensors and the hub each raise their own kinds.
        raise PackError(f"{source}: cannot be loaded as an expert: {explain(error)}") from error


def read_weights(path: Path) -> dict[str, Tensor]:
    """A state dict from a torch or safetensors file, without running pickled code."""
    with warnings.catch_warnings(action="ignore"):
        stored: Any = (
            safetensors.torch.load_file(path)
            if path.suffix.lower() == ".safetensors"
            else torch.load(path, "cpu", weights_only=True)
        )
        weights = _dequantised(stored.get("state_dict", stored))
    return {name.removeprefix("module.").removeprefix("model."): value for name, value in weights.items()}


def _load_weights(network: nn.Module, path: Path) -> None:
    missing = network.load_state_dict(read_weights(path), strict=False).missing_keys
    if missing:
        raise ValueError(f"{len(missing)} of the architecture's weights are missing, among them {missing[0]}")


def _dequantised(stored: dict[str, Any]) -> dict[str, Tensor]:
    """Unpack dynamically quantised linear layers, as in EdgeFace's published files."""
    weights = {}
    for name, value in stored.items():
        if name.endswith("._packed_params._packed_params"):
            layer = name.removesuffix("._packed_params._packed_params")
            weights[f"{layer}.weight"], weights[f"{layer}.bias"] = value[0].dequantize(), value[1]
        elif isinstance(value, Tensor):
            weights[name] = value
    return weights


def fingerprint(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for _, values in sorted(network.state_dict().items()):
        digest.update(values.float().numpy(force=True).tobytes())
    return digest.hexdigest()[:16]
