"""What portraits keep and remove, on London's people: python benchmarks/portraits.py LONDON [PACK]

Identity is judged by dlib, and the mouth is measured by its 68 landmarks.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import cv2
import dlib
import numpy as np

import enface
from enface.geometry import fit_similarity, resize, warp
from enface.media.photos import read_photo
from enface.models.recognizers import dlib_recognizer

MODELS = Path(find_spec("face_recognition_models").origin).parent / "models"
SHAPE = dlib.shape_predictor(str(MODELS / "shape_predictor_68_face_landmarks.dat"))
JUDGE = dlib_recognizer()


def lightness(portrait):
    """Median CIE L* of both cheeks."""
    lab = cv2.cvtColor(portrait.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    return np.median([lab[124:148, 68:90, 0], lab[124:148, 134:156, 0]])


def sharpness(portrait):
    """Standard deviation of the Laplacian over eyes, nose and mouth."""
    return cv2.Laplacian(cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY), cv2.CV_32F)[84:190, 64:160].std()


def mouth(portrait):
    """Its opening and its width, in units of the distance between the eyes."""
    points = np.array([(point.x, point.y) for point in SHAPE(portrait, dlib.rectangle(42, 66, 182, 206)).parts()])
    unit = np.linalg.norm(points[36:42].mean(0) - points[42:48].mean(0))
    return np.array([points[65:68, 1].mean() - points[61:64, 1].mean(), points[54, 0] - points[48, 0]]) / unit


def covered(front, rows):
    picture = front.copy()
    picture[rows, 52:172] = 70
    return picture


class Views:
    def __init__(self, model, people):
        self.model, self.people, self.landmarks = model, people, np.array(model.decoder.spec.landmarks)
        self.fronts = self.framed("neutral_front")

    def photos(self, view):
        return [person / f"{view}.jpg" for person in self.people]

    def framed(self, view):
        """The photos themselves, in the portrait's frame."""
        matrices = [
            fit_similarity(faces[0].landmarks, self.landmarks) for faces in self.model.detect(self.photos(view))
        ]
        return [warp(read_photo(photo), matrix, 224) for photo, matrix in zip(self.photos(view), matrices, strict=True)]

    def portraits(self, framed):
        """Of pictures in the portrait's frame, so that harm to the detector does not count."""
        face = enface.Face(np.zeros(4), self.landmarks, 1.0)
        cuts = [self.model.cut(picture, face, "normalize") for picture in framed]
        return [sighting.portrait for sighting in self.model.describe(cuts, "normalize")]

    def judged(self, pictures):
        return JUDGE(np.stack([JUDGE.cut(picture, self.landmarks) for picture in pictures]))


def report_profiles(views):
    portraits = [
        portrait
        for side in ("left", "right")
        for portrait in views.model.normalize(views.photos(f"neutral_{side}_profile"))
    ]
    truth = np.tile(list(map(lightness, views.fronts)), 2)
    errors = np.array(list(map(lightness, portraits))) - truth
    for name, pictures in {"true fronts": views.fronts, "portraits from profiles": portraits}.items():
        yaw = np.mean([abs(faces[0].yaw) for faces in views.model.detect(pictures)])
        print(f"{name}: mean |yaw| {yaw:.1f}, sharpness {np.mean(list(map(sharpness, pictures))):.1f}")
    for name, rows in zip(
        ("all", "darkest", "middle", "lightest"), [slice(None), *np.array_split(np.argsort(truth), 3)], strict=True
    ):
        tones, error, bias = f"{truth[rows].min():.0f} to {truth[rows].max():.0f}", np.abs(errors[rows]), errors[rows]
        print(f"L* of {name} ({tones}): error {error.mean():.1f}, bias {bias.mean():+.1f}")


def report_expression(views):
    smiling = views.framed("smiling_front")
    sets = {"neutral photos": views.fronts, "smiling photos": smiling}
    for name, pictures in (
        sets | {f"portraits of {name}": views.portraits(some) for name, some in sets.items()}
    ).items():
        print("{}: mouth opening {:.3f}, width {:.2f}".format(name, *np.mean(list(map(mouth, pictures)), axis=0)))


def report_harm(views):
    """Harmed smiling three-quarter views, against neutral fronts."""
    probes = [picture for side in ("left", "right") for picture in views.framed(f"smiling_{side}_3quarter")]
    galleries = views.judged(views.fronts), views.judged(views.portraits(views.fronts))
    harms = {
        "none": lambda picture: picture,
        "face 20 pixels wide": lambda picture: cv2.resize(resize(picture, 36, 36), (224, 224)),
        "face 12 pixels wide": lambda picture: cv2.resize(resize(picture, 22, 22), (224, 224)),
        "eyes covered": lambda picture: covered(picture, slice(88, 120)),
        "mouth covered": lambda picture: covered(picture, slice(148, 210)),
    }
    for name, harm in harms.items():
        harmed = list(map(harm, probes))
        seen = views.judged(harmed), views.judged(views.portraits(harmed))
        raw, normalized = (
            np.linalg.norm(some[:, None] - gallery, axis=2) for some, gallery in zip(seen, galleries, strict=True)
        )
        right = [
            np.mean(distances.argmin(1) == np.arange(len(probes)) % len(views.people))
            for distances in (raw, normalized, raw + normalized)
        ]
        print("harm {}: rank-1 raw {:.0%}, normalized {:.0%}, fused {:.0%}".format(name, *right))


def report_agreement(views):
    framed = [picture for photo in sorted(views.people[0].glob("*.jpg")) for picture in views.framed(photo.stem)]
    people = np.arange(len(framed)) % len(views.people)
    same, apart = people[:, None] == people, ~np.eye(len(people), dtype=bool)
    for name, pictures in {"photos": framed, "portraits": views.portraits(framed)}.items():
        descriptors = views.judged(pictures)
        distances = np.linalg.norm(descriptors[:, None] - descriptors, axis=2)
        within, between = distances[same & apart].mean(), distances[~same].mean()
        print(f"{name}: distance within a person {within:.2f}, between people {between:.2f}")


def main(london, pack=None):
    views = Views(enface.load(pack), sorted(path for path in london.iterdir() if path.is_dir()))
    for report in (report_profiles, report_expression, report_harm, report_agreement):
        report(views)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
