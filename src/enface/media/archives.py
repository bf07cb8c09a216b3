"""Writing an .npz file of more rows than memory should hold."""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Self

import numpy as np

from enface.arrays import Floats
from enface.files import replacing


class RowArchive:
    """Rows of one length wait in a nameless file beside the archive, where there must be room for them anyway."""

    def __init__(self, path: Path) -> None:
        folder = next(parent for parent in path.absolute().parents if parent.is_dir())
        self._path, self._rows = path, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.count = self._length = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._rows.close()

    def append(self, row: Floats) -> None:
        self._rows.write(row.astype("<f4", copy=False).tobytes())
        self.count, self._length = self.count + 1, len(row)

    def save(self, name: str, others: dict[str, np.ndarray]) -> None:
        """Write the rows as the (count, length) float32 array `name`, with the `others`."""
        with replacing(self._path) as scratch:
            with scratch.open("wb") as start:
                np.savez(start, **others)  # type: ignore[arg-type]
            with zipfile.ZipFile(scratch, "a") as archive, archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                header = {"descr": "<f4", "fortran_order": False, "shape": (self.count, self._length)}
                np.lib.format.write_array_header_1_0(file, header)
                self._rows.seek(0)
                shutil.copyfileobj(self._rows, file)
