"""The files that speed.py times, made from the test people."""

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import av
import cv2
import numpy as np


@dataclass(frozen=True)
class Workload:
    name: str
    path: Path
    every_face: bool = False


def make_workloads(data, folder):
    cfp = sorted(data.glob("cfp/Data/Images/*/*/*.jpg"))
    return [
        Workload("small crop", cfp[0]),
        Workload("12-megapixel photo", phone_photo(data, folder / "phone.jpg")),
        Workload("group photo", data / "groups/class57.jpg", every_face=True),
        Workload("folder of 2,000", folder_of(cfp, 2000, folder / "2000")),
        Workload("1080p video", video(data, folder / "video.mp4"), every_face=True),
    ]


def folder_of(photos, count, folder):
    folder.mkdir()
    for number, photo in zip(range(count), cycle(photos)):
        (folder / f"{number:05d}.jpg").symlink_to(photo.absolute())
    return folder


def phone_photo(data, path):
    """A head and shoulders before a scene, with the sensor noise that makes a phone's JPEG about 3 MB."""
    picture = scene(data, 4032, 3024)
    picture[1224:, 1100:2900] = cv2.resize(cv2.imread(str(data / "london/001/neutral_front.jpg")), (1800, 1800))
    noisy = picture + np.random.default_rng(0).normal(0, 4, (3024, 4032, 1)).astype(np.float32)
    cv2.imwrite(str(path), noisy.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 92])
    return path


def video(data, path):
    """Twenty seconds of H.264 at 30 frames a second: two turning heads, while the camera pans."""
    backdrop = scene(data, 2520, 1080)
    people = [sorted(data.glob(f"pointing04/Person0{person}/person0{person}1*.jpg"))[26:39] for person in (1, 2)]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", 30, width=1920, height=1080, bit_rate=5_000_000, options={"preset": "veryfast"}
        )
        for count in range(600):
            frame = backdrop[:, count : count + 1920].copy()
            for photos, left in zip(people, (150, 1050), strict=True):
                photo = cv2.imread(str(photos[count * len(photos) // 600]))
                frame[300:780, left + count // 4 :][:, :640] = cv2.resize(photo, (640, 480))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "bgr24")))
        container.mux(stream.encode())
    return path


def scene(data, width, height):
    return cv2.resize(cv2.imread(str(data / "scenes/sun_000.jpg")), (width, height), interpolation=cv2.INTER_CUBIC)
