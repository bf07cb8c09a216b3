"""IJB-A: ten splits each of 1:1 verification and open-set 1:N search, between templates."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from enface.arrays import Indices
from enface.errors import ConfigError
from enface.evaluation.benchmark import Benchmark, Numbering, Published, Sample, Trial
from enface.evaluation.protocols.lists import PhotoFinder, find_entry, read_list
from enface.evaluation.protocols.pairs import two_numbers
from enface.evaluation.trials import SearchTrial, TemplatePairTrial, TemplateSet
from enface.media.tables import read_table

_BOX = ("face_x", "face_y", "face_width", "face_height")
# The FNM paper's table 1.
_PUBLISHED = [
    Published(protocol, method, dict(zip(names, figures, strict=True)))
    for method, verified, searched in (
        ("VGG-Face", (86.8, 68.4), (92.8, 97.9)),
        ("FNM + VGG-Face", (88.8, 69.0), (94.6, 98.4)),
        ("Light CNN", (82.7, 67.4), (84.5, 92.6)),
        ("FNM + Light CNN", (93.4, 83.8), (96.0, 98.6)),
    )
    for protocol, names, figures in (
        ("1:1", ("tar@far=0.01", "tar@far=0.001"), verified),
        ("1:N", ("rank1", "rank5"), searched),
    )
]


@dataclass(frozen=True)
class _Listing:
    templates: TemplateSet
    numbers: dict[int, int]
    """From a template's id to its number."""
    people: Indices


def read_ijba(root: Path, folds: Collection[int] = ()) -> Benchmark:
    samples, trials, used = Numbering(), list[Trial](), set()
    folders = [path for pattern in ("IJB-A_1?_sets/split*", "*/IJB-A_1?_sets/split*") for path in root.glob(pattern)]
    splits = sorted((int(digits), path) for path in folders if (digits := path.name.removeprefix("split")).isdecimal())
    if not splits:
        raise ConfigError(f"{root}: has neither IJB-A_11_sets/split1 nor IJB-A_1N_sets/split1")
    finder = PhotoFinder(find_entry(root, "img", "frame*", "*/img").parent)
    for number, folder in splits:
        if folds and number not in folds:
            continue
        used.add(number)
        if "_11_" in folder.parent.name:
            listing = _listing(find_entry(folder, f"verify_metadata_{number}.csv"), finder, samples)
            source = find_entry(folder, f"verify_comparisons_{number}.csv")
            ids = [template for pair in read_list(source, two_numbers, "two template ids") for template in pair]
            if unknown := set(ids) - set(listing.numbers):
                raise ConfigError(f"{source}: template {min(unknown)} is not in the split's metadata")
            first, second = np.reshape([listing.numbers[template] for template in ids], (-1, 2)).T
            same = listing.people[first] == listing.people[second]
            trials.append(TemplatePairTrial("1:1", listing.templates, first, second, same, (0.1, 0.01, 0.001)))
        else:
            gallery, probes = (
                _listing(find_entry(folder, f"search_{kind}_{number}.csv"), finder, samples)
                for kind in ("gallery", "probe")
            )
            trials.append(SearchTrial("1:N", gallery.templates, gallery.people, probes.templates, probes.people))
    if absent := set(folds) - used:
        raise ConfigError(f"{root}: has no split {min(absent)}")
    return Benchmark(
        "ijba", list(samples), trials, {"split_numbers": sorted(used)}, _PUBLISHED if len(used) == 10 else ()
    )


def _listing(path: Path, finder: PhotoFinder, samples: Numbering) -> _Listing:
    numbers, media, people, columns = Numbering(), Numbering(), {}, []
    for row in read_table(path, ["template_id"]):
        try:
            left, top, width, height = (float(row[name].replace(",", ".")) for name in _BOX)
            sample = Sample(finder(row["file"]), row["subject_id"], (left, top, left + width, top + height))
            template = numbers[int(row["template_id"])]
            columns.append((samples[sample], template, media[row["media_id"]]))
        except KeyError as error:
            raise ConfigError(f"{path}: has no column {str(error).upper()}") from error
        except ValueError as error:
            raise ConfigError(f"{path}: the row of {row.get('file')} needs a template id and a box") from error
        people[template] = row["subject_id"]
    if not columns:
        raise ConfigError(f"{path}: has no rows")
    return _Listing(TemplateSet(*np.array(columns).T), dict(numbers), np.array(list(people.values())))
