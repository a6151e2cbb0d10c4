"""The logs of Inspect and lm-evaluation-harness, as those tools write them with mock models."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit

REAL = Path(__file__).parents[3] / "shared/real"

INSPECT_TASK = """\
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match
from inspect_ai.solver import solver


@solver
def answer(way):
    async def solve(state, generate):
        n = int(state.input_text)
        if way == "broken" and n == 5:
            raise RuntimeError
        state.output = ModelOutput.from_content("mock", "no" if way != "yes" and n % 2 else "yes")
        return state

    return solve


@task
def even():
    numbers = range(12)[::-1] if WAY == "yes" else range(12)
    samples = [
        Sample(str(n), target="no" if n % 2 else "yes", metadata={"pair": n // 2}) for n in numbers
    ]
    return Task(dataset=samples, solver=answer(WAY), scorer=match())
"""
HARNESS_TASK = """\
task: toy
dataset_path: json
dataset_kwargs: {data_files: {test: items.jsonl}}
test_split: test
output_type: multiple_choice
doc_to_text: "{{question}}"
doc_to_choice: [a, b]
doc_to_target: label
metric_list: [{metric: acc}]
"""


def run(program, arguments):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    here = {"HF_HUB_OFFLINE": "1", "HF_HOME": "cache", "XDG_DATA_HOME": str(Path.cwd())}
    subprocess.run(
        [program, *arguments.split()], env=os.environ | here, check=True, capture_output=True
    )


@pytest.mark.slow
def test_inspects_logs_pair_by_content_and_keep_errors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for way, format in {"right": "eval", "yes": "json", "broken": "eval"}.items():
        Path(f"{way}.py").write_text(f"WAY = {way!r}\n{INSPECT_TASK}")
        options = f"--log-format {format} --epochs 2 --no-fail-on-error --display none"
        run("inspect", f"eval {way}.py --model mockllm/{way} --log-dir logs {options}")
    by_item = evalkit.load("logs").pivot_table("value", "item", "arm")
    assert by_item.shape == (12, 3) and by_item["mockllm/yes"].mean() == 0.5
    asked = {"control": "mockllm/yes", "columns": {"cluster": "pair"}}
    found = evalkit.compare("logs", treatment="mockllm/right", **asked)["H1"]
    assert (found.estimate, found.items, found.clusters, found.standard_error) == (0.5, 12, 6, 0)
    with pytest.raises(evalkit.InputError, match="1 of the 12 items errored"):
        evalkit.compare("logs", treatment="mockllm/broken", **asked)


@pytest.mark.slow
def test_the_harnesss_samples_give_its_own_mean_and_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = (json.dumps({"question": f"q{n % 28}", "label": n % 2}) for n in range(30))
    Path("items.jsonl").write_text("\n".join(items))
    Path("toy.yaml").write_text(HARNESS_TASK)
    run("lm_eval", "--model dummy --tasks toy --include_path . --log_samples --output_path logs")
    own = json.loads(next(Path("logs").rglob("results_*.json")).read_text())["results"]["toy"]
    found = evalkit.benchmark("logs").leaderboard.iloc[0]
    assert (found["mean"], found["standard_error"]) == pytest.approx(
        (own["acc,none"], own["acc_stderr,none"])
    )


@pytest.mark.skipif(not REAL.is_dir(), reason="needs the published files")
def test_a_published_log_of_inspect(tmp_path):
    found = evalkit.benchmark(REAL / "inspect", workspace=tmp_path).leaderboard.iloc[0]
    assert (found["mean"], found["standard_error"]) == pytest.approx((0.8, 0.1333), abs=1e-4)


def test_logs_that_were_saved_again_or_joined(save):
    sample = {"doc": {}, "filter": "none", "metrics": ["acc"]}
    rows = [sample | {"doc_id": n, "doc_hash": str(n), "acc": n % 2} for n in range(4)]
    lines = [json.dumps(row, sort_keys=True) for row in rows]
    file = save("m/samples_toy_2026-01-21T03-44-18.jsonl", "\ufeff" + "\n".join(lines))
    assert evalkit.load(file)["value"].tolist() == [0, 1, 0, 1]
    save(file, "\n".join([*lines, json.dumps(rows[0] | {"acc": 1})]))
    with pytest.raises(evalkit.InputError, match="jsonl:5: document 0 comes again"):
        evalkit.load(file)
    run = {"task": "toy", "task_version": 0, "model": "m", "dataset": {}}
    samples = [{"id": 1, "epoch": 1, "input": "q", "scores": {"match": {"value": "C"}}}]
    log = {"version": 2, "status": "success", "eval": run, "samples": samples}
    loaded = evalkit.load(save("log.json", json.dumps(log, sort_keys=True)))
    assert loaded[["arm", "measure", "value"]].to_numpy().tolist() == [["m", "match", 1]]


@pytest.mark.parametrize("content", [b"", b"PK\x05\x06" + bytes(18), b"text"])
def test_a_broken_log_is_named(tmp_path, content):
    (file := tmp_path / "cut.eval").write_bytes(content)
    with pytest.raises(evalkit.InputError, match=r"cut\.eval: this is not a whole log of Inspect"):
        evalkit.load(file)


@pytest.mark.parametrize("output", ["", 'train.output.format = "lm-eval"'])
def test_a_registered_run_can_be_the_harnesss_log(lab, output):
    sample = {
        "doc_id": 0,
        "doc": {},
        "filter": "none",
        "metrics": ["acc"],
        "doc_hash": "",
        "acc": 0,
    }
    (lab.root / "evaluate.py").write_text(
        "import json, sys\n"
        f"rows = [{sample} | dict(doc_id=n, doc_hash=str(n), acc=n % 2) for n in range(20)]\n"
        "text = '\\n'.join(map(json.dumps, rows))\n"
        "with open(sys.argv[1] + '/samples_toy_2026-01-21T03-44-18.jsonl', 'w') as file:\n"
        "    file.write(text)\n"
    )
    command = [sys.executable, "-S", "evaluate.py", "{out}", "{seed}"]
    plan = f'title = "T"\nseeds.count = 1\ntrain.command = {command}\n{output}\narms.model = {{}}\n'
    plan += 'metrics.acc = { measure = "acc", repeats = "mean" }\n'
    plan += 'hypotheses.H1 = { metric = "acc", treatment = "model", value = 0.1 }\n'
    lab.register(lab.write(plan=plan))
    assert lab.run("toy").ok
    found = lab.analyze("toy")["H1"]
    assert (found.estimate, found.items) == (pytest.approx(0.4), 20)
