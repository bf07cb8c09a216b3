"""Gather the bundled decoder's normal set.

The data's own `normal` folder is cut so tight that many chins are missing, and has few middle-aged faces. This
takes its faces' uncut originals, and adds the synthetic, LFW and CFP faces that dlib's 68 landmarks call frontal,
neutral and evenly lit. dlib's recogniser is not used.
"""

import shutil
from importlib.util import find_spec
from pathlib import Path

import cv2
import dlib
import numpy as np

import enface
from enface.geometry import arcface_template, fit_similarity, transform_points, warp
from enface.media.photos import read_photo
from enface.training.faces import list_photos

MODELS = Path(find_spec("face_recognition_models").origin).parent / "models"
SIZE, MARGIN = 224, 32
HEAD_EXTREMES = np.array([(144, 25), (50, 135), (238, 135), (144, 262)])


def measure(predictor, photo, face):
    """Named figures for one face; lengths are in units of the distance between the eyes."""
    matrix = fit_similarity(face.landmarks, arcface_template(SIZE, MARGIN))
    image = read_photo(photo)
    crop = warp(image, matrix, SIZE + 2 * MARGIN)
    head = transform_points(cv2.invertAffineTransform(matrix), HEAD_EXTREMES)
    shape = predictor(crop, dlib.rectangle(62, 92, 226, 256))
    points = np.array([(point.x, point.y) for point in shape.parts()], float)
    eyes = points[36:42].mean(0), points[42:48].mean(0)
    points = (points - np.mean(eyes, axis=0)) / np.linalg.norm(eyes[1] - eyes[0])
    x, y = points.T
    lab = cv2.cvtColor(crop.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    left, right = (np.median(lab[160:190, start : start + 26], axis=(0, 1)) for start in (92, 170))
    lightness, red, yellow = (left + right) / 2
    return {
        "turn": abs(x[30] - (x[2] + x[14]) / 2),
        "nose_drop": y[30],
        "mouth_gap": y[65:68].mean() - y[61:64].mean(),
        "mouth_width": x[54] - x[48],
        "smile": y[[62, 66]].mean() - y[[48, 54]].mean(),
        "eye_opening": y[[40, 41, 46, 47]].mean() - y[[37, 38, 43, 44]].mean(),
        "eye_lightness": lab[126:146, 96:192, 0].mean() / lightness,
        "side_light": abs(left[0] - right[0]) / lightness,
        "hue": np.degrees(np.arctan2(yellow, red)),
        "chroma": np.hypot(red, yellow),
        "hair_red_or_blue": abs(np.median(lab[25:55, 100:188, 1])) - np.median(lab[25:55, 100:188, 2]) / 2,
        "room": np.minimum(head, image.shape[1::-1] - head).min(),
        "zoom": np.hypot(*matrix[0, :2]),
    }


USABLE = {
    "eye_opening": (0.085, 1),
    "eye_lightness": (0.5, 2),
    "hair_red_or_blue": (-99, 15),
    "zoom": (0, 2.2),
    "room": (-4, 9999),
}
NEUTRAL = {
    "turn": (0, 0.16),
    "nose_drop": (0.4, 0.72),
    "mouth_gap": (-1, 0.05),
    "mouth_width": (0, 0.94),
    "smile": (-1, 0.055),
    "side_light": (0, 0.28),
    "hue": (25, 70),
    "chroma": (9, 36),
}


def within(figures, limits):
    return all(low <= figures[name] <= high for name, (low, high) in limits.items())


def gather_normal_set(data, pack, leave_out, out):
    model = enface.load(pack)
    predictor = dlib.shape_predictor(str(MODELS / "shape_predictor_68_face_landmarks.dat"))
    photos = list_photos([data / name for name in ("sfhq", "omi", "faker", "lfw", "cfp")], leave_out)
    scans = [scan for scan in model.scan([photo.path for photo in photos], "embed") if scan.sightings]
    cut = model.embed(sorted((data / "normal").glob("synthetic_*.jpg")))
    originals = set((cut @ np.array([scan.main.signature for scan in scans]).T).argmax(axis=1))
    chosen = sorted(data.glob("london/*/neutral_front.jpg"))
    for row, scan in enumerate(scans):
        figures = measure(predictor, scan.name, scan.main.face)
        if within(figures, USABLE) and (row in originals or within(figures, NEUTRAL)):
            chosen.append(Path(scan.name))
    # Renamed only when whole, so that a stopped run does not resume with half a set.
    partial = out.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    for photo in chosen:
        shutil.copyfile(photo, partial / "_".join(photo.relative_to(data).parts))
    partial.rename(out)
