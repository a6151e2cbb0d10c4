"""Synthetic findings, analysed by the real statistics."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evalkit._analysis import comparisons
from evalkit._analysis.comparisons import Comparison
from evalkit._analysis.findings import Findings
from evalkit._analysis.metric import Metric
from evalkit._analysis.records import Cost, Moment, StudyRecord
from evalkit._analysis.scores import build_scores
from evalkit._games.arena.standings.records import Pairing, Rating, Record
from evalkit._games.arena.standings.standings import Standings
from evalkit._stats.claims import Claim
from evalkit._text import message

METRICS = {
    name: Metric(
        name=name,
        measure="exploitability",
        summary=summary,
        units="big blinds a game",
        better="lower",
    )
    for name, summary in [("final", "final"), ("whole_run", "auc")]
}


def synthetic(arms=("terminal", "scaled"), seeds=10, tasks=("",), metrics=2, asked=None, **changes):
    """The last finding is exploratory, if there are several."""
    rng = np.random.default_rng(7)
    numbers = sorted(rng.choice(2**31, seeds, replace=False).tolist())
    index = pd.MultiIndex.from_product(
        [arms, numbers, tasks, range(10_000, 310_000, 10_000)],
        names=["arm", "seed", "task", "step"],
    )
    curves = index.to_frame(index=False)
    drift = rng.normal(0, 0.009, (len(index) // 30, 30)).cumsum(axis=1).ravel()
    rank = curves["arm"].map(list(arms).index)
    floor = 1.15 + 0.12 * rank**0.7 * (-1) ** (rank // 2)
    curves["measure"] = "exploitability"
    curves["value"] = floor + (2.3 - floor) * np.exp(-curves["step"] / 80_000) + drift
    used = dict(list(METRICS.items())[:metrics])
    tables = {name: build_scores(curves, metric) for name, metric in used.items()}
    asked = asked or [(name, arms[1], arms[0], None, {"smallest_effect": 0.05}) for name in used]
    questions = [
        Comparison(
            f"H{n}",
            tables[metric],
            treatment,
            control,
            value,
            Claim(**{"direction": "different"} | claim),
        )
        for n, (metric, treatment, control, value, claim) in enumerate(asked, 1)
    ]
    found = comparisons.test_family(questions, alpha=0.05, correction="holm")
    found = [
        replace(f, reasons=(message("stats.no_plan"),))
        if f is found[-1] and len(found) > 1
        else replace(f, status="confirmatory", decision={"en": "Drop scaling.", "zh": "放弃缩放。"})
        for f in found
    ]
    study = StudyRecord(
        name="scaling",
        kind="confirmatory",
        game="leduc",
        digest="3fa9" * 16,
        ledger_head="c07e" * 16,
        registered="2026-03-02T09:14:05Z",
        plan='game = "leduc"\n\n[seeds]\ncount = 10\n',
        resolved={"game": "leduc"},
        seeds=tuple(numbers),
        seed_origins={"drawn": seeds},
        cost=Cost(analysed=len(index) // 30, seconds=754.0),
        versions={"evalkit": "0.1.0", "numpy": "2.4.6"},
        timeline=(Moment("2026-03-02T09:14:05Z", message("report.section_timeline")),),
    )
    findings = Findings(
        status="confirmatory",
        findings=tuple(found),
        title={
            "en": "Does dividing the reward by 7 make NFSP easier to exploit?",
            "zh": "把奖励除以 7 会让 NFSP 更容易被利用吗？",
        },
        arms=tuple(arms),
        metrics=used,
        tables=tables,
        curves=curves,
        step_unit="episodes",
        study=study,
        command=("evalkit", "recompute", "scaling"),
    )
    return replace(findings.with_summaries(), **changes)


def round_robin(players):
    def pairing(i, j):
        payoff = 0.31 * (j - i) - 0.3
        record = Record(
            games=20_000,
            payoff=payoff,
            interval=(payoff - 0.04, payoff + 0.04),
            opponent_payoff=-payoff,
            opponent_interval=(-payoff - 0.04, -payoff + 0.04),
            win_rate=0.5,
            win_interval=(0.49, 0.51),
            draw_rate=0.1,
            draw_interval=(0.09, 0.11),
            loss_rate=0.4,
            loss_interval=(0.39, 0.41),
        )
        p = 0.6 if j == i + 1 else 1e-9
        sides = {"a": players[i], "b": players[j], "seats": (record, record)}
        return Pairing(**vars(record), **sides, n=10_000, p=p, p_adjusted=p, exact=payoff)

    return Standings(
        game="leduc",
        units="big blinds",
        players=tuple(players),
        pairings=tuple(pairing(i, j) for j in range(len(players)) for i in range(j)),
        ratings=tuple(
            Rating(player=name, rating=20.0 - 20 * i, interval=(15.0 - 20 * i, 25.0 - 20 * i))
            for i, name in enumerate(players)
        ),
    )


@pytest.fixture(scope="session")
def make():
    return synthetic


@pytest.fixture(scope="session")
def standings():
    return round_robin


@pytest.fixture(scope="session")
def findings():
    return synthetic(sections={"arena": round_robin(["terminal", "scaled", "random"])})


@pytest.fixture(scope="session")
def written(findings, tmp_path_factory):
    from evalkit._report.write import write_report

    return write_report(findings, tmp_path_factory.mktemp("report"))


#: The narrowest usual layouts: the plain article's column, and two columns as at ACL.
TEMPLATES = {
    "one": r"\documentclass{article}",
    "two": r"\documentclass[twocolumn]{article}"
    r"\usepackage[text={16cm,9in},columnsep=0.6cm]{geometry}",
}


@pytest.fixture
def pdflatex():
    """Compiles a file in its own folder."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")

    def compile_file(path):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", path.name]
        options = {"capture_output": True, "text": True, "errors": "replace"}
        return subprocess.run(command, cwd=path.parent, **options)

    return compile_file


@pytest.fixture
def typeset(pdflatex, tmp_path):
    """Compiles a document's body in one of the templates."""

    def compile_body(body, template="one", packages=("booktabs",)):
        preamble = TEMPLATES[template] + rf"\usepackage{{{','.join(sorted(packages))}}}"
        source = f"{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}"
        (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
        return pdflatex(tmp_path / "paper.tex")

    return compile_body
