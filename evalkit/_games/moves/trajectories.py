"""How players' moves changed from their first games to their last. The player is the unit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from evalkit._analysis.comparisons import Comparison, test_family
from evalkit._analysis.metric import Metric
from evalkit._analysis.records import Finding
from evalkit._analysis.scores import build_scores
from evalkit._games.moves.decisions import Decisions, Floats, MoveCriteria, evaluate_moves
from evalkit._games.moves.histories import History
from evalkit._games.moves.measure import MoveMeasure, measures_of, sum_moves
from evalkit._games.moves.phases import WINDOW, GameSums, fewest_games
from evalkit._games.moves.records import Change, Trajectories, Trap
from evalkit._games.rules.game import Valued
from evalkit._stats.claims import Better, Claim, Correction
from evalkit._stats.sign_flip import sign_flip_test
from evalkit._stats.verdicts import adjust
from evalkit._text import Message, message
from evalkit._text.printing import listed

PHASES = ("early", "mid", "final")
#: The measures that depend on the baseline.
RELATIVE = ("gvd", "gta")
_TRAPS = 6
#: A player's phases are exchangeable if nothing was learnt. Stored reports have this test.
_TEST = "sign-flip"
_LABELS = ("group", "opponent", "player")


@dataclass(frozen=True, eq=False)
class _Cohort:
    """One measure of the players who share a group and an opponent."""

    group: str
    opponent: str
    measure: str
    baseline: str
    better: Better
    sums: Sequence[GameSums]

    def phases(self, window: int) -> pd.DataFrame:
        rows = [[one.phase(phase, window) for phase in PHASES] for one in self.sums]
        return pd.DataFrame(rows, columns=list(PHASES))


def trajectories(
    game: Valued,
    histories: Sequence[History],
    criteria: MoveCriteria,
    *,
    window: int,
    alpha: float,
    notes: Sequence[Message] = (),
) -> Trajectories:
    measures, least = measures_of(game), fewest_games(window)
    judged = {history: evaluate_moves(game, history.games, criteria) for history in histories}
    by_move = {
        history: {n: m.by_move(found) for n, m in measures.items() if isinstance(m, MoveMeasure)}
        for history, found in judged.items()
    }
    sums = {
        history: {
            name: sum_moves(found, by_move[history][name])
            if name in by_move[history]
            else measure.tally(found)
            for name, measure in measures.items()
        }
        for history, found in judged.items()
    }
    cohorts: dict[tuple[str, str], list[History]] = {}
    for history in histories:
        if len(history.games) >= least:
            cohorts.setdefault((history.group, history.opponent), []).append(history)

    def samples(names: Sequence[str], baseline: str) -> Iterator[_Cohort]:
        for cohort, members in cohorts.items():
            if baseline == criteria.baseline:
                each = [sums[history] for history in members]
            else:
                others = (judged[history].against(baseline, criteria.margin) for history in members)
                each = [{name: measures[name].tally(d) for name in names} for d in others]
            for name in names:
                better = measures[name].better or "higher"
                yield _Cohort(*cohort, name, baseline, better, [t[name] for t in each])

    varied = [sample for name in game.baselines for sample in samples(RELATIVE, name)]
    if short := [history.player for history in histories if len(history.games) < least]:
        notes = [*notes, message("moves.too_few_games", least=least, players=listed(short))]
    if any(len(members) == 1 for members in cohorts.values()):
        notes = [*notes, message("moves.alone")]
    if _seats_differ(histories, window):
        notes = [*notes, message("moves.seats_differ")]
    return Trajectories(
        game=game.name,
        window=window,
        baseline=criteria.baseline,
        depth=criteria.depth,
        margin=criteria.margin,
        alpha=alpha,
        units={name: measure.units(game) for name, measure in measures.items()},
        shares=frozenset(name for name, measure in measures.items() if measure.is_share),
        changes=_changes([*samples(list(measures), criteria.baseline)], window, alpha, "holm"),
        sensitivity=_changes(varied, window, alpha, "none"),
        traps=_worst_traps(judged),
        players=pd.DataFrame(
            {**_labels(history), "games": len(history.games), "measure": name}
            | {phase: one.phase(phase, window) for phase in _phases(history, least)}
            for history in histories
            for name, one in sums[history].items()
        ).reindex(columns=[*_LABELS, "games", "measure", "all", *PHASES]),
        bins=pd.DataFrame(
            [
                (*_labels(history).values(), name, end, value)
                for members in cohorts.values()
                for history in members
                for name, one in sums[history].items()
                for end, value in one.bins().items()
            ],
            columns=[*_LABELS, "measure", "games", "value"],
        ),
        moves=pd.concat([_moves(c, judged[c], by_move[c]) for c in histories], ignore_index=True),
        notes=tuple(notes),
    )


def default_window(histories: Sequence[History]) -> int:
    """Return the usual window, or the next if that keeps a seat's advantage out of the gain."""
    return WINDOW + (_seats_differ(histories, WINDOW) and not _seats_differ(histories, WINDOW + 1))


def _seats_differ(histories: Sequence[History], window: int) -> bool:
    """Whether any player's Early and Final phases have different mixes of seats."""
    return any(
        GameSums(one.games.seat.astype(float), np.ones(len(one.games))).phase("gain", window)
        for one in histories
        if len(one.games) >= fewest_games(window)
    )


def _labels(history: History) -> dict[str, str]:
    return {key: getattr(history, key) for key in _LABELS}


def _phases(history: History, least: int) -> tuple[str, ...]:
    return ("all", *PHASES) if len(history.games) >= least else ("all",)


