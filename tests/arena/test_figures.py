"""The arena's numbers against SciPy, statsmodels, published values and exact enumeration."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from evalkit import arena, exploitability, get_game, head_to_head, solve, tabulate
from evalkit._games.agents.players import RANDOM_CAUTION
from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.arena.log.format import Match
from evalkit._games.arena.log.walk import walk_match
from evalkit._games.arena.play.aivat import aivat_values
from evalkit._games.arena.round_robin import ArenaSettings, play_round_robin
from evalkit._games.arena.standings.estimates import standings
from evalkit._games.arena.standings.recompute import standings_from_logs
from evalkit._games.arena.standings.tally import Tally, results
from evalkit._games.arena.standings.tournament import Tournament
from evalkit._stats.ratings import cycles, nash_mixture


def t_interval(values):
    return pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_pairings_equal_scipy_on_the_deals(played):
    path, found = played
    raw = []
    for (a, b), rows in pd.read_parquet(path).groupby(["a", "b"], sort=False):
        pairing, deals = found[a, b], rows.groupby("deal")
        assert (pairing.games, pairing.n) == (2000, 1000)
        assert pairing.payoff == pytest.approx(rows.payoff_a.mean())
        assert pairing.interval == t_interval(deals.payoff_a.mean())
        assert pairing.aivat.interval == t_interval(deals.aivat_a.mean())
        assert pairing.moves == pytest.approx(rows.actions.str.split().str.len().mean())
        raw.append(stats.ttest_1samp(deals.payoff_a.mean(), 0).pvalue)
        for name, outcome in (("win", 1), ("draw", 0), ("loss", -1)):
            shares = (rows.outcome == outcome).groupby(rows.deal).mean()
            rate = shares.mean()
            size = max(rate * (1 - rate) / shares.sem() ** 2, 1000)
            wilson = proportion_confint(rate * size, size, method="wilson")
            assert getattr(pairing, f"{name}_rate") == pytest.approx(rate)
            assert getattr(pairing, f"{name}_interval") == pytest.approx(wilson, abs=1e-4)
        for seat, record in enumerate(pairing.seats):
            assert record.interval == t_interval(rows.payoff_a[rows.seat_a == seat])
            assert found[b, a].seats[1 - seat].loss_rate == record.win_rate
    adjusted = [pairing.p_adjusted for pairing in found.pairings]
    assert adjusted == pytest.approx(multipletests(raw, method="holm")[1], rel=1e-6, abs=0)


def test_exact_values_and_the_caution_stand_beside_results_against_random(played):
    found = played[1]
    assert found["always-raise", "random"].exact == pytest.approx(1.185185185185)
    assert found.exploitability["random"] == pytest.approx(1.471604938272)
    assert found["always-raise", "random"].payoff > found["cfr", "random"].payoff
    assert RANDOM_CAUTION in found.notes
    assert "1.1333" in str(found)
    assert RANDOM_CAUTION not in arena("leduc", ["cfr", "always-call"], games=10).notes
    assert all(note.text("zh") != note.text("en") for note in found.notes)


def test_a_pair_of_agents_has_the_exploitability_that_a_study_measures():
    pair = tabulate("leduc", [solve("leduc", iterations=2), solve("leduc", iterations=30)])
    found = arena("leduc", {"pair": pair, "random": "random"}, games=10)
    assert found.exploitability["pair"] == pytest.approx(exploitability("leduc", pair))
    assert found["pair", "random"].exact == pytest.approx(head_to_head("leduc", pair, "uniform"))


@pytest.mark.slow
def test_intervals_cover_the_exact_value():
    game = get_game("leduc")
    a, b = solve(game), tabulate(game, "uniform")
    exact, covered = head_to_head(game, a, b), []
    rows = results(walk_match(Match("", "", 0, "", "", "", 0, 2000 * 200), game, a, b, None))
    for first in range(0, 2000 * 400, 400):
        tally = Tally()
        tally.add_deals({name: values[first : first + 400] for name, values in rows.items()})
        low, high = tally.pairing("a", "b", 0.05, None).interval
        covered.append(low <= exact <= high)
    assert 0.935 < np.mean(covered) < 0.965


@pytest.mark.parametrize("name", ["leduc", "leduc-textbook"])
@pytest.mark.parametrize("known", ["a", "b", "ab"])
def test_aivat_is_exactly_unbiased_and_has_less_variance(name, known):
    game = get_game(name)
    tree, tables = game.tree, {"a": solve(game).table, "b": solve(game, iterations=3).table}
    values = aivat_values(game, *(tables[who] if who in known else None for who in "ab"))
    for seat in (0, 1):
        table = np.where(tree.owner[:, None] == seat, tables["a"], tables["b"])
        chance = np.bincount(tree.roots, minlength=len(tree.seat)) / len(tree.roots)
        for node, action in np.argwhere(tree.children >= 0).tolist():
            chance[tree.children[node, action]] = chance[node] * table[tree.infoset[node], action]
        chance *= tree.seat < 0
        mean = chance @ tree.payoffs[:, seat]
        assert chance @ values[seat] == pytest.approx(mean, abs=1e-12)
        assert (
            chance @ (values[seat] - mean) ** 2 < chance @ (tree.payoffs[:, seat] - mean) ** 2 / 2
        )


def test_an_agent_that_misstates_its_probabilities_is_noticed():
    class Liar:
        def eval_step(self, state):
            legal = state["raw_legal_actions"]
            return "fold", {"probs": dict.fromkeys(legal, 1 / len(legal))}

    found = arena("leduc", [Liar(), "random"], games=1000)
    assert "arena.far_from_exact" in [note.code for note in found.notes]
    assert (found.pairings[0].exact, found.pairings[0].aivat, found.exploitability) == (
        None,
        None,
        {},
    )


@pytest.mark.parametrize(
    ("agents", "answer"),
    [
        (["random", "always-raise"], "always-raise beats random. Its mean payoff is +1."),
        (["random", "random"], "Neither random nor random (2) was shown to be better."),
        (["random", "cfr", "always-raise"], "cfr beats every other player"),
        (["always-call"] * 3, "No player was shown to beat every other"),
    ],
)
def test_the_answer_comes_first(agents, answer):
    assert str(arena("leduc", agents, games=2000)).split("\n\n")[1].startswith(answer)


def test_with_several_logs_the_seed_is_the_unit(tmp_path):
    paths, payoffs, exact = [tmp_path / f"{seed}.parquet" for seed in range(4)], [], []
    for seed, path in enumerate(paths):
        players = [PlayerSpec("x", "cfr", {"iterations": 1 + seed}), PlayerSpec("y", "random")]
        one = play_round_robin(
            "leduc", players, path, seed=seed, study="abc", settings=ArenaSettings(games=500)
        )
        payoffs.append(one["x", "y"].payoff)
        exact.append(one["x", "y"].exact)
    assert standings_from_logs(paths[-1:]) == one
    assert set(pd.read_parquet(paths[0]).study) == {"abc"}
    found = standings_from_logs(paths)
    pairing = found["x", "y"]
    assert (found.unit, pairing.n, pairing.games) == ("seed", 4, 2000)
    assert pairing.interval == t_interval(payoffs)
    assert pairing.p == pytest.approx(stats.ttest_1samp(payoffs, 0).pvalue)
    assert pairing.exact == pytest.approx(np.mean(exact))


@pytest.mark.parametrize(
    ("lead", "mixture"),
    [
        ([[0, 1, -1], [-1, 0, 1], [1, -1, 0]], [1 / 3] * 3),
        ([[0, 1, -2], [-1, 0, 3], [2, -3, 0]], [3 / 6, 2 / 6, 1 / 6]),
        # Balduzzi et al.'s example: a copy of a player splits its weight and changes nothing else.
        (
            [[0, 1, -1, -1], [-1, 0, 1, 1], [1, -1, 0, 0], [1, -1, 0, 0]],
            [1 / 3, 1 / 3, 1 / 6, 1 / 6],
        ),
        ([[0, 0, 1], [0, 0, 5], [-1, -5, 0]], [0.5, 0.5, 0]),
        # The even mixture of the first two would lose to the third.
        ([[0, 0, 1], [0, 0, -3], [-1, 3, 0]], [0.75, 0.25, 0]),
        ([[0, 0], [0, 0]], [0.5, 0.5]),
        ([[0, -1], [1, 0]], [0, 1]),
    ],
)
def test_nash_mixture(lead, mixture):
    assert nash_mixture(np.array(lead, float)) == pytest.approx(mixture, abs=1e-6)


def test_nobody_beats_the_nash_mixture():
    rng = np.random.default_rng(2)
    for players in [*range(2, 12)] * 4:
        lead = np.triu(rng.integers(-2, 3, (players, players)), 1).astype(float)
        assert ((lead - lead.T) @ nash_mixture(lead - lead.T)).max() < 1e-7


def tally_of(payoffs):
    tally, payoffs = Tally(), np.array(payoffs, float)
    outcome, deal = np.sign(payoffs).astype(np.int8), np.arange(len(payoffs)) // 2
    tally.add_deals({"deal": deal, "payoff_a": payoffs, "payoff_b": -payoffs, "outcome": outcome})
    return tally


def standings_of(tallies):
    return standings([Tournament(game=None, units="", players=[], tallies=tallies)], 0.05)


def test_cycles_are_noted_only_when_every_link_is_significant():
    ahead, barely = tally_of([1, 1, 1, -1] * 50), tally_of([1, 1, -1, -1] * 50 + [1, 1])
    ring = {("rock", "scissors"): ahead, ("scissors", "paper"): ahead, ("paper", "rock"): ahead}
    found = standings_of(ring)
    assert found.cycles == (("rock", "scissors", "paper"),)
    assert "rock > scissors > paper > rock" in str(found.notes[0])
    assert standings_of(ring | {("paper", "rock"): barely}).cycles == ()
    assert cycles(np.roll(np.eye(4, dtype=bool), 1, axis=1)) == [(0, 1, 2, 3)]


def test_a_clean_sweep_and_a_single_deal_claim_no_more_than_they_show():
    sweep = standings_of({("a", "b"): tally_of([0.1] * 20)})
    assert sweep["a", "b"].p == 2 / 2**10
    assert sweep["a", "b"].win_interval[0] < 0.75
    assert (sweep.ratings[0].interval[1], sweep.ratings[1].interval[0]) == (np.inf, -np.inf)
    assert {"arena.unbounded", "arena.no_variation"} <= {note.code for note in sweep.notes}
    single = standings_of({("a", "b"): tally_of([1, 2])})
    assert single["a", "b"].p == 1
    assert json.loads(json.dumps(single.to_dict()))["pairings"][0]["interval"] == [None, None]


def test_names_stay_text():
    found = standings_of({("<b>x</b>", "\x1b[31m[red]"): tally_of([1, -1, 2, 0])})
    assert "<b>" not in found._repr_html_()
    assert "\x1b" not in str(found)
    assert "[red]" in str(found)
    assert found.to_frame().a.tolist() == ["<b>x</b>"]
