"""A report in one language."""

import re

import pytest

import evalkit
from evalkit._report.write import write_report

CHINESE = re.compile("[\u4e00-\u9fff]")


@pytest.mark.slow
def test_one_language_leaves_nothing_of_the_other(make, tmp_path):
    findings = make(metrics=1, curves=make().curves[:0])
    both = write_report(findings, tmp_path, figures=True).page.read_text("utf-8")
    assert 'name="language"' in both and CHINESE.search(both)

    written = write_report(findings, tmp_path, language="en")
    page = written.page.read_text("utf-8")
    assert 'name="language"' not in page and not CHINESE.search(page)
    assert not (tmp_path / "paper/zh").exists()
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(written.files)
    # The article is the same whether or not another is drawn beside it.
    assert re.search("(?s)<article.*</article>", page)[0] in both

    (own := tmp_path / "paper/en/notes.tex").write_text("mine")
    written = write_report(findings, tmp_path, language="zh")
    assert list(own.parent.iterdir()) == [own]
    assert tmp_path / "paper/zh/slopes-H1.svg" in written.files
    assert '<html lang="zh">' in written.page.read_text("utf-8")


def test_the_command_takes_a_language(finished):
    assert finished.cli("report", "toy", "--language", "en").exit_code == 0
    assert [p.name for p in finished.root.glob("reports/toy/paper/*") if p.is_dir()] == ["en"]


def test_an_unknown_language_is_refused_before_anything_is_written(finished):
    with pytest.raises(evalkit.InputError, match='no language "fr"'):
        evalkit.report("toy", workspace=finished.root, language="fr")
    assert not (finished.root / "reports/toy").exists()
