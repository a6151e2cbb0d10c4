"""Other people's games: chess scores and PGN."""

import pandas as pd
import pytest
from scipy import stats

import evalkit

#: White's score in each round: first with "new" as White, then with "old".
ROUNDS = [(1, 0), (0.5, 0), (1, 1), (0, 0.5), (1, 0.5)]
GAMES = pd.DataFrame(
    [
        (number, *players, score)
        for number, scores in enumerate(ROUNDS, start=1)
        for players, score in zip([("new", "old"), ("old", "new")], scores, strict=True)
    ],
    columns=["deal", "a", "b", "payoff_a"],
)
WRITTEN = {1: "1-0", 0.5: "1/2-1/2", 0: "0-1"}


def check(found):
    peer = stats.ttest_1samp([first - second for first, second in ROUNDS], 0)
    (pairing,) = found.standings.pairings
    assert found.ok and pairing.games == 10 and pairing.p == pytest.approx(peer.pvalue)
    assert "50.0%" in str(found) and "30.0%  20.0%" in str(found)


def pgn(round_of):
    return "".join(
        f'[Event "match"]\n[Round "{round_of(at, game.deal)}"]\n[White "{game.a}"]\n'
        f'[Black "{game.b}"]\n[Result "{WRITTEN[game.payoff_a]}"]\n\n'
        f'1. e4 {{a comment\n[White "nobody"]}} e5 ; [Result "*"]\n{WRITTEN[game.payoff_a]}\n\n'
        for at, game in enumerate(GAMES.itertuples())
    )


def test_scores_are_wins_draws_and_losses(save):
    GAMES.to_parquet("a.parquet")
    written = GAMES.assign(payoff_a=GAMES["payoff_a"].map(WRITTEN))
    for path in (save("a.csv", GAMES), "a.parquet", save("b.csv", written)):
        check(evalkit.recompute(path))


def test_ones_and_zeros_are_not_guessed(save):
    path = save("a.csv", GAMES.assign(payoff_a=GAMES["payoff_a"].round()))
    assert [problem.code for problem in evalkit.recompute(path).problems] == ["never-negative"]
    scored = evalkit.recompute(path, columns={"score_a": "payoff_a"})
    assert scored.ok and "70.0%" in str(scored)
    assert evalkit.recompute(path, columns={"payoff_b": ""}).ok


@pytest.mark.parametrize(
    ("round_of", "words"),
    [
        (lambda at, deal: deal, "by round"),
        (lambda at, deal: f"{deal}.{at % 2 + 1}", "before the point"),
        (lambda at, deal: (deal + 1) // 2, "by round"),
        (lambda at, deal: at + 1, "order in the file"),
        (lambda at, deal: "?", "order in the file"),
    ],
)
def test_pgn_games_are_paired_with_colours_swapped(save, round_of, words):
    found = evalkit.recompute(save("match.pgn", pgn(round_of)))
    check(found)
    assert words in found.assumed[0]


def test_an_unfinished_or_damaged_game_is_named(save):
    text = pgn(lambda at, deal: deal)
    found = evalkit.recompute(save("a.pgn", text.replace('[Result "1-0"]', '[Result "*"]', 1)))
    assert [problem.code for problem in found.problems] == ["bad-value", "unpaired-deal"]
    with pytest.raises(evalkit.InputError, match=r"a\.pgn:11: .* no Black tag"):
        evalkit.recompute(save("a.pgn", text.replace('[Black "new"]', "", 1)))
