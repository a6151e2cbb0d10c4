import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

import evalkit
from evalkit._cli.main import main

COMMANDS = main.list_commands(None)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_imports_nothing_heavy():
    shown = python(
        "import sys\nfrom evalkit._cli.main import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pandas', 'pydantic', 'rich'} & set(sys.modules)"
    )
    assert all(f"\n  {name} " in shown for name in COMMANDS)
    assert "..." not in shown.partition("Options:")[2]
    assert shown.index("\nPlan a study:") < shown.index("\n  init ") < shown.index("\nRun it:")


@pytest.mark.parametrize("name", ["compare", "benchmark", "power"])
def test_each_flag_is_under_one_topic_whose_example_parses_and_uses_it(name):
    command = main.get_command(None, name)
    shown = CliRunner().invoke(main, [name, "--help"]).output
    listed = re.findall(r"^  (--[\w-]+)", shown, re.MULTILINE)
    assert sorted(listed) == sorted(p.opts[0] for p in command.params if p.opts[0][0] == "-")
    others = re.findall(r"--[\w-]+", shown.partition("Other options:")[2])
    assert others == ["--json", "--workspace", "--help"]
    for topic in command.topics:
        assert f"evalkit {name} {topic.example}\n" in shown
        assert set(topic.example.split()) & set(topic.flags.split())
        command.make_context(name, topic.example.split())


@pytest.mark.slow
def test_every_public_name_loads_without_torch_and_is_documented():
    python(
        "import sys, evalkit, inspect\n"
        "found = {name: getattr(evalkit, name) for name in evalkit.__all__}\n"
        "assert 'torch' not in sys.modules\n"
        "bad = [name for name, one in found.items() if inspect.ismodule(one) or not one.__doc__]\n"
        "assert not bad, bad"
    )


def test_every_command_is_a_python_call_too():
    assert set(COMMANDS) <= set(evalkit.__all__)


@pytest.mark.parametrize(
    "arguments",
    [
        ["init", "other"],
        ["check", "prereg/toy.toml"],
        ["register", "prereg/toy.toml"],
        ["run", "toy"],
        ["jobs", "toy"],
        ["status"],
        ["seeds"],
        ["verify", "toy"],
        ["analyze", "toy"],
        ["explore", "toy", "--summary", "last", "--k", "2"],
        ["power", "toy"],
        ["recompute", "toy"],
        pytest.param(["export", "toy"], marks=pytest.mark.slow),
    ],
    ids=lambda arguments: arguments[0],
)
def test_stdout_is_one_strict_json_document_or_text(finished, tmp_path, arguments):
    text = finished.copy(tmp_path / "copy").cli(*arguments)
    result = finished.cli(*arguments, "--json")
    assert (result.exit_code, text.exit_code) == (0, 0)
    assert isinstance(json.loads(result.stdout, parse_constant=pytest.fail), dict)
    assert text.stdout.strip() and "object at" not in text.stdout


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["analyze", "tyo"], 'Did you mean "toy"?'),
        (["check", "prereg/none.toml"], "does not exist"),
        (["init", "toy"], "already"),
        (["init", "../up"], "cannot name a study"),
        (["run", "toy", "--index", "99"], "Its jobs are 0 to 13"),
        (["ingest", "toy", "nowhere"], "holds no receipt"),
        (["verify", "none.zip"], "no archive"),
        (["seeds", "--declare", "1"], "--reason"),
    ],
)
def test_bad_input_exits_2_with_the_fix(finished, arguments, says):
    result = finished.cli(*arguments, "--json")
    assert result.exit_code == 2
    assert says in result.stderr
    assert says in json.loads(result.stdout)["error"]
