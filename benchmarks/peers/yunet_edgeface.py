"""The fastest peer: python yunet_edgeface.py PACK main|all PATH OUT.npy

YuNet and EdgeFace-XS as a competent user would run them, sharing no code with enface. PACK holds the two ONNX
files, from `enface pack import`. A folder goes in batches on a thread a core; one photo gets ONNX Runtime's threads.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

CORES = len(os.sched_getaffinity(0))
STRIDES = (8, 16, 32)
OUTPUTS = [f"{head}_{stride}" for stride in STRIDES for head in ("cls", "obj", "bbox", "kps")]
TEMPLATE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)
LONGEST_SIDE, GROUP_LONGEST_SIDE = 640, 1280
MIN_SCORE, BATCH, FRAMES_A_SECOND = 0.6, 8, 6


class Peer:
    def __init__(self, pack, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES if Path(path).suffix == ".jpg" else 1
        # Two sessions that spin while they wait would take the cores from each other.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.detector, self.encoder = (
            onnxruntime.InferenceSession(next(Path(pack).glob(f"{role}-*.onnx")), options)
            for role in ("detector", "encoder")
        )
        self.input = self.detector.get_inputs()[0].name

    def __call__(self, path, every_face):
        path = Path(path)
        if path.suffix == ".jpg":
            return self.embed([cv2.imread(str(path))], every_face, GROUP_LONGEST_SIDE if every_face else LONGEST_SIDE)
        with ThreadPoolExecutor(CORES) as pool:
            if path.is_dir():
                files = sorted(map(str, path.rglob("*.jpg")))
                batches = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
                rows = pool.map(lambda batch: self.embed(map(cv2.imread, batch), every_face), batches)
            else:
                rows = pool.map(lambda frame: self.embed([frame], every_face), frames(path))
            return np.concatenate(list(rows))

    def embed(self, images, every_face, longest=LONGEST_SIDE):
        crops = [
            align(image, points)
            for image in images
            for points in self.detect(image, longest)[: None if every_face else 1]
        ]
        rows = [np.zeros((0, 512), np.float32)]
        for start in range(0, len(crops), BATCH):
            blob = cv2.dnn.blobFromImages(crops[start : start + BATCH], 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
            rows.append(self.encoder.run(None, {"crop": blob})[0])
        rows = np.concatenate(rows)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def detect(self, image, longest):
        """(5, 2) landmarks for each face, largest first."""
        scale = min(1, longest / max(image.shape[:2]))
        image = cv2.resize(image, None, fx=scale, fy=scale) if scale < 1 else image
        image = cv2.copyMakeBorder(image, 0, -image.shape[0] % 32, 0, -image.shape[1] % 32, cv2.BORDER_CONSTANT)
        outputs = self.detector.run(OUTPUTS, {self.input: cv2.dnn.blobFromImage(image)})
        found = []
        for level, stride in enumerate(STRIDES):
            classes, objects, boxes, points = (output[0] for output in outputs[4 * level : 4 * level + 4])
            scores = np.sqrt(classes * objects)[:, 0]
            cells = np.flatnonzero(scores >= MIN_SCORE)
            origins = np.stack(np.divmod(cells, image.shape[1] // stride)[::-1], 1)
            sizes = np.exp(boxes[cells, 2:])
            places = np.hstack([boxes[cells, :2] + origins - sizes / 2, sizes, points[cells] + np.tile(origins, 5)])
            found.append(np.column_stack([scores[cells], places * stride / scale]))
        rows = np.concatenate(found)
        rows = rows[list(cv2.dnn.NMSBoxes(rows[:, 1:5], rows[:, 0].astype(np.float32), MIN_SCORE, 0.3))]
        return rows[np.argsort(-rows[:, 3] * rows[:, 4]), 5:].reshape(-1, 5, 2)


def align(image, points):
    source = points @ [1, 1j]
    centred = source - source.mean()
    turn = np.vdot(centred, TEMPLATE - TEMPLATE.mean()) / np.vdot(centred, centred).real
    shift = TEMPLATE.mean() - turn * source.mean()
    return cv2.warpAffine(
        image, np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]]), (112, 112)
    )


def frames(path):
    video = cv2.VideoCapture(str(path))
    every, count = round(video.get(cv2.CAP_PROP_FPS) / FRAMES_A_SECOND), 0
    while video.grab():
        if count % every == 0:
            yield video.retrieve()[1]
        count += 1


if __name__ == "__main__":
    pack, which, path, out = sys.argv[1:]
    np.save(out, Peer(pack, path)(path, which == "all"))
