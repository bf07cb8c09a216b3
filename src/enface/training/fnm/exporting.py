"""A trained generator as a pack's appearance model and decoder."""

import torch
from torch import Tensor, nn

from enface.models.pack import Part
from enface.models.specs import PixelFormat
from enface.training.export import to_onnx
from enface.training.fnm import frame
from enface.training.fnm.decoders import BasisDecoder
from enface.training.fnm.generators import BasisGenerator, PaperGenerator


def export_generator(generator: PaperGenerator | BasisGenerator, crops: Tensor, licence: str) -> dict[str, Part]:
    """Both are checked against torch on (N, 3, size, size) aligned crops."""
    crops, has_flow = crops.contiguous(), isinstance(generator.decoder, BasisDecoder)
    with torch.no_grad():
        inputs = {"embedding": generator.expert(crops), "appearance": generator.appearance(crops).contiguous()}
    appearance = {"pixels": PixelFormat(), "size": generator.expert.size, "licence": licence}
    decoder = {
        "size": frame.SIZE,
        "space": generator.expert.fields["space"],
        "landmarks": frame.LANDMARKS.round(2).tolist(),
        "flow": has_flow,
        "licence": licence,
    }
    outputs = ["portrait", "flow"] if has_flow else ["portrait"]
    return {
        "appearance": Part(to_onnx(generator.appearance, {"crop": crops}, ["appearance"]), appearance),
        "decoder": Part(to_onnx(_AsPixels(generator.decoder), inputs, outputs), decoder),
    }


class _AsPixels(nn.Module):
    def __init__(self, decoder: nn.Module) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, embedding: Tensor, appearance: Tensor) -> list[Tensor]:
        if isinstance(self.decoder, BasisDecoder):
            pictures, *flows = self.decoder.unwarped(embedding, appearance)
        else:
            pictures, flows = self.decoder(embedding, appearance), []
        return [output.permute(0, 2, 3, 1) for output in ((pictures * 127.5 + 127.5).clamp(0, 255), *flows)]
