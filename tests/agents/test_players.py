import sys

import numpy as np
import pytest
from scipy import stats

from evalkit import InputError, Run, exploitability, get_game, load_player
from evalkit._games.agents.players import parse_player, resolve_player
from evalkit._games.agents.simple import random_actions
from evalkit._games.agents.spec import PlayerSpec

LEDUC = get_game("leduc")
CALLER = 0.733333333333

MODULE = """
from evalkit import tabulate

class Agent:
    use_raw = True
    def __init__(self, num_actions, likes="call"):
        self.likes = likes
    def eval_step(self, state):
        return next(a for a in (self.likes, "call", "check") if a in state["raw_legal_actions"]), []

ready = Agent(4)
def pair(): return [Agent(4), Agent(4)]
def by_name(observation, legal): return "call" if legal[0] else "check"
def maker(): return by_name
def table(game): return tabulate(game, ready).table
def nothing(): pass
def broken(): raise OSError("no weights")
def needy(path): pass
"""


@pytest.fixture
def player(tmp_path, monkeypatch):
    (tmp_path / "my_players.py").write_text(MODULE)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield lambda text: load_player(LEDUC, text, root=tmp_path)
    sys.modules.pop("my_players", None)


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("cfr", ("cfr", "cfr", {})),
        ("mine = m.n:f", ("mine", "m.n:f", {})),
        ("cfr(plus=false)", ("cfr(plus=false)", "cfr", {"plus": False})),
        ("x=f(n=-1.5, w=fast, u='a=b')", ("x", "f", {"n": -1.5, "w": "fast", "u": "a=b"})),
        ("runs (old)/p.safetensors", ("runs (old)/p.safetensors",) * 2 + ({},)),
    ],
)
def test_parsing(text, spec):
    assert parse_player(text) == PlayerSpec(*spec)


def test_resolving_fills_in_defaults_and_imports_nothing():
    spec, version = resolve_player(PlayerSpec("x", "cfr", {"plus": False}), LEDUC)
    assert (spec.settings, version) == ({"iterations": 1000, "plus": False}, 1)
    absent = PlayerSpec("x", "no_such_module:make", {"any": 1})
    assert resolve_player(absent, LEDUC) == (absent, None)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("random", 1.471604938272),
        ("always-call", CALLER),
        ("always-raise", 1.133333333333),
        ("my_players:Agent(likes='raise')", 1.133333333333),
        *(
            (f"my_players:{n}", CALLER)
            for n in ("Agent", "ready", "pair", "by_name", "maker", "table")
        ),
        ("my_players.py:ready", CALLER),
    ],
)
def test_each_kind_of_player_has_its_known_exploitability(player, text, value):
    assert exploitability(LEDUC, player(text)) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Cfr", 'Did you mean "cfr"'),
        ("cfr(iteration=3)", 'Did you mean "iterations"'),
        ("cfr(iterations=0)", "greater than or equal to 1"),
        ("cfr(3)", "Cannot read the settings"),
        ("cfr(iterations=len('a'))", "Cannot read the settings"),
        ("absent.safetensors", "no policy file"),
        ("my_players:absent", "Cannot load"),
        ("my_players:nothing", "gives NoneType"),
        ("my_players:broken", "OSError: no weights"),
        ("my_players:needy", 'needs "path"'),
        ("my_players:ready(x=1)", "takes no settings"),
    ],
)
def test_a_player_that_cannot_play_is_explained(player, text, words):
    with pytest.raises(InputError, match=words):
        player(text)


def test_cfr_needs_a_tree():
    with pytest.raises(InputError, match="cannot play rlcard:uno"):
        resolve_player(PlayerSpec("cfr", "cfr"), get_game("rlcard:uno"))


def test_random_is_uniform_over_the_legal_actions():
    legal = np.tile([False, True, True, False, True], (30_000, 1))
    counts = np.bincount(random_actions(legal, Run(0, None).deals(count=len(legal))))
    assert counts[[0, 3]].tolist() == [0, 0]
    assert stats.chisquare(counts[[1, 2, 4]]).pvalue > 0.01
