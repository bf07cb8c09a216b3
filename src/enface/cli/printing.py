"""Results on stdout; complaints, logs and progress on stderr."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from enface.scans import Face, Span

FAILED = 2
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")


def say(line: str) -> None:
    print(_printable(line, sys.stdout.encoding), flush=True)


def complain(message: object) -> None:
    print(_printable(f"enface: {message}", sys.stderr.encoding), file=sys.stderr)


def emit(as_json: bool, record: dict[str, Any], *lines: str) -> None:
    """One result, as a JSON object or as text."""
    for line in [json.dumps(record)] if as_json else lines:
        say(line)


def with_progress[Item](items: Iterable[Item], total: int) -> Iterator[Item]:
    """Shows a bar when someone is watching and the job is long enough to need one."""
    if total < 20 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        yield from bar.track(items, total, description="")


def emit_faces(as_json: bool, path: str, faces: list[tuple[Span | None, dict[str, Any], str]]) -> None:
    """A photo is one row with all its faces, a video one row a track. Each face comes as span, record and text."""
    if all(span is None for span, _, _ in faces):
        emit(
            as_json,
            {"path": path, "faces": [record for _, record, _ in faces]},
            *(f"{path}\t{text}" for *_, text in faces),
        )
    tracks = [(span, record, text) for span, record, text in faces if span]
    for span, record, text in sorted(tracks, key=lambda track: track[0].start):
        times = {"start": round(span.start, 3), "end": round(span.end, 3), "time": round(span.best, 3)}
        emit(
            as_json,
            {"path": path, **times, "faces": [record]},
            f"{path}\t{span.start:.1f}-{span.end:.1f} s\t{text}",
        )


def box_text(face: Face) -> str:
    return "box " + " ".join(f"{side:.0f}" for side in face.box)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).split("\n") if record.exc_info else [record.getMessage()]:
            complain(line)


def _printable(text: str, encoding: str | None) -> str:
    """File names can hold control codes, which a terminal would obey."""
    escaped = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
    return escaped.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")
