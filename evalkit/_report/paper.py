"""The files for a paper: tables, the methods paragraph and figures."""

from collections.abc import Sequence
from pathlib import Path

from evalkit._analysis import history
from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._report import fonts, methods
from evalkit._report.figures import for_paper
from evalkit._report.items import Chart, ReportTable, slug
from evalkit._text import phrases
from evalkit._text.escaping import latex_text, markdown_text
from evalkit._text.table import Table, csv


def texts(
    findings: Findings | Benchmark, sheets: Sequence[ReportTable], languages: Sequence[str]
) -> dict[str, str]:
    """Each file's content, by its path in the paper's folder."""
    files = {f"{sheet.name}.csv": csv(sheet.frame) for sheet in sheets}
    if not findings.scores.empty:
        files["scores.csv"] = csv(findings.raw_and_scaled_scores)
    words = methods.paragraph(findings)
    if isinstance(findings, Findings):  # The page says this on its first screen.
        attempts = history.attempts(findings.findings, findings.study)
        words = phrases.sentences(words, *(sentence for sentence, _ in attempts))
    for language in languages:
        for sheet in sheets:
            label = f"{label_prefix(findings)}-{sheet.name}"
            files |= latex_files(sheet, f"{language}/{sheet.name}", label, language)
            files[f"{language}/{sheet.name}.md"] = sheet.markdown(language)
        paragraph = words.text(language)
        files[f"{language}/methods.tex"] = latex_text(paragraph) + "\n"
        files[f"{language}/methods.md"] = markdown_text(paragraph) + "\n"
    return files


def label_prefix(findings: Findings | Benchmark) -> str:
    """Return what tells a report's LaTeX labels from another's: its study's name, or its file's."""
    if isinstance(findings, Findings) and findings.study:
        return findings.study.name
    kind = "benchmark" if isinstance(findings, Benchmark) else "compare"
    return f"{kind}-{slug(Path(findings.source).stem)}" if findings.source else kind


def latex_files(table: Table, stem: str, label: str, language: str) -> dict[str, str]:
    """Return a table as ``STEM.tex``, and bare as ``STEM.tabular.tex``, ``STEM.tabular-2.tex``…"""
    laid_out = table.tabulars(language)
    files = {f"{stem}.tex": laid_out.floats(phrases.say(table.caption, language), label, language)}
    for number, part in enumerate(laid_out.bare(), 1):
        files[f"{stem}.tabular{f'-{number}' if number > 1 else ''}.tex"] = part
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
