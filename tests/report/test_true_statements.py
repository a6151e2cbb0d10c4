"""Generated sentences against the ledger's own lines, over random histories of a workspace."""

import html
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

import evalkit
from evalkit._analysis import history, wording
from evalkit._report import methods, opening
from evalkit._report.contents import exhibits
from evalkit._report.figures import for_paper
from evalkit._report.items import Chart
from evalkit._report.players import players

CHECKOUT = Path(__file__).parents[2]
EXTENSION = "\n[extension]\n"
TUNING = """
[tuning]
seeds = 1
trials = 2
metric = "final"

[train.tune]
params.rate = [1, 2]
"""
LATE = '\n[hypotheses.H3]\nmetric = "area"\ntreatment = "old"\ncontrol = "new"\n'


def random_history(lab, rng):
    """Run three studies, with their runs interleaved. Return what was done to each."""
    done = {}
    for name in ("a", "b", "c"):
        kinds = ("pilot", "extend", "amend", "tune", "crash", "spare")
        done[name] = did = {kind for kind in kinds if rng.random() < 0.4}
        edits = ["title", 'kind = "pilot"\ntitle'] if "pilot" in did else []
        add = EXTENSION if "extend" in did else ""
        if "tune" in did:
            edits += ['"{out}"]', '"{out}", "{params.rate}"]']
            add += TUNING
        if "spare" in did:
            add += '\n[failures]\ndiverged = "spare"\nspares = 1\n'
        lab.register(lab.write(*edits, name=name, add=add))
    seeds = {name: lab.ledger(name)[0]["lock"]["seeds"] for name in done}
    fates = {f"new {seeds[name][0]}": "nan" for name in done if "spare" in done[name]}
    crashes = {f"old {seeds[name][1]}": "crash" for name in done if "crash" in done[name]}
    for orders in (fates | crashes, fates):
        lab.sabotage(orders)
        for name in rng.sample(sorted(done), 3):
            lab.run(name, progress=False, jobs=1)
    for name, did in done.items():
        if "extend" in did:
            lab.extend(name, seeds=4, reason="more")
            lab.run(name, progress=False, jobs=1)
        if "amend" in did:
            with (lab.root / f"prereg/{name}.toml").open("a") as plan:
                plan.write(LATE)
            lab.amend(name, reason="late")
    return done


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_what_is_said_of_a_random_history_is_in_its_ledgers(lab, seed):
    done = random_history(lab, random.Random(seed))
    found = {name: lab.analyze(name) for name in done}
    first_outcome = {}
    for name, did in done.items():
        ledger, study = lab.ledger(name), found[name].study
        runs = {line["run"] for line in ledger if line["event"] == "started"}
        ends = [line for line in ledger if line["event"] == "ended"]
        first_outcome[name] = min(
            e["ended"] for e in ends if e.get("values") and "trial" not in e["run"]
        )
        cost, paragraph = str(history.cost(study.cost)), str(methods.paragraph(found[name]))
        assert cost.startswith(f"{len(runs)} runs")
        assert study.cost.seconds == pytest.approx(sum(line["seconds"] for line in ends))
        assert ("4 for tuning" in cost, "2 replaced" in cost) == ("tune" in did, "spare" in did)
        extended = "11 seeds, 7 drawn at registration and 4 drawn at the extension."
        assert (extended if "extend" in did else "7 seeds, drawn at registration.") in paragraph
        assert len(study.deviations) == sum(line["event"] == "amended" for line in ledger)
        assert ("records 1 deviation from" in paragraph) == ("amend" in did)
        assert len(study.incidents) == len(did & {"extend", "crash", "spare"})
        assert "→" not in paragraph and len(paragraph.split()) < 330
    for name, findings in found.items():
        before = sorted(
            (n for n in done if first_outcome[n] < first_outcome[name]), key=first_outcome.get
        )
        said = {one.name for one in findings.study.related if "came before" in str(one.words)}
        assert said == set(before)
        attempts = [other for other in before if "pilot" not in done[other]]
        sentences = re.findall(r"is study (\d).*?first\s+was\s+“(.)”", str(findings), re.DOTALL)
        assert sentences == ([(str(len(attempts) + 1), attempts[0])] if attempts else [])
    lab.paper(list(done), out="out")
    checklist, statement = (
        Path(f"out/{n}.tex").read_text("utf-8") for n in ("checklist", "statement")
    )
    started = {
        (n, line["run"]) for n in done for line in lab.ledger(n) if line["event"] == "started"
    }
    assert f"The reported studies took {len(started)} runs" in checklist
    for name, did in done.items():
        assert (f"H1 and H2 of “{name}” (plan digest" in statement) == ("pilot" not in did)
        assert (f"“{name}”: Amended after runs had begun" in statement) == ("amend" in did)


