"""Move-level measures on constructed positions, and on players of known quality."""

from itertools import combinations

import numpy as np
import pytest

import evalkit
from evalkit import Occasion, get_game, load_player
from evalkit._games.measures.measure import MEASURES
from evalkit._games.moves.decisions import MoveCriteria, evaluate_moves
from evalkit._games.moves.histories import Games
from evalkit._games.moves.measure import measures_of
from evalkit._games.moves.phases import GameSums
from evalkit._games.rules.cards import CARD_NAMES
from evalkit._games.rules.cribbage.game import sorted_names
from evalkit._games.rules.cribbage.throws import points_in_hand


def decisions(name, moves, start="", seat=0, depth=None, baseline="greedy"):
    game = get_game(name)
    actions = np.array([[game.action_names.index(move) for move in moves.split()]], np.int32)
    one = np.ones(1, np.int8)
    games = Games(game.set_up(start), actions, seat * one, one, one)
    return evaluate_moves(game, games, MoveCriteria.of(game, baseline, depth, None))


def last(measure, found):
    return MEASURES[measure]().by_move(found)[-1]


# X has a1 and a2, and O has c1, d1 and e1 after X's f1. Only b stops O. Greed plays a.
THREAT = "a c a d f e"


@pytest.mark.parametrize(("move", "right"), [("b", 1), ("a", 0), ("g", 0)])
def test_a_threat_that_greed_ignores(move, right):
    found = decisions("four-in-a-row", f"{THREAT} {move}")
    assert found.baseline[-1] == -1 < found.best[-1]
    assert last("gvd", found) == pytest.approx(right * (found.best[-1] + 1))
    assert [last(name, found) for name in ("gta", "cpq", "ear")] == [right] * 3


def test_a_missed_win_is_an_error_even_if_the_move_blocks():
    assert last("ear", decisions("four-in-a-row", "a g a g a g a")) == 1
    assert last("ear", decisions("four-in-a-row", "a g a g a g g")) == 0
    assert np.isnan(last("ear", decisions("four-in-a-row", "a g b")))


def test_a_game_with_no_trap_gives_a_missing_value_and_not_zero():
    found = decisions("four-in-a-row", "d a d b d a d", depth=2)
    sums = MEASURES["gta"]().tally(found)
    assert not found.is_trap.any() and np.isnan(sums.phase("all", 3))
    assert MEASURES["gvd"]().tally(found).phase("all", 3) == 0


def test_the_random_baseline_is_the_mean_of_the_legal_moves():
    found = decisions("four-in-a-row", f"{THREAT} b", baseline="random")
    assert found.baseline[-1] == pytest.approx((found.best[-1] - 6) / 7)


def test_open_connections_are_counted_as_by_hand():
    # With d1 and O on a1: c1 and e1 are in 2 and 3 open lines with d1, b1 in 1, f1 in 2, g1 in 1,
    # d2 in 1, and a2 in none. (The line a1 to d1 is closed.)
    by_move = {move: last("oci", decisions("four-in-a-row", f"d a {move}")) for move in "abcdefg"}
    assert by_move == pytest.approx(
        dict(zip("abcdefg", np.array([0, 1, 2, 1, 3, 2, 1]) / 3, strict=True))
    )


def test_mobility_is_counted_from_the_legal_moves():
    game, line = get_game("othello6"), "c2 b2 b3 d2"
    state = decisions("othello6", f"{line} e1").state[-1:]
    leads = {}
    for action in np.flatnonzero(game.legal(state)[0]):
        after = game.step(state, np.array([action]))
        turned_round = after[:, [1, 0, 2, 3, 4, 5]]
        leads[action] = game.legal(turned_round)[0, :36].sum() - game.legal(after)[0, :36].sum()
    low, high = min(leads.values()), max(leads.values())
    assert high - low > 1
    for action, lead in leads.items():
        found = decisions("othello6", f"{line} {game.action_names[action]}")
        assert last("mci", found) == pytest.approx((lead - low) / (high - low))


@pytest.mark.parametrize(
    ("start", "wall", "expected"),
    [
        ("none", "a1", (0, 0, 0)),
        # Shut in, the cat counts as 9 steps from the rim, where it was 4.
        ("d5 d4 e4 d6 e6", "f5", (5, 1, None)),
        ("d5 d4 e4 d6 e6 f4 f6", "g5", (5, 1, None)),
    ],
)
def test_walls(start, wall, expected):
    found = decisions("circle-cat", wall, start, depth=1)
    assert (last("epd", found), last("epc", found)) == expected[:2]
    assert last("car", found) == 0 if expected[2] == 0 else last("car", found) > 0.95


def test_a_wall_that_cuts_one_of_two_corridors():
    # Rows 4 and 6 are walls, so the cat has row 5 alone: 4 steps west or east.
    rows = " ".join(f"{column}{row}" for column in "abcdefghi" for row in (4, 6))
    found = decisions("circle-cat", "c5", rows, depth=2)
    assert (last("epd", found), last("epc", found)) == (0, 0.5)
    assert last("car", found) == pytest.approx(3 / 9)
    detour = decisions("circle-cat", "a5", rows.replace("b4", "") + " f5", depth=1)
    assert (last("epd", detour), last("epc", detour)) == (1, 1)  # d5 c5 b4 b3 a3


