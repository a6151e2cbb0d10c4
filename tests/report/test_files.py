"""What is written beside the page, and the figures."""

import csv
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.text import Text

from evalkit._errors import InputError
from evalkit._report import fonts, paper
from evalkit._report.contents import exhibits
from evalkit._report.figures import figures
from evalkit._report.items import Chart, ReportTable
from evalkit._report.write import write_report
from evalkit._text import LANGUAGES, table

AWKWARD = ["=1+1", r"[a_b] & 50% $x^2$ #1 {\it y} ~|<b>*z*`q`--"]


def contents(report):
    return {path.relative_to(report.page.parent): path.read_bytes() for path in report.files}


def only(findings, kind, name=""):
    return [e for e in exhibits(findings) if isinstance(e, kind) and e.name.startswith(name)]


@pytest.fixture(scope="module")
def awkward(make):
    return paper.texts(found := make(AWKWARD, metrics=1), only(found, ReportTable), LANGUAGES)


@pytest.mark.slow
def test_the_same_data_give_the_same_bytes_in_another_process(written, tmp_path):
    (tmp_path / "matplotlibrc").write_text("font.size: 20\nlines.linewidth: 9\n")
    script = (
        "import pathlib, runpy, sys; from evalkit._report.write import write_report;"
        "c = runpy.run_path(sys.argv[1]);"
        "f = c['synthetic']("
        "sections={'arena': c['round_robin'](['terminal', 'scaled', 'random'])});"
        "write_report(f, pathlib.Path('again'))"
    )
    command = [sys.executable, "-c", script, Path(__file__).with_name("conftest.py")]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "5"}, check=True)
    for name, content in contents(written).items():
        assert (tmp_path / "again" / name).read_bytes() == content, name


@pytest.mark.slow
def test_a_study_of_twenty_runs_has_a_small_page(written):
    assert written.page.stat().st_size < 500_000


def test_the_files_hold_the_findings(findings, written):
    folder = written.page.parent
    assert json.loads((folder / "findings.json").read_text("utf-8")) == findings.to_dict()
    [row] = pd.read_csv(folder / "paper/findings-confirmatory.csv").itertuples()
    assert (row.estimate, row.low, row.high) == pytest.approx(
        (findings["H1"].estimate, *findings["H1"].interval), abs=1e-15
    )
    seeds = pd.read_csv(folder / "paper/seeds-H1.csv")
    assert seeds["difference"].mean() == pytest.approx(findings["H1"].estimate)
    for language in ("en", "zh"):
        methods = (folder / "paper" / language / "methods.md").read_text("utf-8")
        assert findings.study.digest in methods and findings.study.ledger_head in methods


def test_no_cell_of_a_csv_is_a_formula(awkward):
    tables = [text for name, text in awkward.items() if name.endswith(".csv")]
    cells = {cell for text in tables for row in csv.reader(text.splitlines()) for cell in row}
    assert {"'=1+1", AWKWARD[1]} <= cells
    assert not any(cell.startswith("=") for cell in cells)
    assert table.csv(pd.DataFrame({"x": [-0.5]})) == "x\n-0.5\n"


def test_markdown_reads_back_as_the_names(awkward):
    html = MarkdownIt().enable("table").render(awkward["en/arms-final.md"])
    rows = ElementTree.fromstring(f"<div>{html}</div>").iterfind(".//tbody/tr")
    assert [row[0].text for row in rows] == AWKWARD


def test_latex_specials_are_escaped(awkward):
    assert (
        r"{[}a\_b] \& 50\% \$x\textasciicircum{}2\$ \#1 \{\textbackslash{}it y\} "
        r"\textasciitilde{}\textbar{}\textless{}b\textgreater{}"
    ) in awkward["en/arms-final.tex"].replace(r"\allowbreak{}", "")


