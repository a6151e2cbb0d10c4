"""Move-level measures of logs, with no plan, and of a study's own games."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from evalkit._analysis.findings import Findings
from evalkit._analysis.metric import Metric
from evalkit._analysis.records import Finding
from evalkit._analysis.scores import CURVE
from evalkit._errors import InputError, quoted
from evalkit._games.moves.decisions import MoveCriteria
from evalkit._games.moves.move_log import MOST_GAMES, MoveLog, MoveLogOptions, open_log
from evalkit._games.moves.records import Trajectories
from evalkit._games.moves.tables import blocks, by_cohort, cohort
from evalkit._games.moves.trajectories import default_window, trajectories
from evalkit._stats.checks import probability, whole
from evalkit._text import LANGUAGES, Message, message, phrases
from evalkit._text.printing import Block, Paragraph

_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx")
_Place = str | os.PathLike[str]


def moves(
    source: _Place | Sequence[_Place],
    *,
    game: str | None = None,
    baseline: str = "greedy",
    depth: int | None = None,
    margin: float | None = None,
    window: int | None = None,
    alpha: float = 0.05,
    columns: Mapping[str, str] | None = None,
    numbered_from: int | None = None,
) -> Findings:
    """Score every move in some logs, and test whether the players improved. It is exploratory.

    Parameters
    ----------
    source : path, or list of paths
        A move log (CSV, Parquet, JSON Lines or xlsx), a game log from `arena`, or a folder of them.
    game : str, optional
        Needed if the log does not name it.
    baseline : str
        The simple player that moves are compared with.
    depth : int, optional
        How far the search that values the moves looks ahead. By default the game's own.
    margin : float, optional
        How much worse the baseline's move must be to make a trap. By default the game's own.
    window : int, optional
        How many games the Early and the Final phase each have: 3, or 4 where seats alternate.
    alpha : float
        The false-positive rate.
    columns : dict, optional
        The log's name for each column that it calls something else: ``{"player": "subject"}``.
    numbered_from : {0, 1}, optional
        If moves are written as numbers, the number of the first.

    Returns
    -------
    Findings
        They compare each measure's Final phase with its Early one. Their `trajectories` has the
        rest, with the DataFrames `moves`, `bins` and `players`.

    Examples
    --------
    >>> players = ["greedy", "random"]
    >>> _ = evalkit.arena("four-in-a-row", players, games=20, out="games.parquet", jobs=1)
    >>> found = evalkit.moves("games.parquet", depth=2)
    >>> found.status, "gvd" in found.trajectories.moves
    ('exploratory', True)
    """
    sources = [source] if isinstance(source, str | os.PathLike) else list(source)
    if numbered_from not in (None, 0, 1):
        raise InputError(f"numbered_from must be 0 or 1, not {numbered_from!r}.")
    log = _read(sources, MoveLogOptions(game, columns or {}, numbered_from))
    criteria = MoveCriteria.of(log.game, baseline, depth, margin)
    if objection := criteria.validate(log.game):
        raise InputError(objection)
    window = default_window(log.histories) if window is None else whole(window, "window")
    alpha = probability(alpha, "alpha")
    found = trajectories(
        log.game, log.histories, criteria, window=window, alpha=alpha, notes=log.notes
    )
    flags = {
        "game": log.game.name,
        "baseline": baseline,
        "depth": criteria.depth or None,
        "margin": criteria.margin,
        "window": window,
        "alpha": alpha,
        "numbered-from": numbered_from,
    }
    command = ["evalkit", "moves", *(os.fspath(one) for one in sources)]
    command += [w for key, v in flags.items() if v is not None for w in (f"--{key}", str(v))]
    command += [w for pair in (columns or {}).items() for w in ("--column", "=".join(pair))]
    return replace(_findings(found), source=os.fspath(sources[0]), command=tuple(command))


def _read(sources: Sequence[_Place], reading: MoveLogOptions) -> MoveLog:
    files = [file for source in map(Path, sources) for file in _files(source)]
    if not files:
        raise InputError("Name a move log, a game log or a folder of them.")
    opened = [(file, open_log(file, reading)) for file in files]
    names = sorted({name for _, games in opened for name in games})
    if (chosen := reading.game or names[0]) not in names or not (reading.game or len(names) == 1):
        where = [os.fspath(source) for source in sources]
        raise InputError(
            f"{', '.join(where)}: the logs are of {quoted(names)}. Score one game at a time:\n"
            + "\n".join(shlex.join(["evalkit", "moves", *where, "--game", name]) for name in names)
        )
    logs: list[MoveLog] = []
    seen: dict[tuple[str, ...], Path] = {}
    for file, read in ((file, games[chosen]) for file, games in opened if chosen in games):
        logs.append(read())
        for history in logs[-1].histories:
            if (key := (history.group, history.opponent, history.player)) in seen:
                raise InputError(
                    f'{file}: "{history.player}" is in {seen[key]} too, against the same '
                    "opponent. If that is a copy, name only the logs to score."
                )
            seen[key] = file
    histories = [history for log in logs for history in log.histories]
    if not histories:
        raise InputError(f"{files[0]}: no game was played to its end.")
    if sum(len(history.games) for history in histories) > 2 * MOST_GAMES:
        raise InputError(f"The limit is {2 * MOST_GAMES:,} games together. Score fewer files.")
    return MoveLog(logs[0].game, histories, [note for log in logs for note in log.notes])


def _files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    found = [f for f in source.iterdir() if f.suffix.lower() in _SUFFIXES and f.name[0] not in ".~"]
    if not found:
        raise InputError(f"{source}: there is no log here (CSV, Parquet, JSON Lines or xlsx).")
    return sorted(found)


class _MoveFindings(Findings):
    """Findings that print as the tables of their trajectories."""

    def _text(self) -> Iterator[Block]:
        yield Paragraph(phrases.authored(self.title), heading=True)
        yield from blocks(self.trajectories)


def _findings(found: Trajectories) -> Findings:
    """Return each measure's change from the early games to the final ones as a finding."""
    cohorts = by_cohort(found.changes)
    findings: list[Finding] = []
    metrics = {}
    for change, gain in ((c, c.gain) for c in found.changes if c.gain):
        name, label = change.measure, phrases.term("measure", change.measure)
        if len(cohorts) > 1:
            name = f"{name}({change.group}, {change.opponent})"
            label = message("report.aside", text=label, aside=cohort(change.group, change.opponent))
        metrics[name] = Metric(
            name=name,
            measure=change.measure,
            units=found.units[change.measure],
            is_share=change.measure in found.shares,
            better=change.better,
            label=_in_all_languages(label),
        )
        number, reasons = len(findings) + 1, (message("stats.no_plan"),)
        findings.append(replace(gain, id=f"H{number}", metric=name, reasons=reasons))
    phases = ("early", "final")
    return _MoveFindings(
        status="exploratory",
        findings=tuple(findings),
        title=_in_all_languages(message("moves.title", game=found.game)),
        arms=phases,
        labels={phase: _in_all_languages(message(f"moves.head_{phase}")) for phase in phases},
        metrics=metrics,
        tables={},
        curves=pd.DataFrame(columns=CURVE),
        sections={"trajectories": found},
    )


def _in_all_languages(words: Message) -> dict[str, str]:
    return {language: words.text(language) for language in LANGUAGES}
