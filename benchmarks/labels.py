"""Label tables for `enface evaluate folder`, and LFHN's training folders: python benchmarks/labels.py TEST_DATA OUT

For each split this writes OUT/<split>.csv, and for LFHN's also OUT/<split>/, which links to its training photos.
"""

import csv
import re
import sys
import zlib
from pathlib import Path

import numpy as np

YALE_SUBSETS = (12, 25, 50, 77)  # The customary bands of the angle between light and camera.


def london(photo):
    expression, view = photo.stem.split("_", 1)
    return {"yaw": {"front": 0, "3quarter": 45, "profile": 90}[view.split("_")[-1]], "expression": expression}


def pointing(photo):
    series, pitch, yaw = re.fullmatch(r"person\d\d(\d)\d\d([+-]\d+)([+-]\d+)", photo.stem).groups()
    return {"yaw": abs(int(yaw)), "pitch": abs(int(pitch)), "series": int(series)}


def yale(photo):
    azimuth, elevation = np.radians(list(map(int, re.search(r"A([+-]\d+)E([+-]\d+)", photo.stem).groups())))
    angle = round(np.degrees(np.arccos(np.cos(azimuth) * np.cos(elevation))))
    return {"light": 1 + int(np.searchsorted(YALE_SUBSETS, angle))}


def by_image(photo, _):
    """The LFHN paper's protocol: a random 89% of the photos train."""
    return zlib.crc32(photo.name.encode()) / 2**32 >= 0.11


# Each split's data set, its labels, and whether a photo is in the gallery.
GALLERY_SPLITS = {
    "london": ("london", london, lambda photo, _: photo.stem == "neutral_front"),
    "pointing": ("pointing04", pointing, lambda _, labels: labels == {"yaw": 0, "pitch": 0, "series": 1}),
    "yale": ("yaleb", yale, lambda photo, _: "A+000E+00" in photo.name),
}
TRAINING_SPLITS = {
    "pointing-by-image": ("pointing04", pointing, by_image),
    "pointing-by-pitch": ("pointing04", pointing, lambda _, labels: labels["pitch"] <= 15),
    "pointing-by-series": ("pointing04", pointing, lambda _, labels: labels["series"] == 1),
    "yale-by-image": ("yaleb", yale, by_image),
    "yale-by-light": ("yaleb", yale, lambda _, labels: labels["light"] <= 3),
}


def main(data, out):
    out.mkdir(parents=True, exist_ok=True)
    for name, (folder, describe, enrolled) in (GALLERY_SPLITS | TRAINING_SPLITS).items():
        rows = []
        for photo in sorted((data / folder).glob("*/*.jpg")):
            labels, relative = describe(photo), photo.relative_to(data / folder)
            rows.append({"path": relative, "role": "gallery" if enrolled(photo, labels) else "probe", **labels})
            if name in TRAINING_SPLITS and enrolled(photo, labels) and not (link := out / name / relative).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(photo.resolve())
        with (out / f"{name}.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, list(rows[0]))
            table.writeheader()
            table.writerows(rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
