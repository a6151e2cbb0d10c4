import numpy as np
import pandas as pd
import pytest

from evalkit._errors import InputError
from evalkit._readers import delimited
from evalkit._readers.files import open_table

CLEAN = pd.DataFrame({"name": ["é", "b"], "step": [1000, 2000], "value": [1234.5, -0.25]})


def read_table(path):
    table = open_table(path)
    return pd.DataFrame(
        {
            "name": table.texts("name"),
            "step": table.integers("step"),
            "value": table.numbers("value"),
        }
    )


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        "name,step,value\né,1000,1234.5\nb,2000,-0.25",
        "\ufeffname , step , value\r\n e\u0301 , 1000.0 , 1.2345e3\r\n\r\nb,2e3,−0.25\r\n,,\r\n",
        "name\tstep\tvalue\ré\t1000\t1234.5\rb\t2000\t-.25\r".encode("utf-16"),
        "name;step;value\né;1.000;1.234,5\nb;2.000;-0,25\n".encode("cp1252"),
        "sep=;\nname;step;value;\né;1\u00a0000;1\u00a0234,5;\nb;2000;-0,25;\n",
        'My results,,\nExported,today\n\nname,step,value\né,"1,000","1,234.5"\nb,"2,000",-0.25\n',
        "```csv\nname,step,value\né,1000,1234.5\nb,2000,-0.25\n```\n",
        "name  step  value\né  1000  1234.5\nb  2000  -0.25\n",
        '{"name": "é", "step": 1000, "value": 1234.5}\n\n'
        '{"name": "b", "value": "-.25", "step": 2e3}',
        '[{"name": "é", "step": 1000, "value": 1234.5},'
        ' {"name": "b", "step": 2000, "value": -0.25}]',
    ],
)
def test_files_as_people_save_them(saved, content):
    pd.testing.assert_frame_equal(read_table(saved(content)), CLEAN)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["São", "Über", "Größe", "élève", "Dépôt", "µ-net", "“final”", "±1"]),
        ("gbk", ["基线", "我们的方法", "無獎勵", "基準線", "PPO基线", "奖励"]),
        ("utf-8", ["×", "基準線", "σ", "é"]),
    ],
)
def test_a_name_comes_back_as_it_was_saved(saved, encoding, names):
    for name in names:
        table = open_table(saved(f"name,value\n{name},1\nbase,2\n".encode(encoding)))
        assert table.texts("name").tolist() == [name, "base"]


def test_parquet_and_workbooks(tmp_path):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["Read me"]}).to_excel(book, sheet_name="notes", index=False)
        CLEAN.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    for name in ("t.parquet", "t.xlsx"):
        pd.testing.assert_frame_equal(read_table(tmp_path / name), CLEAN)


def test_two_sheets_of_numbers_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="old", index=False)
        CLEAN.assign(step=7).to_excel(book, sheet_name="new", index=False)
    with pytest.raises(InputError, match='"old" and "new"'):
        open_table(tmp_path / "t.xlsx")
    assert open_table(tmp_path / "t.xlsx", sheet="new").integers("step").tolist() == [7, 7]


def test_blank_is_not_nan_and_large_integers_are_exact(saved):
    table = open_table(saved(f"key,value\n{2**62 + 1},\n2,nan\n3,-inf\n"))
    assert table.blank("value").tolist() == [True, False, False]
    np.testing.assert_equal(table.numbers("value"), [np.nan, np.nan, -np.inf])
    assert table.integers("key")[0] == 2**62 + 1


def test_three_decimals_after_a_comma(saved):
    assert open_table(saved("a;b\n1;1,166\n2;1,203\n")).numbers("b").tolist() == [1.166, 1.203]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("a,b,b\n1,2,3\n", 'two columns are named "b"'),
        ("a,b\n1,2\n3,4,5\n5,6\n", r"t.csv:3: the row has 3 cells"),
        ("a,b\n1,2,5\n3,4,5\n5,6,5\n", r"t.csv:2: .*decimal comma"),
        ("a,b\n1,2\n3,4\n5", r"t.csv:4: .*cut short"),
        ('a,b\n1,"2\n3,4\n', r"t.csv:2: .*quotation"),
        ("a,b\n1,2\n\n3,n/a\n", r't.csv:4: the column "b" has "n/a"'),
        ("a,b\n1,1_0\n", '"1_0"'),
        ("a\tb\n1\t1,234\n", r"t.csv:2: 1,234 could be 1.234 or 1234"),
        ("a;b\n1;1.5\n2;2,5\n", "both a decimal point"),
        ('{"a": 1, "b": 2}\n{"a": 1, "b"', r"t.csv:2: this is not JSON"),
        ('{"a": 1, "b": [2]}', "where a number belongs"),
        (b"PAR1 cut", "damaged"),
        (b"PK\x03\x04 cut", "damaged"),
        (b"\x80\x04pickle", "pickles"),
    ],
)
def test_what_cannot_be_read_is_named(saved, content, words):
    with pytest.raises(InputError, match=words):
        open_table(saved(content), expect=["a"]).numbers("b")


@pytest.mark.parametrize(
    ("limit", "content"), [("MOST_TABLE_BYTES", "a,b\n1,2\n"), ("MOST_BYTES", '{"a": 1}')]
)
def test_a_file_past_the_limit_is_refused(saved, monkeypatch, limit, content):
    monkeypatch.setattr(delimited, limit, 5)
    with pytest.raises(InputError, match="limit"):
        open_table(saved(content))
