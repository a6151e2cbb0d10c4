"""`paper` on studies that were really registered and run."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from statsmodels.stats.multitest import multipletests

import evalkit
from evalkit._analysis.across_studies import PaperStudy, correct_over_paper
from evalkit._report.manuscript import command

CHECKOUT = Path(__file__).parents[2]
STUDIES = ["toy", "more"]
ADDED = '\n[arms."a_b c"]\nparams = { gain = 3 }\n'


@pytest.fixture(scope="module", autouse=True)
def without_each_studys_figures():
    """They take most of the time. The example paper has them."""
    items = command.report_items
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            command, "report_items", lambda f: [x for x in items(f) if hasattr(x, "rows")]
        )
        yield


@pytest.fixture(scope="module")
def original(finished_original, tmp_path_factory):
    """The toy study, a later one with an added arm and an exploration, and one left out."""
    lab = finished_original.copy(tmp_path_factory.mktemp("paper"))
    for name, add in (("more", ADDED), ("hidden", "")):
        lab.register(lab.write(name=name, add=add))
        assert lab.run(name, progress=False).ok
    lab.explore("more", hypothesis="H1", treatment="a_b c", reason="100% curious & $keen")
    lab.paper(STUDIES, out=lab.root / "generated")
    return lab


@pytest.fixture
def lab(original, tmp_path):
    return original.copy(tmp_path)


def read(lab, name):
    return (lab.root / "generated" / name).read_text("utf-8")


def check(lab, body):
    Path("main.tex").write_text("\\input{generated/numbers}\n" + body, encoding="utf-8")
    return lab.paper(STUDIES, out="generated", check="main.tex")


def test_the_numbers_are_those_of_the_analysis_and_the_rows(original):
    numbers, finding = json.loads(read(original, "numbers.json")), original.analyze("toy")["H1"]
    fields = ("estimate", "low", "high", "p", "p_adjusted", "seeds")
    assert [numbers["toy"]["H1"][field]["value"] for field in fields] == [
        *(finding.estimate, *finding.interval, finding.p, finding.p_adjusted, 7)
    ]
    finals = {
        name: original.rows(name).query("arm == 'old' and step == 30 and measure == 'score'")
        for name in STUDIES
    }
    assert numbers["toy"]["old"]["final"]["value"] == pytest.approx(finals["toy"]["value"].mean())
    pooled = numbers["pooled"]["toy/old"]
    assert pooled["final"]["value"] == pytest.approx(
        sum(r["value"].sum() for r in finals.values()) / 14
    )
    assert (pooled["final"]["status"], pooled["final.seeds"]["value"]) == ("exploratory", 14)
    assert numbers["paper"]["all"]["runs"]["value"] == 14 + 21


def test_the_papers_correction_is_holms_over_every_confirmatory_hypothesis(original):
    numbers = json.loads(read(original, "numbers.json"))
    found = [numbers[study][id] for study in STUDIES for id in ("H1", "H2")]
    expected = multipletests([one["p"]["value"] for one in found], method="holm")[1]
    assert [one["p_paper"]["value"] for one in found] == pytest.approx(expected)
    assert {one["verdict"]["text"] for one in found} == {"supported"}
    assert {one["verdict_paper"]["text"] for one in found} == {"inconclusive"}
    assert "p_paper" not in numbers["more"]["E1"]


def one_hypothesis_each(findings, changes, family_size=1):
    unused = dict.fromkeys(
        ("first_outcome", "has_signed_token", "fingerprints", "lengths", "machines")
    )
    return [
        PaperStudy(
            findings=replace(findings, findings=(replace(findings["H1"], **change),)),
            record=findings.study,
            family_size=family_size,
            **unused,
        )
        for change in changes
    ]


def with_p(p, **changes):
    verdict = "supported" if p <= 0.05 else "inconclusive"
    return {"p": p, "p_adjusted": p, "uncorrected": (p, 1.0, p), "verdict": verdict} | changes


def test_the_worked_example_of_four_studies(findings):
    studies = one_hypothesis_each(findings, map(with_p, (0.004, 0.03, 0.01, 0.5)))
    corrected = correct_over_paper(studies)
    assert [one.p_adjusted for one in corrected] == pytest.approx([0.016, 0.06, 0.03, 0.5])
    assert [one.verdict == "supported" for one in corrected] == [True, False, True, False]


@pytest.mark.parametrize(
    ("change", "family_size", "verdict"),
    [
        (with_p(0.02), 2, "supported"),
        (with_p(0.02), 3, "inconclusive"),
        (with_p(0.021, alpha=0.04), 2, "inconclusive"),
        (with_p(0.9, verdict="negligible", uncorrected=(0.9, 0.02, 0.9)), 2, "negligible"),
        (with_p(0.001, verdict="negligible", uncorrected=(0.001, 0.04, 0.04)), 2, "inconclusive"),
        (with_p(0.001, verdict="inconclusive"), 1, "inconclusive"),
    ],
)
def test_a_verdict_over_the_paper_rests_on_the_test_that_gave_it(
    findings, change, family_size, verdict
):
    [found] = correct_over_paper(one_hypothesis_each(findings, [change], family_size))
    assert found.verdict == verdict


def test_the_statement_names_what_is_exploratory_and_what_is_left_out(original):
    statement = read(original, "statement.tex")
    assert "The analysis of E1 of “more” is exploratory" in statement
    assert "same measures: “hidden” (confirmatory, finished)" in statement
    assert "study 2 on this question. The first was “toy”" in statement
    methods = read(original, "methods.tex")
    assert len(methods.split()) < 190 and "4 of the tests as confirmatory and 1 as" in methods
    assert (
        "35 runs" in (checklist := read(original, "checklist.tex")) and "14 runs and" in checklist
    )


def test_a_pooled_table_marks_later_and_unplanned_results(original):
    rows = [
        line.split(" & ")[:2] for line in read(original, "tables/pooled-final.tex").splitlines()
    ]
    later, unplanned = r"\ensuremath{\dagger}", r"\ensuremath{\ddagger}"
    assert ["old", "toy"] in rows and ["old", f"more{later}"] in rows
    assert ["old", f"toy + more{unplanned}"] in rows
    assert [r"a\_b c", f"more{later}{unplanned}"] in rows


@pytest.mark.slow
def test_arms_of_one_name_and_other_settings_are_not_pooled(finished):
    finished.register(finished.write("gain = 2", "gain = 5", name="other"))
    finished.run("other", progress=False)
    finished.paper("toy", "other", out="generated")
    assert list(json.loads(Path("generated/numbers.json").read_text("utf-8"))["pooled"]) == [
        "toy/old"
    ]


@pytest.mark.slow
def test_an_added_task_is_marked_and_an_abandoned_study_still_counts(lab):
    scaled = "[tasks.{}]\nreference = {{ low = 0, high = 2 }}\n".format
    for name, tasks in (("two", "xy"), ("three", "xyz"), ("dropped", "x")):
        lab.register(lab.write(name=name, add="\n" + "".join(map(scaled, tasks))))
        if name != "dropped":
            lab.run(name, progress=False)
    lab.abandon("dropped", reason="Too dear.")
    lab.paper("two", "three", "dropped", out="generated")
    rows = re.findall(r"(?m)^([xyz]) & (.*)", read(lab, "tables/pooled-final-by-task.tex"))
    assert [(task, cells.count(r"\dagger")) for task, cells in rows] == [
        ("x", 0),
        ("y", 0),
        ("z", 2),
    ]
    statement = read(lab, "statement.tex")
    assert "(6 hypotheses)" in statement and "have no result (2) count as p = 1" in statement
    assert "“dropped”: The study was abandoned (“Too dear.”)" in statement


@pytest.mark.slow
def test_a_check_lists_exploratory_numbers_and_unknown_keys_with_their_lines(lab):
    Path("part.tex").write_text("\n\\evalkit{more}{a_b\n c}{final} \\evalkit{toy}{H1}{estimat}")
    found = check(
        lab,
        "\\evalkit{toy}{H1}{p} 5\\% \\evalkit {more}{E1}{low} % \\evalkit{no}{such}{key}\n"
        "\\verb|\\evalkit{a}{b}{c}| \\newcommand{\\own}[1]{\\evalkit{toy}{#1}{p}}\n\\input{part}",
    )
    places = [(use.file, use.line, use.key[1]) for use in found.exploratory]
    assert places == [("main.tex", 2, "E1"), ("part.tex", 2, "a_b c")]
    [problem], [note] = found.problems, found.notes
    assert problem.startswith("part.tex:3:") and 'Did you mean "estimate"?' in problem
    assert note.startswith("main.tex:3:") and not found.ok


@pytest.mark.slow
def test_a_check_fails_on_stale_numbers_and_writes_nothing(lab):
    shutil.copy("generated/statement.tex", "copy.tex")
    assert check(lab, r"\evalkit{toy}{H1}{p}\input{copy}").ok
    before = read(lab, "numbers.tex")
    lab.explore("toy", checkpoint=10)
    done = lab.cli("paper", *STUDIES, "--out", "generated", "--check", "main.tex")
    assert done.exit_code == 1 and read(lab, "numbers.tex") == before
    assert "numbers.tex is stale" in done.output and "copy.tex is stale" in done.output


@pytest.mark.slow
def test_a_check_passes_nothing_that_it_could_not_see(lab):
    Path("generated/figures/pooled-final.pdf").write_text("Another figure.")
    Path("main.tex").write_text(r"\input{\old/numbers}\url{a.b/c%20d} \evalkit{toy}{H9}{p}")
    unseen, figure, key = lab.paper(STUDIES, out="generated", check="main.tex").problems
    assert "no numbers.tex was found" in unseen and "pooled-final.pdf" in figure and "{H9}" in key


@pytest.mark.slow
def test_the_methods_keep_what_qualifies_the_results(lab):
    edits = ["count = 7", "count = 4", 'control = "old"\n', 'control = "old"\ntest = "paired-t"\n']
    edits += [
        '"{out}"]',
        '"{out}", "{params.rate}"]',
        "gain = 1 }",
        'gain = 1, rate = 1 }\nlabel = "ё"',
    ]
    add = '\n[extension]\n[tuning]\nseeds = 1\nmetric = "final"\n'
    add += "[arms.new.tune]\nparams.rate = [1, 2]\n"
    lab.register(lab.write(*edits, name="few", add=add))
    lab.run("few", progress=False)
    [note] = lab.paper("few", out="generated").notes
    methods = read(lab, "methods.tex")
    for words in ("one here rests on 4", "budgets were unequal", "for one extension"):
        assert words in methods
    assert "Too few seeds (4)" in read(lab, "statement.tex") and '"ё"' in note


@pytest.mark.slow
def test_the_authors_files_are_kept_and_stale_ones_removed(lab):
    Path("generated/tables/mine.tex").write_text("mine")
    lab.paper("toy", out="generated")
    assert not list(Path("generated").rglob("pooled*")) and read(lab, "tables/mine.tex") == "mine"
    Path("generated/methods.tex").write_text("My own methods.")
    with pytest.raises(evalkit.InputError, match=r"did not write .*methods\.tex"):
        lab.paper(STUDIES, out="generated")
    assert read(lab, "methods.tex") == "My own methods." and "more" not in json.loads(
        read(lab, "numbers.json")
    )


def test_a_study_that_fails_its_audit_gets_no_paper(finished):
    finished.edit("prereg/toy.toml", '"higher"\ndecisions', '"lower"\ndecisions')
    assert finished.cli("paper", "toy", "--out", "out").exit_code == 1
    assert not Path("out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("template", ["one", "two"])
def test_every_file_and_key_compiles_and_an_unknown_key_does_not(lab, typeset, template):
    numbers = json.loads(read(lab, "numbers.json"))
    keys = [f"{{{a}}}{{{b}}}{{{c}}}" for a in numbers for b in numbers[a] for c in numbers[a][b]]
    inputs = [path.as_posix() for path in Path("generated").rglob("*.tex")]
    body = [
        rf"\input{{{name}}}\clearpage" for name in inputs if not re.search("numbers|tabular", name)
    ]
    body += [rf"\evalkit{key}\par" for key in keys]
    start = r"\input{generated/numbers}\section{\evalkit{toy}{H1}{p}}$\evalkit{toy}{H1}{interval}$"
    done = typeset(start + "\n".join(body), template)
    assert done.returncode == 0, done.stdout[-1500:]
    assert not re.findall("Float too large|multiply.defined", done.stdout)
    done = typeset("\n".join(line for line in body if "tables/" in line), template)
    assert done.returncode == 0 and "Overfull" not in done.stdout
    done = typeset(start + r"\evalkit{toy}{H9}{p_adjusted}", template)
    assert done.returncode and "There is no number {toy}{H9}{p_adjusted}" in done.stdout


@pytest.mark.slow
@pytest.mark.usefixtures("pdflatex")
def test_the_example_paper_builds_and_has_no_typed_result(tmp_path, monkeypatch):
    folder = tmp_path / "paper"
    folder.mkdir()
    for name in ("main.tex", "build.sh"):
        shutil.copy(CHECKOUT / "examples/paper" / name, folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    done = subprocess.run(["bash", folder / "build.sh", CHECKOUT], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr
    assert "{extension}{H1}{estimate} is exploratory" in done.stdout
    assert "undefined" not in (folder / "main.log").read_text("latin-1")
    body = (folder / "main.tex").read_text("utf-8").partition(r"\begin{document}")[2]
    # The reward's divisor is a setting, and the only digit outside a key.
    assert re.findall(r"\d+", re.sub(r"\\evalkit(\{.*?\}){3}", "", body)) == ["7"]
