"""What differs between the presets: how a batch of inputs becomes a batch of portraits."""

from dataclasses import dataclass
from functools import cached_property

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from enface.arrays import Indices
from enface.training.device import fast_precision, full_precision
from enface.training.expert import Expert
from enface.training.fnm import frame
from enface.training.fnm.appearance import FeatureMap, TraitsAndColours, hidden_features
from enface.training.fnm.bases import warped
from enface.training.fnm.colouring import colour_places, colouring_error, read_colours
from enface.training.fnm.config import FirstStageConfig
from enface.training.fnm.data import NormalSet, WildSet, badly_lit, describe
from enface.training.fnm.decoders import BasisDecoder, PaperDecoder
from enface.training.fnm.grain import detail_error, finest_detail, grain_patterns
from enface.training.fnm.losses import disturbed_view, identity_error, pixel_error
from enface.training.fnm.traits import TraitReader, shared_with_look_alikes
from enface.training.tensors import to_tensor

_RIDGE = 0.005
_CARICATURE = 1.25  # Regression shrinks toward the average face; this undoes that for the traits.


@dataclass(frozen=True)
class Batch:
    portraits: Tensor
    """(wild + normal, 3, 224, 224) for the critics: generated from wild faces first, then from normal ones."""
    real: Tensor
    """(normal, 3, 224, 224): what the normal rows should be, pixel for pixel."""
    identity_error: Tensor
    pixel_error: Tensor
    speckle: Tensor | float = 0.0


class PaperGenerator:
    """The expert's feature map, decoded by convolutions alone."""

    def __init__(self, expert: Expert, wild: WildSet, normal: NormalSet) -> None:
        self.expert, self.wild, self.normal = expert, wild, normal
        self.appearance = FeatureMap(expert)
        channels, side = self.appearance(torch.zeros(1, 3, expert.size, expert.size)).shape[1:3]
        self.decoder = PaperDecoder(channels, side)
        self.adversarial_part = self.decoder
        self.trained = nn.ModuleDict({"decoder": self.decoder})

    def real_portraits(self, count: int, random: Generator) -> Tensor:
        rows = random.integers(len(self.normal.portraits), size=count)
        return _brightness_jitter(to_tensor(self.normal.portraits[rows]))

    def generate(self, wild_count: int, normal_count: int, random: Generator) -> Batch:
        wild = _brightness_jitter(_mirror_some(to_tensor(self.wild.crops[self.wild.draw(wild_count, random)])))
        real = self.real_portraits(normal_count, random)
        with torch.no_grad():
            embeddings, maps = self.expert.describe(torch.cat([wild, frame.expert_view(real, wild.shape[-1])]))
        portraits = self.decoder(embeddings, maps[-1])
        seen = self.expert(frame.expert_view(portraits, self.expert.size))
        return Batch(portraits, real, identity_error(seen, embeddings), pixel_error(portraits[wild_count:], real))


