"""A plug-in's game with a tree, from public names alone, gets what the Leducs get."""

from itertools import permutations
from typing import NamedTuple

import numpy as np
import pytest

import evalkit
from evalkit._games.agents.trainer import TRAINERS
from evalkit._games.arena.log.format import Match
from evalkit._games.arena.log.match import play_match
from evalkit._games.arena.log.walk import walk_match
from evalkit._games.arena.play.faults import FaultRule


class KuhnHand(NamedTuple):
    cards: tuple
    bets: str = ""

    @property
    def seat(self):
        return -1 if self.bets in ("pp", "bp", "bb", "pbp", "pbb") else len(self.bets) % 2

    def known(self):
        return f"{self.cards[self.seat]}{self.bets}"

    def observation(self):
        seen = np.zeros(7, np.float32)
        seen[[self.cards[self.seat], 3 + ("", "p", "b", "pb").index(self.bets)]] = 1
        return seen

    def moves(self):
        return {action: self._replace(bets=self.bets + "pb"[action]) for action in (0, 1)}

    def payoffs(self):
        showdown = (1 if self.cards[0] > self.cards[1] else -1) * (1 + ("b" in self.bets))
        won = {"bp": 1, "pbp": -1}.get(self.bets, showdown)
        return won, -won


class Kuhn(evalkit.TreeGame):
    name, version, units = "kuhn", 1, "chips"
    action_names, observation_shape, payoff_range = ("pass", "bet"), (7,), (-2.0, 2.0)
    hand = KuhnHand

    def deals(self):
        return [self.hand(cards) for cards in permutations(range(3), 2)]


class Bid(NamedTuple):
    seat: int
    amount: int = 0

    def known(self):
        return "bid"

    def observation(self):
        return np.ones(1, np.float32)

    def moves(self):
        return {amount: Bid(-1, amount) for amount in range(200)}

    def payoffs(self):
        return float(self.amount), -float(self.amount)


class Bidding(Kuhn):
    """More actions than a byte holds, and a deal that ends the game."""

    action_names, observation_shape = tuple(f"bid {n}" for n in range(200)), (1,)
    payoff_range = (-199.0, 199.0)

    def deals(self):
        return [Bid(0), Bid(-1)]


def test_exact_values_are_the_published_ones():
    game = Kuhn()
    solved = evalkit.solve(game)
    assert evalkit.head_to_head(game, solved, solved, seat=0) == pytest.approx(-1 / 18, abs=1e-4)
    assert evalkit.exploitability(game, "uniform") == pytest.approx(11 / 24)


@pytest.mark.parametrize("game", [Kuhn(), Bidding()], ids=lambda game: type(game).__name__)
def test_the_compiled_walk_gives_the_rows_of_the_loop(game):
    rng, shape = np.random.default_rng(0), game.tree.legal.shape
    a, b = (evalkit.TablePolicy(game, rng.dirichlet(np.ones(shape[1]), shape[0])) for _ in "ab")
    match = Match("", game.name, 0, "", "a", "b", 0, 700)
    rows, played = play_match(match, game, (a, b), FaultRule())
    assert not played.faults
    assert walk_match(match, game, a, b, None).to_pylist() == rows.to_pylist()


@pytest.mark.parametrize(
    ("algorithm", "settings"), [("cfr+", {}), ("nfsp", {"episodes": 10_000})], ids=["cfr+", "nfsp"]
)
def test_trainers_work_on_it(algorithm, settings):
    game, trainer = Kuhn(), TRAINERS[algorithm]()
    run = evalkit.Run(0, trainer.settings(**settings))
    assert trainer.objection(game, run.settings) is None
    *_, last = trainer.train(game, [run], "cpu")
    assert evalkit.exploitability(game, last.policy) < 0.3


def test_a_seat_that_forgets_is_refused():
    class Forgetful(KuhnHand):
        def known(self):
            return f"{self.cards[self.seat]}{self.seat}"

    game = Kuhn()
    game.hand = Forgetful
    with pytest.raises(evalkit.InputError, match='Two positions are known as "00"'):
        evalkit.exploitability(game, "uniform")


