import itertools
import math
import re
from dataclasses import replace
from typing import Literal, get_args

import pandas as pd
import pytest

import evalkit
from evalkit._analysis import wording
from evalkit._analysis.records import Verdict
from evalkit._games.arena.standings.records import Aivat
from evalkit._report.contents import exhibits
from evalkit._stats import claims
from evalkit._text import LANGUAGES, numerals, phrases


def said(findings, language="en", **changes):
    return wording.answer(findings, replace(findings["H1"], **changes)).text(language)


def test_the_published_study_reads_as_published(findings, reference):
    table = pd.read_csv(reference / "xin_final.csv").melt("seed", var_name="arm")
    [found] = evalkit.compare(
        table, control="terminal", treatment="scaled", test="sign-flip"
    ).findings
    found = replace(found, metric="final")
    assert re.fullmatch(
        r"In this exploratory analysis, “scaled” had a higher \(worse\) final exploitability than "
        r"“terminal”: 1\.30 versus 1\.18, a difference of \+0\.118 big blinds a game "
        r"\(95% interval \+0\.06[89] to \+0\.165\)\. This holds for scores within the range of "
        r"these 10 seeds; up to 26% of seeds could do worse than any of them\.",
        str(wording.answer(findings, found)),
    )


@pytest.mark.parametrize(
    ("direction", "verdict", "estimate", "words"),
    [
        ("different", "supported", -0.1, "had a lower (better) final"),
        ("lower", "contradicted", 0.1, "contrary to the hypothesis, had a higher (worse)"),
        ("higher", "negligible", 0.01, "was within 0.05"),
        ("equivalent", "supported", 0.01, "was within 0.05"),
        ("equivalent", "contradicted", 0.2, "by more than the margin of 0.05"),
        ("non-inferior", "supported", 0.01, "was not worse"),
        ("non-inferior", "contradicted", 0.2, "was worse"),
        ("different", "inconclusive", 0.1, "no evidence of a difference"),
    ],
)
def test_the_sentence_follows_the_verdict(findings, direction, verdict, estimate, words):
    assert words in said(findings, direction=direction, verdict=verdict, estimate=estimate, p=0.3)


def test_no_sentence_says_more_than_its_verdict(findings):
    cases = itertools.product(get_args(claims.Direction), get_args(Verdict), (0.01, 0.3))
    for direction, verdict, p in cases:
        en, zh = (said(findings, to, direction=direction, verdict=verdict, p=p) for to in LANGUAGES)
        assert not re.search("no difference|the same|equal|no effect|prove", en)
        assert not re.search("没有差异|无差异|相同", zh)
        if verdict == "inconclusive":
            assert re.search("no evidence|not shown", en) and " had a " not in en
            assert re.search("没有证据|未能证实", zh)


@pytest.mark.parametrize(
    ("interval", "words"),
    [
        ((-math.inf, math.inf), "the 95% interval is unbounded"),
        ((0.05, math.inf), "from +0.050, unbounded above"),
        ((-math.inf, 0.2), "up to +0.200, unbounded below"),
    ],
)
def test_an_unbounded_end_is_put_in_words(findings, interval, words):
    assert words in said(findings, interval=interval)


def test_a_value_and_an_aggregate_are_named(findings):
    text = said(findings, control=None, value=0.5, aggregate="iqm")
    assert "was above 0.5 in IQM of final exploitability (worse)" in text


def test_a_measure_is_named_without_its_settings(findings):
    series = {"measure": "win_rate(games=200, opponent=cfr)", "opponent": "cfr"}
    against = replace(findings, metrics={"final": replace(findings.metrics["final"], **series)})
    assert "final win rate against “cfr” than" in said(against)
    assert "对阵“cfr”的胜率" in said(against, "zh")


def test_steps_to_a_threshold_are_in_steps_and_fewer_is_better(findings):
    reaching = {"summary": "steps-to", "summary_settings": {"threshold": 0.6}, "better": "higher"}
    metric = replace(findings.metrics["final"], measure="win_rate", **reaching)
    text = said(replace(findings, metrics={"final": metric}), estimate=5e3, interval=(1e3, 9e3))
    assert "higher (worse) number of episodes until win rate reaches 0.6" in text
    assert "+5,000 episodes" in text


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("test", Literal[*claims.TESTS.names()]),
        ("aggregate", claims.Aggregate),
        ("summary", claims.Summary),
        ("verdict", Verdict),
    ],
)
def test_every_choice_of_the_statistics_has_a_word(kind, names):
    assert all(phrases.known(f"{kind}_{name.replace('-', '_')}") for name in get_args(names))


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.1178, 0.0686, 0.165], ["+0.118", "+0.069", "+0.165"]),
        ([0.2, -0.00003, 0.4], ["+0.200", "−3e-05", "+0.400"]),
        ([1000.52, 1000.31], ["+1,000.52", "+1,000.31"]),
        ([2.5e-7, 0.0], ["+2.50e-07", "0"]),
    ],
)
def test_numbers_keep_their_sign_and_what_tells_them_apart(values, texts):
    assert list(map(numerals.format_for(values, signed=True), values)) == texts


def test_a_p_value_is_never_rounded_onto_alpha():
    written = [numerals.p_value(p, 0.05) for p in (0.001953125, 0.050004, 0.049996)]
    assert written == ["0.00195", "0.050004", "0.049996"]


def test_the_terminal_keeps_the_two_kinds_apart_within_80_columns(findings, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = str(replace(findings, sections={}))
    places = [text.index(word) for word in ("Confirmatory", "H1", "Exploratory", "H2")]
    assert places == sorted(places)
    assert re.search(r"H1 +10 +\+0\.\d+ .* to .* supported", text)
    assert max(map(len, text.splitlines())) <= 80


def test_names_stay_text_in_a_terminal_and_a_notebook(findings):
    marked = replace(findings, title="<i>x</i>", labels={"scaled": "[red]\x1b[2J<b>y"})
    assert "\x1b" not in str(marked) and "[red]" in str(marked)
    assert "<i>" not in marked._repr_html_() and "&lt;b&gt;y" in marked._repr_html_()


def test_the_terminal_and_the_report_show_every_figure_of_a_pairing(findings):
    extras = {"opponent_payoff": 0.77, "aivat": Aivat(payoff=0.33, interval=(0.3, 0.4), saving=6.6)}
    first, *rest = findings.standings.pairings
    pairings = (replace(first, seconds=(1.25, 9.75), **extras), *rest)
    found = replace(findings, sections={"arena": replace(findings.standings, pairings=pairings)})
    sheet = next(item for item in exhibits(found) if item.name == "pairings")
    for shown in (str(found), found._repr_html_(), sheet.markdown("en"), sheet.latex("en", "x")):
        for part in ("+0.770", "+0.330 (+0.300 to +0.400)", "6.6×", "1.25", "9.75", "Seat 1"):
            assert part in shown
