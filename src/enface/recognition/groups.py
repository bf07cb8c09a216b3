"""A user's table of which people belong to which groups."""

import logging
from collections.abc import Iterable
from pathlib import Path

from enface.errors import ConfigError
from enface.media.tables import category, folded, read_table

log = logging.getLogger(__name__)

PERSON_COLUMNS = ("person", "name", "subject", "id")


def read_groups(path: Path, people: Iterable[str]) -> dict[str, set[str]]:
    """The members of each group, such as `sex=female`, among these people."""
    folders: dict[str, set[str]] = {}
    for person in people:
        folders.setdefault(folded(person), set()).add(person)
    groups: dict[str, set[str]] = {}
    for row in read_table(path, PERSON_COLUMNS):
        person = row.pop(next(column for column in PERSON_COLUMNS if column in row))
        if folded(person) not in folders:
            log.warning("%s: no folder is named %r", path, person)
            continue
        for column, value in row.items():
            if value:
                groups.setdefault(f"{column}={category(value)}", set()).update(folders[folded(person)])
    if not groups:
        raise ConfigError(f"{path}: gives a group to none of the people in the folder")
    return dict(sorted(groups.items()))
