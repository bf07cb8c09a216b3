"""The report's charts, each as PNG bytes."""

import io
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from enface.evaluation.benchmark import Features, Result, Sample

_COLOURS = {"raw": "#5f6b7a", "normalized": "#e08a1e", "fused": "#1668b3"}
_MAP_PEOPLE, _MAP_PHOTOS = 10, 25


def curve_chart(modes: Sequence[Result]) -> bytes:
    """The ROC or the CMC of one protocol, a line a mode."""
    figure = Figure((5.2, 3.4), layout="constrained")
    axes = figure.subplots()
    for result in modes:
        if result.roc:
            far, tar = result.roc
            rates = np.geomspace(far[far > 0].min(initial=0.1), 1, 300)
            axes.semilogx(
                rates,
                100 * tar[np.searchsorted(far, rates, "right") - 1],
                color=_COLOURS[result.mode],
                label=result.mode,
            )
            axes.set(title="ROC", xlabel="false accept rate", ylabel="true accepts, %")
        elif result.cmc is not None:
            axes.plot(
                np.arange(1, len(result.cmc) + 1),
                100 * result.cmc,
                color=_COLOURS[result.mode],
                label=result.mode,
            )
            axes.set(title="CMC", xlabel="rank", ylabel="identified, %", xticks=[1, 5, 10, 15, 20])
    return _finished(figure, axes)


def breakdown_chart(modes: Sequence[Result], factor: str) -> bytes:
    figure = Figure((5.2, 3.4), layout="constrained")
    axes, labels = figure.subplots(), list(modes[0].breakdowns[factor])
    for result in modes:
        shares = [share for share, _ in result.breakdowns[factor].values()]
        axes.plot(shares, "o:", color=_COLOURS[result.mode], label=result.mode, markersize=5)
    # Labels are users' text, in which a dollar sign is no formula.
    axes.set_title(f"By {factor}", parse_math=False)
    axes.set_xticks(
        range(len(labels)),
        [label[:20] for label in labels],
        rotation=60 if len(labels) > 8 else 0,
        parse_math=False,
    )
    axes.set_ylabel("right, %")
    return _finished(figure, axes)


def embedding_map(samples: Sequence[Sample], features: dict[str, Features]) -> bytes | None:
    """t-SNE of the ten people with the most photos, before and after normalizing; None without enough labels."""
    modes = [mode for mode in features if mode != "fused"] or ["fused"]
    yaws = features[modes[0]].yaws
    named = [(row, sample.person) for row, sample in enumerate(samples) if sample.person and not np.isnan(yaws[row])]
    rows, colours = list[int](), list[str]()
    for colour, (person, _) in enumerate(Counter(person for _, person in named).most_common(_MAP_PEOPLE)):
        own = [row for row, name in named if name == person]
        own = own[:: -(-len(own) // _MAP_PHOTOS)]
        rows, colours = rows + own, colours + [f"C{colour}"] * len(own)
    if len(rows) < 8:
        return None
    figure = Figure((4.2 * len(modes), 4), layout="constrained")
    for axes, mode in zip(figure.subplots(1, len(modes), squeeze=False)[0], modes, strict=True):
        layout = TSNE(perplexity=min(15, len(rows) / 4), init="random", random_state=0, method="exact", max_iter=500)
        places, turned = layout.fit_transform(features[mode].vectors[rows]), np.abs(yaws[rows]) > 45
        for chosen, marker, label in ((~turned, "o", "within 45 degrees"), (turned, "^", "turned further")):
            axes.scatter(
                *places[chosen].T,
                c=np.array(colours)[chosen].tolist() or None,
                marker=marker,
                s=22,
                label=label,
            )
        axes.set(title=mode, xticks=[], yticks=[])
    return _finished(figure, figure.axes[0])


def _finished(figure: Figure, axes: Axes) -> bytes:
    axes.grid(alpha=0.25)
    axes.legend(fontsize="small")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