def test_a_row_shows_the_level_that_its_adjusted_p_missed(findings):
    changes = {"p": 0.0156, "p_adjusted": 0.0469, "alpha": 0.04, "verdict": "inconclusive"}
    text = " ".join(str(replace(findings, findings=(replace(findings["H1"], **changes),))).split())
    assert "0.0469 > 0.04" in text and "at most α = 0.04" in text
    assert "the adjusted p of 0.0469 is above α = 0.04" in text


@pytest.mark.slow
def test_an_interaction_is_told_in_its_factors_terms():
    findings = evalkit.analyze("scale-by-rate", workspace=CHECKOUT)
    # The cells' means are 0.395, 0.366, 1.170 and 1.292.
    assert (
        "going from scale=1 to 7 changed the mean by −0.029 at rate=0.001 and +0.122 at rate=0.1"
    ) in str(wording.answer(findings, findings["H1"]))


@pytest.mark.slow
def test_many_hypotheses_open_with_all_of_them_and_arms_show_what_sets_them_apart():
    findings = evalkit.analyze("gin-ablations", workspace=CHECKOUT)
    [chart] = [item for item in exhibits(findings) if item.place == "opening"]
    text = for_paper(chart, "en").characters()
    assert all(f"{id} · " in text for id in findings) and "+28.9, supported" in text
    assert (
        not opening.leading(findings)
        and len(history.attempts(findings.findings, findings.study)) == 1
    )
    settings = {player.key: player.settings for player in players(findings)}
    assert (settings["base"], settings["no-charge"]) == ("", "reward.decision = 0.0")


@pytest.mark.slow
def test_episodes_and_steps_never_share_an_axis():
    findings = evalkit.analyze("leduc-learners", workspace=CHECKOUT)
    curves = (x for x in exhibits(findings) if isinstance(x, Chart) and x.place == "curves")
    figures = [for_paper(chart, "en") for chart in curves]
    shown = {
        f.axes[0].get_xlabel(): [t.get_text() for t in f.legends[0].get_texts()] for f in figures
    }
    assert shown == {"episodes": ["nfsp", "nfsp-short"], "steps": ["ppo", "mmd"]}


@pytest.mark.parametrize(
    "page", sorted(CHECKOUT.glob("reports/*/index.html")), ids=lambda p: p.parent.name
)
def test_a_committed_page_repeats_no_caption_and_its_chinese_has_no_english_term(page):
    _, english, chinese = page.read_text("utf-8").partition("</main>")[0].split("<article ")
    captions = re.findall(r"<figcaption><b>.*?</b>(.*?)<span", english)
    captions = [re.sub("<[^>]*>", "", caption) for caption in captions]
    assert len(captions) == len(set(captions))
    prose = html.unescape(re.sub(r"(?s)<(pre|code)\b.*?</\1>|<[^>]*>", " ", chinese))
    # What is quoted, or named with a dot or a colon, is the plan's own text.
    prose = re.sub(r'“[^”]*”|"[^"]*"|[\w-]*[.:][\w.:-]*', "", prose, flags=re.ASCII)
    words = "steps|episodes|verdicts|packages|arm|not set|wins|exploitability"
    assert not re.findall(rf".{{0,20}}\b(?:{words})\b", prose, re.ASCII)