def _changes(
    samples: Sequence[_Cohort], window: int, alpha: float, correction: Correction
) -> tuple[Change, ...]:
    """Each of the three differences between phases is one family of tests."""
    tables = [sample.phases(window) for sample in samples]
    gain_findings = _test_gain(tables, alpha, correction)
    signs = [
        {
            at: np.sign(one.estimate)
            for at, one in gain_findings.items()
            if one.verdict == "supported"
        },
        _significant(_pairs(tables, "mid", "early"), alpha, correction),
        _significant(_pairs(tables, "final", "mid"), alpha, correction),
    ]
    changes = []
    for number, (sample, table) in enumerate(zip(samples, tables, strict=True)):
        both = table.dropna(subset=["early", "final"])
        up = 1 if sample.better == "higher" else -1
        gain, rise, drift = (up * found.get(number, 0) for found in signs)
        if drift < 0 < max(gain, rise):
            course = "drifts back"
        else:
            course = {1: "holds", -1: "declines"}.get(gain, "mid only" if rise > 0 else "not shown")
        changes.append(
            Change(
                group=sample.group,
                opponent=sample.opponent,
                measure=sample.measure,
                baseline=sample.baseline,
                better=sample.better,
                n=len(both),
                **{phase: float(both[phase].mean()) for phase in PHASES},
                improved=int((up * (both["final"] - both["early"]) > 1e-12).sum()),
                gain=gain_findings.get(number),
                course=course,
            )
        )
    return tuple(changes)


def _pairs(tables: Sequence[pd.DataFrame], later: str, earlier: str) -> dict[int, pd.DataFrame]:
    """By position in `tables`, for those in which two players or more have both phases."""
    pairs = (table[[later, earlier]].dropna() for table in tables)
    return {at: pair for at, pair in enumerate(pairs) if len(pair) > 1}


def _significant(
    pairs: Mapping[int, pd.DataFrame], alpha: float, correction: Correction
) -> dict[int, int]:
    """The sign of each significant difference. Unlike a finding, it needs no costly interval."""
    differences = {at: pair.iloc[:, 0] - pair.iloc[:, 1] for at, pair in pairs.items()}
    raw = [sign_flip_test(each).pvalue for each in differences.values()]
    adjusted = adjust(raw, correction, len(raw)) if raw else []
    return {
        at: int(np.sign(each.mean()))
        for (at, each), p in zip(differences.items(), adjusted, strict=True)
        if p <= alpha
    }


def _test_gain(
    tables: Sequence[pd.DataFrame], alpha: float, correction: Correction
) -> dict[int, Finding]:
    claim, comparisons = Claim(direction="different", test=_TEST), []
    for at, pair in _pairs(tables, "final", "early").items():
        rows = pair.reset_index(names="seed").melt("seed", var_name="arm")
        table = build_scores(rows.assign(task="", step=0, measure=""), Metric(name="", measure=""))
        comparisons.append(Comparison(str(at), table, "final", "early", None, claim, unit="player"))
    found = test_family(comparisons, alpha=alpha, correction=correction)
    return {int(one.id): one for one in found}


def _moves(history: History, decisions: Decisions, by_move: Mapping[str, Floats]) -> pd.DataFrame:
    names = np.array(decisions.game.action_names, dtype=object)
    columns = {
        "game": history.games.numbers[decisions.row],
        "turn": decisions.turn,
        "move": names[decisions.played],
        "best_move": names[np.nan_to_num(decisions.values, nan=-np.inf).argmax(axis=1)],
        "value": decisions.value,
        "baseline_value": decisions.baseline,
        "best_value": decisions.best,
        "exact": decisions.depth == 0,
        "depth": np.where(decisions.depth == 0, np.nan, decisions.depth),
    }
    return pd.DataFrame({**_labels(history), **columns, **by_move})


def _worst_traps(judged: Mapping[History, Decisions]) -> tuple[Trap, ...]:
    """Those that were not avoided, by what the move played lost; each position once. Among equals
    the players take turns, and exact values and later games come first."""
    candidates = []
    for history, decisions in judged.items():
        found = decisions.against("greedy", decisions.margin)
        fallen = np.flatnonzero(found.is_trap & ~found.avoided)
        loss = (found.best - found.value)[fallen].round(9)
        order = np.lexsort((-found.row[fallen], found.depth[fallen], -loss))[:_TRAPS]
        candidates += [(-loss[i], n, history, found, fallen[i]) for n, i in enumerate(order)]
    traps: dict[str, Trap] = {}
    for *_, history, found, at in sorted(candidates, key=lambda candidate: candidate[:2]):
        game, state, values = found.game, found.state[at : at + 1], found.values[at]
        actions = int(game.greedy(game.conceal(state))[0]), found.played[at], np.nanargmax(values)
        trap = Trap(
            **_labels(history),
            game=int(history.games.numbers[found.row[at]]),
            turn=int(found.turn[at]),
            position=game.describe(state),
            moves=tuple(game.action_names[int(action)] for action in actions),
            values=tuple(float(values[action]) for action in actions),
            depth=int(found.depth[at]) or None,
            state=state,
        )
        traps.setdefault(trap.position, trap)
        if len(traps) == _TRAPS:
            break
    return tuple(traps.values())


def mean_by_bin(bins: pd.DataFrame, group: str, measure: str, alpha: float) -> pd.DataFrame:
    """Return a group's mean and its t interval in each of `Trajectories.bins`, by games played."""
    own = bins[(bins["group"] == group) & (bins["measure"] == measure)]
    by_bin = own.groupby("games")["value"]
    # Past the point where most players stopped, a mean would be of other people.
    table = by_bin.agg(["mean", "sem", "count"])[2 * by_bin.size() > by_bin.size().max()]
    half = table["sem"] * stdtrit(table["count"] - 1, 1 - alpha / 2)
    return table.assign(low=table["mean"] - half, high=table["mean"] + half)
