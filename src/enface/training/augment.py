"""Harder views of a picture. Each takes and returns (height, width, 3) uint8 RGB."""

import cv2
import numpy as np
from numpy.random import Generator

from enface.arrays import Pixels


def jitter(crop: Pixels, size: int, random: Generator, amount: float = 1.0) -> Pixels:
    """The middle `size` pixels, mirrored half the time and misaligned as a detector might."""
    centre = (crop.shape[0] - 1) / 2
    matrix = cv2.getRotationMatrix2D(
        (centre, centre), random.normal(0, 3 * amount), np.exp(random.normal(0, 0.035 * amount))
    )
    matrix[:, 2] += random.normal(0, 0.012 * size * amount, 2) - (crop.shape[0] - size) / 2
    view = cv2.warpAffine(crop, matrix, (size, size))
    return cv2.flip(view, 1) if random.random() < 0.5 else view


def recolour(picture: Pixels, random: Generator, amount: float = 1.0) -> Pixels:
    """Another exposure, contrast, white balance and saturation."""
    gains = np.exp(amount * (random.normal(0, 0.15) + random.normal(0, 0.05, 3)))
    saturation = np.exp(random.normal(0, 0.25 * amount))
    mixing = gains[:, None] * (saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.59, 0.11]))
    curve = 255 * np.linspace(0, 1, 256) ** np.exp(random.normal(0, 0.15 * amount))
    return cv2.LUT(cv2.transform(picture, mixing), curve.round().astype(np.uint8))


def greyscale(picture: Pixels) -> Pixels:
    return cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def relight(picture: Pixels, random: Generator, amount: float = 1.0) -> Pixels:
    """Light from one side, with a shadow whose edge is anything from soft to hard."""
    height, width = picture.shape[:2]
    angle = random.choice([0, np.pi]) + random.normal(0, 0.7)
    x, y = np.linspace(-1, 1, width, dtype=np.float32), np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    distance = x * float(np.cos(angle)) + y * float(np.sin(angle)) + random.normal(0, 0.15)
    lit = np.tanh(distance * float(np.exp(random.uniform(0, 2.5))))
    gain = np.exp(amount * random.uniform(0.1, 0.8) * (lit - 0.6))
    return cv2.convertScaleAbs(picture * gain[..., None])


def degrade(picture: Pixels, random: Generator, amount: float = 1.0) -> Pixels:
    """Blur, low resolution, sensor noise or heavy compression."""
    extent = picture.shape[1::-1]
    match random.integers(4):
        case 0:
            return cv2.GaussianBlur(picture, (0, 0), amount * random.uniform(0.6, 2.2))
        case 1:
            scale = random.uniform(0.16, 0.5) ** amount
            return cv2.resize(cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), extent)
        case 2:
            noise = random.standard_normal(picture.shape, np.float32) * (amount * random.uniform(3, 14))
            return (picture + noise).clip(0, 255).astype(np.uint8)
    encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(10, 45) / amount)])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
