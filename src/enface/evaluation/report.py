"""An evaluation as one HTML file that loads nothing from anywhere."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from enface.arrays import Pixels
from enface.errors import PhotoError
from enface.evaluation import charts
from enface.evaluation.benchmark import Result
from enface.evaluation.features import locate_sample
from enface.evaluation.runner import Evaluation
from enface.files import replacing
from enface.media.photos import read_photo, to_jpeg
from enface.media.sheets import contact_sheet
from enface.pipeline import Stage

_CELL = 112
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1180px; margin: 2em auto; padding: 0 1em; color: #1c2430 }
table { border-collapse: collapse; margin: 1em 0; display: block; overflow-x: auto }
th, td { padding: .25em .8em; border-bottom: 1px solid #d5dae1; text-align: right; white-space: nowrap }
th:first-child, td:first-child, .setup td { text-align: left }
img { max-width: 100% }
figure { display: inline-block; margin: 0 .8em .8em 0; font-size: 13px; width: 224px; vertical-align: top }
"""


def write_report(evaluation: Evaluation, path: Path) -> None:
    protocols: dict[str, list[Result]] = {}
    for result in evaluation.results:
        protocols.setdefault(result.protocol, []).append(result)
    sections = [_section(evaluation, modes) for modes in protocols.values()]
    if chart := charts.embedding_map(evaluation.benchmark.samples, evaluation.features):
        sections.append(f"<h2>Map of embeddings</h2><p>t-SNE; a colour is a person.</p>{_image(chart, 'map')}")
    setup = evaluation.setup
    facts = [*setup.pop("options").items(), *setup.pop("models").items(), *setup.items()]
    title = escape(f"enface on {evaluation.benchmark.name}")
    page = f"""<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>
<p>Figures are percentages. A face that was not found counts as an error.</p>
{"".join(sections)}<h2>Setup</h2><div class="setup">{_table(["setting", "value"], facts)}</div></html>
"""
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _section(evaluation: Evaluation, modes: list[Result]) -> str:
    first, names = modes[0], list(modes[0].figures)
    published = [entry for entry in evaluation.benchmark.published if entry.protocol == first.protocol]

    def table(columns: list[str], ours: list[list[str]]) -> str:
        theirs = [
            [f"published: {entry.method}", *(entry.figures.get(column, "") for column in columns)]
            for entry in published
            if entry.figures.keys() & set(columns)
        ]
        return _table(["", *columns], [*ours, *theirs]) if columns else ""

    def figure(result: Result, name: str) -> str:
        return f"{result.figures[name]:.2f}" + (f" ± {result.spreads[name]:.2f}" if name in result.spreads else "")

    parts = [
        f"<h2>{escape(first.protocol)}</h2>",
        f"<p>{', '.join(f'{count} ' + name.replace('_', ' ') for name, count in first.counts.items())}.</p>",
        table(names, [[result.mode, *(figure(result, name) for name in names)] for result in modes]),
        _image(charts.curve_chart(modes), "curve"),
        *(
            _image(charts.breakdown_chart(modes, factor), f"accuracy by {factor}")
            for factor, cells in first.breakdowns.items()
            if cells
        ),
    ]
    for factor, cells in first.breakdowns.items():
        rows = [[result.mode, *(f"{share:.1f}" for share, _ in result.breakdowns[factor].values())] for result in modes]
        counts = ["count", *(str(count) for _, count in cells.values())]
        parts.append(table([f"{factor} {label}" for label in cells], [*rows, counts]))
    if mistakes := modes[-1].mistakes:
        parts.append(f"<h3>Worst mistakes, {modes[-1].mode}</h3>")
        for mistake in mistakes:
            columns = [_pictures(evaluation, row) for row in mistake.samples]
            sheet = contact_sheet([picture for pair in zip(*columns, strict=True) for picture in pair], 2, _CELL)
            picture = _image(to_jpeg(sheet, 85), "two faces", "jpeg")
            parts.append(f"<figure>{picture}<figcaption>{escape(mistake.caption)}</figcaption></figure>")
    return "\n".join(parts)


def _pictures(evaluation: Evaluation, row: int) -> list[Pixels]:
    """A sample's face, and its portrait if the evaluation used those."""
    model, sample = evaluation.model, evaluation.benchmark.samples[row]
    stage: Stage = "embed" if model.mode == "raw" else "normalize"
    pictures = [np.full((_CELL, _CELL, 3), 230, np.uint8)] * (1 if stage == "embed" else 2)
    try:
        image = read_photo(sample.source)
    except PhotoError:
        return pictures
    if (face := locate_sample(model, image, sample, evaluation.benchmark.aligned)) is None:
        return [np.asarray(ImageOps.pad(Image.fromarray(image), (_CELL, _CELL))), *pictures[1:]]
    (sighting,) = model.describe([model.cut(image, face, stage)], stage)
    return [sighting.head] if stage == "embed" else [sighting.head, sighting.portrait]


def _image(data: bytes, description: str, kind: str = "png") -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return "<table>" + line(header, "th") + "".join(line(row, "td") for row in rows) + "</table>"
