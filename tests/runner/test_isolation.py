"""A run sees the registered snapshot and the plan's data, and nothing else of the workspace."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import evalkit

PLAN = """\
title = "Is the bonus seen?"
seeds.count = 2
arms = { old = {}, new = {} }
metrics.final = { measure = "score" }
hypotheses.H1 = { metric = "final", treatment = "new", control = "old", test = "paired-t" }

[train]
command = ["python", "train.py", "{arm}", "{seed}", "{out}"]
steps = 1
"""

TRAINER = """\
import os, pathlib, sys
arm, seed, out = sys.argv[1:]
{read}
pathlib.Path(out, "metrics.csv").write_text(f"step,score\\n1,{{bonus + int(seed) % 97 / 1e4}}\\n")
"""
READ = 'bonus = float(open("conf/bonus.yaml").read())'
PLAYERS = """\
title = "A player that reads a file"
kind = "pilot"
game = "leduc"
seeds.list = [1]
agents.mine = { player = "bot:act" }
arms = { mine = { player = "mine" }, caller = { player = "always-call" } }
metrics.won = { measure = "payoff", opponent = "always-call", games = 40 }
arena = { games = 40 }
"""
BOT = """\
def act(observation, legal):
    wanted = int(open("weights.txt").read())
    return wanted if legal[wanted] else int(legal.argmax())
"""


def put(lab, files):
    for name, text in files.items():
        (lab.root / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.root / name).write_text(text)


def study(lab, read=READ, files=None, add="", edits=()):
    put(lab, {"train.py": TRAINER.format(read=read), "conf/bonus.yaml": "1", **(files or {})})
    lab.write(*edits, plan=PLAN, add=add)
    return lab


def track(lab):
    for command in (["init"], ["add", "-A"]):
        subprocess.run(["git", *command], cwd=lab.root, check=True, capture_output=True)


def bonuses(lab):
    return set(lab.rows()["value"].round())


@pytest.mark.slow
def test_without_files_a_run_holds_what_git_tracks_and_the_data(lab):
    listing = 'print(sorted(str(p) for p in pathlib.Path().rglob("*") if not p.is_dir()))'
    files = {".gitignore": "*.key\n", "a.key": "", "README.md": "", "sets/a.txt": "", ".env": ""}
    track(study(lab, f"{READ}\n{listing}\nopen('sets/a.txt')", files, 'data = ["sets/"]'))
    put(lab, {"untracked.py": ""})
    assert 'Runs will not see "untracked.py"' in lab.register("toy").warnings[0]
    put(lab, {"README.md": "A README is no code."})
    assert lab.run_job("toy", 0).ok
    put(lab, {"conf/bonus.yaml": "10"})
    with pytest.raises(evalkit.GuardError, match=r"conf/bonus\.yaml was changed"):
        lab.run("toy")
    assert lab.run("toy", sealed=True).ok and bonuses(lab) == {1}
    seen = {log.read_text().strip() for log in lab.root.glob("results/toy/logs/*")}
    assert seen == {str(["README.md", "conf/bonus.yaml", "sets/a.txt", "train.py"])}


FINDER = """\
import sys, importlib.util
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "algo":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""


