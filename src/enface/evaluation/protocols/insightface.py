"""InsightFace's `.bin` packs. They are pickles, read here without calling anything that they name."""

import pickle
from pathlib import Path
from typing import Any

from enface.errors import ConfigError, explain

_MAX_BYTES = 2**30


class _Array:
    """Stands in for a NumPy array of bytes or flags, and keeps only its data."""

    def __init__(self, *_: object) -> None:
        self.data = b""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.data = _bytes_of(state[4], state[2])


class _Dtype:
    def __init__(self, code: str | bytes, *_: object) -> None:
        if code not in ("u1", "b1", b"u1", b"b1"):
            raise ValueError(f"holds an array of type {code!r}, not of bytes")

    def __setstate__(self, state: object) -> None:
        pass


def _bytes_of(data: object, dtype: object, *_: object) -> bytes:
    if not isinstance(dtype, _Dtype) or not isinstance(data, bytes | bytearray):
        raise ValueError("holds an array that is not of bytes")
    return bytes(data)


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _Dtype,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: any(_bytes_of(data, dtype)),
    ("numpy.core.numeric", "_frombuffer"): _bytes_of,
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),
}


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if stand_in := _STAND_INS.get((module.replace("._core.", ".core."), name)):
            return stand_in
        raise ValueError(f"refused: it would run {module}.{name}")


def read_bin(path: Path) -> tuple[list[bytes], list[bool]]:
    """Encoded images, two a pair, and whether each pair is one person."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("larger than the limit of 1 GB")
        with path.open("rb") as file:
            images, flags = _Reader(file, encoding="bytes").load()
        images, flags = list(map(_unwrapped, images)), list(map(bool, _unwrapped(flags)))
        if len(images) != 2 * len(flags) or not all(isinstance(image, bytes) for image in images):
            raise ValueError("expected two encoded images for each same-person flag")
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ConfigError(f"{path}: {explain(error)}") from error
    return images, flags


def _unwrapped(value: Any) -> Any:
    return value.data if isinstance(value, _Array) else value
