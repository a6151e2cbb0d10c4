"""The terms that a report uses, each linked to its definition where it first appears."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from markupsafe import Markup, escape

from evalkit._text import Message, catalogue, message

#: Markup, and the elements whose text is no prose. All other angle brackets are escaped.
_NOT_PROSE = re.compile(
    r"(<(svg|pre|code|a|h2|nav|summary|tbody|dfn)\b.*?</\2>|<[^>]*>)", re.DOTALL
)
#: The terms that an arm may be named after. Others, such as "p", would match by accident.
_IN_NAMES = {
    *("nfsp", "dqn", "cfr", "ppo", "trpo", "dagger", "ismcts", "mmd", "mlp", "pfsp", "shaping"),
    *("knock", "gin", "deadwood", "entropy"),
}
_CORRECTIONS = ("holm", "benjamini_hochberg", "max_t")


class Glossary:
    """The glossary of one page in one language. Give it the page's parts in reading order.

    `in_figures` are the terms that stand only in figures and tables, where nothing is linked.
    """

    def __init__(
        self, language: str, in_figures: Iterable[str], correction: str, players: Iterable[Message]
    ) -> None:
        self._language = language
        self._used = {name.replace("-", "_") for name in in_figures}
        # All are the term "Adjusted p", and only the study's own is meant.
        others = set(_CORRECTIONS) - {correction.replace("-", "_")}
        patterns = {key: text for key, text in _patterns(language).items() if key not in others}
        self._terms = re.compile(
            "“[^“”]*”|(?<![A-Za-z0-9_])(?:"
            + "|".join(f"(?P<{key}>{text})" for key, text in patterns.items())
            + ")(?![A-Za-z0-9_])",
            re.IGNORECASE,
        )
        self._players = {f"“{escape(p.text(language))}”": n for n, p in enumerate(players, 1)}
        self._linked: set[str] = set()

    def linked(self, html: str) -> Markup:
        parts = _NOT_PROSE.split(html)
        parts[::3] = [
            self._terms.sub(self._link, text) if text.strip() else text for text in parts[::3]
        ]
        del parts[2::3]
        return Markup("".join(parts))

    def explain(self, names: Iterable[str]) -> None:
        """Add the terms that stand in these names and settings, where nothing is linked."""
        text = re.sub("[_“”]", " ", " ".join(names))
        for key, pattern in _patterns("en").items():
            if key in _IN_NAMES and re.search(rf"\b(?:{pattern})\b", text, re.IGNORECASE):
                self._used.add(key)

    def entries(self) -> list[tuple[str, Message, Message]]:
        """The key, term and meaning of each term that was linked, or that the figures use."""
        keys = [key for key in _keys() if key in self._linked or key in self._used]
        return [(key, _entry("term", key), _entry("means", key)) for key in keys]

    def _link(self, found: re.Match[str]) -> str:
        """Link a term or a player at its first use. Quoted text is a name, not a term."""
        key, words = found.lastgroup or found[0], found[0]
        if key in self._linked or not (found.lastgroup or key in self._players):
            return words
        self._linked.add(key)
        if key in self._players:
            return (
                f'<a class="term" href="#{self._language}-player-{self._players[key]}">{words}</a>'
            )
        meaning = escape(_entry("means", key).text(self._language))
        return f'<a class="term" href="#{self._language}-term-{key}" title="{meaning}">{words}</a>'


def _entry(part: str, key: str) -> Message:
    return message(f"report_glossary.{part}_{key}")


def _keys() -> list[str]:
    return [code[5:] for code in catalogue("report_glossary") if code.startswith("term_")]


@cache
def _patterns(language: str) -> Mapping[str, str]:
    """A term is found by its name, by the abbreviation after that, and by its ``also`` pattern."""
    texts, patterns = catalogue("report_glossary"), {}
    for key in sorted(_keys(), key=lambda key: -len(texts[f"term_{key}"][language])):
        names = filter(None, re.split(r" ?[()（）]", texts[f"term_{key}"][language]))
        also = [texts[f"also_{key}"][language]] if f"also_{key}" in texts else []
        patterns[key] = "|".join(
            [*also, *(re.escape(name) + ("s?" if len(name) > 2 else "") for name in names)]
        )
    return patterns
