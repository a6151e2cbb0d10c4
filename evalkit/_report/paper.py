"""The files for a paper: tables, the methods paragraph and figures."""

import re
from collections.abc import Sequence
from pathlib import Path

from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._report import fonts, methods
from evalkit._report.figures import for_paper
from evalkit._report.items import Chart, ReportTable
from evalkit._text import LANGUAGES, phrases
from evalkit._text.escaping import latex_text, markdown_text
from evalkit._text.table import csv


def written(folder: Path) -> set[str]:
    """The paths that an earlier report may have written in `folder`, and none of the user's own.

    A table is known by its CSV, LaTeX and Markdown files together, and a figure by its caption.
    """
    files = {"scores.csv"}
    for language in LANGUAGES:
        files |= {f"{language}/{name}" for name in ("methods.tex", "methods.md", "captions.md")}
        for table in folder.glob(f"{language}/*.tex"):
            names = {f"{table.stem}.csv", *(f"{language}/{table.stem}.{e}" for e in ("tex", "md"))}
            if all((folder / name).is_file() for name in names):
                files |= names
        if (captions := folder / language / "captions.md").is_file():
            text = captions.read_text(encoding="utf-8", errors="replace")
            for name in re.findall(r"^- `([\w.-]+)`", text, re.MULTILINE):
                files |= {f"{language}/{name}.{format}" for format in ("svg", "pdf", "png")}
    return files


def texts(
    findings: Findings | Benchmark, sheets: Sequence[ReportTable], languages: Sequence[str]
) -> dict[str, str]:
    """Each file's content, by its path in the paper's folder."""
    files = {f"{sheet.name}.csv": csv(sheet.frame) for sheet in sheets}
    if not findings.scores.empty:
        files["scores.csv"] = csv(findings.raw_and_scaled_scores)
    for language in languages:
        for sheet in sheets:
            files[f"{language}/{sheet.name}.tex"] = sheet.latex(language, sheet.name)
            files[f"{language}/{sheet.name}.md"] = sheet.markdown(language)
        paragraph = methods.paragraph(findings).text(language)
        files[f"{language}/methods.tex"] = latex_text(paragraph) + "\n"
        files[f"{language}/methods.md"] = markdown_text(paragraph) + "\n"
    return files


def pictures(
    charts: Sequence[Chart], languages: Sequence[str]
) -> tuple[dict[str, bytes], list[str]]:
    """The figures' files, and what the user should be told about any that are left out."""
    files: dict[str, bytes] = {}
    missing = ""
    left_out = 0
    for language in languages:
        captions = []
        for chart in charts:
            canvas = for_paper(chart, language)
            boxes = fonts.missing(canvas.characters(), fonts.families())
            for format in ("svg",) if boxes else ("svg", "pdf", "png"):
                files[f"{language}/{chart.name}.{format}"] = canvas.file(format)
            missing = missing or boxes
            left_out += bool(boxes)
            caption = markdown_text(phrases.say(chart.caption, language))
            captions.append(f"- `{chart.name}`: {caption}\n")
        files[f"{language}/captions.md"] = "".join(captions).encode()
    if not left_out:
        return files, []
    return files, [
        f"{left_out} of the figures are written as SVG only: no installed font has "
        f'"{missing[:10]}", which a PDF or PNG would show as boxes. {fonts.ADVICE}'
    ]
