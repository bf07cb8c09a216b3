"""Similarity warps, boxes and head yaw.

Points are (x, y) with pixel centres on whole numbers. Five landmarks come in the ArcFace order:
image-left eye, image-right eye, nose tip, image-left and image-right mouth corner.
"""

from functools import cache
from math import atan2, degrees

import cv2
import numpy as np

from enface.arrays import Floats, Pixels

CROP_SIZE = 112
ARCFACE_TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
MIRRORED_ORDER = [1, 0, 2, 4, 3]
# How far the nose tip stands out from the eyes and mouth, in units of their mean width.
_NOSE_DEPTH = 0.55


def arcface_template(size: int = CROP_SIZE, margin: int = 0) -> Floats:
    """The (5, 2) landmarks of an aligned crop of `size` pixels with `margin` more on each side."""
    return (ARCFACE_TEMPLATE + 0.5) * size / CROP_SIZE - 0.5 + margin


def fit_similarity(source: Floats, target: Floats) -> Floats:
    """The (2, 3) rotation, scale and shift that takes (N, 2) `source` nearest to `target`."""
    source_z, target_z = source @ [1, 1j], target @ [1, 1j]
    centred = source_z - source_z.mean()
    turn = np.vdot(centred, target_z - target_z.mean()) / max(np.vdot(centred, centred).real, 1e-12)
    shift = target_z.mean() - turn * source_z.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def transform_points(matrix: Floats, points: Floats) -> Floats:
    """Apply a (2, 3) matrix to (..., 2) points."""
    return points @ matrix[:, :2].T + matrix[:, 2]


def resize(image: Pixels, width: int, height: int) -> Pixels:
    """Resize without aliasing."""
    # OpenCV's area filter is only fast at exactly one half, so large steps are made of halvings.
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        half = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, half, interpolation=cv2.INTER_LINEAR)
    if image.shape[:2] == (height, width):
        return image
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


def warp(image: Pixels, matrix: Floats, size: int, border: int = cv2.BORDER_CONSTANT) -> Pixels:
    """The (size, size, 3) picture that a (2, 3) similarity makes of `image`, without aliasing."""
    scale = float(np.hypot(matrix[0, 0], matrix[1, 0]))
    if 0 < scale < 0.5:
        corners = np.array([[-1, -1], [size, -1], [-1, size], [size, size]])
        seen = transform_points(cv2.invertAffineTransform(matrix), corners)
        left, top = np.maximum(seen.min(axis=0), 0).astype(int)
        right, bottom = np.maximum(seen.max(axis=0) + 2, 0).astype(int)
        region = image[top:bottom, left:right]
        if region.size:
            extent = np.array(region.shape[1::-1])
            reduced = np.maximum(extent // 2 ** int(-np.log2(scale)), 1)
            image, step = resize(region, *reduced), extent / reduced
            origin = transform_points(matrix, np.array([left, top]) + (step - 1) / 2)
            matrix = np.column_stack([matrix[:, :2] * step, origin])
    return cv2.warpAffine(image, matrix, (size, size), flags=cv2.INTER_LINEAR, borderMode=border)


def pull(picture: np.ndarray, flow: Floats, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """A square picture in which each pixel comes from as far away as the (size, size, 2) float32 `flow` says."""
    return cv2.remap(picture, _pixel_grid(len(flow)) + flow, None, interpolation, borderMode=cv2.BORDER_REPLICATE)


@cache
def _pixel_grid(size: int) -> Floats:
    return np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2))


def align(image: Pixels, landmarks: Floats, size: int = CROP_SIZE) -> Pixels:
    """The (size, size, 3) ArcFace crop of the face with these (5, 2) landmarks; black beyond the photo."""
    return warp(image, fit_similarity(landmarks, arcface_template(size)), size)


def estimate_yaw(landmarks: Floats) -> float:
    """Degrees in -90..90 from (5, 2) landmarks; positive when the nose points to the image's right."""
    left_eye, right_eye, nose, left_mouth, right_mouth = landmarks @ [1, 1j]
    eyes, mouth = (left_eye + right_eye) / 2, (left_mouth + right_mouth) / 2
    across = (mouth - eyes) * -1j
    width = ((right_eye - left_eye + right_mouth - left_mouth) / 2 * across.conjugate()).real
    nose_offset = ((nose - (eyes + mouth) / 2) * across.conjugate()).real
    return float(np.degrees(np.arctan2(nose_offset / _NOSE_DEPTH, max(width, 0.0))))


def estimate_roll(landmarks: Floats) -> float:
    """Degrees by which the face with these (5, 2) landmarks leans clockwise."""
    left_eye, right_eye, _, left_corner, right_corner = (complex(*point) for point in landmarks.tolist())
    down = left_corner + right_corner - left_eye - right_eye
    return degrees(atan2(-down.real, down.imag))


def box_sizes(boxes: Floats) -> Floats:
    """The side of a square as large as each of (..., 4) boxes x1, y1, x2, y2."""
    return np.sqrt(np.prod(np.maximum(boxes[..., 2:] - boxes[..., :2], 0), axis=-1))


def box_centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def overlap(box: Floats, others: Floats) -> Floats:
    """The (N,) share of the smaller box that `box` has in common with each of (N, 4) `others`."""
    common = np.hstack([np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])])
    return (box_sizes(common) / np.maximum(np.minimum(box_sizes(box), box_sizes(others)), 1e-9)) ** 2


def prominence(centre: tuple[float, float], size: float, width: int, height: int) -> float:
    """A face's size, discounted by up to half toward the photo's corners."""
    across, down = (min(abs(2 * place / side - 1), 1) for place, side in zip(centre, (width, height), strict=True))
    return size * (1 - 0.5 * ((across**2 + down**2) / 2) ** 0.5)
