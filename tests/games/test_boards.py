"""The board games against published counts, OpenSpiel, and plain rules written for these tests."""

import inspect
import math
from functools import cache

import numpy as np
import pyspiel
import pytest

import evalkit
from evalkit import Run, get_game
from evalkit._games.rules.boards import circle_cat
from evalkit._games.rules.boards.board import positions
from evalkit._games.rules.boards.search import NO_SCORE, ONGOING, WIN
from evalkit._games.rules.game import NOBODY

FOUR, OTHELLO, CAT = BOARDS = [get_game(n) for n in ("four-in-a-row", "othello6", "circle-cat")]
each_board = pytest.mark.parametrize("board", BOARDS, ids=lambda board: board.name)


def random_game(board, seed):
    """Each state with the action taken in it; None at the end."""
    rng, state = np.random.default_rng(seed), board.start(Run(seed, None).deals(count=1))
    while board.to_move(state)[0] != NOBODY:
        action = int(rng.choice(np.flatnonzero(board.legal(state)[0])))
        yield state, action
        state = board.step(state, np.array([action]))
    yield state, None


@pytest.mark.parametrize(
    ("board", "counts"),
    [
        (OTHELLO, [4, 12, 56, 244, 1364, 7604, 47740, 308716]),
        # At the seventh move, only the seven ways to fill a column are lost.
        (FOUR, [7, 49, 343, 2401, 16807, 117649, 7**7 - 7]),
    ],
)
@pytest.mark.slow
def test_move_counts_from_the_opening(board, counts):
    state, ways = board.start(Run(0, None).deals(count=1)), np.ones(1)
    for count in counts:
        rows, actions = np.nonzero(board.legal(state))
        assert ways[rows].sum() == count
        state, which = np.unique(board.step(state[rows], actions), axis=0, return_inverse=True)
        ways = np.bincount(which.ravel(), ways[rows])
        going = board.to_move(state) != NOBODY
        state, ways = state[going], ways[going]


@pytest.mark.slow
def test_four_in_a_row_is_openspiels_connect_four():
    theirs = pyspiel.load_game("connect_four")
    for seed in range(300):
        peer = theirs.new_initial_state()
        for state, action in random_game(FOUR, seed):
            assert "".join("xo."[p] for p in FOUR.pieces(state)[0]) == "".join(str(peer).split())
            if action is None:
                assert peer.is_terminal() and FOUR.payoffs(state)[0].tolist() == peer.returns()
            else:
                assert np.flatnonzero(FOUR.legal(state)[0]).tolist() == peer.legal_actions()
                peer.apply_action(action)


class PlainOthello:
    """Of any size, so that OpenSpiel's 8 × 8 can vouch for it."""

    def __init__(self, size):
        h = size // 2
        self.size, self.seat = size, 0
        self.discs = {(h - 1, h): 0, (h, h - 1): 0, (h - 1, h - 1): 1, (h, h): 1}

    def turned(self, cell, seat):
        found = []
        for dy, dx in [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]:
            line, at = [], (cell[0] + dy, cell[1] + dx)
            while self.discs.get(at) == 1 - seat:
                line.append(at)
                at = (at[0] + dy, at[1] + dx)
            found += line if self.discs.get(at) == seat else []
        return [] if cell in self.discs else found

    def legal(self):
        cells = range(self.size**2)
        own, other = (
            [c for c in cells if self.turned(divmod(c, self.size), seat)]
            for seat in (self.seat, 1 - self.seat)
        )
        return own or ([self.size**2] if other else [])

    def play(self, action):
        if action < self.size**2:
            cell = divmod(action, self.size)
            self.discs |= dict.fromkeys([cell, *self.turned(cell, self.seat)], self.seat)
        self.seat = 1 - self.seat

    def payoff(self):
        return np.sign(sum(1 - 2 * seat for seat in self.discs.values()))


@pytest.mark.slow
def test_othello_follows_rules_that_openspiel_confirms_on_a_larger_board():
    rng = np.random.default_rng(0)
    for _ in range(10):
        plain, peer = PlainOthello(8), pyspiel.load_game("othello").new_initial_state()
        while legal := plain.legal():
            assert legal == peer.legal_actions()
            plain.play(action := int(rng.choice(legal)))
            peer.apply_action(action)
        assert peer.is_terminal() and plain.payoff() == peer.returns()[0]
    passes = 0
    for seed in range(100):
        plain = PlainOthello(6)
        for state, action in random_game(OTHELLO, seed):
            discs = [plain.discs.get(divmod(cell, 6), NOBODY) for cell in range(36)]
            assert OTHELLO.pieces(state)[0].tolist() == discs
            if action is None:
                assert not plain.legal() and OTHELLO.payoffs(state)[0, 0] == plain.payoff()
                break
            assert np.flatnonzero(OTHELLO.legal(state)[0]).tolist() == plain.legal()
            if action < 36:
                turned = plain.turned(divmod(action, 6), plain.seat)
                assert OTHELLO.gain(positions(state)[0], action) == len(turned)
            plain.play(action)
            passes += action == 36
    assert passes > 10


def neighbours(cell):
    y, x = divmod(cell, 9)
    left = x - 1 + y % 2
    around = [(y, x - 1), (y, x + 1), *((y + d, left + e) for d in (-1, 1) for e in (0, 1))]
    return [9 * y + x for y, x in around]


