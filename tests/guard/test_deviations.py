"""One test for each way of departing from a plan, and for honest work that looks like one."""

import hashlib
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import evalkit

LEDGER, LOCK, PLAN = "prereg/toy.ledger.jsonl", "prereg/toy.lock.json", "prereg/toy.toml"


def run_files(lab):
    """The first seed's two runs."""
    seed = lab.ledger()[0]["lock"]["seeds"][0]
    return [next(lab.root.glob(f"results/toy/runs/{arm}-{seed}-*")) for arm in ("old", "new")]


def rewrite(path, change, target=None):
    table = pq.read_table(path)
    changed = pa.Table.from_pandas(change(table.to_pandas()), table.schema, preserve_index=False)
    pq.write_table(changed.replace_schema_metadata(table.schema.metadata), target or path)


def in_rows(change, copy=False):
    def deviate(lab):
        path = run_files(lab)[0]
        rewrite(path, change, path.with_name("more.parquet") if copy else None)

    return deviate


def in_ledger(change):
    def deviate(lab):
        lines = (lab.root / LEDGER).read_text().splitlines(keepends=True)
        (lab.root / LEDGER).write_text("".join(change(lines)))

    return deviate


def swap_numbers(lab):
    old, new = run_files(lab)
    values = [pq.read_table(path)["value"].to_numpy() for path in (old, new)]
    rewrite(old, lambda rows: rows.assign(value=values[1]))
    rewrite(new, lambda rows: rows.assign(value=values[0]))


def copy_another_seed(lab):
    path = run_files(lab)[0]
    shutil.copy(next(other for other in path.parent.glob("old-*") if other != path), path)


def copy_from_another_study(lab):
    lab.register(lab.write(name="twin"))
    lab.run("twin", jobs=2)
    shutil.copy(next(lab.root.glob("results/twin/runs/old-*")), run_files(lab)[0])


def cut_with_its_head(lab):
    """Roll an exploration back, results and all. A later study's lock has seen it."""
    before = {name: (lab.root / name).read_bytes() for name in (LEDGER, "results/toy/head.json")}
    lab.explore("toy")
    lab.register(lab.write(name="later"))
    for name, content in before.items():
        (lab.root / name).write_bytes(content)


def lose_the_code(lab):
    lab.edit("train.py", "0.1", "0.01")
    shutil.rmtree(lab.root / "prereg/sealed")


DEVIATIONS = {
    "plan edited": ("plan-edited", lambda lab: lab.edit(PLAN, '"higher"\ndec', '"lower"\ndec')),
    "setting changed": ("plan-edited", lambda lab: lab.edit(PLAN, "gain = 2", "gain = 3")),
    "plan broken": ("plan-edited", lambda lab: lab.edit(PLAN, "[seeds]", "[seeds")),
    "plan deleted": ("plan-edited", lambda lab: (lab.root / PLAN).unlink()),
    "lock edited": ("lock-edited", lambda lab: lab.edit(LOCK, '"alpha": 0.05', '"alpha": 0.1')),
    "lock deleted": ("lock-edited", lambda lab: (lab.root / LOCK).unlink()),
    "pinned file lost": ("file-changed", lose_the_code),
    "unreserved seed": ("seed-unreserved", in_rows(lambda rows: rows.assign(seed=5))),
    "added seed": ("seed-unreserved", in_rows(lambda rows: rows.assign(seed=5), copy=True)),
    "seed dropped": ("seed-dropped", lambda lab: run_files(lab)[0].unlink()),
    "seed duplicated": ("seed-duplicated", copy_another_seed),
    "file duplicated": ("seed-duplicated", in_rows(lambda rows: rows, copy=True)),
    "label swapped": ("seed-swapped", in_rows(lambda rows: rows.assign(arm="new"))),
    "numbers swapped": ("seed-swapped", swap_numbers),
    "run again": ("run-repeated", in_rows(lambda rows: rows.assign(attempt=2, value=0.0))),
    "extra arm": ("extra-arm", in_rows(lambda rows: rows.assign(arm="newer"), copy=True)),
    "shorter": ("run-shorter", in_rows(lambda rows: rows[rows.step < 30])),
    "longer": ("run-longer", in_rows(lambda rows: rows.replace({"step": {30: 40}}))),
    "checkpoint missing": ("rows-missing", in_rows(lambda rows: rows[rows.step != 20])),
    "value edited": ("results-edited", in_rows(lambda rows: rows.assign(value=rows.value + 1e-9))),
    "file replaced": ("results-edited", lambda lab: run_files(lab)[0].write_text("step,score")),
    "file copied in": ("results-foreign", copy_from_another_study),
    "results deleted": ("seed-dropped", lambda lab: shutil.rmtree(lab.root / "results")),
    "ledger edited": ("ledger-edited", lambda lab: lab.edit(LEDGER, '"finished"', '"crashed"')),
    "ledger reordered": ("ledger-reordered", in_ledger(lambda x: [x[0], x[2], x[1], *x[3:]])),
    "ledger cut short": ("ledger-cut", in_ledger(lambda lines: lines[:-1])),
    "attempt deleted": ("ledger-cut", in_ledger(lambda lines: [lines[0], *lines[2:]])),
    "ledger deleted": ("ledger-missing", lambda lab: (lab.root / LEDGER).unlink()),
    "exploration rolled back": ("ledger-cut", cut_with_its_head),
}


