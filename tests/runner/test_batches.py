"""Many seeds in one process."""

import json

import pytest

import evalkit

# Each score depends on the batch, as a vmapped trainer's rounding does.
TRAINER = """\
import json, pathlib, random, sys

arm, seeds, gain, out = sys.argv[1], sys.argv[2].split(","), float(sys.argv[3]), sys.argv[4]
orders = pathlib.Path(ORDERS, "sabotage.json")
fates = json.loads(orders.read_text()) if orders.exists() else {}
with open(orders.with_name("calls"), "a") as calls:
    calls.write(f"{arm} {sys.argv[2]}\\n")
rows = {}
for seed in seeds:
    if (fate := fates.get(f"{arm} {seed}")) == "crash":
        sys.exit(1)
    score = gain + random.Random(arm + seed).gauss(0, 0.1) + len(seeds) / 1e6
    rows[seed] = "".join(f"{seed},{step},{fate or score}\\n" for step in (10, 20, 30))
"""
LAYOUTS = {
    "column": """\
pathlib.Path(out, "metrics.csv").write_text("seed,step,score\\n" + "".join(rows.values()))
""",
    "folders": """\
for seed, text in rows.items():
    pathlib.Path(out, seed).mkdir()
    pathlib.Path(out, seed, "metrics.csv").write_text("seed,step,score\\n" + text)
""",
    "one curve": 'pathlib.Path(out, "metrics.csv").write_text("step,score\\n10,1\\n20,1\\n30,1")',
}
LAYOUTS["swapped"] = LAYOUTS["folders"].replace("rows.items()", "zip(seeds[::-1], rows.values())")
BATCHED = "{seed}", "{seeds}", "[train]", "[train]\nseeds_per_process = 4"


def prepare(lab, *edits, add="", layout="column"):
    (lab.root / "train.py").write_text(
        TRAINER.replace("ORDERS", repr(str(lab.orders))) + LAYOUTS[layout]
    )
    return lab.register(lab.write(*BATCHED, *edits, add=add))


def calls(lab, arm="new"):
    lines = (line.split() for line in (lab.orders / "calls").read_text().splitlines())
    return [tuple(map(int, seeds.split(","))) for name, seeds in lines if name == arm]


@pytest.mark.parametrize("layout", ["column", "folders"])
def test_a_batch_is_recorded_and_replayed_and_one_nan_spoils_one_seed(lab, layout):
    seeds = prepare(lab, layout=layout).seeds
    lab.sabotage({f"new {seeds[1]}": "nan"})
    assert lab.run("toy", jobs=3).ok and sorted(calls(lab)) == sorted([seeds[:4], seeds[4:]])
    assert lab.analyze("toy")["H1"].diverged == 1
    scores = lab.rows().query("step == 30 and measure == 'score'")["value"]
    assert len(scores) == scores.nunique() == 13
    receipt = next(lab.root.glob(f"results/toy/receipts/new-{seeds[5]}-*"))
    assert json.loads(receipt.read_text())["batch"] == list(seeds[4:])
    assert list(lab.verify("toy", replay=2).replays.values()) == ["identical"] * 2


def test_one_curve_is_never_given_to_every_seed(lab):
    prepare(lab, layout="one curve")
    progress = lab.run("toy")
    assert progress.done == 0 and 'no column "seed"' in str(progress)


def test_a_seeds_folder_must_not_hold_another_seeds_log(lab):
    prepare(lab, layout="swapped")
    assert "and its log names" in str(lab.run("toy"))


def test_one_seeds_crash_is_not_held_against_its_batch(lab):
    seeds = prepare(lab, add='[failures]\ndiverged = "worst"\ngive_up_after = 1\n').seeds
    lab.sabotage({f"new {seeds[1]}": "crash"})
    assert lab.run("toy").ok and lab.analyze("toy")["H1"].diverged == 1


def test_spares_are_batched(lab):
    registered = prepare(lab, add='[failures]\ndiverged = "spare"\nspares = 2\n')
    lab.sabotage({f"old {registered.seeds[1]}": "nan"})
    assert lab.run("toy").ok and calls(lab)[-1] == registered.spares
    used = {*registered.seeds, registered.spares[0]} - {registered.seeds[1]}
    assert set(lab.analyze("toy").scores["seed"]) == used and lab.verify("toy").ok


def test_no_batch_reaches_across_a_look(lab):
    looks = '[sequential]\nlooks = [9]\nspending = "pocock"\n'
    prepare(lab, "count = 7", "count = 12", add=looks)
    assert lab.run("toy").done == 18 and [*map(len, calls(lab))] == [4, 4, 1]


def test_with_a_look_at_every_seed_batches_run_ahead(lab):
    edits = "count = 7", "count = 24", "= 4", "= 24"
    prepare(lab, *edits, add='[sequential]\nlooks = "every"\n')
    assert lab.run("toy").ok and len(calls(lab)) == 1
    findings = lab.analyze("toy")
    assert findings["H1"].n == findings.scores["seed"].nunique() < 24 and lab.verify("toy").ok


def test_tuning_and_an_extension_are_batched(lab):
    tune = "params = { gain = 2 }", "tune.params.gain = [2, 3]", "count = 7", "count = 8"
    prepare(lab, *tune, add='[tuning]\nmetric = "final"\nseeds = 3\n[extension]\n')
    assert lab.run("toy").ok
    lab.extend("toy", seeds=6, reason="a reviewer asks")
    assert lab.run("toy").ok and [*map(len, calls(lab))] == [3, 3, 4, 4, 4, 2]
    assert lab.analyze("toy")["H1"].estimate == pytest.approx(2, abs=0.3)


def test_an_array_has_one_job_for_each_batch(lab):
    prepare(lab)
    assert lab.jobs("toy").array == "0-1,8-9"
    assert all(lab.run_job("toy", index).ok for index in (0, 1, 8, 9, 2))
    assert lab.ingest("toy").state == "finished" and len(calls(lab)) == 2


@pytest.mark.slow
def test_batches_travel_through_dask(lab):
    from distributed import LocalCluster

    seeds = prepare(lab, "[10, 20, 30]", "[10, 20, 40]", "= 4", "= 8").seeds
    with LocalCluster(
        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ) as cluster:
        assert not lab.run("toy", scheduler=cluster.scheduler_address, jobs=1).ok
        lab.edit("prereg/toy.toml", "[10, 20, 40]", "[10, 20, 30]")
        lab.amend("toy", reason="a slip")
        assert lab.run("toy", scheduler=cluster.scheduler_address).ok
    assert calls(lab) == calls(lab, "old") == [seeds]


def test_a_function_may_return_an_array_of_seeds_by_steps(lab):
    (lab.root / "train.py").write_text(
        "def fit(seeds, params):\n"
        "    score = [[seed + step for step in (1, 2, 3)] for seed in seeds]\n"
        "    return {'seed': seeds, 'step': [10, 20, 30], 'score': score}\n"
    )
    edits = (
        "command =",
        'function = "train:fit"\n#',
        "count = 7",
        "count = 3",
        "title",
        'kind = "pilot"\ntitle',
    )
    lab.register(lab.write(*BATCHED, *edits))
    assert lab.run("toy", jobs=2).ok
    rows = lab.rows()
    assert (rows["value"] == rows["seed"] + rows["step"] / 10).all() and len(rows) == 18


@pytest.mark.parametrize("half", [BATCHED[:2], BATCHED[2:]])
def test_the_key_and_the_placeholder_go_together(lab, half):
    with pytest.raises(evalkit.InputError, match="seeds_per_process"):
        lab.check(lab.write(*half))
