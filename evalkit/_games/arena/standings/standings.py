"""What a round robin found."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from evalkit._games.arena.standings import answers, tables
from evalkit._games.arena.standings.records import Advantage, Pairing, Rating, Team
from evalkit._text import Message
from evalkit._text.printing import Block, Paragraph, Printed, plain

#: Beyond this many players the cross-table is wider than a terminal.
_CROSS_TABLE_PLAYERS = 10
#: The notes that a table's caption already says, and those that answer the question of `until`.
_IN_CAPTIONS = {"arena.deal_unit", "arena.seed_unit", "arena.cooperative"}
#: The notes that belong with the answer.
_LEADING = {"arena.sees_hidden", "arena.until_better", "arena.until_close", "arena.until_undecided"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Standings(Printed):
    """The results of a round robin. ``standings["a", "b"]`` is a pairing from `a`'s side.

    Attributes
    ----------
    game : str or None
        None for someone else's log that names no game.
    units : str
        Of a payoff, such as "big blinds".
    players : tuple of str
        In the order that they were named.
    pairings : tuple
        Each pair of players once, `a` being the one named first. A pairing has `games`, `payoff`
        and its `interval`, `win_rate`, `draw_rate`, `loss_rate`, `p`, `p_adjusted`, `seats` and
        `faults`, and where they are known `exact` and `aivat`. Under ``until`` its `stop` has the
        `decision` ("better", "close" or "undecided") and the `better` player.
    ratings : tuple
        In the order of `players`. Each has a Bradley-Terry `rating` in Elo points with its
        `interval`, a `rank` with its `rank_interval`, and a `nash_weight` and `nash_average`.
    advantage : object or None
        What sitting in seat 0 is worth: its `rating` in Elo points, and its `interval`.
    anchor : str or None
        The player whose rating was fixed. Without one, the mean rating is 0.
    teams : tuple
        In a cooperative game, which has no ratings: each team's `a`, `b`, `kind` ("self-play" or
        "cross-play"), `score` and `interval`.
    methods : dict
        What the log calls the training seeds of each `Method`.
    unit : {"deal", "seed"}
        What counts as one observation. With deals, the results are about these particular players.
        With training seeds, they are about the algorithms.
    alpha : float
        Intervals are at level 1 − alpha.
    exploitability : dict
        By player, where known; the mean over the seeds if there are several.
    cycles : tuple
        Players of whom each beats the next and the last the first, with `p_adjusted` ≤ alpha.
    notes : tuple
        What a reader must know besides. `str` gives each in English.

    Examples
    --------
    >>> standings = evalkit.arena("leduc", ["always-raise", "random"], games=2_000, jobs=1)
    >>> standings.players
    ('always-raise', 'random')
    >>> round(standings["random", "always-raise"].exact, 3)
    -1.185
    """

    game: str | None
    units: str
    players: tuple[str, ...]
    pairings: tuple[Pairing, ...]
    ratings: tuple[Rating, ...] = ()
    unit: Literal["deal", "seed"] = "deal"
    alpha: float = 0.05
    exploitability: Mapping[str, float] = field(default_factory=dict)
    cycles: tuple[tuple[str, ...], ...] = ()
    advantage: Advantage | None = None
    anchor: str | None = None
    teams: tuple[Team, ...] = ()
    methods: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    notes: tuple[Message, ...] = ()

    def __getitem__(self, players: tuple[str, str]) -> Pairing:
        for pairing in self.pairings:
            if (pairing.a, pairing.b) == players:
                return pairing
            if (pairing.b, pairing.a) == players:
                return pairing.reversed()
        raise KeyError(players)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """The players of each pairing, as a dict gives its keys."""
        return ((pairing.a, pairing.b) for pairing in self.pairings)

    def __contains__(self, players: object) -> bool:
        return any(players in (pair, pair[::-1]) for pair in self)

    def to_frame(self) -> pd.DataFrame:
        """One row for each pairing, or in a cooperative game for each team."""
        if self.teams:
            frame = pd.DataFrame(map(vars, self.teams))
            frame[["score_low", "score_high"]] = frame.pop("interval").tolist()
            return frame
        return pd.DataFrame([_flat(pairing) for pairing in self.pairings])

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints. An unbounded end is None."""
        document = {"format": 1, **plain(self)}
        document["pairings"] = [{"a": p["a"], "b": p["b"]} | p for p in document["pairings"]]
        return document

    def _text(self) -> Iterator[Block]:
        games = sum(pairing.games for pairing in self.teams or self.pairings)
        yield Paragraph(f"{self.game or 'Round robin'}: {games:,} games", heading=True)
        if self.teams:
            yield tables.teams_table(self.teams, self.alpha, self.units)
        elif self.pairings:
            yield Paragraph(answers.who_wins(self.pairings, self.players, self.units, self.alpha))
            yield from (Paragraph(n, detail=True) for n in self.notes if n.code in _LEADING)
            yield tables.pairings_table(self.pairings, self.alpha, self.unit, self.units)
            if 2 < len(self.players) <= _CROSS_TABLE_PLAYERS:
                yield tables.cross_table(self.pairings, self.players, self.alpha)
        if self.ratings:
            yield tables.ratings_table(
                self.ratings, self.exploitability, self.alpha, self.anchor, self.advantage
            )
        shown = _IN_CAPTIONS | _LEADING
        yield from (Paragraph(note, lead="Note:") for note in self.notes if note.code not in shown)


def _flat(pairing: Pairing) -> dict[str, Any]:
    row: dict[str, Any] = {"a": pairing.a, "b": pairing.b, "games": pairing.games, "n": pairing.n}
    for name, value, (low, high) in [
        ("payoff", pairing.payoff, pairing.interval),
        ("win_rate", pairing.win_rate, pairing.win_interval),
        ("draw_rate", pairing.draw_rate, pairing.draw_interval),
        ("loss_rate", pairing.loss_rate, pairing.loss_interval),
    ]:
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row | {
        "opponent_payoff": pairing.opponent_payoff,
        "payoff_seat_0": pairing.seats[0].payoff,
        "payoff_seat_1": pairing.seats[1].payoff,
        "p": pairing.p,
        "p_adjusted": pairing.p_adjusted,
        "exact": math.nan if pairing.exact is None else pairing.exact,
        "aivat": math.nan if pairing.aivat is None else pairing.aivat.payoff,
        "faults_a": pairing.faults[0].total,
        "faults_b": pairing.faults[1].total,
        **(
            {"decision": pairing.stop.decision, "better": pairing.stop.better}
            if pairing.stop
            else {}
        ),
    }
