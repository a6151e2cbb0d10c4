"""The figures and tables of all arms side by side."""

import ast
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import FillBetweenPolyCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import evalkit
from evalkit._readers.atari import SCORES
from evalkit._report import paper
from evalkit._report.contents import exhibits
from evalkit._report.items import Chart, Omission, ReportTable
from evalkit._text.escaping import latex_text
from evalkit._text.mathematics import label
from evalkit._text.table import Bold, Table

KINDS = {"aggregates", "profile", "sample", "improvement", "ranks", "reliability", "curves"}
GREEK = {"arm0": r"TD($\lambda^2_{\mathrm{max}}$) & $\mathbb{E}$", "arm1": "ε-greedy, β₂ ≥ 0.9"}


def atari(arms, tasks, steps=3, **options):
    levels = [f"arm{n}" for n in range(arms)], list(SCORES)[:tasks], range(5), range(1, steps + 1)
    rows = pd.MultiIndex.from_product(levels, names=["arm", "task", "seed", "step"]).to_frame(False)
    rows["score"] = np.random.default_rng(0).lognormal(7, 0.5, len(rows))
    return evalkit.benchmark(rows, references="atari", **options)


@pytest.fixture(scope="module")
def found():
    return atari(3, 2, labels=GREEK)


def kinds(findings, kind):
    return {e.name.split("-")[0] for e in exhibits(findings) if isinstance(e, kind)}


@pytest.mark.slow
def test_a_study_with_tasks_has_the_exhibits_of_a_benchmark(found, make):
    study = make(tuple("abcde"), 5, ("x", "y"), metrics=1)
    assert kinds(found, Chart) == KINDS <= kinds(study, Chart)
    assert "tasks" in kinds(study, ReportTable)
    assert "curves-exploitability-by-task" in [exhibit.name for exhibit in exhibits(study)]


def test_no_exhibit_is_left_out_without_a_word(tmp_path):
    alone = evalkit.benchmark({"a": [0.5]}, labels={"a": r"$\pi$"}, report=tmp_path, language="en")
    assert kinds(alone, Chart) | kinds(alone, Omission) == KINDS
    page = alone.report.page.read_text("utf-8")
    text = re.sub("<[^>]*>", "", page)
    assert len(alone.report.notes) == 5 and all(note in text for note in alone.report.notes)
    assert "Exploratory, not confirmatory" in text and "π</tspan>" in page
    with pytest.raises(evalkit.InputError, match="no learning curves"):
        evalkit.plot_sample_efficiency(alone)


def test_captions_name_the_scale_and_the_interval_that_was_used(found):
    captions = {e.name: str(e.caption) for e in exhibits(found)}
    assert all("normalised" in text for text in captions.values())
    assert "pointwise" in captions["profile-score"] and "all runs" in captions["profile-score"]
    assert "observed range" in captions["aggregates-score"]
    methods = paper.texts(found, [], ["en"])["en/methods.md"]
    assert all(words in methods for words in ("DQN Zoo", "final human-normalised score", "IQM"))


def test_the_raw_table_has_the_scores_as_logged():
    rows = pd.DataFrame({"arm": "a", "task": "Pong-v5", "seed": [1, 2, 3], "score": [1.0, 2, 6]})
    sheets = exhibits(evalkit.benchmark(rows, references="atari"))
    [raw] = [e for e in sheets if e.name == "tasks-raw-score"]
    assert raw.rows == [["Pong-v5", "3.00 [−3.57, 9.57]"]]


def test_a_plot_takes_axes_arms_order_colours_and_labels(found):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    shown = {"order": ["arm2"], "colours": {"arm0": "red"}, "labels": {"arm2": "$5 or $10"}}
    assert evalkit.plot_aggregates(found, ax=left, aggregates="iqm", **shown) is figure
    names = [name.get_text() for name in left.get_yticklabels()]
    assert names[:2] == [r"\$5 or \$10", GREEK["arm0"]]
    bar = left.patches[0]
    iqm = found.aggregates.query("arm == 'arm2' and aggregate == 'iqm'").iloc[0]
    assert (bar.get_x(), bar.get_x() + bar.get_width()) == pytest.approx((iqm.low, iqm.high))
    assert to_hex(left.patches[1].get_facecolor()) == "#ff0000"
    evalkit.plot_sample_efficiency(found, ax=right, arms="arm2")
    assert [to_hex(line.get_color()) for line in right.lines] == [to_hex(bar.get_facecolor())]
    with pytest.raises(evalkit.InputError, match='no arm "arm9"'):
        evalkit.plot_ranks(found, arms=["arm0", "arm9"])
    two = evalkit.plot_ranks(found, arms=["arm0", "arm1"]).axes[0]
    assert len(two.get_yticklabels()) == 2


@pytest.mark.parametrize(
    ("given", "read", "latex"),
    [
        (r"TD($\lambda^2$) 5%", "TD(λ²) 5%", r"TD($\lambda^2$) 5\%"),
        ("$5 or $10", "$5 or $10", r"\$5 or \$10"),
        (r"$\input{x}$", r"$\input{x}$", r"\$\textbackslash{}input\{x\}\$"),
        ("$x^{$", "$x^{$", r"\$x\textasciicircum{}\{\$"),
    ],
)
def test_only_a_formula_is_set_as_mathematics(given, read, latex):
    assert (label(given).text(), label(given).source("en", latex_text)) == (read, latex)


