"""Names for the arrays that cross module boundaries."""

from typing import Any

from numpy.typing import NDArray

Pixels = NDArray[Any]
"""uint8 RGB in 0..255, shaped (height, width, 3), or (count, height, width, 3) for a batch."""

Floats = NDArray[Any]
"""Floating-point values; each function states the shape."""

Indices = NDArray[Any]
"""Integers or booleans that select rows; each function states the shape."""