class BasisGenerator:
    """Texture and warp from the embedding, traits and colours, then refined by convolutions."""

    def __init__(self, expert: Expert, wild: WildSet, normal: NormalSet, config: FirstStageConfig) -> None:
        self.expert, self.wild, self.config = expert, wild, config
        self.studio, self.known = normal.restaged(), wild.described_by(expert)
        self.traits = TraitReader(self.known.hidden.shape[1])
        self.traits.fit(self.known.embeddings, self.known.hidden, self.known.hidden_badly_lit, wild.odds)
        self.appearance = TraitsAndColours(expert, self.traits)
        self.decoder = BasisDecoder(expert.dimensions, config)
        self.decoder.bases.fit(self.studio)
        self.decoder.refiner.grain.copy_(grain_patterns(self.studio))
        # The critics reach the refiner alone. Given the bases, they would make everyone more typical.
        self.adversarial_part = self.decoder.refiner
        self.first_stage = nn.ModuleList([self.appearance.colours, self.decoder.direct, self.decoder.hidden])
        self.trained = nn.ModuleDict(
            {"traits": self.traits, "colours": self.appearance.colours, "decoder": self.decoder}
        )
        self._normal_hidden = torch.as_tensor(describe(normal.crops(expert.size), expert)["hidden"])
        self._face = torch.as_tensor(frame.oval(frame.SIZE, 134, 54, 64, 16))
        self._places = torch.as_tensor(colour_places(frame.LANDMARKS))

    # These wait until first used, when an earlier run's bases and traits may have been loaded.
    @cached_property
    def normal_coefficients(self) -> Tensor:
        return self.decoder.bases.project(self.studio)

    @cached_property
    def typical(self) -> Tensor:
        """The (33, count) regression from traits and a constant to the coefficients of normal faces."""
        roots = torch.as_tensor(self.studio.weights).float()[:, None] ** 0.25
        traits = functional.pad(self.traits(self._normal_hidden), (0, 1), value=1.0) * roots
        ridge = _RIDGE * roots.square().sum() * torch.eye(traits.shape[1])
        return torch.linalg.solve(traits.T @ traits + ridge, traits.T @ (self.normal_coefficients.clamp(-4, 4) * roots))

    @cached_property
    def colouring(self) -> Tensor:
        """Averaged over each person's photos, so that one photo's light is not taken for the skin's tone."""
        return shared_with_look_alikes(self.known.embeddings, self.wild.colouring())

    def first_stage_losses(self, random: Generator) -> dict[str, Tensor]:
        config, rows = self.config, self.wild.draw(self.config.batch, random)
        embeddings, traits = self.known.embeddings[rows], self.traits(self.known.hidden[rows])
        # A dash of someone else makes people who are in no photo, so the map cannot memorise.
        embeddings = functional.normalize(embeddings + embeddings.roll(1, 0) * 0.25 * torch.randn(len(rows), 1))
        given = traits.lerp(self.traits(self.known.hidden_badly_lit[rows]), torch.rand(len(rows), 1))
        with fast_precision():
            codes = self.appearance.join(given, badly_lit(self.wild.crops[rows], random))
        coefficients = self.decoder.coefficients(embeddings, codes)
        drafts = self.decoder.bases(coefficients)
        with fast_precision():
            seen, maps = self.expert.describe(disturbed_view(drafts, self.expert.size))
        typical = functional.pad(_CARICATURE * traits, (0, 1), value=1.0) @ self.typical
        colours = read_colours(drafts, self._places, frame.SIZE)
        return {
            "draft/identity": identity_error(seen, embeddings),
            "draft/traits": config.trait_weight * (self.traits(hidden_features(maps)) - traits).square().sum(1).mean(),
            "draft/prior": config.prior_weight * functional.mse_loss(coefficients, typical),
            "draft/colour": config.colour_weight * colouring_error(colours, self.colouring[rows]),
        }

    def real_portraits(self, count: int, random: Generator) -> Tensor:
        return self._real_textures(self._draw_normal(count, random))

    def generate(self, wild_count: int, normal_count: int, random: Generator) -> Batch:
        """The critics and the pixel loss get textures, in the mean shape. The expert gets finished portraits."""
        wild, normal = self.wild.draw(wild_count, random), self._draw_normal(normal_count, random)
        embeddings, bases = self.known.embeddings[wild], self.decoder.bases
        with torch.no_grad(), full_precision():
            traits = self.traits(self.known.hidden[wild])
            coefficients = self.decoder.coefficients(
                embeddings, self.appearance.join(traits, to_tensor(self.wild.crops[wild]))
            )
            # A normal face starts from its own coefficients, so that its draft lies on it, but weakened: a
            # draft from an embedding is vaguer than that.
            own = self.normal_coefficients[normal].clone()
            own[:, self.config.head_components :] *= 1 - 0.6 * torch.rand(len(own), 1)
            drafts = bases.texture(torch.cat([coefficients, own + 0.15 * torch.randn_like(own)]))
        sharpened, grain = self.decoder.refiner(drafts)
        # Given the grain, the critics would scatter it over the cheeks.
        textures, real = sharpened + grain.detach(), self._real_textures(normal)
        # The critics and the expert may only change the face itself. Around it they paint collars and blotches.
        textures = textures.detach().lerp(textures, self._face)
        from_wild = textures[:wild_count]
        with full_precision():
            portraits = warped(bases.on_backdrop(from_wild, frame.SIZE), bases.flow(coefficients))
        seen = self.expert(disturbed_view(portraits, self.expert.size))
        # Within the face, the pixel loss mostly holds shading and colour. Pixel for pixel, it blurs the eyes.
        plain, emphasis = sharpened[wild_count:, :3], 0.5 - 0.25 * self._face
        pixels = pixel_error(plain * emphasis, real * emphasis) + self._shading_error(plain, real)
        # Much of a real face's detail is lines and edges. Made up with grain, it would be sandpaper.
        grained = plain.detach() + grain[wild_count:, :3] * (1 + 1.5 * self._face)
        # Nothing else holds a wild face to its draft, and left free the critics give everyone wrinkles.
        drafted = functional.interpolate(drafts[:wild_count, :3], frame.SIZE, mode="bilinear")
        drift = 0.4 * self._shading_error(sharpened[:wild_count, :3], drafted)
        pixels = pixels + detail_error(grained, real) + drift
        speckle = finest_detail((sharpened[:wild_count, :3] - drafted) * self._face)
        return Batch(textures[:, :3], real, identity_error(seen, embeddings), pixels, speckle)

    def _real_textures(self, rows: Indices) -> Tensor:
        return _mirror_some(to_tensor(self.studio.textures[rows, ..., :3]))

    def _draw_normal(self, count: int, random: Generator) -> Indices:
        return random.choice(len(self.studio.weights), count, p=self.studio.weights)

    def _shading_error(self, textures: Tensor, wanted: Tensor) -> Tensor:
        return pixel_error(*(functional.avg_pool2d(pictures * self._face, 8, 4) for pictures in (textures, wanted)))


def _mirror_some(pictures: Tensor) -> Tensor:
    return torch.where(torch.rand(len(pictures), 1, 1, 1) < 0.5, pictures.flip(3), pictures)


def _brightness_jitter(pictures: Tensor) -> Tensor:
    return (pictures + (torch.rand(len(pictures), 1, 1, 1) * 2 - 1) * 20 / 127.5).clamp(-1, 1)
