"""How often the detector finds faces, and invents them: python benchmarks/detection.py TEST_DATA [PACK]"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import enface
from enface.geometry import box_centres


def share_with_a_face(model, photos):
    found = [bool(scan.sightings) for scan in model.scan(sorted(photos), "detect")]
    return f"{sum(found)} of {len(found)} ({np.mean(found):.1%})"


def group_photos(model, folder):
    """The labelled boxes are loose, so one counts as found when a detection's centre lies in it."""
    truth = defaultdict(list)
    for line in (folder / "boxes.txt").read_text().splitlines():
        name, *box = line.split()
        truth[name].append(np.array(box, float))
    found = others = 0
    photos = sorted(folder.glob("*.jpg"))
    for photo, faces in zip(photos, model.detect(photos), strict=True):
        waiting = truth[photo.name].copy()
        for centre in (box_centres(face.box) for face in faces):
            holding = [
                row for row, box in enumerate(waiting) if (box[:2] <= centre).all() and (centre <= box[2:]).all()
            ]
            found, others = found + bool(holding), others + (not holding)
            if holding:
                waiting.pop(holding[0])
    total = sum(map(len, truth.values()))
    return f"{found} of {total} ({found / total:.1%}), {others} other boxes"


def main(data, pack=None):
    model = enface.load(pack)
    print("CFP profiles:", share_with_a_face(model, data.glob("cfp/Data/Images/*/profile/*.jpg")))
    print("Group photos:", group_photos(model, data / "groups"))
    print("Scenes without people:", share_with_a_face(model, data.glob("scenes/*.jpg")))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
