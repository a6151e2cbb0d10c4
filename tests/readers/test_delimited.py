"""The parser of delimited text, against Python's own, and on files of any size."""

import csv
import io
import random
from pathlib import Path

import pytest

from evalkit import InputError, load
from evalkit._readers.delimited import parse_delimited
from evalkit._readers.files import open_table

PIECES = ["a", "1.5", "é", " ", "\t", '"', '""', '"x\ny"', "\n", "\n", "SEP", "SEP", "SEP"]


@pytest.mark.parametrize("separator", [",", ";", " ", "|"])
def test_rows_and_their_lines_are_those_of_the_csv_module(separator):
    rng, unclosed = random.Random(0), 0
    for _ in range(150):
        text = "".join(rng.choices(PIECES, k=rng.randrange(30))).replace("SEP", separator)
        reader = csv.reader(
            io.StringIO(f"\n{text}\n\n"), delimiter=separator, skipinitialspace=True
        )
        rows, line = [], 1
        for cells in reader:
            rows.append((line, cells))
            line = reader.line_num + 1
        stated = f"sep={separator}\n{text}"
        if rows[-1][1]:
            unclosed += 1
            with pytest.raises(InputError, match=f"a.csv:{rows[-1][0]}: a quotation mark"):
                parse_delimited(stated.encode(), Path("a.csv"))
            continue
        stripped = [(line, [cell.strip() for cell in cells]) for line, cells in rows]
        found = parse_delimited(stated.encode(), Path("a.csv"))[0].rows()
        assert found == [row for row in stripped if any(row[1])], text
    assert 0 < unclosed < 100


@pytest.mark.parametrize("rows", [3, 120_000])
@pytest.mark.parametrize(
    ("late", "name", "value", "lines_down"),
    [
        ("1e-3,7,0.5", "1e-3", 0.5, 0),
        ("\nb,7,1e3\n", "b", 1000, 1),
        ("value,name\n4,b", "b", 4, 1),
        ('"b,\nc",7, "1,5"', "b,\nc", 1.5, 0),
    ],
)
def test_a_late_oddity_reads_alike_at_any_size(tmp_path, rows, late, name, value, lines_down):
    path = tmp_path / "a.csv"
    path.write_text("My runs\nname,seed,value\n" + "007,1,200\n" * rows + late + "\n")
    table = open_table(path)
    assert table.texts("name")[[0, -1]].tolist() == ["007", name]
    assert table.numbers("value")[[0, -1]].tolist() == [200, value]
    assert table.lines[[0, -1]].tolist() == [3, 3 + rows + lines_down]


@pytest.mark.parametrize("late", ["b,2", "\nb,2,,", "é" * 600 + ",2", '"b' + "\n" * 600 + 'c",2'])
def test_a_text_reads_alike_in_one_block_and_in_many(monkeypatch, late):
    text = "title\nname,value\n" + "é,1\n" * 500 + late + "\nc,3" * 500
    whole = parse_delimited(text.encode(), Path("a.csv"))[0].rows()
    monkeypatch.setattr("evalkit._readers.delimited._PIECE", 16)
    assert parse_delimited(text.encode(), Path("a.csv"))[0].rows() == whole and len(whole) == 1003


@pytest.mark.parametrize("cell", ["0x10", "nan(1)", "1_0"])
def test_what_only_a_programming_language_reads_is_no_number(tmp_path, cell):
    (path := tmp_path / "a.csv").write_text(f"a,b\n1,2\n3,{cell}\n")
    table = open_table(path)
    for read in (table.integers, table.numbers):
        with pytest.raises(InputError, match=r"a\.csv:3"):
            read("b")


def test_a_stated_decimal_comma_holds_in_a_long_file(tmp_path):
    rows = "".join(f"a;{seed};1.{100 + seed % 900}\n" for seed in range(100_000))
    (path := tmp_path / "a.csv").write_text("arm;seed;value\n" + rows)
    assert load(path, decimal="comma")["value"][:2].tolist() == [1100, 1101]
