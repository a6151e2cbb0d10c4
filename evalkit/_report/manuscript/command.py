"""`paper`: the numbers, statements, tables and figures of a paper, from its audited studies."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalkit._analysis.across_studies import PaperStudy, correct_over_paper, pools
from evalkit._errors import InputError
from evalkit._report import fonts
from evalkit._report.canvas import COLUMN, TEXT_BLOCK, drawn
from evalkit._report.contents import exhibits as report_items
from evalkit._report.items import Chart, Omission
from evalkit._report.languages import check_language
from evalkit._report.manuscript import exhibits, folder, numbers, prose
from evalkit._report.manuscript.check import Use, check_document
from evalkit._report.paper import latex_files
from evalkit._study.analyze import audited_study
from evalkit._study.for_paper import OtherStudy, other_studies, paper_study
from evalkit._text import phrases
from evalkit._text.escaping import latex_text
from evalkit._text.printing import Printed, plain
from evalkit._text.table import Table

#: Latin letters with their accents, and the punctuation that pdfLaTeX reads without a package.
_PDFLATEX = "\x00-\u017f\u2010-\u2026\u20ac\u2122"


@dataclass(frozen=True, kw_only=True, repr=False)
class Paper(Printed):
    """What `paper` wrote, or what its check found."""

    out: Path
    studies: tuple[str, ...]
    #: All that was written. A check writes nothing.
    files: tuple[Path, ...] = ()
    #: The document that was checked, how many numbers it uses, and the exploratory ones.
    checked: Path | None = None
    used: int = 0
    exploratory: tuple[Use, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        paths = {
            "out": str(self.out),
            "files": list(map(str, self.files)),
            "checked": self.checked and str(self.checked),
        }
        names = ("ok", "studies", "used", "exploratory", "problems", "notes")
        return {"format": 1, **paths, **{name: plain(getattr(self, name)) for name in names}}

    def _text(self) -> Iterator[str]:
        if self.checked is None:
            yield (
                f"Wrote {len(self.files)} files to {self.out}. Put "
                f"\\input{{{(self.out / 'numbers').as_posix()}}} in your preamble; "
                "numbers.json lists the keys."
            )
        else:
            count = len(self.exploratory)
            yield f"Numbers used in {self.checked}: {self.used}, of which exploratory: {count}."
            yield "\n".join(f"{use} is exploratory." for use in self.exploratory)
        yield "\n".join(self.notes)
        if self.checked:
            yield (
                "\n".join(self.problems)
                or "Every key is known, and the generated text is up to date."
            )


def paper(
    studies: str | Path | Sequence[str | Path],
    *more: str | Path,
    out: str | os.PathLike[str],
    check: str | os.PathLike[str] | None = None,
    language: str = "en",
    workspace: str | os.PathLike[str] = ".",
) -> Paper:
    r"""Write the numbers, statements, tables and figures of a paper that reports several studies.

    Parameters
    ----------
    studies, *more
        The studies' names, as a list or one by one. Each is audited first.
    out : path
        The folder to write to. A file there that evalkit did not write is never replaced.
    check : path, optional
        The paper's main ``.tex`` file. Nothing is written: the result says whether `out` is stale
        or a key is unknown, and lists the exploratory numbers that the paper uses.
    language : {"en", "zh"}
        Of all that is written.
    workspace : path
        The folder with ``prereg/`` and ``results/``.

    Returns
    -------
    Paper
        Its `files` are all that was written. After a check it has `ok`, `problems`, and in
        `exploratory` the `file`, `line` and `key` of each exploratory number.

    Raises
    ------
    GuardError
        If a study is unfinished or fails its audit. Nothing is written.

    Examples
    --------
    >>> written = evalkit.paper(["example"], out="generated")
    >>> [path.name for path in written.files[:3]]
    ['numbers.tex', 'methods.tex', 'statement.tex']
    """
    check_language(language)
    names = [*([studies] if isinstance(studies, str | Path) else studies), *more]
    audited, others = _audited(names, Path(workspace))
    every, texts, charts = _contents(audited, others, language)
    result = Paper(out=Path(out), studies=tuple(study.name for study in audited))
    notes = list(_beyond_pdflatex(texts, language))
    if check is not None:
        found = check_document(Path(check), every, texts, result.out)
        found = replace(found, notes=(*found.notes, *notes))
        return replace(result, checked=Path(check), **vars(found))
    files = {name: text.encode() for name, text in texts.items()}
    for name, chart in charts.items():
        width = TEXT_BLOCK if chart.wide else COLUMN
        canvas = drawn(chart.draw, language, width, {"font.family": fonts.families()})
        if missing := fonts.missing(canvas.characters(), fonts.families()):
            notes.append(
                f'{name} is left out: no installed font has "{missing[:10]}". {fonts.ADVICE}'
            )
        else:
            files[f"figures/{name}.pdf"] = canvas.file("pdf")
    written = folder.update(result.out, files)
    return replace(result, files=tuple(written), notes=tuple(notes))


def _beyond_pdflatex(texts: Mapping[str, str], language: str) -> Iterator[str]:
    """Yield a note if the authors' labels have signs that plain pdfLaTeX stops at."""
    source = "".join(text for name, text in texts.items() if name.endswith(".tex"))
    # Chinese output needs a package for Chinese in any case.
    known = _PDFLATEX + ("\u2e80-\u9fff\uff00-\uffef" if language == "zh" else "")
    if signs := "".join(dict.fromkeys(re.findall(f"[^{known}]", source))):
        yield (
            f'The files have signs that plain pdfLaTeX cannot set: "{signs[:20]}". Compile with '
            "XeLaTeX or LuaLaTeX and a font that has them, or load a package for their script."
        )