def test_games_played_for_a_trainer_average_to_the_exact_value():
    game = Kuhn()
    players = evalkit.solve(game), evalkit.load_player(game, "random")
    deals, steps = evalkit.Run(0, None).deals(count=40_000), []
    payoffs, outcomes = evalkit.play_games(
        game, players, deals, np.ones(len(deals)), watch=lambda games, *_: steps.append(len(games))
    )
    exact = evalkit.head_to_head(game, players[0], "uniform", seat=1)
    assert payoffs[:, 0].mean() == pytest.approx(exact, abs=3 * payoffs.std() / 200)
    assert (outcomes == np.sign(payoffs[:, 0])).all()
    assert steps[0] == steps[1] == len(deals) > steps[2]


def test_a_trainer_is_stopped_by_an_illegal_move_or_bad_seats():
    class Illegal(evalkit.Policy):
        def act(self, view):
            return np.full(len(view), 7)

    players = evalkit.load_player(Kuhn(), "random"), Illegal()
    with pytest.raises(evalkit.InputError, match="An opponent made a fault"):
        evalkit.play_games(Kuhn(), players, [1], [0])
    with pytest.raises(evalkit.InputError, match="seats a 0 or a 1 for each"):
        evalkit.play_games(Kuhn(), players, [1, 2], [0, 2])


class Dealing(NamedTuple):
    """Kuhn poker from a loaded deck, in which seat 1 gets its card only after the first bet."""

    cards: tuple
    bets: str = ""

    @property
    def seat(self):
        return -2 if len(self.cards) <= min(len(self.bets), 1) else KuhnHand(*self).seat

    def outcomes(self):
        weights = {card: 1 + card for card in range(3) if card not in self.cards}
        total = sum(weights.values())
        return [(w / total, self._replace(cards=(*self.cards, c))) for c, w in weights.items()]

    known, observation = KuhnHand.known, KuhnHand.observation
    moves, payoffs = KuhnHand.moves, KuhnHand.payoffs


class LateCard(Kuhn):
    def deals(self):
        return [Dealing(())]


class EarlyCard(Kuhn):
    """The same game, with each deal listed in proportion to its probability."""

    def deals(self):
        times = {(a, b): 60 * (1 + a) * (1 + b) // (5 - a) for a, b in permutations(range(3), 2)}
        return [KuhnHand(cards) for cards, count in times.items() for _ in range(count)]


def test_chance_in_mid_game_is_as_good_as_chance_in_the_deal():
    late, early = LateCard(), EarlyCard()
    table = np.random.default_rng(0).dirichlet([1, 1], 12)
    assert evalkit.exploitability(late, table) == pytest.approx(
        evalkit.exploitability(early, table)
    )

    players = evalkit.TablePolicy(late, table), evalkit.load_player(late, "random")
    deals = evalkit.Run(0, None).deals(count=40_000)
    payoffs, _ = evalkit.play_games(late, players, deals, np.zeros(len(deals)))
    exact = evalkit.head_to_head(early, table, "uniform", seat=0)
    assert payoffs[:, 0].mean() == pytest.approx(exact, abs=3 * payoffs.std() / 200)

    known = np.full(len(deals), late.tree.names.index("0b"))
    kings = [late.tree.positions[at].cards[0] == 2 for at in late.nodes(late.redeal(known, deals))]
    assert np.mean(kings) == pytest.approx(2 / 3, abs=0.01)


def test_chance_that_does_not_add_up_and_an_endless_game_are_refused():
    class Short(Dealing):
        def outcomes(self):
            return super().outcomes()[1:]

    class Endless(Bid):
        def moves(self):
            return {0: self, 1: self}

    for start, words in [(Short(()), "sum to 0.83"), (Endless(0), "up to 5,000,000 nodes")]:
        game = Kuhn()
        game.deals = lambda start=start: [start]
        with pytest.raises(evalkit.InputError, match=words):
            evalkit.exploitability(game, "uniform")
