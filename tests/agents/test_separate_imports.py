"""Two named players share none of the user's code, and all of any library."""

import importlib
import sys
from pathlib import Path

import pytest

from evalkit import InputError, arena

KUHN = "openspiel:kuhn_poker"
SHARING = """
class Player:
    p = 0.5
    def __call__(self, observation, legal):
        return [1 - self.p, self.p]

AGENT = Player()

def load(p):
    AGENT.p = p
    return AGENT

class OnTheClass(Player):
    def __init__(self, p):
        OnTheClass.p = p

def late(p):
    load(p)
    def act(observation, legal):
        import skill
        return skill.AGENT(observation, legal)
    return act
"""


def check(source, options=""):
    """One who always bets wins the ante from one who always folds."""
    agents = [f"hi={source}(p=1{options})", f"lo={source}(p=0{options})"]
    (pairing,) = arena(KUHN, agents, games=20, jobs=1).pairings
    assert (pairing.payoff, pairing.exact) == (1, pytest.approx(1))


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    def on_the_path(name):
        (folder := tmp_path / "elsewhere" / name).mkdir(parents=True)
        monkeypatch.syspath_prepend(folder)
        return folder

    yield on_the_path
    for name in ("skill", "once"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("options", ["", ", stateless=true"])
@pytest.mark.parametrize("name", ["load", "OnTheClass", "late"])
def test_a_loader_does_not_change_another_player(name, options):
    Path("skill.py").write_text(SHARING)
    check(f"skill:{name}", options)


@pytest.mark.parametrize(
    ("folder", "module"), [("src", "skill"), ("src", "front"), ("site-packages", "skill")]
)
def test_nor_does_one_outside_the_workspace_that_the_caller_has_imported(folder, module, elsewhere):
    (elsewhere(folder) / "skill.py").write_text(SHARING)
    Path("front.py").write_text("from skill import load")
    callers = importlib.import_module("skill")
    check(f"{module}:load")
    assert sys.modules["skill"] is callers and callers.AGENT.p == 0.5


def test_players_of_the_running_script_are_refused_if_one_changes_the_other(monkeypatch):
    exec(SHARING, names := {"__name__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "load", names["load"], raising=False)
    with pytest.raises(InputError, match='Building "lo" changed "hi"'):
        check("__main__:load")


@pytest.mark.parametrize("folder", ["layer/site-packages", "dist-packages", "target"])
def test_a_library_is_imported_once_and_never_copied(folder, elsewhere):
    place = elsewhere(folder)
    (place / "once.py").write_text(
        "open('imported', 'x').close()\nstream = (n for n in range(9))\nONE = 1"
    )
    if folder == "target":
        (place / "once-1.dist-info").mkdir()
        (place / "once-1.dist-info/RECORD").write_text("once.py,,\n")
    Path("mine.py").write_text(
        "import once\ndef load(p):\n    return lambda observation, legal: p * once.ONE"
    )
    check("mine:load")
    assert arena("openspiel:tiny_hanabi", ["mine:load(p=1)"], games=4).teams[0].games == 4


def test_two_imports_of_a_seeded_generator_do_not_draw_alike():
    Path("mine.py").write_text(
        "import random\nrng = random.Random(0)\n"
        "def act(observation, legal):\n    return rng.randrange(3)"
    )
    found = arena("openspiel:matrix_rps", ["a=mine:act", "b=mine:act"], games=200)
    assert found.pairings[0].draw_rate < 0.5


def test_a_module_that_cannot_be_imported_twice_is_explained():
    Path("skill.py").write_text(f"open('imported', 'x').close()\n{SHARING}")
    assert arena(KUHN, ["skill:load(p=1)", "random"], games=20).pairings[0].games == 20
    with pytest.raises(InputError, match="each player imports your modules afresh"):
        check("skill:load")
