"""The HTML pages. Each holds its text in one language or several, and shows one."""

import itertools
import json
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from evalkit._analysis import benchmark_wording, history, tuning, wording
from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._analysis.table import by_status
from evalkit._report import fonts, methods, opening, samples, svg
from evalkit._report.canvas import COLUMN, PAGE, drawn
from evalkit._report.contents import plug_in_sections, section_names
from evalkit._report.glossary import Glossary
from evalkit._report.items import Chart, Omission, ReportItem, ReportTable
from evalkit._report.links import Links
from evalkit._report.paper import label_prefix
from evalkit._report.players import players
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.table import Bold, csv

#: One language's markup, and the class names of its figures' styles, by their rules.
Article = tuple[Markup, dict[str, str]]


def report_page(
    result: Findings | Benchmark,
    exhibits: Sequence[ReportItem],
    languages: Sequence[str],
    links: Links | None,
) -> str:
    articles = {code: _article(result, exhibits, links, code) for code in languages}
    tables = [item for item in exhibits if isinstance(item, ReportTable) and item.place]
    downloads = {f"{table.name}.csv": csv(table.frame) for table in tables}
    for code, table in itertools.product(languages, tables):
        label = f"{label_prefix(result)}-{table.name}"
        downloads[f"{code}/{table.name}.tex"] = table.latex(code, label)
    return whole_page(phrases.authored(result.title), articles, links, downloads)


def _article(
    result: Findings | Benchmark, exhibits: Sequence[ReportItem], links: Links | None, language: str
) -> Article:
    shown, plug_ins = _Exhibits(exhibits, language), plug_in_sections(result)
    terms = [metric.measure.partition("(")[0] for metric in result.metrics.values()]
    context: dict[str, Any] = {
        "findings": result,
        "study": None,
        "exhibits": shown,
        "links": links,
        "tasks": samples.task_count(result),
        "language": language,
    }
    if isinstance(result, Benchmark):
        first_template, glossary = "benchmark_opening.html", Glossary(language, terms, "holm", [])
    else:
        who = players(result)
        terms += (word for one in result.findings for word in (one.verdict, one.unit))
        terms += (term for section in plug_ins.values() for term in section.terms(result))
        glossary = Glossary(language, terms, result.correction, [player.name for player in who])
        glossary.explain(f"{player.key} {player.name} {player.settings}" for player in who)
        context |= {"study": result.study, "groups": by_status(result.findings), "players": who}
        first_template = "opening.html"
    context["glossary"] = glossary

    def section(name: str) -> Markup:
        if name not in plug_ins:
            return render(f"sections/{name}.html", **context)
        source = (files(plug_ins[name].package) / f"templates/{name}.html").read_text("utf-8")
        return Markup(_environment().from_string(source).render(context, **plug_ins[name].context))

    first_screen, names = glossary.linked(render(first_template, **context)), section_names(result)
    sections = {name: glossary.linked(section(name)) for name in names if name != "glossary"}
    sections["glossary"] = section("glossary")  # Last, as it lists the terms that the rest used.
    sections = {name: sections[name] for name in names if sections[name].strip()}
    page = render("report.html", first_screen=first_screen, sections=sections, **context)
    return page, shown.styles


def whole_page(
    title: Message,
    articles: Mapping[str, Article],
    links: Links | None = None,
    downloads: Mapping[str, str] | None = None,
) -> str:
    """Return a page. `downloads` are the files that its tables offer, by name."""
    parts = {"title": title, "articles": articles, "links": links, "downloads": downloads or {}}
    return f"{render('page.html', **parts, language=next(iter(articles)))}\n"


def render(template: str, **context: Any) -> Markup:
    return Markup(_environment().get_template(template).render(**context))


class _Exhibits:
    """Hands a template the exhibits of a place, and numbers them in the order shown."""

    def __init__(self, exhibits: Sequence[ReportItem], language: str) -> None:
        self._exhibits, self._language = exhibits, language
        self.styles: dict[str, str] = {}
        self._shown: Counter[type] = Counter()

    def charts(self, place: str) -> list[Chart]:
        return [e for e in self._exhibits if isinstance(e, Chart) and e.place == place]

    def sheets(self, place: str) -> list[ReportTable]:
        return [e for e in self._exhibits if isinstance(e, ReportTable) and e.place == place]

    def omissions(self, place: str) -> list[Message]:
        return [e.why for e in self._exhibits if isinstance(e, Omission) and e.place == place]

    def number(self, exhibit: Chart | ReportTable) -> int:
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
    if not isinstance(value, Message):
        return value
    if findings := context.get("findings"):
        value = wording.relabelled(findings, value)
    return value.text(context["language"])


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evalkit._report"),
        autoescape=True,
        optimized=False,  # Folding constants takes longer than these templates take to render.
        undefined=jinja2.StrictUndefined,
        finalize=_in_language,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    environment.globals |= {
        "message": message,
        "wording": wording,
        "phrases": phrases,
        "numerals": numerals,
        "history": history,
        "methods": methods,
        "opening": opening,
        "tuning": tuning,
        "benchmark_wording": benchmark_wording,
    }
    environment.tests["bold"] = lambda cell: isinstance(cell, Bold)
    environment.tests["said_in"] = lambda remark, said: str(remark) in said
    environment.filters |= {
        "shell": shlex.join,
        "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False, default=str),
    }
    return environment
