import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalkit import GuardError, InputError, replay
from evalkit._games.arena.log import reading
from evalkit._games.arena.standings import deal_pairs
from evalkit._games.arena.standings.recompute import differences, recompute_log, standings_from_logs

THEIRS = {"a": "first", "b": "second", "deal": "hand", "payoff_a": "reward"}


@pytest.fixture
def edited(played, tmp_path):
    """Saves the log again after `change`, with the header that it had."""

    def save(change, header=lambda text: text):
        table = pa.Table.from_pandas(change(pd.read_parquet(played[0])), preserve_index=False)
        metadata = {"evalkit": header(pq.read_metadata(played[0]).metadata[b"evalkit"].decode())}
        pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "edited.parquet")
        return tmp_path / "edited.parquet"

    return save


def setting(row, **values):
    def change(rows):
        for column, value in values.items():
            rows.loc[row, column] = value
        return rows

    return change


def problems(found):
    return {problem.code: problem for problem in found.problems}


def test_an_untouched_log_gives_the_reported_figures(played):
    found = recompute_log(played[0])
    assert found.ok
    assert found.standings == played[1]
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["pairings"][0]["a"] == "cfr"
    assert len(found.to_frame()) == 3


def test_the_order_of_rows_does_not_matter(edited, monkeypatch):
    monkeypatch.setattr(deal_pairs, "BUCKET_GAMES", 500)
    monkeypatch.setattr(reading, "_BATCH_ROWS", 700)
    found = recompute_log(edited(lambda rows: rows.sample(frac=1, random_state=0)), tolerance=1e-11)
    assert found.problems == ()


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (setting(5, payoff_a=6.5), "wrong-payoff", "row 5: the log has payoff_a 6.5"),
        (lambda rows: setting(4, outcome=int(rows.outcome[4] == 0))(rows), "wrong-payoff", "row 4"),
        (setting(7, actions="check"), "illegal-action", "row 7: at move 1"),
        (setting(7, actions="raise"), "illegal-action", "row 7: at move 2"),
        (setting(7, actions="fold fold"), "illegal-action", "row 7"),
        (setting(7, actions="raise shove"), "illegal-action", "row 7"),
        (setting(9, payoff_a=np.nan), "bad-value", 'row 9: "payoff_a" is None'),
        (setting(9, seat_a=2), "bad-value", "seats are 0 and 1"),
        (setting(9, a=None), "bad-value", "row 9"),
        (setting(2, deal_key=5), "wrong-deal", "row 2"),
        (setting(2, study="another"), "wrong-deal", "row 2"),
        (setting(2, aivat_a=99.0), "figure-differs", "pairings[cfr against random] aivat payoff"),
        (
            lambda rows: pd.concat([rows, rows[10:12]]),
            "duplicate-game",
            "row 6001: cfr against random, deal 5",
        ),
        (lambda rows: rows.drop(index=21), "unpaired-deal", "row 20: cfr against random, deal 10"),
        (lambda rows: rows[:-200], "missing-games", "1,800 games in whole pairs, not 2,000"),
        (lambda rows: rows[:2000], "missing-games", "0 games"),
        (lambda rows: rows[:0], "missing-games", "0 games"),
    ],
)
def test_each_fault_in_a_log_is_named(edited, change, code, words):
    found = recompute_log(edited(change))
    assert not found.ok
    assert words in problems(found)[code].message
    assert words in str(found)
    json.dumps(found.to_dict(), allow_nan=False)


def test_a_changed_figure_is_listed_alone(edited):
    def flatter(text):
        header = json.loads(text)
        header["reported"]["pairings"][1]["interval"][0] += 0.001
        return json.dumps(header)

    path = edited(lambda rows: rows, flatter)
    (problem,) = recompute_log(path).problems
    assert problem.count == 1
    assert "pairings[cfr against always-raise] interval[0]: reported" in problem.message
    assert recompute_log(path, tolerance=0.01).ok


