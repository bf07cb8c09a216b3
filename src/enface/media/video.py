"""Frames of a video, upright, a few a second."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from enface.arrays import Pixels
from enface.errors import EnfaceError, PhotoError, explain
from enface.extras import needs_extra
from enface.media.photos import check_size

VIDEO_SUFFIXES = frozenset(
    [".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv"]
)
FRAMES_A_SECOND = 6
_SMOOTH_RATE = 23  # From this many frames a second, there are enough to skip some unread.
_UNTIMED = ("avi", "mpegvideo")  # Their frames are timed by counting, so none may be skipped.
# Containers that hold their own frames. FFmpeg also reads playlists, which can name other files and addresses.
_CONTAINERS = "mov,matroska,avi,flv,mpeg,mpegts,mpegvideo,ogg,asf"


def is_video(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: str | os.PathLike[str]) -> Iterator[tuple[float, Pixels]]:
    """Seconds from the first frame, and (height, width, 3) RGB as a player would show it."""
    try:
        with needs_extra("video"):
            import av
        try:
            with (
                Path(path).open("rb") as file,
                av.open(file, "r", options={"format_whitelist": _CONTAINERS}) as video,
            ):
                if not video.streams.video:
                    raise ValueError("holds no video")
                stream = video.streams.video[0]
                check_size(stream.cctx.width, stream.cctx.height)
                stretch, origin, due = float(stream.sample_aspect_ratio or 1), None, 0.0
                stream.cctx.thread_type = "AUTO"
                if (stream.average_rate or 0) >= _SMOOTH_RATE and video.format.name not in _UNTIMED:
                    stream.cctx.skip_frame = "NONREF"  # No other frame is built from these.
                for count, frame in enumerate(video.decode(stream)):
                    clock = count / float(stream.guessed_rate or 25) if frame.time is None else frame.time
                    origin = clock if origin is None else origin
                    if clock - origin >= due:
                        due = (int((clock - origin) * FRAMES_A_SECOND + 0.05) + 0.95) / FRAMES_A_SECOND
                        check_size(round(frame.width * stretch), frame.height)
                        pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * stretch))
                        yield (
                            clock - origin,
                            np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90))),
                        )
                if origin is None:
                    raise ValueError("holds no frames")
        except av.FFmpegError as error:
            raise ValueError(f"damaged, or not a video that enface reads ({error.strerror})") from error
    except (OSError, ValueError, EnfaceError) as error:
        raise PhotoError(f"{os.fspath(path)}: {explain(error)}") from error
