"""The first screen, the links, and what a stranger needs to read a page."""

import html
import re
from dataclasses import replace
from pathlib import Path

import pytest

import evalkit
from evalkit._analysis import wording
from evalkit._report import opening
from evalkit._report.links import web_address
from evalkit._report.players import players
from evalkit._report.write import write_report

CHECKOUT = Path(__file__).parents[2]


def first_screen(findings):
    answers = (wording.answer(findings, finding) for finding in opening.leading(findings))
    claims = (wording.claim(findings, finding) for finding in opening.in_brief(findings))
    return " ".join(map(str, [opening.answer(findings), *claims, *answers]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("round-robin", "better than “cfr” in final payoff against “random”, but worse in final"),
        ("search", "was above 50% in win rate against “expert”"),
        ("gin-stacked", "49.2% versus 5.7%, a difference of +43.5 percentage points"),
        ("hidden-learning", "changed by less than 5 percentage points in win rate"),
    ],
)
def test_a_committed_study_answers_its_title_and_describes_its_players(name, words):
    findings = evalkit.analyze(name, workspace=CHECKOUT)
    assert words in first_screen(findings)
    assert "arena.random_caution" not in {note.code for note in findings.notes}
    described = {player.key: str(player.about) for player in players(findings)}
    assert described.keys() >= {*findings.arms, *findings.study.resolved["players"]}
    assert not any("author’s own" in about for about in described.values())


@pytest.mark.slow
def test_the_primary_hypothesis_leads_in_the_authors_words(make, tmp_path):
    findings = make(curves=make().curves[:0])
    second = replace(findings["H2"], status="confirmatory", statement="Scaling hurts all along.")
    study = replace(findings.study, primary="H2")
    findings = replace(findings, findings=(findings["H1"], second), study=study)
    page = write_report(findings, tmp_path, language="en").page.read_text("utf-8")
    lead = re.search('<p class="answer first">(.*?)</p>', page)[1]
    assert lead == "The data support the hypothesis: Scaling hurts all along."
    assert page.index("Primary hypothesis H2") < page.index("Hypothesis H1")


def test_each_term_is_linked_once_where_it_first_appears(written):
    page = written.page.read_text("utf-8")
    targets = re.findall(r'<a class="term" href="#([\w-]+)"', page)
    assert len(targets) == len(set(targets)) and {"en-term-nfsp", "zh-term-nfsp"} <= set(targets)
    assert set(re.findall(r'href="#([\w-]+)"', page)) <= set(re.findall(r' id="([\w-]+)"', page))
    assert "en-term-nfsp" in re.search("<h1>.*</h1>", page)[0]


def test_stacked_effects_share_their_zero(findings):
    second = replace(findings["H2"], status="confirmatory", estimate=-30, interval=(-50, -10))
    alone = replace(findings, findings=(findings["H1"], second), tables={})
    figure = evalkit.figures(replace(alone, curves=findings.curves[:0]))["effects-confirmatory"]
    figure.draw_without_rendering()
    top, bottom = (ax.transData.transform((0, 0))[0] for ax in figure.axes)
    assert top == pytest.approx(bottom)


@pytest.mark.slow
def test_the_index_has_the_verdicts_and_links_keep_the_language(finished):
    page = finished.report("toy").page.read_text("utf-8")
    index = html.unescape((finished.root / "reports/index.html").read_text("utf-8"))
    for language in ("en", "zh"):
        assert f'href="../index.html#{language}"' in page
        assert f'href="toy/index.html#{language}"' in index
    assert index.count('class="verdict supported"') == 4
    assert str(opening.answer(finished.analyze("toy"))) in index


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@example.org:lab/paper.git", "https://example.org/lab/paper"),
        ("https://me:secret@example.org/lab/paper.git", "https://example.org/lab/paper"),
        ("ssh://git@example.org:22/lab/paper", "https://example.org/lab/paper"),
        ("/home/me/paper", None),
        ("javascript:alert(1)", None),
    ],
)
def test_the_repository_is_linked_without_its_password(remote, address):
    assert web_address(remote) == address
