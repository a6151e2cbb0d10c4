"""Opponents, faults, round robins and move-level measures in a study's findings."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from evalkit._games.agents.players import RANDOM_CAUTION
from evalkit._games.measures.measure import faults_series
from evalkit._guard.events import Played
from evalkit._guard.study import Study
from evalkit._store.receipts import deals_name
from evalkit._study.extension import StudyExtension
from evalkit._study.results import Results
from evalkit._text import Message, message
from evalkit._text.phrases import term


class GameStudy(StudyExtension):
    def notes(self, results: Results, measure: str, arms: Iterable[str]) -> Iterator[Message]:
        if (series := results.plan.series.get(measure)) is None or not series.built_in:
            return
        rows = results.curves[results.curves["arm"].isin(arms := list(arms))]
        faults = rows[rows["measure"] == faults_series(measure)].groupby("arm")["value"].sum()
        for arm, games in faults.items():
            rule = series.settings.get("on_fault", "forfeit")
            yield message(f"study.faults_{rule}", arm=arm, games=int(games))
        for arm in _with_repeated_games(results, measure, arms):
            games = series.settings["games"]
            yield message("arena.repeated", a=arm, b=series.settings["opponent"], games=games)
        if series.measure == "exploitability_bound":
            yield message("exploit.caution")
        opponent = series.settings.get("opponent")
        if opponent and results.plan.players[opponent].player == "random":
            yield RANDOM_CAUTION
            yield from _exploitability(results, arms)

    def sections(self, results: Results, *, for_report: bool) -> dict[str, Any]:
        found: dict[str, Any] = {}
        # Both imports are slow, and most studies need neither.
        if logs := arena_logs(results.study):
            from evalkit._games.arena.standings.recompute import standings_from_logs

            found["arena"] = standings_from_logs(logs, alpha=results.plan.analysis.alpha)
        if for_report:
            from evalkit._games.study.move_series import of_study

            if trajectories := of_study(results):
                found["trajectories"] = trajectories
        return found


def arena_logs(study: Study) -> list[Path]:
    """Return the logs of the round robins that the study has played."""
    played = {entry.file for entry in study.events(Played)}
    names = (
        (study.lock.arena_file(seed) for seed in study.sample().seeds) if study.plan.arena else ()
    )
    return [study.paths.results / name for name in names if name in played]


def _with_repeated_games(results: Results, measure: str, arms: Sequence[str]) -> list[str]:
    """Return the fixed players of whose games only one deal was kept, as the rest repeated it."""
    if results.plan.series[measure].settings.get("games", 0) <= 2:
        return []
    files = {
        job.arm: results.study.paths.run_file(job.key, deals_name(measure))
        for job in results.finished
        if job.arm in arms
    }
    return [
        arm
        for arm, file in files.items()
        if file.is_file() and pq.read_metadata(file).num_rows == 1
    ]


def _exploitability(results: Results, arms: Iterable[str]) -> Iterator[Message]:
    """Yield each arm's final exploitability, where it was measured."""
    rows, metrics = results.curves, results.plan.metrics.values()
    rows = rows[(rows["measure"] == "exploitability") & rows["seed"].isin(results.sample.seeds)]
    units = next((metric.units for metric in metrics if metric.measure == "exploitability"), "")
    for arm in arms:
        if len(own := rows[rows["arm"] == arm]):
            final = own.loc[own["step"] == own["step"].max(), "value"].mean()
            yield message(
                "study.exploitability", arm=arm, value=f"{final:.3g}", units=term("units", units)
            )