def on_rim(cell):
    return bool({0, 8} & set(divmod(cell, 9)))


def ways_out(cat, walls):
    """The length and number of the shortest paths, and the area, by growing whole layers."""
    layer, seen, steps, found = {cat: 1}, {cat}, 0, None
    while layer:
        if found is None and (paths := sum(n for cell, n in layer.items() if on_rim(cell))):
            found = steps, paths
        following = {}
        for cell in (cell for cell in layer if not on_rim(cell)):
            for beside in set(neighbours(cell)) - walls - seen:
                following[beside] = following.get(beside, 0) + layer[cell]
        layer, seen, steps = following, seen | set(following), steps + 1
    return (*(found or (0, 0)), len(seen))


def test_circle_cat_follows_plain_rules():
    winners = set()
    for seed in range(40):
        for state, action in random_game(CAT, seed):
            if state[0, -1] < 0:
                cat, seat = 40, 0
                walls = set(np.flatnonzero(CAT.pieces(state)[0] == 0).tolist())
                assert len(walls) == 10 and not any(map(on_rim, walls))
                assert (CAT.set_up(CAT.layout(state)) == state).all()
            [position], plain = positions(state), ways_out(cat, walls)
            assert circle_cat.escapes(position) == plain
            assert (action is None) == (plain[0] == 0)
            if action is None:
                winners.add(winner := int(CAT.winner(state)[0]))
                assert winner == on_rim(cat)
                break
            assert circle_cat.distance(position) == plain[0]
            free = set(neighbours(cat) if seat else range(81)) - walls - {cat}
            assert set(np.flatnonzero(CAT.legal(state)[0])) == free
            walls, cat = (walls, action) if seat else (walls | {action}, cat)
            seat = 1 - seat
    assert winners == {0, 1}


def test_circle_cats_move_counts_on_an_empty_board():
    state = CAT.set_up("none")
    # 80 walls; then 6 steps, or 5 after one of the 6 walls beside the cat; then 79 walls.
    for count in (80, 74 * 6 + 6 * 5, 474 * 79):
        rows, actions = np.nonzero(CAT.legal(state))
        state = CAT.step(state[rows], actions)
        assert len(state) == count


def minimax(board, position, depth, ply):
    """With no pruning."""
    if (result := board.rules.result(position)) != ONGOING:
        return result * (WIN - ply)
    if not depth:
        return inspect.getmodule(board).estimate(position)
    children = (board.rules.after(position, action) for action in board.moves(position))
    return max(-minimax(board, child, depth - 1, ply + 1) for child in children)


@each_board
def test_search_gives_every_move_its_minimax_score(board):
    depth = 3 if board is CAT else 4
    states = [
        s for seed in range(3) for s, action in random_game(board, seed) if action is not None
    ]
    for state in states[:: 9 if board is CAT else 4]:
        [position], expected = positions(state), np.full(board.n_actions, NO_SCORE)
        for action in board.moves(position):
            expected[action] = -minimax(board, board.rules.after(position, action), depth - 1, 1)
        assert board.scores(state, depth)[0].tolist() == expected.tolist()


@pytest.mark.parametrize("board", [FOUR, OTHELLO], ids=lambda board: board.name)
def test_values_that_are_called_exact_are_the_games_true_values(board):
    @cache
    def solved(position):
        if (result := board.rules.result(position)) != ONGOING:
            return result
        return max(-solved(board.rules.after(position, a)) for a in board.moves(position))

    seen = set()
    for seed in range(300 if board is FOUR else 12):
        for state, action in random_game(board, seed):
            if action is not None and (board.pieces(state) == NOBODY).sum() in (5, 8):
                found, [position] = board.move_values(state, 1), positions(state)
                true = [-solved(board.rules.after(position, a)) for a in board.moves(position)]
                assert found.depth[0] == 0
                assert found.values[0, board.moves(position)].tolist() == true
                seen |= set(true)
    assert seen >= {-1, 1}
    opening = board.move_values(board.start(Run(0, None).deals(count=1)), 3)
    assert opening.depth[0] == 3 and np.nanmax(np.abs(opening.values)) < 0.9


@pytest.mark.slow
@each_board
def test_the_opponents_strength_is_adjustable(board):
    ladder = ["random", "search(depth=2, mistakes=0.4)", "search(depth=2)"]
    standings = evalkit.arena(board.name, ladder, games=200, jobs=1)
    assert all(pairing.interval[1] < 0 for pairing in standings.pairings)
    deeper = ["search(depth=4, mistakes=0.02)", "search(depth=1, mistakes=0.02)"]
    assert evalkit.arena(board.name, deeper, games=100, jobs=1).pairings[0].interval[0] > 0
    with pytest.raises(evalkit.InputError, match=r"depth can be \d+ at most"):
        evalkit.arena(board.name, ["search(depth=40)", "greedy"])


def test_the_cats_neighbours_are_drawn_beside_it():
    places = [(cell.x, cell.y) for cell in CAT.cells]
    for cell in (30, 40):
        near = [c for c in range(81) if math.isclose(math.dist(places[c], places[cell]), 1)]
        assert near == sorted(neighbours(cell))