def test_a_cut_or_damaged_file_is_named(played, tmp_path):
    content = played[0].read_bytes()
    (tmp_path / "cut").write_bytes(content[: len(content) // 2])
    (tmp_path / "hit").write_bytes(content[:9000] + bytes(8) + content[9008:])
    for name in ("cut", "hit"):
        assert "truncated" in problems(recompute_log(tmp_path / name))


def test_a_study_takes_no_figures_from_a_broken_log(edited):
    with pytest.raises(GuardError, match="1,998 games in whole pairs"):
        standings_from_logs([edited(lambda rows: rows[1:])])


def test_a_newer_format_is_refused(edited):
    with pytest.raises(InputError, match="Upgrade evalkit"):
        recompute_log(edited(lambda rows: rows, lambda t: t.replace('"format": 1', '"format": 2')))


def test_damaged_metadata_and_faults_are_refused(edited):
    with pytest.raises(InputError, match=r"damaged at design\.games"):
        recompute_log(edited(lambda rows: rows, lambda t: t.replace('"games"', '"gone"')))
    with pytest.raises(InputError, match="not a list of faults"):
        recompute_log(edited(setting(0, faults='[{"move":0,"player":"c"}]')))


def test_a_replay_shows_that_a_row_is_wrong(edited):
    path = edited(setting(5, payoff_a=6.5))
    assert (replay(path, 4).ok, replay(path, 5).ok) == (True, False)


@pytest.fixture
def by_seat(played):
    """The same games as another program might keep them: by seat, with names for deals."""
    rows = pd.read_parquet(played[0])
    first = rows.seat_a == 0
    numbers = {"call": 0, "raise": 1, "fold": 2, "check": 3}
    return pd.DataFrame(
        {
            "game": range(len(rows)),
            "first": rows.a.where(first, rows.b),
            "second": rows.b.where(first, rows.a),
            "hand": "hand-" + rows.deal.astype(str),
            "reward": rows.payoff_a.where(first, rows.payoff_b),
            "actions": [[numbers[word] for word in text.split()] for text in rows.actions],
        }
    )


@pytest.mark.parametrize("kind", ["parquet", "csv", "semicolons", "jsonl"])
def test_someone_elses_log_gives_the_same_pairings(played, by_seat, tmp_path, kind):
    path = tmp_path / f"theirs.{kind}"
    {
        "parquet": lambda: by_seat.to_parquet(path),
        "csv": lambda: by_seat.to_csv(path),
        "semicolons": lambda: by_seat.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
        "jsonl": lambda: by_seat.to_json(path, orient="records", lines=True),
    }[kind]()
    found = recompute_log(path, columns=THEIRS, game="leduc" if kind == "csv" else None)
    assert found.problems == ()
    for ours, theirs in zip(played[1].pairings, found.standings.pairings, strict=True):
        ours, theirs = vars(ours) | {"exact": None, "aivat": None}, vars(theirs)
        ours["seats"], theirs["seats"] = ([*map(vars, each["seats"])] for each in (ours, theirs))
        assert list(differences(ours, theirs, 1e-9)) == []


def test_without_deal_keys_an_impossible_payoff_is_still_named(by_seat, tmp_path):
    by_seat.loc[3, "reward"] = 5.5
    by_seat[:40].to_csv(tmp_path / "theirs.csv", index=False)
    (problem,) = recompute_log(tmp_path / "theirs.csv", columns=THEIRS, game="leduc").problems
    assert problem.examples == ("line 5: no deal gives payoff_a 5.5 after these actions",)


def test_our_log_saved_as_csv_is_still_replayed(played, tmp_path):
    rows = setting(5, payoff_a=6.5)(pd.read_parquet(played[0])[:100])
    rows.to_csv(tmp_path / "ours.csv", index=False)
    (problem,) = recompute_log(tmp_path / "ours.csv").problems
    assert (problem.code, problem.count) == ("wrong-payoff", 1)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({}, "--column a=NAME"),
        (THEIRS | {"deal": "hnad"}, 'Did you mean "hand"'),
        (THEIRS | {"payof_b": "reward"}, 'Did you mean "payoff_b"'),
        (THEIRS | {"payoff_a": "first"}, 'the column "first" cannot be payoff_a'),
        (THEIRS | {"a": "hand"}, "more than 200 players"),
    ],
)
def test_a_wrong_mapping_is_explained(by_seat, tmp_path, columns, words):
    by_seat.to_parquet(tmp_path / "theirs.parquet")
    with pytest.raises(InputError, match=words):
        recompute_log(tmp_path / "theirs.parquet", columns=columns)