@pytest.mark.slow
@pytest.mark.parametrize("install", ["path", "finder"])
def test_an_editable_install_leads_to_the_registered_copy(lab, tmp_path, install):
    """Build tools install either a .pth file with the folder, or an import finder."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", lab.root / "env"], check=True)
    (site,) = lab.root.glob("env/lib/*/site-packages")
    (site / "finder.py").write_text(FINDER.format(str(lab.root / "lib/algo/__init__.py")))
    (site / "algo.pth").write_text(str(lab.root / "lib") if install == "path" else "import finder")
    files = {"lib/algo/__init__.py": "", "lib/algo/net.py": "bonus = 1"}
    edits = '"python"', '"env/bin/python"'
    study(lab, "from algo.net import bonus", files, 'files = ["train.py", "lib"]', edits)
    lab.register("toy")
    put(lab, {"lib/algo/net.py": "bonus = 10"})
    assert lab.run("toy", sealed=True).ok and bonuses(lab) == {1}
    lab.register(lab.write(*edits, plan=PLAN, add='files = ["train.py"]', name="less"))
    assert "It needs lib/algo/__init__.py" in lab.run("less").failures[0]


@pytest.mark.parametrize(
    ("read", "needed"),
    [
        (READ, "conf/bonus.yaml"),
        ("bonus = float(open(ROOT + '/conf/bonus.yaml').read())", "conf/bonus.yaml"),
        ("from helper import bonus", "helper.py"),
        ("sys.path.append(ROOT); from helper import bonus", "helper.py"),
    ],
)
@pytest.mark.parametrize("seeds", ["count = 2", "list = [10000, 20000]"])
def test_a_missing_file_is_named_and_adding_it_costs_nothing(lab, read, needed, seeds):
    read = read.replace("ROOT", repr(str(lab.root)))
    add = 'files = ["train.py"]\n[failures]\ngive_up_after = 1'
    study(lab, read, {"helper.py": "bonus = 1"}, add, ("count = 2", seeds))
    assert needed in lab.register("toy").warnings[0]
    (failure,) = lab.run("toy").failures
    assert f"It needs {needed}, which" in failure and 'List it in "files"' in failure
    lab.edit("prereg/toy.toml", '["train.py"]', f'["train.py", "{needed}"]')
    assert lab.amend("toy", reason="a file").exploratory == ()
    assert lab.run("toy").ok and bonuses(lab) == {1}
    found = lab.analyze("toy")["H1"]
    assert (found.status, found.attempt) == ("confirmatory", 1)


def test_a_file_that_only_the_second_arm_needs_is_added_at_no_cost(lab):
    read = 'bonus = float(open(f"conf/{arm}.yaml").read())'
    files = {"conf/old.yaml": "1", "conf/new.yaml": "2"}
    study(lab, read, files, 'files = ["train.py", "conf/old.yaml"]').register("toy")
    assert lab.run("toy").done == 1
    lab.edit("prereg/toy.toml", "conf/old.yaml", "conf")
    amended = lab.amend("toy", reason="a file")
    assert (amended.exploratory, amended.replays, amended.runs_again) == ((), 1, 0)
    assert lab.run("toy").ok and lab.analyze("toy").status == "confirmatory"


def test_data_is_never_sealed_and_a_finding_says_if_it_changed(lab):
    study(lab, add='data = ["conf"]').register("toy")
    assert len(list(lab.root.glob("prereg/sealed/*"))) == 1
    lab.run_job("toy", 0)
    put(lab, {"conf/bonus.yaml": "2"})
    with pytest.raises(evalkit.GuardError, match="data of toy is not what was registered: conf"):
        lab.run("toy")
    assert lab.run("toy", sealed=True).ok and bonuses(lab) == {1, 2}
    assert "in 3 of the runs: new / " in str(lab.verify("toy"))
    found = lab.analyze("toy")["H1"]
    assert "changed since registration (conf) in 3 of the runs" in " ".join(map(str, found.notes))
    assert "their data does not" in str(found.reasons[-1])
    shutil.rmtree(lab.root / "conf")
    assert lab.verify("toy").ok
    assert "data, which is never published: conf" in str(lab.verify("toy", replay=1))


def test_keep_code_changes_the_plan_alone_and_pinning_less_is_a_change_of_code(lab):
    study(lab, add='files = ["train.py", "conf"]').register("toy")
    lab.run("toy")
    pinned = lab.ledger()[0]["lock"]["files"]
    lab.edit("prereg/toy.toml", ', "conf"]', ']\ndata = ["conf"]')
    assert lab.amend("toy", dry_run=True).replays == 0
    with pytest.raises(evalkit.GuardError, match=r"no longer pins conf/bonus\.yaml"):
        lab.amend("toy", reason="less", keep_code=True)
    assert lab.copy(lab.root.with_name("less")).amend("toy", reason="less").exploratory == ("H1",)

    lab.edit("prereg/toy.toml", ']\ndata = ["conf"]', ', "conf"]', "bonus seen", "bonus read")
    shutil.rmtree(lab.root / "conf")
    amended = lab.amend("toy", reason="wording", keep_code=True)
    assert (len(amended.changes), amended.replays, amended.exploratory) == (1, 0, ())
    assert lab.ledger()[-1]["lock"]["files"] == pinned


def test_what_a_run_writes_in_its_folder_is_its_output(lab):
    write = """
