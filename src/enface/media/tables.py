"""CSV files as people save them, and as spreadsheets will open them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from enface.errors import ConfigError, explain
from enface.files import read_text, replacing

_HEADER_LINES = 20
_REINTERPRETED = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]|[\d\s.,:/%eE+-]*\d%?$|(?i:true|false)$")  # noqa: RUF001


def read_table(path: Path, keys: Sequence[str]) -> list[dict[str, str]]:
    """The rows below the first line that names one of the `keys` columns, by lower-case column name.

    Any common separator will do. Titles above the header, empty rows and padding are passed over.
    """
    try:
        text = read_text(path)
        for separator in ",;\t|":
            rows = _rows(text, separator)
            for _, (_, header) in zip(range(_HEADER_LINES), rows, strict=False):
                names = [name.lower() for name in header]
                if sum(map(bool, names)) > 1 and any(key in names for key in keys):
                    return _records(names, rows)
        raise ValueError(f"no header line with a column named {' or '.join(keys)} and at least one other")
    except (OSError, ValueError, csv.Error) as error:
        raise ConfigError(f"{path}: {explain(error)}") from error


def caseless(text: str) -> str:
    """Equal for text that differs only in letter case, spacing or how its characters are composed."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def category(cell: str) -> str:
    """One spelling of a label's value, so that `Male.` and `male`, or `90.0` and `90`, are one group."""
    text = caseless(cell).removesuffix(".")
    with suppress(ValueError):
        return f"{float(text) + 0:.15g}"
    return text


def folded(label: str) -> str:
    """Equal for a folder's name and the ways people type it, or a spreadsheet saves it: 007 is 7."""
    words = caseless(label.replace("_", " ").removeprefix("'"))
    return words.lstrip("0") or "0" if words.isdecimal() else words


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row]))


def _records(names: list[str], rows: Iterable[tuple[int, list[str]]]) -> list[dict[str, str]]:
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"two columns are named {repeated[0]}")
    records = []
    for line, cells in rows:
        if any(cells[len(names) :]):
            raise ValueError(f"line {line} has more cells than the header; quote cells that hold the separator")
        if [cell.lower() for cell in cells] != names:
            padded = cells + [""] * len(names)
            records.append({name: cell for name, cell in zip(names, padded, strict=False) if name})
    return records


class TableWriter:
    def __init__(self, file: io.TextIOBase) -> None:
        self._writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)

    def write(self, cells: Iterable[Any]) -> None:
        """Text that a spreadsheet would run as a formula, or read as a number, gets a leading apostrophe."""
        self._writer.writerow(
            f"'{cell}" if isinstance(cell, str) and _REINTERPRETED.match(cell) else cell for cell in cells
        )


@contextmanager
def writing_table(path: Path) -> Iterator[TableWriter]:
    # Without the byte-order mark, Excel misreads every name that is not ASCII.
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        yield TableWriter(file)
