"""The three kinds of test: pairs of photos, pairs of templates, and searches."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from enface.arrays import Floats, Indices
from enface.evaluation import metrics
from enface.evaluation.benchmark import Features, Mistake, Result, break_down
from enface.models.encoder import unit_rows

_MISTAKES = 12
_CMC_RANKS = 20
_VALUES_AT_ONCE = 2**23
_BELOW_ANY_SCORE = -2.0


@dataclass(frozen=True)
class TemplateSet:
    """Sets of samples that are each compared as one."""

    rows: Indices
    """(M,) sample numbers."""
    templates: Indices
    """(M,) the template of each, numbered from 0 with none missing."""
    media: Indices | None = None
    """(M,) frames of one video share a number, and together count as one photo. Without it, quality weighs."""
    weights: Floats | None = None

    @classmethod
    def singles(cls, rows: Indices) -> TemplateSet:
        return cls(rows, np.arange(len(rows)))

    @property
    def faces(self) -> Indices:
        """A sample to show for each template."""
        return self.rows[np.unique(self.templates, return_index=True)[1]]

    def pool(self, features: Features) -> Floats:
        """(templates, D) unit rows; zero for a template in which no face was found."""
        found = ~np.isnan(features.yaws[self.rows])
        if self.media is None:
            weights = features.qualities[self.rows]
        else:
            groups = np.unique(np.stack([self.templates, self.media]), axis=1, return_inverse=True)[1].ravel()
            weights = (1 if self.weights is None else self.weights) / np.bincount(groups, found).clip(1)[groups]
        sums = np.zeros((self.templates.max() + 1, features.vectors.shape[1]), np.float32)
        for template, row, weight in zip(self.templates.tolist(), self.rows.tolist(), weights.tolist(), strict=True):
            sums[template] += weight * features.vectors[row]
        return unit_rows(sums)


@dataclass(frozen=True)
class PairTrial:
    """Accuracy with cross-validated thresholds. A pair that lacks a face is wrong, whatever its label."""

    protocol: str
    first: Indices
    second: Indices
    same: Indices
    folds: Indices

    def run(self, features: Features) -> Result:
        scores = _pair_scores(features.vectors, self.first, self.second)
        lacking = scores == _BELOW_ANY_SCORE
        scores[lacking & ~self.same] = -_BELOW_ANY_SCORE
        folds = self.folds
        if len(set(folds)) == 1:  # A lone fold is dealt into ten, so that no pair sets its own threshold.
            folds = np.argsort(np.argsort(self.same, kind="stable")) % 10
        right = np.zeros(len(scores), bool)
        right[~lacking] = metrics.cross_validated(scores[~lacking], self.same[~lacking], folds[~lacking])
        far, tar, _ = metrics.roc(scores, self.same)
        figures = {
            "accuracy": right.mean(),
            "eer": metrics.equal_error_rate(far, tar),
            "auc": metrics.area_under(far, tar),
        }
        return Result(
            self.protocol,
            _percent(figures),
            {"pairs": len(scores), "folds": len(set(self.folds)), "pairs_without_a_face": int(lacking.sum())},
            {"estimated yaw": break_down(right, features.yaw_bands(self.first, self.second))},
            roc=(far, tar),
            mistakes=_worst_pairs(scores, self.same, ~right, self.first, self.second),
            spreads=_percent({"accuracy": np.std([right[folds == fold].mean() for fold in set(folds)])}),
        )


@dataclass(frozen=True)
class TemplatePairTrial:
    """True accepts at fixed false-accept rates. A template without a face is never accepted."""

    protocol: str
    templates: TemplateSet
    first: Indices
    second: Indices
    same: Indices
    rates: Sequence[float]

    def run(self, features: Features) -> Result:
        scores = _pair_scores(self.templates.pool(features), self.first, self.second)
        far, tar, thresholds = metrics.roc(scores, self.same)
        usable = thresholds > _BELOW_ANY_SCORE
        far, tar = far[usable], tar[usable]
        faces, wrong = (
            self.templates.faces,
            (scores >= metrics.best_threshold(scores, self.same)) != self.same,
        )
        return Result(
            self.protocol,
            _percent({f"tar@far={rate:g}": metrics.rate_at(far, tar, rate) for rate in self.rates}),
            {"pairs": len(scores), "pairs_without_a_face": int((scores == _BELOW_ANY_SCORE).sum())},
            roc=(far, tar),
            mistakes=_worst_pairs(scores, self.same, wrong, faces[self.first], faces[self.second]),
        )


@dataclass(frozen=True)
class SearchTrial:
    """Identification. Probes of people who are not in the gallery give the open-set figures."""

    protocol: str
    gallery: TemplateSet
    gallery_people: Indices
    probes: TemplateSet
    probe_people: Indices
    labels: dict[str, list[str]] = field(default_factory=dict)
    """By factor, a label a probe."""
    classes: Sequence[str] | None = None
    """If the features are a classifier's probabilities: whose they are. The gallery then only illustrates."""

    def run(self, features: Features) -> Result:
        probes = self.probes.pool(features)
        people = self.gallery_people if self.classes is None else np.array(self.classes)
        gallery = self.gallery.pool(features) if self.classes is None else np.eye(len(people), dtype=np.float32)
        present = gallery.any(axis=1)
        ranks, tops, nearest = np.empty(len(probes)), np.empty(len(probes)), np.empty(len(probes), int)
        for rows in np.array_split(np.arange(len(probes)), 1 + len(probes) * len(gallery) // _VALUES_AT_ONCE):
            scores = np.where(probes[rows].any(axis=1, keepdims=True) & present, probes[rows] @ gallery.T, -np.inf)
            ranks[rows] = metrics.mate_ranks(scores, self.probe_people[rows, None] == people)
            tops[rows], nearest[rows] = scores.max(axis=1), scores.argmax(axis=1)
        # A classifier has no way to say "unknown", so someone it never learnt is simply a mistake.
        mated = np.isin(self.probe_people, people) | (self.classes is not None)
        cmc = np.array([np.mean(ranks[mated] <= rank) for rank in range(1, _CMC_RANKS + 1)])
        figures = {f"rank{rank}": float(cmc[rank - 1]) for rank in (1, 5, 10)}
        for rate in () if mated.all() else (0.1, 0.01):
            figures[f"tpir@fpir={rate:g}"] = metrics.open_set_rate(ranks[mated], tops[mated], tops[~mated], rate)
        faces = self.probes.faces
        labels = self.labels | ({"estimated yaw": features.yaw_bands(faces)} if self.probes.media is None else {})
        wrong = np.flatnonzero(mated & (ranks > 1))
        shown = dict(zip(self.gallery_people, self.gallery.faces, strict=True))
        return Result(
            self.protocol,
            _percent(figures),
            {
                "probes": len(probes),
                "gallery": len(gallery),
                "probes_without_a_face": int((~probes.any(axis=1)).sum()),
            },
            {
                factor: break_down(ranks[mated] == 1, np.array(values)[mated].tolist())
                for factor, values in labels.items()
            },
            cmc=cmc,
            mistakes=[
                Mistake(
                    (int(faces[row]), int(shown.get(people[nearest[row]], faces[row]))),
                    f"{self.probe_people[row]} "
                    + (f"taken for {people[nearest[row]]}" if np.isfinite(tops[row]) else "not found"),
                )
                for row in wrong[np.argsort(-tops[wrong])[:_MISTAKES]]
            ],
        )


def _pair_scores(vectors: Floats, first: Indices, second: Indices) -> Floats:
    scores, step = np.empty(len(first), np.float32), max(1, _VALUES_AT_ONCE // (8 * vectors.shape[1]))
    for start in range(0, len(first), step):
        some = slice(start, start + step)
        scores[some] = np.einsum("nd,nd->n", vectors[first[some]], vectors[second[some]])
    found = np.asarray(vectors.any(axis=1))
    scores[~(found[first] & found[second])] = _BELOW_ANY_SCORE
    return scores


def _worst_pairs(scores: Floats, same: Indices, wrong: Indices, first: Indices, second: Indices) -> list[Mistake]:
    mistakes = []
    for rows, sign, label in (
        (np.flatnonzero(wrong & same), 1, "one person"),
        (np.flatnonzero(wrong & ~same), -1, "two people"),
    ):
        lacking = np.abs(scores[rows]) == -_BELOW_ANY_SCORE
        for row in rows[np.lexsort([sign * scores[rows], lacking])[: _MISTAKES // 2]]:
            score = "no face" if abs(scores[row]) == -_BELOW_ANY_SCORE else f"score {scores[row]:.2f}"
            mistakes.append(Mistake((int(first[row]), int(second[row])), f"{label}, {score}"))
    return mistakes


def _percent(shares: dict[str, float]) -> dict[str, float]:
    return {name: 100 * float(share) for name, share in shares.items()}