os.makedirs("checkpoints")
for name in ("checkpoints/last.pt", "conf/cache.bin", "conf/bonus.yaml"):
    pathlib.Path(name).write_text("7")
os.makedirs(out := f"runs/{seed}")
"""
    add = 'files = ["train.py", "conf"]\noutput.path = "runs/*/metrics.csv"'
    study(lab, READ + write, add=add).register("toy")
    assert lab.run("toy").ok and bonuses(lab) == {1}
    outputs = list(lab.root.glob("results/toy/output/*"))
    assert len(outputs) == 4
    for out in outputs:
        kept = {path.name for path in out.rglob("*") if path.is_file()}
        assert kept == {"last.pt", "cache.bin", "bonus.yaml", "metrics.csv"}
    assert (lab.root / "conf/bonus.yaml").read_text() == "1"


@pytest.mark.slow
def test_a_kill_leaves_no_folder_behind_and_loses_no_checkpoint(lab, tmp_path):
    hang = "pathlib.Path('last.pt').touch(); __import__('time').sleep(600)"
    study(lab, hang).register("toy")
    (temporary := tmp_path / "temporary").mkdir()
    process = lab.start("run", "toy", env=os.environ | {"TMPDIR": str(temporary)})
    deadline = time.monotonic() + 120
    while not list(temporary.rglob("last.pt")) and time.monotonic() < deadline:
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    while list(temporary.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert list(lab.root.glob("results/toy/work/*/output.1/last.pt"))


@pytest.mark.slow
def test_a_player_reads_the_registered_weights_in_runs_and_in_the_round_robin(lab):
    put(lab, {"bot.py": BOT, "weights.txt": "0"})
    lab.register(lab.write(plan=PLAYERS))
    assert "It needs weights.txt" in lab.run("toy", jobs=1).failures[0]
    track(lab)
    lab.amend("toy", reason="the weights")
    unedited = lab.copy(lab.root.with_name("unedited"))
    put(lab, {"weights.txt": "1"})
    assert lab.run("toy", jobs=1).ok and unedited.run("toy", jobs=1).ok
    assert lab.rows().equals(unedited.rows()) and len(lab.rows()) == 2
    logs = [next(one.root.glob("results/toy/arena/*")).read_bytes() for one in (lab, unedited)]
    assert logs[0] == logs[1]


def test_a_study_from_before_isolation_declares_its_data_and_keeps_its_status(lab):
    shutil.copytree(Path(__file__).parents[1] / "released/format-2", lab.root, dirs_exist_ok=True)
    before = lab.analyze("own")["H1"]
    put(lab, {"conf/bonus.yaml": "1"})
    lab.edit("prereg/own.toml", "[train]", '[train]\ndata = ["conf"]')
    amended = lab.amend("own", reason="the upgrade", keep_code=True)
    assert (amended.replays, amended.runs_again, amended.exploratory) == (0, 0, ())
    after = lab.analyze("own")["H1"]
    assert (after.status, after.p) == ("confirmatory", before.p)


def test_a_home_path_in_a_plan_is_named_before_it_enters_the_ledger(lab):
    (warning,) = (
        study(lab, edits=('"python"', '"/home/someone/env/bin/python"'), add='files = ["**"]')
        .check("toy")
        .warnings
    )
    assert warning.endswith("and so this path: /home/someone.")


@pytest.mark.parametrize("data", ['"sets"', '"sets", "sets/deep", "sets/deep/a.txt"', '"*"'])
def test_the_parent_of_a_data_folder_is_the_snapshot(lab, data):
    read = "bonus = float(os.popen('cd sets/deep && cat a.txt ../../conf/bonus.yaml').read())"
    add = f'files = ["./train.py", "./conf/bonus.yaml"]\ndata = [{data}]'
    study(lab, read + "; open('sets/new.txt', 'w')", {"sets/deep/a.txt": "2"}, add).register("toy")
    put(lab, {"conf/bonus.yaml": "9"})
    assert lab.run_job("toy", 0, sealed=True, out=lab.root.with_name("out")).ok
    lab.ingest("toy", lab.root.with_name("out"))
    assert bonuses(lab) == {21} and not (lab.root / "sets/new.txt").exists()


def test_a_tracked_file_that_is_hidden_or_ignored_is_left_out_and_named(lab):
    track(study(lab, files={"keys.yaml": "", ".hydra.yaml": "", ".github/ci.yml": ""}))
    put(lab, {".gitignore": "keys.yaml"})
    (warning,) = lab.register("toy").warnings
    assert 'will not see them: ".hydra.yaml", "keys.yaml".' in warning
    (pinned,) = lab.ledger()[0]["lock"]["files"].values()
    assert list(pinned) == ["conf/bonus.yaml", "train.py"]


OPTIONAL = {
    "extra.yaml": "bonus = 1 + os.path.exists('extra.yaml')",
    "start.pt": "bonus = 1 + pathlib.Path('start.pt').is_file()",
    "conf/b.yaml": "bonus = len(list(pathlib.Path('conf').glob('*.yaml')))",
    "conf/c.yaml": "import glob; bonus = len(glob.glob('conf/*.yaml'))",
    "a.txt": "try: bonus = int(open('a.txt').read())\nexcept OSError: bonus = 1",
    "local.py": "try: from local import bonus\nexcept ImportError: bonus = 1",
}


@pytest.mark.parametrize("name", OPTIONAL)
def test_a_run_that_carries_on_without_a_file_of_the_workspace_does_not_count(lab, name):
    text = "bonus = 2" if name == "local.py" else "2"
    add = 'files = ["train.py", "conf/bonus.yaml"]'
    study(lab, OPTIONAL[name], {name: text}, add).register("toy")
    stopped = lab.run("toy")
    assert stopped.done == 0 and f"It needs {name}, which" in stopped.failures[0]
    lab.edit("prereg/toy.toml", '.yaml"]', f'.yaml", "{name}"]')
    assert lab.amend("toy", reason="a file").exploratory == ()
    assert lab.run("toy").ok and bonuses(lab) == {2}


def test_a_long_run_is_stopped_as_soon_as_it_does_without_its_settings(lab, monkeypatch):
    monkeypatch.setattr("evalkit._runner.processes._LOOK_SECONDS", 0.1)
    read = "os.path.exists('conf/bonus.yaml'); __import__('time').sleep(600)"
    study(lab, read).register("toy")
    assert "It needs conf/bonus.yaml" in lab.run("toy").failures[0]


def test_a_run_may_look_for_its_own_checkpoint_and_for_a_file_made_after_its_like_ran(lab):
    read = "bonus = 1 + os.path.exists('last.pt') + os.path.exists('new.yaml')\n"
    study(lab, read + "open('last.pt', 'w')", {"last.pt": ""}).register("toy")
    assert lab.run("toy").ok and bonuses(lab) == {1}
    put(lab, {"new.yaml": ""})
    assert list(lab.verify("toy", replay=1).replays.values()) == ["identical"]


def test_what_a_run_writes_in_large_data_is_its_output(lab):
    files = {f"sets/many/{n}.txt": "2" for n in range(2_100)}
    read = """
open("sets/many/new.txt", "w"), open("sets/many/0.txt", "w")
open("sets/many/1.txt", "a").write("3")
bonus = float(os.popen("cd sets/link && cat 1.txt ../../conf/bonus.yaml").read())
"""
    study(lab, read, files, 'files = ["train.py", "conf"]\ndata = ["sets"]')
    (lab.root / "sets/link").symlink_to("other")
    put(lab, {"sets/other/1.txt": "2"})
    (lab.root / "sets/other/circle").symlink_to("..")
    lab.register("toy")
    put(lab, {"conf/bonus.yaml": "9"})
    assert lab.run_job("toy", 0, sealed=True).ok
    lab.ingest("toy")
    assert bonuses(lab) == {21} and "no longer what was registered" not in str(lab.verify("toy"))
    kept = lab.root.glob("results/toy/**/sets/many/*")
    assert {one.name: one.read_text() for one in kept} == {
        "new.txt": "",
        "0.txt": "",
        "1.txt": "23",
    }
