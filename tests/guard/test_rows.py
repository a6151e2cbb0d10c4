import pyarrow as pa
import pytest

from evalkit._store.rows import ARROW_SCHEMA, validated
from evalkit._store.sealed import Damaged

ROW = {"arm": "a", "seed": 0, "task": "", "attempt": 1, "step": 0, "measure": "m", "value": None}


def tables(**changes):
    rows = ROW, ROW | {"step": 1} | changes
    return [pa.Table.from_pylist([row], ARROW_SCHEMA) for row in rows]


def test_sound_rows_pass_even_without_a_value():
    assert validated(tables())["step"].tolist() == [0, 1]
    assert list(validated([])) == ARROW_SCHEMA.names


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        *(({name: None}, f"has no {name}") for name in ROW if name != "value"),
        ({"seed": -1}, "seed below 0"),
        ({"attempt": 0}, "attempt below 1"),
        ({"step": -1}, "step below 0"),
        ({"step": 0, "attempt": 2}, "repeats"),
    ],
)
def test_rows_that_break_the_schema_are_refused(changes, says):
    with pytest.raises(Damaged, match=says):
        validated(tables(**changes))