@pytest.mark.slow
@pytest.mark.parametrize(("arms", "tasks"), [(2, 1), (10, 57)])
def test_figures_fit_a_page_and_no_legend_covers_data(arms, tasks):
    for name, figure in evalkit.figures(atari(arms, tasks)).items():
        figure.draw_without_rendering()
        assert figure.get_figheight() <= 9, name
        for legend in figure.legends:
            box = legend.get_window_extent()
            assert not box.count_overlaps([ax.bbox for ax in figure.axes]), name
            assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), name
            assert len({line.get_color() for line in legend.get_lines()}) == arms
        assert "by-task" not in name or len(figure.axes) == tasks


@pytest.mark.slow
@pytest.mark.parametrize(("language", "template"), [("en", "one"), ("en", "two"), ("zh", "one")])
def test_all_tables_compile_at_eight_points_and_fit(language, template, make, standings, typeset):
    if language == "zh" and subprocess.run(["kpsewhich", "c70gbsn.fd"]).returncode:
        pytest.skip("LaTeX has no Chinese font")
    awkward = ["=1+1", r"[a_b] & 50% $x^2$ #1 {\it y} ~|<b>*z*`q`--", "αβγ ΔΩ ≤ x²"]
    awkward.append("a_very_long_name_" * 5)
    study = make(awkward, 60, metrics=1, sections={"arena": standings(awkward)})
    texts = [Table(range(30), [range(1000, 1030)] * 70, keys=1).latex(language, "folded")]
    for findings in (atari(10, 57, 1, labels=GREEK), replace(study, labels={})):
        sheets = [e for e in exhibits(findings) if isinstance(e, ReportTable)]
        files = paper.texts(findings, sheets, [language])
        texts += [files[f"{language}/{sheet.name}.tex"] for sheet in sheets]
        bare = files[f"{language}/{sheets[0].name}.tabular.tex"]
        assert r"\caption" not in bare and bare.split("\n", 2)[2] in texts[-len(sheets)]
    body = "\n\\clearpage\n".join(texts)
    assert body.count(r"\addtocounter") > 2 and not re.search("resizebox|scalebox", body)
    assert set(re.findall(r"\\fontsize\{(.*?)\}", body)) == {"8"}
    packages = {
        name for line in re.findall(r"usepackage\{(.*)\}", body) for name in line.split(",")
    }
    if language == "zh":
        packages.add("CJKutf8")
        body = rf"\begin{{CJK}}{{UTF8}}{{gbsn}}{body}\clearpage\end{{CJK}}"
    done = typeset(body, template, packages)
    assert done.returncode == 0, done.stdout[-1500:]
    assert not re.findall(r"Float too large.*|Overfull \\hbox.*|multiply.defined", done.stdout)


def test_two_studies_share_no_label(findings):
    other = replace(findings, study=replace(findings.study, name="other"))
    ours, theirs = (
        set(re.findall(r"label\{(.*?)\}", " ".join(paper.texts(f, sheets, ["en"]).values())))
        for f in (findings, other)
        for sheets in [[e for e in exhibits(f) if isinstance(e, ReportTable)]]
    )
    assert "tab:scaling-findings-confirmatory" in ours and not ours & theirs


def test_each_task_has_one_bold_cell_which_is_its_best():
    found = atari(10, 4, 1)
    [table] = [e for e in exhibits(found) if e.name == "tasks-score"]
    for task, *cells in table.rows:
        means = found.by_task[found.by_task["task"] == task].set_index("arm")["mean"]
        bold = [str(table.head[at]) for at, x in enumerate(cells, 1) if isinstance(x, Bold)]
        assert bold == [means.idxmax()]


@pytest.mark.slow
def test_the_notebook_runs(tmp_path, monkeypatch):
    notebook = json.loads(
        (Path(__file__).parents[2] / "examples/benchmark.ipynb").read_text("utf-8")
    )
    monkeypatch.chdir(tmp_path)
    names, shown = {}, []
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            *first, last = ast.parse("".join(cell["source"])).body
            exec(compile(ast.Module(first, []), "cell", "exec"), names)
            shown.append(eval(compile(ast.Expression(last.value), "cell", "eval"), names))
    assert "<table>" in shown[1]._repr_html_()
    assert sum("<svg" in x._repr_svg_() for x in shown if hasattr(x, "_repr_svg_")) == 7
    assert (tmp_path / "paper/paper/en/tasks-score.tex").is_file()


@pytest.mark.slow
def test_no_panel_overlays_more_than_six_bands():
    found = atari(8, 2)
    figures = evalkit.figures(found) | {"own": evalkit.plot_profiles(found)}
    for name, figure in figures.items():
        for ax in figure.axes:
            assert sum(isinstance(x, FillBetweenPolyCollection) for x in ax.collections) <= 1, name
    assert (len(figures["profile-score"].axes), len(figures["own"].axes)) == (8, 1)