@pytest.mark.slow
def test_figures_are_written_in_three_formats_with_the_same_bytes(findings):
    charts = only(findings, Chart, "slopes-H1")
    files, _ = paper.pictures(charts, LANGUAGES)
    assert files == paper.pictures(charts, LANGUAGES)[0]
    assert files["en/slopes-H1.pdf"].startswith(b"%PDF")
    assert b"/Type3" not in files["en/slopes-H1.pdf"]
    assert files["en/slopes-H1.png"].startswith(b"\x89PNG")
    assert "最终可利用度" in files["zh/slopes-H1.svg"].decode()


@pytest.mark.slow
def test_without_a_chinese_font_nothing_comes_out_as_boxes(findings, monkeypatch):
    monkeypatch.setattr(fonts, "families", lambda: [fonts.BUNDLED])
    files, [note] = paper.pictures(only(findings, Chart, "slopes-H1"), LANGUAGES)
    assert {"en/slopes-H1.png", "zh/slopes-H1.svg"} <= set(files)
    assert not {"zh/slopes-H1.png", "zh/slopes-H1.pdf"} & set(files)
    assert "fonts-noto-cjk" in note
    with pytest.warns(UserWarning, match="boxes"):
        figures(findings, language="zh")


def test_figures_show_the_data_and_can_be_restyled(findings):
    before = dict(mpl.rcParams)
    drawn = figures(findings, style={"font.size": 11})
    assert dict(mpl.rcParams) == before
    kinds = {name.split("-")[0] for name in drawn}
    assert kinds == {"effects", "slopes", "curves", "iqm", "profile", "cross", "rating"}
    [ax] = drawn["slopes-H1"].axes
    assert ax.get_xticklabels()[0].get_fontsize() == 11
    slopes = [after - before for (_, before), (_, after) in ax.collections[0].get_segments()]
    assert np.mean(slopes) == pytest.approx(findings["H1"].estimate)
    interval = drawn["effects-confirmatory"].axes[0].lines[0].get_xdata()
    assert tuple(interval) == findings["H1"].interval
    with pytest.raises(InputError, match='"en" and "zh"'):
        figures(findings, language="fr")


def test_a_finding_on_some_seeds_shows_only_those(findings):
    seeds = findings.study.seeds[:6]
    part = replace(findings, findings=(replace(findings["H1"], seeds=seeds, n=6),))
    assert tuple(only(part, ReportTable, "seeds-H1")[0].frame["seed"]) == seeds


@pytest.mark.slow
def test_with_twelve_long_names_no_label_leaves_its_figure_or_covers_another(make, standings):
    arms = [f"ppo_with_a_very_long_name_and_entropy_bonus_{n}" for n in range(12)]
    for name, figure in figures(
        make(arms, 5, metrics=1, sections={"arena": standings(arms)})
    ).items():
        figure.draw_without_rendering()
        labels = [t for t in figure.findobj(Text) if "ppo" in t.get_text() and t.get_visible()]
        boxes = [label.get_window_extent() for label in labels]
        assert boxes, name
        for index, box in enumerate(boxes):
            assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), name
            assert not box.count_overlaps(boxes[:index]), name


def test_a_study_with_nothing_to_show_still_has_a_page(findings, tmp_path):
    nothing = {"findings": (), "summaries": (), "sections": {}, "status": "exploratory"}
    empty = replace(findings, **nothing, tables={}, curves=findings.curves[:0])
    page = write_report(empty, tmp_path).page.read_text("utf-8")
    assert "No hypothesis tested" in page and "<svg" not in page


def test_a_fixed_player_is_a_level_line(findings):
    curves = findings.curves
    fixed = curves.query("arm == 'terminal' and step == 10000").assign(step=0)
    mixed = replace(findings, curves=pd.concat([fixed, curves.query("arm == 'scaled'")]))
    level = figures(mixed)["curves-exploitability"].axes[0].lines[0]
    assert list(level.get_xdata()) == [0, 300_000]
    assert list(level.get_ydata()) == pytest.approx([fixed["value"].mean()] * 2)
