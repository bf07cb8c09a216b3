"""Many small pictures as one."""

from collections.abc import Sequence

import numpy as np

from enface.arrays import Pixels
from enface.geometry import resize

SHEET_SUFFIXES = (".png", ".jpg", ".jpeg")
MAX_CELLS = 200
"""The most faces that the commands put on one sheet."""


def contact_sheet(pictures: Sequence[Pixels], columns: int, cell: int = 224) -> Pixels:
    """Square RGB pictures, row by row on white, each `cell` pixels wide."""
    columns = min(columns, len(pictures))
    rows = -(-len(pictures) // columns)
    sheet = np.full((rows * cell, columns * cell, 3), 255, np.uint8)
    for index, picture in enumerate(pictures):
        top, left = (cell * place for place in divmod(index, columns))
        sheet[top : top + cell, left : left + cell] = resize(picture, cell, cell)
    return sheet


def paired_sheet(before: Sequence[Pixels], after: Sequence[Pixels], pairs_per_row: int = 4) -> Pixels:
    """Each face beside what was made of it."""
    return contact_sheet([picture for pair in zip(before, after, strict=True) for picture in pair], 2 * pairs_per_row)
