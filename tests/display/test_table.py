import json
import math
from dataclasses import dataclass, field, replace

import pytest

from evalkit._text import message, numerals
from evalkit._text.printing import Paragraph, Printed, plain
from evalkit._text.table import Table

WIDE = Table(["key", *(f"column {n}" for n in range(20))], [["a", *range(100, 120)]], keys=1)


def test_a_terminal_aligns_wide_characters():
    table = Table(["Arm", "n"], [["实验", 7], ["b", 100]], "lr")
    assert table.text().splitlines() == ["Arm     n", "----  ---", "实验    7", "b     100"]


def test_a_wide_table_continues_below_with_its_keys_and_loses_no_column():
    bands = WIDE.bands(width=60)
    assert all(band.head[0] == "key" for band in bands)
    assert [cell for band in bands for cell in band.rows[0][1:]] == WIDE.rows[0][1:]
    assert max(map(len, WIDE.text(60).splitlines())) <= 60
    assert len(WIDE.bands()) == 3


def test_latex_transposes_a_wide_table_of_few_rows():
    latex = replace(WIDE, align="l" + "r" * 20).latex("en", "x")
    assert latex.count(r"\begin{tabular}") == 1 and r"column 19 & 119 \\" in latex
    assert r"\begin{table}" in latex


def test_a_column_that_is_empty_throughout_is_left_out():
    table = Table.of_columns([("a", ["x", "y"]), ("b", ["", ""]), ("c", ["1", ""])])
    assert (table.head, table.rows, table.align) == (("a", "c"), [["x", "1"], ["y", "–"]], "lr")


def test_a_cell_stays_text_in_every_format():
    table = Table([message("report.head_seed")], [["<i>\x1b[2J|\n_&"]])
    assert table.text().splitlines()[-1] == "<i> [2J| _&"
    assert "&lt;i&gt; [2J| _&amp;" in table.html()
    assert table.markdown("zh").endswith("| 种子 |\n| :-- |\n| &lt;i&gt; \\[2J\\| \\_&amp; |\n")
    assert r"\textless{}i\textgreater{} {[}2J\textbar{} \_\& \\" in table.latex("en", "x")


def test_a_result_shows_its_tables_and_those_of_a_result_inside_it():
    class Inner(Printed):
        def _text(self):
            return [Table(["n"], [[1]], caption="Counts"), Paragraph("so", detail=True)]

    class Outer(Printed):
        def _text(self):
            return [Inner(), "", "two\nlines\x07"]

    assert str(Outer()) == "Counts\n\nn\n-\n1\n    so\n\ntwo\nlines "
    assert "<p>Counts</p><table>" in Outer()._repr_html_()


def test_plain_gives_strict_json():
    @dataclass
    class Found:
        ends: tuple
        note: object
        hidden: int = field(default=0, repr=False)

    cleaned = plain({"x": Found((-math.inf, 0.5, math.nan), message("report.unbounded"))})
    assert json.dumps(cleaned) == '{"x": {"ends": [null, 0.5, null], "note": "unbounded"}}'


def test_a_narrow_interval_keeps_its_ends_apart():
    write = numerals.format_for([5.0, 0.73061, 0.73074], apart=[(0.73061, 0.73074)])
    assert (write(0.73061), write(0.73074)) == ("0.73061", "0.73074")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(4.26, "4.3 seconds"), (119, "119 seconds"), (754, "13 minutes"), (180_000, "2.1 days")],
)
def test_a_duration_is_in_the_largest_unit_of_which_there_are_two(seconds, text):
    assert str(numerals.duration(seconds)) == text
