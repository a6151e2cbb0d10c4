import pytest

import evalkit
from evalkit._text.escaping import latex_text


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("σ", r"\ensuremath{\sigma}"),
        ("μ µ", r"\ensuremath{\mu} \ensuremath{\mu}"),
        ("Δ → Ω", r"\ensuremath{\Delta} \ensuremath{\rightarrow} \ensuremath{\Omega}"),
        ("10⁻⁴", r"10\ensuremath{{}^{-}}\ensuremath{{}^{4}}"),
    ],
)
def test_signs_that_pdflatex_lacks_become_mathematics(text, latex):
    assert latex_text(text) == latex


def test_every_greek_letter_does():
    assert latex_text(
        "".join(chr(c) for c in range(0x391, 0x3CA) if c != 0x3A2 and not 0x3AA <= c <= 0x3B0)
    ).isascii()


def test_no_escape_code_in_a_title_reaches_the_terminal(lab):
    lab.write("Does the", r"\u001b[2J\u001b]0;owned\u0007Does the")
    results = [lab.check("toy"), lab.register("toy"), lab.status(), lab.status("toy")]
    assert not any(code in f"{shown} {shown!r}" for shown in results for code in "\x1b\x07")
    assert "\x1b" not in str(evalkit.InputError("a name with \x1b[2J in it"))


def test_findings_and_standings_answer_as_a_dict_does(tmp_path):
    found = evalkit.compare({"a": [1, 2, 3], "b": [5, 6, 8]}, control="a", treatment="b")
    assert ("H1" in found, "H2" in found, list(found), len(found)) == (True, False, ["H1"], 1)
    standings = evalkit.arena("leduc", ["random", "greedy"], games=4, workspace=tmp_path)
    assert list(standings) == [("random", "greedy")] and ("greedy", "random") in standings