@pytest.mark.parametrize("deviation", DEVIATIONS)
def test_a_deviation_is_named_and_nothing_is_called_confirmatory(finished, deviation):
    code, deviate = DEVIATIONS[deviation]
    deviate(finished)
    result = finished.cli("verify", "toy", "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["ok"]) == (1, False)
    assert code in {problem["code"] for problem in found["problems"]}
    assert found["allowed"]
    for command in ("analyze", "report", "run", "export", "recompute"):
        refused = finished.cli(command, "toy")
        assert refused.exit_code == 1
        assert "confirmatory" not in refused.output.lower()
    assert not (finished.root / "reports/toy").exists()


def test_the_difference_is_shown_with_its_line(finished):
    finished.edit(PLAN, "gain = 2", "gain = 3")
    assert "prereg/toy.toml:15: arms.new.params.gain: 2 → 3" in finished.cli("run", "toy").stderr


def test_a_deleted_earlier_attempt_shows_in_the_next(finished):
    finished.register(finished.write(name="again"))
    for path in finished.root.glob("prereg/toy.*"):
        path.unlink()
    shutil.rmtree(finished.root / "results/toy")
    assert finished.codes("again") == {"attempt-deleted"}
    with pytest.raises(evalkit.GuardError, match="was deleted"):
        finished.register(finished.write())
    finished.register(finished.write(name="third"))
    assert finished.codes("third") == set()
    assert "whose outcomes are unknown" in str(finished.verify("third"))


def test_honest_work_still_verifies(finished, tmp_path):
    before = finished.analyze("toy").to_dict()
    finished.edit(PLAN, "[seeds]", "# Reworded.\n\n[seeds]  # seven")
    moved = finished.copy(tmp_path / "some where" / "else")
    shutil.rmtree(moved.root / "results/toy/output")
    shutil.rmtree(moved.root / "results/toy/logs")
    for path in moved.root.rglob("*.*"):
        if path.is_file() and path.suffix != ".parquet":
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert moved.verify("toy").ok
    assert moved.analyze("toy").to_dict() == before
    moved.explore("toy")
    assert moved.verify("toy").ok


def leaves(value, place=()):
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*place, key))
    else:
        yield place


def nudged(value):
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int | float) else f"{value}x"


