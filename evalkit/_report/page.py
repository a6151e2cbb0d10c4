"""The HTML pages. Each holds its text in one language or several, and shows one."""

import json
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import jinja2
from markupsafe import Markup

from evalkit._display import numerals
from evalkit._findings import trajectory_tables, wording
from evalkit._findings.findings import Findings
from evalkit._findings.table import by_status
from evalkit._report import fonts, methods, samples, svg
from evalkit._report.canvas import COLUMN, PAGE, drawn
from evalkit._report.contents import SECTIONS
from evalkit._report.exhibit import Chart, Sheet
from evalkit._text import Message, message, phrases
from evalkit._workers import aside

#: One language's markup, and the class names of its figures' styles, by their rules.
Article = tuple[Markup, dict[str, str]]


def report_page(
    findings: Findings, exhibits: Sequence[Chart | Sheet], languages: Sequence[str]
) -> str:
    first, *others = (partial(_article, findings, exhibits, language) for language in languages)
    with ExitStack() as stack:
        articles: list[Callable[[], Article]] = [first]
        articles += (stack.enter_context(aside(other)) for other in others)
        by_language = {code: get() for code, get in zip(languages, articles, strict=True)}
    return whole_page(phrases.authored(findings.title), by_language)


def _article(findings: Findings, exhibits: Sequence[Chart | Sheet], language: str) -> Article:
    shown = _Exhibits(exhibits, language)
    context = {
        "findings": findings,
        "study": findings.study,
        "groups": by_status(findings.findings),
        "exhibits": shown,
        "glossary": methods.glossary(findings, [exhibit.name for exhibit in exhibits]),
        "tasks": samples.task_count(findings),
        "language": language,
    }
    sections = {name: render(f"sections/{name}.html", **context) for name in SECTIONS}
    sections = {name: html for name, html in sections.items() if html.strip()}
    return render("report.html", sections=sections, **context), shown.styles


def whole_page(title: Message, articles: Mapping[str, Article]) -> str:
    page = render("page.html", title=title, articles=articles, language=next(iter(articles)))
    return str(page) + "\n"


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(**context))


class _Exhibits:
    """Hands a template the exhibits of a place, and numbers them in the order shown."""

    def __init__(self, exhibits: Sequence[Chart | Sheet], language: str) -> None:
        self._exhibits, self._language = exhibits, language
        self.styles: dict[str, str] = {}
        self._shown: Counter[type] = Counter()

    def charts(self, place: str) -> list[Chart]:
        return [e for e in self._exhibits if isinstance(e, Chart) and e.place == place]

    def sheets(self, place: str) -> list[Sheet]:
        return [e for e in self._exhibits if isinstance(e, Sheet) and e.place == place]

    def number(self, exhibit: Chart | Sheet) -> int:
        self._shown[type(exhibit)] += 1
        return self._shown[type(exhibit)]

    def svg(self, chart: Chart, number: int, wide: bool) -> Markup:
        style = {"font.family": [fonts.BUNDLED]}
        canvas = drawn(chart.draw, self._language, PAGE if wide else COLUMN, style)
        prefix = f"{self._language}{number}{'w' if wide else 'n'}"
        return Markup(svg.inline(canvas, chart.caption.text(self._language), prefix, self.styles))


@jinja2.pass_context
def _in_language(context: jinja2.runtime.Context, value: Any) -> Any:
    """Whatever a template prints, a message comes out in the language being written."""
    return value.text(context["language"]) if isinstance(value, Message) else value


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evalkit._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_in_language,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "message": message,
        "wording": wording,
        "phrases": phrases,
        "numerals": numerals,
        "methods": methods,
        "trajectory_method": trajectory_tables.method,
    }
    environment.filters |= {
        "shell": shlex.join,
        "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False, default=str),
    }
    return environment
