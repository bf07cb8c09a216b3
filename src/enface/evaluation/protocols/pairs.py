"""Benchmarks that are lists of pairs: CFP, LFW, CPLFW, CALFW and InsightFace's packs."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from enface.errors import ConfigError
from enface.evaluation.benchmark import Benchmark, Numbering, Sample
from enface.evaluation.protocols.insightface import read_bin
from enface.evaluation.protocols.lists import PhotoFinder, find_entry, read_list
from enface.evaluation.trials import PairTrial
from enface.media.folders import PHOTO_SUFFIXES

_FOLDS = 10


@dataclass(frozen=True)
class Pair:
    first: Sample
    second: Sample
    same: bool
    fold: int


def read_cfp(root: Path, folds: Collection[int] = ()) -> Benchmark:
    """The official layout, with any of its folds."""
    protocol = find_entry(root, "Protocol", "*/Protocol")
    finder = PhotoFinder(protocol)
    photos = {
        letter: dict(
            read_list(find_entry(protocol, f"Pair_list_{letter}.txt"), _numbered_photo, "an index and a photo")
        )
        for letter in "FP"
    }

    def sample(letter: str, index: int, source: Path) -> Sample:
        if index not in photos[letter]:
            raise ConfigError(f"{source}: Pair_list_{letter}.txt has no line {index}")
        path = finder(photos[letter][index])
        return Sample(path, path.parent.parent.name)

    protocols: dict[str, list[Pair]] = {"FP": [], "FF": []}
    for name, pairs in protocols.items():
        for fold in sorted(path for path in find_entry(protocol, f"Split/{name}").iterdir() if path.name.isdecimal()):
            for kind in ("same", "diff"):
                source = find_entry(fold, f"{kind}.txt")
                for first, second in read_list(source, two_numbers, "two indices"):
                    pairs.append(
                        Pair(
                            sample("F", first, source),
                            sample(name[1], second, source),
                            kind == "same",
                            int(fold.name),
                        )
                    )
    return _benchmark("cfp", root, protocols, folds)


def read_lfw(root: Path, folds: Collection[int] = (), pairs_file: Path | None = None) -> Benchmark:
    """`pairs.txt` and a folder a person."""
    source = pairs_file or (root if root.is_file() else find_entry(root, "pairs.txt", "pairs.csv", "../pairs.txt"))
    root = root.parent if root.is_file() else root
    rows = list(read_list(source, _lfw_line, "`name i j` or `name i name j`"))
    name = rows[0][0][0]
    finder = PhotoFinder(next((path.parent for path in (root / name, *root.glob(f"*/{name}")) if path.is_dir()), root))
    same = np.array([first[0] == second[0] for first, second in rows])
    # A fold is a run of genuine pairs, then a run of impostors.
    numbers = 1 + np.append(0, np.cumsum(same[1:] & ~same[:-1]))
    firsts, seconds = (
        [Sample(finder(f"{person}/{person}_{index:04d}.jpg"), person) for person, index in side]
        for side in zip(*rows, strict=True)
    )
    pairs = list(map(Pair, firsts, seconds, same.tolist(), numbers.tolist(), strict=True))
    return _benchmark("lfw", source, {"LFW": pairs}, folds)


def read_pairs(location: Path, folds: Collection[int] = (), images: Path | None = None) -> Benchmark:
    """An InsightFace `.bin`, or CPLFW's or CALFW's list, or the folder that holds one."""
    source = find_entry(location, "pairs_*.txt", "pairs*.txt", "pairs*.csv", "*.bin") if location.is_dir() else location
    name = source.stem.removeprefix("pairs_")
    if source.suffix.lower() == ".bin":
        encoded, flags = read_bin(source)
        pairs = [
            Pair(Sample(encoded[2 * row]), Sample(encoded[2 * row + 1]), same, 1 + row * _FOLDS // len(flags))
            for row, same in enumerate(flags)
        ]
        return _benchmark(name.lower(), source, {name: pairs}, folds, aligned=True)
    lines = list(read_list(source, _labelled_photo, "a photo and a label"))
    labels = [label for _, label in lines]
    if len(lines) % 2 or labels[::2] != labels[1::2]:
        raise ConfigError(f"{source}: each pair is two lines in a row, and their labels must agree")
    beside = sorted(path for path in source.parent.iterdir() if path.is_dir())
    finders = map(PhotoFinder, [images] if images else [source.parent, *beside])
    finder = next((finder for finder in finders if finder(lines[0][0]).exists()), PhotoFinder(images or source.parent))
    samples = [Sample(finder(photo), re.sub(r"_\d+$", "", Path(photo).stem)) for photo, _ in lines]
    # All genuine pairs come before all impostors, so a fold takes its tenth of each kind.
    same, numbers = np.array(labels[::2]), np.zeros(len(lines) // 2, int)
    for kind in (same, ~same):
        numbers[kind] = 1 + np.arange(kind.sum()) * _FOLDS // max(int(kind.sum()), 1)
    pairs = list(map(Pair, samples[::2], samples[1::2], same.tolist(), numbers.tolist(), strict=True))
    return _benchmark(name.lower(), source, {name: pairs}, folds)


def two_numbers(cells: list[str]) -> tuple[int, int]:
    first, second = cells
    return int(first), int(second)


def _benchmark(
    name: str,
    source: Path,
    protocols: dict[str, list[Pair]],
    folds: Collection[int],
    aligned: bool = False,
) -> Benchmark:
    samples, trials = Numbering(), []
    for protocol, pairs in protocols.items():
        if absent := set(folds) - {pair.fold for pair in pairs}:
            raise ConfigError(f"{source}: has no fold {min(absent)}")
        kept = [pair for pair in pairs if not folds or pair.fold in folds]
        if len({pair.same for pair in kept}) < 2:
            raise ConfigError(f"{source}: {protocol} needs both genuine and impostor pairs")
        first, second, same, numbers = zip(*(vars(pair).values() for pair in kept), strict=True)
        trials.append(PairTrial(protocol, samples.of(first), samples.of(second), np.array(same), np.array(numbers)))
    return Benchmark(name, list(samples), trials, {"fold_numbers": sorted(set(numbers))}, aligned=aligned)


def _photo_name(words: list[str]) -> str:
    name = " ".join(words)
    if Path(name).suffix.lower() not in PHOTO_SUFFIXES:
        raise ValueError(name)
    return name


def _numbered_photo(cells: list[str]) -> tuple[int, str]:
    return int(cells[0]), _photo_name(cells[1:])


def _labelled_photo(cells: list[str]) -> tuple[str, bool]:
    return _photo_name(cells[:-1]), float(cells[-1]) != 0


def _lfw_line(cells: list[str]) -> tuple[tuple[str, int], tuple[str, int]]:
    first, first_index, second, second_index = [*cells[:2], cells[0], cells[2]] if len(cells) == 3 else cells
    return (first, int(first_index)), (second, int(second_index))
