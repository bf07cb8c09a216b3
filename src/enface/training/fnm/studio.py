"""Make a folder of frontal photos look like one studio's: one backdrop, even light, one shape."""

from dataclasses import dataclass

import cv2
import numpy as np

from enface.arrays import Floats, Pixels
from enface.batching import map_batches, usable_cores
from enface.geometry import pull
from enface.training.fnm.frame import BACKDROP, REGIONS, SIZE, oval
from enface.training.fnm.matting import MARGIN, head_outline

OUTLINE_REACH = 24
"""Distances from the outline are kept up to this many portrait pixels, and stored as -1..1."""


@dataclass(frozen=True)
class StudioSet:
    textures: Pixels
    """(N, 224, 224, 4): evenly lit heads in the mean shape. RGB, then the distance inside the outline."""
    flows: Floats
    """(N, 56, 56, 2) x, y in portrait pixels: where each point of a portrait lies in its texture."""
    weights: Floats
    """(N,) summing to 1. Higher for sharp photos, and for real studio ones, whose outlines are sure."""


def make_studio_set(photos: Pixels) -> StudioSet:
    """From (N, 320, 320, 3) RGB faces: the portrait frame with MARGIN more on each side."""
    faces = photos[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
    matted = map_batches(lambda some: list(map(head_outline, some)), photos, usable_cores())
    outlines, weights = (np.stack(values) for values in zip(*matted, strict=True))
    to_faces = _flows_from_mean_shape(list(map(_on_backdrop, faces, outlines, strict=True)), weights / weights.sum())
    textures, flows, strains = [], [], []
    for face, outline, to_face in zip(faces, outlines, to_faces, strict=True):
        flow = _inverted(to_face)
        head = _spread_outward(face, outline)
        gain = pull(_evening_gain(pull(head, to_face)), flow)
        layers = np.dstack([head * gain, 127.5 + 127.5 * outline / OUTLINE_REACH]).clip(0, 255)
        textures.append(pull(layers.astype(np.uint8), to_face, cv2.INTER_LANCZOS4))
        flows.append(_shrunk(flow, 4))
        lopsided = to_face - to_face[:, ::-1] * np.array([-1, 1], np.float32)
        strains.append(np.square(np.gradient(lopsided[REGIONS["face"]], axis=(0, 1))).mean())
    # A lopsided warp means a turned head or a failed match.
    weights = weights / (1 + (np.array(strains) / (2 * np.median(strains) + 1e-9)) ** 4)
    sharpness = np.array(list(map(_sharpness, faces)))
    weights = weights * np.minimum(sharpness / np.quantile(sharpness, 0.85), 1) ** 3
    return StudioSet(np.stack(textures), np.stack(flows), weights / weights.sum())


def _on_backdrop(face: np.ndarray, outline: Floats) -> Pixels:
    alpha = np.clip(outline / 3 + 0.5, 0, 1)[..., None]
    return (face * alpha + np.array(BACKDROP, np.float32) * (1 - alpha)).clip(0, 255).astype(np.uint8)


def _spread_outward(face: Pixels, outline: Floats) -> Floats:
    """Continue the head's colours past its outline, so that a blend of heads has no background in its hair."""
    kept = np.clip(outline / 3 - 0.5, 0, 1)[..., None]
    layers = _shrunk(np.dstack([face * kept, kept]), 4)
    spread = cv2.GaussianBlur(layers, (0, 0), 1.5) + 0.01 * cv2.GaussianBlur(layers, (0, 0), 9)
    return face * kept + cv2.resize(spread[..., :3] / (spread[..., 3:] + 1e-9), (SIZE, SIZE)) * (1 - kept)


def _flows_from_mean_shape(faces: list[Pixels], weights: Floats) -> Floats:
    """(N, 224, 224, 2): where each point of the mean shape lies in each face.

    Optical flow needs two pictures that look alike, so each face is matched to its own low-rank copy,
    which has its colouring and the mean's shape (collection flow, Kemelmacher-Shlizerman and Seitz 2012).
    """
    greys = np.stack([_local_contrast(face) for face in faces])
    flows = np.zeros((*greys.shape, 2), np.float32)
    weights = weights.astype(np.float32)
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setPatchSize(14)
    matcher.setPatchStride(4)
    matcher.setVariationalRefinementAlpha(40)
    for rank, smoothing in ((1, 8), (2, 6), (3, 5), (5, 4)):
        warped = np.stack([pull(grey, flow) for grey, flow in zip(greys, flows, strict=True)])
        rows = (warped.astype(np.float32) + warped[:, :, ::-1]).reshape(len(faces), -1) / 2
        mean = weights @ rows
        rows -= mean
        leading = np.linalg.eigh(rows[:, ::7] @ rows[:, ::7].T).eigenvectors[:, -rank:]
        copies = (mean + leading @ (leading.T @ rows)).clip(0, 255).astype(np.uint8).reshape(greys.shape)
        for flow, copy, grey in zip(flows, copies, greys, strict=True):
            flow[:] = cv2.GaussianBlur(matcher.calc(copy, grey, None), (0, 0), smoothing)  # type: ignore[call-overload]
        flows -= np.tensordot(weights, flows, axes=1)
    return flows


def _sharpness(face: Pixels) -> float:
    """The finest detail around the eyes, against coarser detail there, so that contrast does not count."""
    eyes = cv2.cvtColor(face[REGIONS["eyes"]], cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (float((eyes - cv2.GaussianBlur(eyes, (0, 0), radius)).std()) for radius in (0.8, 4))
    return (fine + 1e-3) / (coarse + 1)


def _local_contrast(face: Pixels) -> np.ndarray:
    """(224, 224) uint8 in which dark and light faces look alike."""
    grey = np.log(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY).astype(np.float32) + 16)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 10)
    return (128 + 55 * detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 14) + 0.004)).clip(0, 255).astype(np.uint8)


def _evening_gain(texture: Floats) -> Floats:
    """(224, 224, 3) factors that give both sides of a face in the mean shape the same shading."""
    shading = cv2.GaussianBlur(texture, (0, 0), 6) + 8
    gain = ((shading + shading[:, ::-1]) / (2 * shading)).clip(0.6, 1.7)
    return 1 + (gain - 1) * oval(SIZE, 130, 62, 90, 20)[..., None]


def _inverted(flow: Floats) -> Floats:
    inverse = -flow
    for _ in range(6):
        inverse = (inverse - pull(flow, inverse)) / 2
    return inverse


def _shrunk(picture: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(picture, (len(picture) // factor,) * 2, interpolation=cv2.INTER_AREA)
