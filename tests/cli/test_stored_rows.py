"""pandera checks a run's rows before they are stored."""

import pandas as pd
import pytest

from evalkit._store.rows import write_rows
from evalkit._store.sealed import Damaged

LABELS = {"arm": "a", "seed": 0, "task": "", "attempt": 1}


def test_sound_rows_are_written_even_without_a_value(tmp_path):
    write_rows(path := tmp_path / "run.parquet", [(0, "m", None), (1, "m", 0.5)], LABELS, {})
    assert pd.read_parquet(path)["value"].fillna(-1).tolist() == [-1, 0.5]


@pytest.mark.parametrize(
    ("row", "labels", "says"),
    [
        ((0, "m", 2.0), {}, "not unique"),
        ((-1, "m", 2.0), {}, "step"),
        ((1, None, 2.0), {}, "measure"),
        ((1, "m", 2.0), {"seed": -1}, "seed"),
        ((1, "m", 2.0), {"attempt": 0}, "attempt"),
        ((1, "m", 2.0), {"arm": None}, "arm"),
    ],
)
def test_rows_that_break_the_schema_are_not_written(tmp_path, row, labels, says):
    with pytest.raises(Damaged, match=says):
        write_rows(tmp_path / "run.parquet", [(0, "m", 1.0), row], LABELS | labels, {})
    assert not list(tmp_path.iterdir())
