"""Running a benchmark, and keeping its results."""

import json
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from enface.evaluation.benchmark import Benchmark, Features, Result, average_splits
from enface.evaluation.features import Progress, extract_features
from enface.files import replacing
from enface.models.specs import ROLES
from enface.pipeline import Pipeline


@dataclass(frozen=True)
class Evaluation:
    benchmark: Benchmark
    model: Pipeline
    features: dict[str, Features]
    results: list[Result]
    unreadable: int

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "protocol": result.protocol,
                "mode": result.mode,
                **{name: round(value, 3) for name, value in result.figures.items()},
                **{f"{name}_std": round(value, 3) for name, value in result.spreads.items()},
                **result.counts,
                **self.benchmark.options,
                "by": {
                    factor: {
                        label: {"percent": round(share, 2), "count": count} for label, (share, count) in cells.items()
                    }
                    for factor, cells in result.breakdowns.items()
                },
            }
            for result in self.results
        ]

    @property
    def setup(self) -> dict[str, Any]:
        manifest = self.model.pack.manifest
        return {
            "enface": version("enface"),
            "benchmark": self.benchmark.name,
            "options": self.benchmark.options | {"aligned": self.benchmark.aligned},
            "recognizer": self.model.recognizer.name,
            "models": {role: spec.sha256 for role in ROLES if (spec := getattr(manifest, role))},
            "photos": len(self.benchmark.samples),
            "unreadable": self.unreadable,
        }

    def write_json(self, path: Path) -> None:
        record = self.setup | {"results": self.rows, "published": list(map(asdict, self.benchmark.published))}
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def evaluate(
    benchmark: Benchmark,
    model: Pipeline,
    folder: Path,
    progress: Progress = lambda items, _: items,
    every_mode: bool = True,
) -> Evaluation:
    """Embeddings are cached in `folder`. With `every_mode`, a `fused` model also reports raw and normalized."""
    folder.mkdir(parents=True, exist_ok=True)
    features, unreadable = extract_features(
        model, benchmark.samples, benchmark.aligned, folder / "embeddings.cache", progress
    )
    features = features if every_mode else {model.mode: features[model.mode]}
    splits: dict[tuple[str, str], list[Result]] = {}
    for trial in benchmark.trials:
        for mode, values in features.items():
            result = trial.run(values)
            result.mode = mode
            splits.setdefault((result.protocol, mode), []).append(result)
    return Evaluation(benchmark, model, features, list(map(average_splits, splits.values())), unreadable)
