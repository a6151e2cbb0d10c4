"""Users' text stays text: in a terminal, LaTeX, Markdown and a spreadsheet."""

import re
import unicodedata

# C0 and C1 controls but the line feed, and the marks that reorder a line from right to left.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")

_COMMANDS = """
    αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa λlambda
    μmu νnu ξxi πpi ϖvarpi ρrho ϱvarrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega
    ΓGamma ΔDelta ∆Delta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega
    ∞infty ≤leq ≥geq ≈approx ≠neq ≡equiv ∼sim ∝propto ∓mp ∑sum ∏prod ∫int √surd ∂partial ∇nabla ∈in
    ∉notin ∩cap ∪cup ⊂subset ∅emptyset ∀forall ∃exists ∧wedge ∨vee →rightarrow ←leftarrow ↑uparrow
    ↓downarrow ↔leftrightarrow ⇒Rightarrow ⇔Leftrightarrow ≪ll ≫gg ∗ast ⋅cdot ∘circ ℓell ′prime ⊤top
    ⊥bot ⊕oplus ⊗otimes ♠spadesuit ♥heartsuit ♦diamondsuit ♣clubsuit
"""
#: Each sign's command in LaTeX's mathematics.
SIGNS = {word[0]: word[1:] for word in _COMMANDS.split()}
#: What pdfLaTeX knows only as mathematics. Greek letters that look Latin have no command.
_MATHEMATICS = {
    **{sign: "\\" + command for sign, command in SIGNS.items()},
    **{
        greek: rf"\mathrm{{{latin}}}"
        for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)
    },
    **{
        sign: f"{{}}{place}{{{unicodedata.normalize('NFKD', sign).replace('−', '-')}}}"
        for place, signs in (("^", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿⁱ"), ("_", "₀₁₂₃₄₅₆₇₈₉₊₋ₐₑₖₙₜᵢⱼ"))
        for sign in signs
    },
    "−": "-",
    "†": r"\dagger",
    "‡": r"\ddagger",
    "\N{MICRO SIGN}": r"\mu",
    "\N{OHM SIGN}": r"\Omega",
}
_LATEX = str.maketrans(
    {
        **{special: "\\" + special for special in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        # After the end of a row, these would be read as its options.
        "[": "{[}",
        "*": "{*}",
        **{sign: rf"\ensuremath{{{command}}}" for sign, command in _MATHEMATICS.items()},
    }
)


def printable(text: object) -> str:
    """Replace control characters, which could move the cursor or recolour the terminal."""
    return _CONTROLS.sub(" ", str(text))


def one_line(text: object) -> str:
    """Return `printable` text on one line, with single spaces."""
    return re.sub("[ \n\u2028\u2029]+", " ", printable(text)).strip()


def latex_text(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))
    # A digest is too long for a column, and has nowhere to break.
    return re.sub(r"\b[0-9a-f]{64}\b", _breakable, escaped)


def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
    return f"'{value}" if formula else value


def _breakable(digest: re.Match[str]) -> str:
    """Set a digest in LaTeX so that a line may break after every eight characters."""
    return r"\texttt{" + r"\allowbreak{}".join(re.findall(".{8}", digest[0])) + "}"
