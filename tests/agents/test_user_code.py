"""Players from the user's own files never mix, whatever their files are called."""

import sys

import pytest

import evalkit

AGENT = """
import style
from parts import table

def act(observation, legal):
    import late  # Imported only when a move is asked for.
    assert style.NAME == late.NAME == table.NAME == {name!r}
    return {action!r} if legal[{number}] else int(legal.argmax())
"""


def write_agent(folder, action, file="agent.py"):
    (folder / "parts").mkdir(parents=True, exist_ok=True)
    number = ["call", "raise", "fold"].index(action)
    (folder / file).write_text(AGENT.format(name=action, action=action, number=number))
    for sibling in ("style.py", "late.py", "parts/table.py"):
        (folder / sibling).write_text(f"NAME = {action!r}\n")


def payoff(root, *agents, **options):
    standings = evalkit.arena("leduc", agents, games=40, workspace=root, **options)
    assert not any("fault" in str(note) for note in standings.notes)
    return standings.pairings[0].payoff


@pytest.mark.parametrize("file", ["agent.py", "random.py", "agent.v2.py"])
def test_two_files_of_one_name_and_their_siblings_each_play_their_own_side(tmp_path, file):
    write_agent(tmp_path / "v1", "raise", file)
    write_agent(tmp_path / "v2", "fold", file)
    before = list(sys.path)
    # The folder gives up its small blind of 0.5 or its big blind of 1.
    assert payoff(tmp_path, f"v1/{file}:act", f"v2/{file}:act", jobs=1) == 0.75
    assert sys.path == before and "style" not in sys.modules


@pytest.mark.slow
def test_they_do_not_mix_in_workers_either(tmp_path):
    write_agent(tmp_path / "v1", "raise")
    write_agent(tmp_path / "v2", "fold")
    assert payoff(tmp_path, "v1/agent.py:act", "v2/agent.py:act", jobs=2) == 0.75


def test_a_module_is_that_of_its_workspace_as_it_is_now(tmp_path):
    write_agent(tmp_path / "one", "raise")
    write_agent(tmp_path / "two", "fold")
    assert payoff(tmp_path / "two", "agent:act", "always-raise", jobs=1) == -0.75
    assert payoff(tmp_path / "one", "agent:act", "always-raise", jobs=1) == 0
    write_agent(tmp_path / "one", "fold")
    assert payoff(tmp_path / "one", "agent:act", "always-raise", jobs=1) == -0.75


def test_a_module_that_the_caller_imported_is_neither_used_nor_disturbed(tmp_path, monkeypatch):
    write_agent(tmp_path / "notebook", "call")
    write_agent(tmp_path / "v2", "fold")
    monkeypatch.syspath_prepend(tmp_path / "notebook")
    import style

    assert payoff(tmp_path, "v2/agent.py:act", "always-raise", jobs=1) == -0.75
    assert sys.modules.pop("style") is style


@pytest.mark.slow
def test_a_plan_plays_each_file_on_its_own_side(lab):
    write_agent(lab.root / "v1", "raise")
    write_agent(lab.root / "v2", "fold")
    plan = """
    title = "Two versions"
    game = "leduc"
    kind = "pilot"
    seeds = { count = 6 }
    agents.one = { player = "v1/agent.py:act" }
    agents.two = { player = "v2/agent.py:act" }
    arms.first = { player = "one" }
    metrics.won = { measure = "payoff", opponent = "two", games = 20 }
    hypotheses.H1 = { metric = "won", treatment = "first", value = 0 }
    """
    lab.register(lab.write(plan=plan))
    lab.run("toy", jobs=1)
    assert lab.analyze("toy")["H1"].estimate == 0.75