def _audited(
    names: Sequence[str | Path], workspace: Path
) -> tuple[list[PaperStudy], list[OtherStudy]]:
    """Return the paper's studies in the order of their registration, and the other studies."""
    if not names or not all(isinstance(name, str | Path) for name in names):
        raise InputError('paper takes the names of studies, such as ["pilot", "main"].')
    studies: dict[str, PaperStudy] = {}
    others: dict[tuple[str, bool], OtherStudy] = {}
    for name in dict.fromkeys(names):
        with audited_study(workspace, name) as (audited, _):
            study = paper_study(audited)
            others |= {(o.name, o.state == "lost"): o for o in other_studies(audited)}
        if studies.setdefault(study.name, study).record.ledger_head != study.record.ledger_head:
            raise InputError(f'Two different records of "{study.name}" were given. Give one.')
    left_out = [
        one for (name, is_lost), one in sorted(others.items()) if is_lost or name not in studies
    ]
    return sorted(studies.values(), key=lambda s: (s.record.registered, s.name)), left_out


def _contents(
    studies: Sequence[PaperStudy], others: Sequence[OtherStudy], language: str
) -> tuple[dict[numbers.Key, numbers.Number], dict[str, str], dict[str, Chart]]:
    """Return the numbers by key, the text files by path, and the figures by name."""
    corrected, pooled = correct_over_paper(studies), list(pools(studies))
    every = numbers.of_studies(studies, corrected, pooled)
    items: list[tuple[str, Table | Chart]] = [*exhibits.findings_tables(studies)]
    items += exhibits.of_pools(pooled)
    for study in studies:
        own = report_items(study.findings)
        items += ((f"{study.name}/{x.name}", x) for x in own if not isinstance(x, Omission))
    checklist, methods = prose.checklist(studies, others), prose.methods(studies)
    statement = prose.latex(prose.statement(studies, others, corrected), language)
    if corrected:
        statement += "\n" + exhibits.verdicts_table(corrected).latex(language, "verdicts-paper")
    sources = {
        "methods.tex": latex_text(methods.text(language)) + "\n",
        "statement.tex": statement,
        "checklist.tex": prose.latex(checklist, language),
    }
    every |= {("paper", "checklist", name): numbers.Number(x) for name, x in checklist.items()}
    every["paper", "all", "methods"] = numbers.Number(methods)
    for name, item in items:
        kind = "figure" if isinstance(item, Chart) else "table"
        every[kind, name, "caption"] = numbers.Number(phrases.sentences(item.caption))
        if isinstance(item, Table):
            sources |= latex_files(item, f"tables/{name}", name.replace("/", "-"), language)
    sources = {"numbers.tex": numbers.latex(every, language), **sources}
    texts = {name: folder.with_header(name, source) for name, source in sources.items()}
    texts["numbers.json"] = numbers.as_json(every, language)
    return every, texts, {name: item for name, item in items if isinstance(item, Chart)}
