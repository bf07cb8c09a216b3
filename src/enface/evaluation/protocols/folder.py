"""A folder a person, with an optional table of labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from enface.arrays import Indices
from enface.errors import ConfigError
from enface.evaluation.benchmark import Benchmark, Features, Numbering, Result, Sample, Trial
from enface.evaluation.trials import SearchTrial, TemplatePairTrial, TemplateSet
from enface.media.folders import find_people
from enface.media.tables import caseless, category, folded, read_table
from enface.recognition.groups import PERSON_COLUMNS

_PHOTO_COLUMNS = ("path", "file", "filename", "photo", "image")
_ROLES = {"gallery": True, "train": True, "probe": False, "test": False}
_MAX_PAIRS = 2_000_000


@dataclass(frozen=True)
class FolderTrial:
    """A search, or with `verify` each probe against each person. The gallery may depend on the photos' quality."""

    people: Indices
    enrolled: Indices | None
    """(N,) booleans. None enrols each person's best photo."""
    labels: dict[str, Indices]
    classes: Sequence[str] | None = None
    verify: bool = False

    def run(self, features: Features) -> Result:
        enrolled = self._best_photos(features) if self.enrolled is None else self.enrolled
        # A classifier has no gallery, so unless roles are given every photo is a probe.
        probes = np.flatnonzero(~enrolled | (self.classes is not None and self.enrolled is None))
        names = Numbering()
        gallery, labels = (
            TemplateSet(np.flatnonzero(enrolled), names.of(self.people[enrolled])),
            self.labels.items(),
        )
        search = SearchTrial(
            "1:N",
            gallery,
            np.array(list(names)),
            TemplateSet.singles(probes),
            self.people[probes],
            {factor: values[probes].tolist() for factor, values in labels},
            self.classes,
        )
        return (_as_pairs(search) if self.verify else search).run(features)

    def _best_photos(self, features: Features) -> Indices:
        order = np.lexsort([np.abs(features.yaws), -features.qualities.round(1)])
        return np.isin(np.arange(len(order)), order[np.unique(self.people[order], return_index=True)[1]])


def read_folder(root: Path, labels_file: Path | None = None, classes: Sequence[str] | None = None) -> Benchmark:
    photos = {path: person for person, paths in find_people(root)[0].items() for path in paths}
    rows = _labels_by_photo(labels_file, root, photos) if labels_file else {}
    enrolled = None
    if any("role" in row for row in rows.values()):
        roles = {path: row.pop("role", "") for path, row in rows.items()}
        if unknown := set(roles.values()) - {"", *_ROLES}:
            raise ConfigError(f"{labels_file}: a role is gallery, probe or empty, not {min(unknown)!r}")
        photos = {path: person for path, person in photos.items() if roles.get(path)}
        enrolled = np.array([_ROLES[roles[path]] for path in photos], bool)
        if classes is not None:  # One training photo a person is enough to illustrate mistakes.
            shown = {photos[path]: path for path in photos if _ROLES[roles[path]]}
            photos = {
                path: person for path, person in photos.items() if not _ROLES[roles[path]] or shown[person] == path
            }
            enrolled = np.array([_ROLES[roles[path]] for path in photos], bool)
    people = np.array(list(photos.values()))
    if enrolled is None:
        usable = classes is not None or 1 < len(set(people)) < len(people)
    else:
        usable = bool(set(people[enrolled]) & set(people[~enrolled])) and len(set(people)) > 1
    if not usable:
        raise ConfigError(
            f"{labels_file or root}: needs two people or more, and someone with both a gallery photo and a probe"
        )
    factors = dict.fromkeys(factor for row in rows.values() for factor in row)
    labels = {factor: np.array([rows.get(path, {}).get(factor, "") for path in photos]) for factor in factors}
    search = FolderTrial(people, enrolled, labels, classes)
    trials: list[Trial] = [search] if classes is not None else [search, replace(search, verify=True)]
    return Benchmark("folder", list(map(Sample, photos, photos.values(), strict=True)), trials)


def _as_pairs(search: SearchTrial) -> TemplatePairTrial:
    """Each probe against its own person, and against all the others or, past two million pairs, a sample."""
    gallery, probes, count = search.gallery, search.probes, len(search.gallery_people)
    numbers = {person: number for number, person in enumerate(search.gallery_people)}
    own = np.array([numbers.get(person, 0) for person in search.probe_people])
    steps = np.arange(min(count, max(2, _MAX_PAIRS // len(own))))
    first, second = ((own[:, None] + steps) % count).ravel(), np.repeat(probes.templates, len(steps))
    templates = TemplateSet(
        np.append(gallery.rows, probes.rows), np.append(gallery.templates, count + probes.templates)
    )
    same = search.gallery_people[first] == search.probe_people[second]
    return TemplatePairTrial("1:1", templates, first, count + second, same, (1e-1, 1e-2, 1e-3))


def _labels_by_photo(path: Path, root: Path, photos: dict[Path, str]) -> dict[Path, dict[str, str]]:
    """Rows name a photo, by its path or its bare name, or else a person."""
    table = read_table(path, (*_PHOTO_COLUMNS, *PERSON_COLUMNS))
    column = next((name for name in (*_PHOTO_COLUMNS, *PERSON_COLUMNS) if table and name in table[0]), None)
    if column is None:
        raise ConfigError(f"{path}: has no rows")
    known: dict[str, list[Path]] = {}
    for photo, person in photos.items():
        relative = photo.relative_to(root).as_posix()
        for key in {caseless(relative), caseless(photo.name)} if column in _PHOTO_COLUMNS else {folded(person)}:
            known.setdefault(key, []).append(photo)
    labels: dict[Path, dict[str, str]] = {}
    for row in table:
        if column in _PHOTO_COLUMNS:
            parts = PurePosixPath(caseless(row[column]).replace("\\", "/")).parts
            endings = ["/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))]
            matches = next((known[ending] for ending in endings if ending in known), [])
        else:
            matches = known.get(folded(row[column]), [])
        if not matches or (column in _PHOTO_COLUMNS and len(matches) > 1):
            raise ConfigError(f"{path}: {row[column]!r} matches {len(matches)} photos in {root}")
        values = {
            name: category(value) for name, value in row.items() if name not in (*_PHOTO_COLUMNS, *PERSON_COLUMNS)
        }
        for photo in matches:
            if labels.setdefault(photo, dict(values)) != values:
                raise ConfigError(f"{path}: {row[column]!r} has two rows that disagree")
    return labels