def values_of(name, player, opponent, games, seat="first", depth=None):
    game = get_game(name)

    def build(text):
        return text if isinstance(text, evalkit.Policy) else load_player(game, text)

    measures = measures_of(game)
    settings = measures["gvd"].settings(opponent=opponent, games=games, seat=seat, depth=depth)
    rows = measures["gvd"].collect(
        Occasion(game, build(player), 1, "score", 0, "a", "", build), settings
    )
    return {name: measure.reduce(rows, game, settings) for name, measure in measures.items()}


class Best(evalkit.Policy):
    def act(self, view):
        values = view.game.move_values(view.known, 2 if view.game.depths else 0).values
        return np.where(view.legal, np.nan_to_num(values), -np.inf).argmax(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "four-in-a-row",
        "othello6",
        "circle-cat",
        "leduc",
        "leduc-textbook",
        "cribbage-throw",
        "cribbage",
    ],
)
def test_greedy_scores_zero_and_the_best_player_avoids_every_trap(name):
    depth, opponent = (
        (2, "search(depth=2, mistakes=0.2)") if get_game(name).depths else (None, "random")
    )
    best = values_of(name, Best(), opponent, 100, depth=depth)
    assert best["gvd"] > 0 and best["gta"] == best.get("cpq", 1) == 1
    if name != "cribbage":  # whose player "greedy" throws exactly
        greedy = values_of(name, "greedy", opponent, 100, depth=depth)
        assert greedy["gvd"] == greedy["gta"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("four-in-a-row", {"ear", "cpq", "oci"}),
        ("othello6", {"mci", "cpq"}),
        ("circle-cat", {"epd", "epc", "car"}),
    ],
)
def test_every_measure_orders_players_of_known_quality(name, own):
    opponent, depth = "search(depth=2, mistakes=0.1)", 2 if name == "circle-cat" else 4
    ladder = [
        values_of(name, f"search(depth=2, mistakes={share})", opponent, 150, depth=depth)
        for share in (1.0, 0.4, 0.0)
    ]
    assert set(ladder[0]) == {"gvd", "gta", "trajectory_win_rate", *own}
    assert ladder[2].get("ear", 1) == 1
    for measure in {"gvd", "gta", *own}:
        assert ladder[0][measure] < ladder[1][measure] < ladder[2][measure], measure


@pytest.mark.parametrize("name", ["leduc", "leduc-textbook"])
def test_leducs_values_are_those_of_a_best_response_to_the_equilibrium(name):
    game, equilibrium = get_game(name), evalkit.solve(name)
    tree = game.tree
    values = game.move_values(np.arange(tree.n_infosets), 0).values
    best = np.eye(4)[np.nanargmax(values, axis=1)]

    def worth(node, seat):
        if tree.seat[node] < 0:
            return tree.payoffs[node, seat]
        odds = (best if tree.seat[node] == seat else equilibrium.table)[tree.infoset[node]]
        return sum(odds[a] * worth(tree.children[node, a], seat) for a in np.flatnonzero(odds))

    reach = tree.deals.astype(float)[:, None].repeat(2, axis=1)
    for node, action in np.argwhere(tree.children >= 0):
        reach[tree.children[node, action]] = reach[node]
        reach[tree.children[node, action], 1 - tree.seat[node]] *= equilibrium.table[
            tree.infoset[node], action
        ]
    for infoset, action in np.argwhere(tree.legal):
        nodes, seat = np.flatnonzero(tree.infoset == infoset), tree.owner[infoset]
        each = [worth(tree.children[node, action], seat) for node in nodes]
        assert values[infoset, action] == pytest.approx(
            np.average(each, weights=reach[nodes, seat])
        )
    names = list(tree.names)
    assert [game.action_names[a] for a in game.greedy(np.array([names.index("K:")]))] == ["raise"]


def test_the_greedy_throw_keeps_the_most_points_in_hand():
    hand = sum(1 << CARD_NAMES.index(card) for card in ["5S", "5H", "4S", "6S", "KS", "9D"])
    by_kept = {
        frozenset(set(sorted_names(hand)) - set(thrown)): points
        for thrown, points in zip(
            combinations(sorted_names(hand), 2), points_in_hand(np.array([hand]))[0], strict=True
        )
    }
    assert by_kept[frozenset(["5S", "5H", "4S", "6S"])] == 12 == max(by_kept.values())
    assert by_kept[frozenset(["5S", "4S", "6S", "KS"])] == 11  # two fifteens, a run and a flush


def test_phases_and_bins_pool_their_games_occasions():
    sums = GameSums(np.arange(11.0), np.ones(11))
    phases = [sums.phase(phase, 3) for phase in ("early", "mid", "final", "gain", "drift", "all")]
    assert phases == [1, 5, 9, 8, 4, 5]
    assert sums.bins() == {5: 2, 10: 7}
    assert GameSums(np.arange(128.0), np.ones(128)).phase("mid", 3) == 63
    uneven = GameSums(np.array([3.0, 0, 0, *[0] * 8]), np.array([3.0, 0, 1, *[0] * 8]))
    assert uneven.phase("early", 3) == 0.75 and np.isnan(uneven.phase("gain", 3))


def test_a_log_may_call_the_movers_what_the_game_calls_its_seats(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(
        "player,game,turn,mover,move,start\nkim,1,1,Waller,a1,none\nkim,1,2,cat,d5,none\n"
    )
    with pytest.raises(evalkit.InputError, match="no game was played to its end"):
        evalkit.moves(log, game="circle-cat")
    log.write_text("player,game,turn,mover,move\nkim,1,1,waller,a\n")
    with pytest.raises(evalkit.InputError, match='the mover is "waller"'):
        evalkit.moves(log, game="four-in-a-row")
