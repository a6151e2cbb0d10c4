"""`report` on a study that was really registered and run."""

import json
import shutil
import sys
import zipfile

import pytest
from click.testing import CliRunner

from evalkit._cli.main import main
from evalkit._errors import GuardError
from evalkit._guard.register import register
from evalkit._report import fonts, write
from evalkit._report.contents import exhibits
from evalkit._report.write import report
from evalkit._runner.run import run
from evalkit._study.analyze import explore

TRAINER = """
import pathlib, random, sys
arm, seed, out = sys.argv[1:]
score = random.Random(arm + seed).random() + 2 * (arm == "new")
pathlib.Path(out, "metrics.csv").write_text(f"step,score\\n1,{score}\\n")
"""

PLAN = """
title = "Is {name} better?"
kind = "{kind}"
seeds = {{ count = 6 }}
train.command = [{python}, "-S", "train.py", "{{arm}}", "{{seed}}", "{{out}}"]
train.files = ["train.py"]
arms = {{ old = {{}}, new = {{}} }}
metrics.final = {{ measure = "score", summary = "final" }}
hypotheses.H1 = {{ metric = "final", treatment = "new", control = "old", direction = "higher" }}
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("workspace")
    (root / "prereg").mkdir()
    (root / "train.py").write_text(TRAINER)
    for name, kind in [("pilot", "pilot"), ("main", "confirmatory"), ("waiting", "pilot")]:
        plan = root / "prereg" / f"{name}.toml"
        plan.write_text(PLAN.format(name=name, kind=kind, python=json.dumps(sys.executable)))
        register(plan, workspace=root)
        if name != "waiting":
            run(name, workspace=root, jobs=1)
    return root


@pytest.fixture
def workspace(original, tmp_path):
    return shutil.copytree(original, tmp_path / "workspace")


@pytest.mark.slow
def test_the_command_writes_the_page_and_lists_every_study(workspace):
    done = CliRunner().invoke(main, ["report", "main", "--workspace", str(workspace), "--json"])
    assert json.loads(done.stdout)["page"] == str(workspace / "reports/main/index.html")
    index = (workspace / "reports/index.html").read_text("utf-8")
    assert '<a href="main/index.html#en">Is main better?</a>' in index
    assert index.count('"mark confirmatory"') == 2 and index.count('"mark unwritten"') == 4


@pytest.mark.slow
def test_an_exploration_joins_the_registered_findings(workspace):
    looked = explore("main", workspace=workspace, test="paired-t", reason="A reviewer asked")
    page = report(looked, workspace=workspace).page.read_text("utf-8")
    assert page.index('id="en-confirmatory"') < page.index('id="en-exploratory"')
    assert "A reviewer asked" in page


@pytest.mark.slow
def test_a_study_that_fails_its_audit_gets_no_page_and_loses_its_listing(workspace):
    page = report("main", workspace=workspace).page
    before = page.stat().st_mtime_ns
    plan = workspace / "prereg/main.toml"
    plan.write_text(plan.read_text().replace('"higher"', '"lower"'))
    for name in ("main", "waiting"):
        with pytest.raises(GuardError):
            report(name, workspace=workspace)
    assert page.stat().st_mtime_ns == before and not (workspace / "reports/waiting").exists()
    assert "mark confirmatory" not in report("pilot", workspace=workspace).page.read_text("utf-8")
    index = (workspace / "reports/index.html").read_text("utf-8")
    assert "Fails its audit" in index
    assert "mark confirmatory" not in index and "main/index.html" not in index


@pytest.mark.slow
def test_out_leaves_the_workspace_alone_and_no_figure_goes_stale(workspace, tmp_path, monkeypatch):
    before = sorted(workspace.rglob("*"))
    report("main", workspace=workspace, out=tmp_path / "out", figures=True)
    assert sorted(workspace.rglob("*")) == before
    monkeypatch.setattr(fonts, "families", lambda: [fonts.BUNDLED])
    again = report("main", workspace=workspace, out=tmp_path / "out")
    assert tmp_path / "out/paper/en/slopes-H1.pdf" in again.files
    assert not (tmp_path / "out/paper/zh/slopes-H1.pdf").exists()


def test_a_read_only_workspace_is_reported_elsewhere(workspace, tmp_path, monkeypatch):
    def refuse(dir):
        raise PermissionError(13, "Permission denied")

    # File modes do not stop root, so the refusal is staged.
    monkeypatch.setattr(write.tempfile, "TemporaryFile", refuse)
    monkeypatch.setattr(write.tempfile, "tempdir", str(tmp_path))
    written = report("main", workspace=workspace)
    assert written.page.is_file() and not list(workspace.glob("reports/**/*.html"))
    assert "temporary folder" in str(written)


@pytest.mark.slow
def test_a_report_after_an_amendment_leaves_no_confirmatory_file_behind(finished):
    paper = finished.report("toy", figures=True, language="en").page.with_name("paper")
    (paper / "en/mine.tex").write_text("The author's own.")
    assert (paper / "en/effects-confirmatory.pdf").exists()
    (paper / "en/findings-confirmatory.tex").write_text("Edited.")
    finished.edit("prereg/toy.toml", "[seeds]", "[analysis]\nalpha = 0.1\n\n[seeds]")
    finished.amend("toy", reason="A looser level.")
    finished.report("toy", language="en")
    left = [path.name for path in paper.rglob("*confirmatory*")]
    assert left == ["findings-confirmatory.kept-1.tex"]
    assert (paper / "findings-exploratory.csv").exists() and (paper / "en/mine.tex").exists()
    with zipfile.ZipFile(finished.export("toy").archive) as archive:
        assert not [name for name in archive.namelist() if "confirmatory" in name]


@pytest.mark.slow
def test_reports_of_different_files_never_share_a_folder(lab):
    pages = []
    for name in ["结果一.csv", "结果二.csv", "old/结果一.csv", "结果一.csv"]:
        (file := lab.root / name).parent.mkdir(exist_ok=True)
        file.write_text("arm,seed,score\na,1,1\na,2,2\nb,1,4\nb,2,6\n")
        pages.append(lab.report(lab.compare(file, control="a", treatment="b")).page)
    assert [page.parent.name for page in pages[:2]] == ["compare-结果一", "compare-结果二"]
    assert len(set(pages[:3])) == 3 and pages[3] == pages[0]


def test_a_diverged_runs_imputed_score_is_marked(lab):
    lab.register(lab.write())
    seed = lab.ledger()[0]["lock"]["seeds"][0]
    lab.sabotage({f"new {seed}": "nan"})
    lab.run("toy", progress=False)
    [table] = [item for item in exhibits(lab.analyze("toy")) if item.name == "seeds-H1"]
    marked = [(row[0], at) for row in table.rows for at, cell in enumerate(row) if "×" in cell]
    assert marked == [(str(seed), 2)] and "A cross (×)" in str(table.caption)