@pytest.mark.slow
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    pattern=st.sampled_from(
        [LOCK, LEDGER, "results/toy/head.json", "results/toy/receipts/*", "results/toy/runs/*"]
    ),
    picks=st.tuples(*[st.integers(0, 10**6)] * 2),
)
def test_no_stored_value_can_change_unnoticed(finished, pattern, picks):
    paths = sorted(finished.root.glob(pattern))
    path = paths[picks[0] % len(paths)]
    original = path.read_bytes()
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        document = table.to_pylist()
    else:
        document = finished.ledger() if path.suffix == ".jsonl" else json.loads(original)
    places = list(leaves(document))
    *parents, key = places[picks[1] % len(places)]
    holder = document
    for parent in parents:
        holder = holder[parent]
    holder[key] = nudged(holder[key])
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(document, table.schema), path, compression="zstd")
    else:
        lines = document if path.suffix == ".jsonl" else [document]
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    try:
        assert not finished.verify("toy").ok
    finally:
        path.write_bytes(original)
    assert finished.verify("toy").ok


def test_an_unregistered_plan_does_not_run(lab):
    lab.write()
    result = lab.cli("run", "toy")
    assert result.exit_code == 1
    assert "evalkit register prereg/toy.toml" in result.stderr


def seal(record, version):
    """The record with its format and its hash, as docs/formats.md defines them."""
    record = {"format": version, **record}
    text = json.dumps(record, sort_keys=True, separators=(",", ":"))
    return record | {"hash": hashlib.sha256(text.encode()).hexdigest()}


def test_a_newer_format_asks_for_an_upgrade(finished):
    (finished.root / "results/toy/head.json").write_text(json.dumps(seal({}, 2)))
    with pytest.raises(evalkit.InputError, match="Upgrade evalkit"):
        finished.verify("toy")


@pytest.mark.slow
def test_a_reviewer_runs_nothing_and_writes_nothing(lab, tmp_path):
    (lab.root / "trap.py").write_text(
        "import pathlib\npathlib.Path('sprung').touch()\n"
        "def train(seed, params):\n"
        "    return [{'step': s, 'score': params['gain'] + seed % 97 / 99} for s in (10, 20, 30)]\n"
    )
    lab.write("command = [", 'function = "trap:train"\n# [', '["train.py"]', '["trap.py"]')
    lab.register("toy")
    assert lab.run("toy", jobs=2).ok
    assert len(list(lab.root.glob("results/toy/output/*/sprung"))) == 14
    before = {path: path.stat().st_mtime_ns for path in lab.root.rglob("*")}
    for command in (["verify"], ["analyze"], ["report", "--out", tmp_path / "out"]):
        process = lab.start(*command, "toy")
        assert process.communicate()[0] and process.returncode == 0
    assert {path: path.stat().st_mtime_ns for path in lab.root.rglob("*")} == before


def resealed(entries):
    """A ledger of these entries, with every hash renewed."""
    lines, previous = [], None
    for entry in entries:
        entry = seal({k: v for k, v in entry.items() if k != "hash"} | {"previous": previous}, 1)
        lines.append(json.dumps(entry) + "\n")
        previous = entry["hash"]
    return "".join(lines)


@pytest.mark.parametrize("index", [0, 1, -2, -1])
def test_a_malformed_or_unknown_event_is_a_named_problem(finished, index):
    finished.explore("toy")
    entries = finished.ledger()
    whole = entries[index]
    keys = sorted(whole.keys() - {"format", "index", "previous", "hash", "seconds", "aside"})
    broken = [whole | {"event": "sneezed"}, whole | {"more": 1}]
    broken += [whole | {key: value} for key in keys for value in (None, [[]], {"a": 1})]
    broken += [{k: v for k, v in whole.items() if k != key} for key in keys]
    for entries[index] in broken:
        (finished.root / LEDGER).write_text(resealed(entries))
        (problem,) = finished.verify("toy").problems
        assert problem.code == "ledger-edited"
        assert f"ledger.jsonl:{whole['index'] + 1} " in problem.message
