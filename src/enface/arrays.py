"""Names for the arrays that cross module boundaries."""

from typing import Any

from numpy.typing import NDArray

type Pixels = NDArray[Any]
"""uint8 RGB in 0..255, shaped (height, width, 3), or (count, height, width, 3) for a batch."""

type Floats = NDArray[Any]
"""Floating-point values; each function states the shape."""

type Indices = NDArray[Any]
"""Integers or booleans that select rows; each function states the shape."""
