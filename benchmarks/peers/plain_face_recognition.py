"""The best-known peer, at its defaults: python plain_face_recognition.py main|all PHOTO OUT.npy"""

import sys

import face_recognition
import numpy as np


def embed(path, every_face):
    image = face_recognition.load_image_file(path)
    boxes = sorted(face_recognition.face_locations(image), key=lambda box: box[0] - box[2])
    return np.array(face_recognition.face_encodings(image, boxes if every_face else boxes[:1]))


if __name__ == "__main__":
    which, path, out = sys.argv[1:]
    np.save(out, embed(path, which == "all"))
