"""Labels with mathematics between dollar signs, such as ``TD($\\lambda$)``.

Only what both LaTeX and matplotlib can set counts as mathematics. Anything else stays text, so a
label can never run a command in the user's paper.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from evalkit._text import Message, Text, in_language
from evalkit._text.escaping import SIGNS, one_line

#: Pandoc's rule, by which "$5 or $10" is no formula.
_FORMULA = re.compile(r"\$([^\s$](?:[^$]*[^\s$])?)\$(?!\d)")
_WORDS = "log ln exp min max arg sin cos tanh lim sup inf"
_FONTS = "mathrm mathit mathbf mathsf mathtt mathcal mathbb text left right frac"
_ACCENTS = {"hat": "\u0302", "tilde": "\u0303", "bar": "\u0304", "dot": "\u0307", "vec": "\u20d7"}
#: How each command reads where there is only text.
_READINGS = {
    **{command: sign for sign, command in reversed(SIGNS.items())},
    **{word: word for word in _WORDS.split()},
    **dict.fromkeys([*_FONTS.split(), *_ACCENTS], ""),
    **{"times": "×", "pm": "±", "to": "→", "sqrt": "√", "star": "⋆", "dagger": "†"},
    **{",": " ", ";": " ", " ": " ", "%": "%"},
}
_COMMAND = re.compile(r"\\([A-Za-z]+|.?)")
_SMALL = {
    place: {unicodedata.normalize("NFKD", sign).replace("−", "-"): sign for sign in signs}
    for place, signs in (("^", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿⁱ"), ("_", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑₖₙₜᵢⱼ"))
}


class Label(Message):
    """The author's name for something. As plain text, ``$\\lambda^2$`` reads ``λ²``."""

    def text(self, language: str = "en") -> str:
        pieces = self._pieces(language)
        return "".join(_reading(piece) if at % 2 else piece for at, piece in enumerate(pieces))

    def has_formula(self, language: str) -> bool:
        return len(self._pieces(language)) > 1

    def source(self, language: str, escape: Callable[[str], str]) -> str:
        """Return the label with its formulas as written, and its other text passed through
        `escape`.
        """
        pieces = self._pieces(language)
        # Escaping trims the ends of a text, so it is done once, around stand-ins for the formulas.
        around = escape("\ufffc".join(piece.replace("\ufffc", "") for piece in pieces[::2]))
        formulas = iter(pieces[1::2])
        return re.sub("\ufffc", lambda _: f"${next(formulas)}$", around)

    def _pieces(self, language: str) -> list[str]:
        """Split the label into plain text, at even indices, and formulas, at odd ones."""
        text = in_language(self.values["text"], language)
        pieces = _FORMULA.split(one_line(text))
        return pieces if len(pieces) > 1 and all(map(_can_be_set, pieces[1::2])) else [text]


def label(text: Text) -> Label:
    return Label("", {"text": text})


@cache
def _can_be_set(formula: str) -> bool:
    """Whether the formula uses only known commands, and matplotlib can typeset it."""
    rest = _COMMAND.sub(" ", formula)
    if not set(_COMMAND.findall(formula)) <= _READINGS.keys() or not rest.isascii():
        return False
    if re.search(r"[%#&~]|[_^]\s*[_^]", rest):
        return False
    from matplotlib.mathtext import MathTextParser

    try:
        MathTextParser("path").parse(f"${formula}$")
    except ValueError:
        return False
    return True


def _reading(formula: str) -> str:
    """Return the formula as plain Unicode text."""

    def small(script: re.Match[str]) -> str:
        signs, inner = _SMALL[script[1]], script[2] or script[3]
        return "".join(map(signs.__getitem__, inner)) if set(inner) <= set(signs) else script[0]

    text = re.sub(r"\\frac\{([^{}]*)\}\{([^{}]*)\}", r"(\1)/(\2)", formula)
    for name, accent in _ACCENTS.items():
        text = re.sub(rf"\\{name}\{{([^{{}}]*)\}}", rf"{{\1}}{accent}", text)
    text = _COMMAND.sub(lambda command: _READINGS[command[1]], text)
    text = re.sub(r"([_^])(?:\{([^{}]+)\}|([^{}]))", small, text)
    return re.sub(r"\((\w+)\)(?=/)|(?<=/)\((\w+)\)", r"\1\2", re.sub("[{}]", "", text))
