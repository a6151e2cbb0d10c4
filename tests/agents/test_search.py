from itertools import combinations

import numpy as np
import pytest

import evalkit
from evalkit import InputError, Run, View, get_game, load_player
from evalkit._games.agents.search.gin_rummy import GinPlayouts, loose_cards, outs
from evalkit._games.agents.search.playouts import IsmctsSettings, Playouts
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.rules.cards import CARD_NAMES, members
from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.gin_rummy import rules

GIN, LEDUC = get_game("gin-rummy"), get_game("leduc")
PAPER = "playout=random, paired=false"


def player(text, game):
    return load_player(game, text)


def keys(count, purpose="keys"):
    return Run(0, None).deals(purpose, count=count)


def act(text, game, state, draws=None):
    policy = player(text, game)
    draws = keys(len(state)) if draws is None else draws
    return policy.act(View(game, state, draws, np.arange(len(state)), policy.sees_hidden))


def match(game, a, b, games, watch=None):
    deals, seats = keys(games // 2, "deals").repeat(2), np.tile(np.int8([0, 1]), games // 2)
    return play(game, [player(a, game), player(b, game)], deals, seats, FaultRule(), watch)


def positions(game, count):
    seen = []
    who = "expert" if game is GIN else "random"
    match(game, who, who, 40, lambda move, slots, state, actions: seen.append(state))
    seen = np.concatenate(seen)
    return seen[:: len(seen) // count][:count]


def cards(names):
    return sum(1 << CARD_NAMES.index(name) for name in names.split())


@pytest.mark.parametrize("game", [GIN, LEDUC], ids=["gin", "leduc"])
@pytest.mark.parametrize(
    "settings", ["", f"known_cards=false, {PAPER}", "tree=true", f"tree=true, {PAPER}"]
)
def test_the_fair_move_does_not_depend_on_hidden_cards(game, settings):
    state = positions(game, 60)
    other = game.redeal(game.conceal(state), keys(60, "other"))
    assert (other != state).reshape(60, -1).any(axis=1).mean() > 0.5
    fair = f"ismcts(rollouts=6, {settings})"
    actions = act(fair, game, state)
    assert game.legal(state)[np.arange(60), actions].all()
    assert (actions == act(fair, game, other)).all()
    # The same comparison does catch a player that looks.
    oracle = f"ismcts-oracle(rollouts=6, {PAPER})"
    assert (act(oracle, game, state) != act(oracle, game, other)).any()


@pytest.mark.parametrize("game", [GIN, LEDUC], ids=["gin", "leduc"])
@pytest.mark.parametrize("name", ["ismcts", "ismcts-oracle"])
@pytest.mark.parametrize("tree", ["false", "true"])
def test_a_move_is_the_same_in_any_batch(game, name, tree):
    state, draws = positions(game, 12), keys(12)
    text, before = f"{name}(rollouts=5, tree={tree}, playout=random)", state.copy()
    singly = [act(text, game, state[i : i + 1], draws[i : i + 1])[0] for i in range(12)]
    assert act(text, game, state, draws).tolist() == singly
    assert (state == before).all()


def exact_values(choose):
    """Each Leduc node's value to seat 0, where `choose(values, seat)` sums up a node's children."""
    tree = LEDUC.tree
    values = tree.payoffs[:, 0].copy()
    for node in np.flatnonzero(tree.seat != NOBODY)[::-1]:
        children = tree.children[node]
        values[node] = choose(values[children[children >= 0]], tree.seat[node])
    return values


def regrets(values, groups, actions):
    """What each action loses against the best, on average over its group of nodes."""
    tree, lost = LEDUC.tree, []
    for nodes, action in zip(groups, actions, strict=True):
        worth = np.average(values[tree.children[nodes]], axis=0, weights=tree.deals[nodes])
        worth *= 1 - 2 * tree.seat[nodes[0]]
        lost.append(worth[tree.children[nodes[0]] >= 0].max() - worth[action])
    return np.array(lost)


@pytest.mark.slow
def test_flat_search_finds_the_exact_best_reply_to_random_play():
    tree = LEDUC.tree
    groups = [np.flatnonzero(tree.infoset == infoset) for infoset in range(tree.n_infosets)]
    values = exact_values(lambda children, seat: children.mean())
    for paired in ("true", "false"):
        actions = act(f"ismcts(rollouts=3000, paired={paired})", LEDUC, tree.example)
        assert regrets(values, groups, actions).max() < 0.2


@pytest.mark.slow
def test_the_all_seeing_tree_finds_the_minimax_move_and_flat_search_does_not():
    nodes = np.flatnonzero(LEDUC.tree.seat != NOBODY)[::9]
    values = exact_values(lambda children, seat: children.min() if seat else children.max())

    def lost(tree):
        actions = act(f"ismcts-oracle(rollouts=300, tree={tree}, exploration=0.2)", LEDUC, nodes)
        return regrets(values, nodes[:, None], actions)

    assert lost("true").mean() < 0.02 < lost("false").mean()


@pytest.mark.slow
def test_the_fair_tree_beats_random_play_in_the_arena():
    agents = ["search=ismcts(tree=true, rollouts=30)", "random"]
    pairing = evalkit.arena("leduc", agents, games=64, jobs=1)["search", "random"]
    assert pairing.interval[0] > 0
    assert pairing.seconds[0] > 0


def test_outs_against_brute_force():
    def is_meld(three):
        low, middle, high = sorted(three)
        in_a_row = (middle, high) == (low + 1, low + 2) and low // 13 == high // 13
        return in_a_row or low % 13 == middle % 13 == high % 13

    for first, second in combinations(range(52), 2):
        expected = [c for c in range(52) if c not in (first, second)]
        expected = [c for c in expected if is_meld((first, second, c))]
        for card, partner in ((first, second), (second, first)):
            found = outs(card, 1 << card | 1 << partner) & ~(1 << partner)
            assert list(members(found)) == expected


def test_loose_cards():
    assert loose_cards(cards("QS KS AH 2H 3H 7S 7H 7D 9C")) == cards("QS KS 9C")
    # The run and the set both need the seven of spades, so any other card can go.
    assert loose_cards(cards("5S 6S 7S 7H 7D")) == cards("5S 6S 7H 7D")
    assert loose_cards(cards("4S 5S 6S 7S 7H 7D")) == 0


def test_only_the_papers_search_forgets_what_the_opponent_picked_up():
    state = positions(GIN, 200)
    rows, other = np.arange(len(state)), 1 - state[:, rules.SEAT]
    unseen = state.copy()
    unseen[rows, rules.KNOWN + other] = 0
    for known_cards in ("true", "false"):
        text = f"ismcts(rollouts=4, known_cards={known_cards}, {PAPER})"
        same = (act(text, GIN, state) == act(text, GIN, unseen)).all()
        assert same == (known_cards == "false")


class MustKnock(type(GIN)):
    def legal(self, state):
        legal = super().legal(state)
        legal[legal[:, rules.KNOCK :].any(axis=1), : rules.KNOCK] = False
        return legal


def test_compiled_random_playouts_are_the_general_ones_with_knocking_forced():
    start, settings = positions(GIN, 100).repeat(40, axis=0), IsmctsSettings(playout="random")
    ours = GinPlayouts(GIN, settings).finish(start.copy(), keys(4000))
    general = Playouts(MustKnock(), settings).finish(start.copy(), keys(4000, "other"))
    for figure in (
        lambda final: final[:, rules.MOVES],
        lambda final: final[:, rules.WINNER] == NOBODY,
        lambda final: GIN.payoffs(final)[:, 0],
    ):
        gaps = figure(ours) * 1.0 - figure(general)
        assert abs(gaps.mean()) < 3.5 * gaps.std() / len(gaps) ** 0.5


@pytest.mark.slow
def test_the_playout_rule_alone_beats_the_expert():
    assert (match(GIN, "ismcts(rollouts=1, value=win)", "expert", 1000).outcome == 1).mean() > 0.52


def test_a_game_that_cannot_be_redealt_is_refused():
    with pytest.raises(InputError, match="dealt again"):
        player("ismcts", get_game("rlcard:uno"))
