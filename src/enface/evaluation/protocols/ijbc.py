"""IJB-B and IJB-C in InsightFace's layout: loose crops with landmarks, and millions of template pairs."""

from pathlib import Path

import numpy as np

from enface.arrays import Indices
from enface.errors import ConfigError
from enface.evaluation.benchmark import Benchmark, Sample, Trial
from enface.evaluation.protocols.lists import PhotoFinder, find_entry, read_list
from enface.evaluation.trials import SearchTrial, TemplatePairTrial, TemplateSet
from enface.media.tables import read_table

_RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


def read_ijbc(root: Path) -> Benchmark:
    listing = find_entry(root, "meta/ijb?_face_tid_mid.txt", "*/meta/ijb?_face_tid_mid.txt")
    meta, name = listing.parent, listing.name[:4].lower()
    files, template_ids, media = zip(*read_list(listing, _membership, "a file, a template and a medium"), strict=True)
    points_file = find_entry(meta, f"{name}_name_5pts_score.txt")
    points = list(read_list(points_file, _points, "a file, five points and a score"))
    if [file for file, _ in points] != list(files):
        raise ConfigError(f"{points_file}: must list the files of {listing.name}, in the same order")
    ids, templates = np.unique(template_ids, return_inverse=True)
    everything = TemplateSet(
        np.arange(len(files)), templates, np.array(media), np.array([values[10] for _, values in points])
    )

    pairs_file = find_entry(meta, f"{name}_template_pair_label.txt")
    pairs = np.fromiter(read_list(pairs_file, _three_numbers, "two templates and a label"), np.dtype((np.int32, 3)))
    first, second = (_places(ids, column, pairs_file) for column in pairs.T[:2])
    trials: list[Trial] = [TemplatePairTrial("1:1", everything, first, second, pairs[:, 2] != 0, _RATES)]

    people: dict[int, str] = {}
    tables = {path: _subjects(path) for path in sorted(meta.iterdir()) if path.name.lower().startswith(f"{name}_1n_")}
    for subjects in tables.values():
        people |= subjects
    searches = {
        path: (
            _subset(everything, _places(ids, np.array(list(subjects)), path)),
            np.array(list(subjects.values())),
        )
        for path, subjects in tables.items()
    }
    probes = [search for path, search in searches.items() if "probe_mixed" in path.name.lower()]
    galleries = [search for path, search in searches.items() if "gallery" in path.name.lower()]
    trials += [SearchTrial("1:N", *gallery, *probe) for probe in probes for gallery in galleries]

    finder = PhotoFinder(find_entry(meta.parent, "loose_crop"))
    samples = [
        Sample(finder(file), people.get(template), landmarks=values[:10])
        for (file, values), template in zip(points, template_ids, strict=True)
    ]
    return Benchmark(name, samples, trials)


def _subjects(path: Path) -> dict[int, str]:
    """By template id, in order."""
    try:
        return dict(sorted((int(row["template_id"]), row["subject_id"]) for row in read_table(path, ["template_id"])))
    except (KeyError, ValueError) as error:
        raise ConfigError(f"{path}: every row needs a numeric TEMPLATE_ID and a SUBJECT_ID") from error


def _places(ids: Indices, wanted: Indices, source: Path) -> Indices:
    places = np.searchsorted(ids, wanted).clip(max=len(ids) - 1).astype(np.int32)
    if len(unknown := wanted[ids[places] != wanted]):
        raise ConfigError(f"{source}: template {unknown[0]} has no faces")
    return places


def _subset(everything: TemplateSet, chosen: Indices) -> TemplateSet:
    rows, templates, media, weights = (
        column[np.isin(everything.templates, chosen)] for column in vars(everything).values()
    )
    return TemplateSet(rows, np.searchsorted(chosen, templates), media, weights)


def _membership(cells: list[str]) -> tuple[str, int, int]:
    file, template, medium = cells
    return file, int(template), int(medium)


def _points(cells: list[str]) -> tuple[str, tuple[float, ...]]:
    if len(cells) != 12:
        raise ValueError(cells)
    return cells[0], tuple(map(float, cells[1:]))


def _three_numbers(cells: list[str]) -> tuple[int, int, int]:
    first, second, label = cells
    return int(first), int(second), int(label)
