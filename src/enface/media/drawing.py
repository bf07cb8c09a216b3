"""Boxes and labels on a photo."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from enface.arrays import Floats, Pixels

_NAMED, _UNKNOWN = (0, 122, 77), (176, 58, 46)


def annotate(photo: Pixels, faces: Iterable[tuple[Floats, str | None]]) -> Pixels:
    """A copy of (height, width, 3) RGB with each (4,) box outlined and named; None is labelled unknown."""
    image = Image.fromarray(photo)
    pen = ImageDraw.Draw(image)
    for box, name in faces:
        left, top, right, bottom = box.tolist()
        size, colour, label = (
            max(11, round((right - left) / 8)),
            _NAMED if name else _UNKNOWN,
            name or "unknown",
        )
        font = ImageFont.load_default(size)
        pen.rectangle((left, top, right, bottom), outline=colour, width=max(1, size // 7))
        width, height = pen.textlength(label, font) + size / 2, size * 1.4
        left, top = max(0, min(left, image.width - width)), min(bottom, image.height - height)
        pen.rectangle((left, top, left + width, top + height), fill=colour)
        pen.text((left + size / 4, top + height / 2), label, "white", font, anchor="lm")
    return np.asarray(image)
