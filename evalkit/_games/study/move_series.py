"""The move-level trajectories of a study's own games."""

import pyarrow.parquet as pq

from evalkit._games.measures.measure import MEASURES, raw_file
from evalkit._games.moves.histories import Games, History
from evalkit._games.moves.measure import TrajectoryMeasure, TrajectorySettings
from evalkit._games.moves.records import Trajectories
from evalkit._study.results import Results


def of_study(results: Results) -> Trajectories | None:
    """From each run's last series against each opponent, judged as the plan's first metric is."""
    plan = results.plan
    series = [
        (measure, one)
        for one in plan.series.values()
        if one.built_in and one.purpose == "score" and one.measure in MEASURES
        if isinstance(measure := MEASURES[one.measure](), TrajectoryMeasure)
    ]
    if not series or not results.finished:
        return None
    # These load the compiler, which no other report needs.
    from evalkit._games.moves.move_log import valued_game
    from evalkit._games.moves.trajectories import trajectories

    game, first = valued_game(str(plan.game)), TrajectorySettings(**series[0][1].settings)
    by_opponent = {str(one.opponent): (measure, one) for measure, one in reversed(series)}
    histories = []
    for opponent in dict.fromkeys(str(one.opponent) for _, one in series):
        measure, one = by_opponent[opponent]
        for job in results.finished:
            name = raw_file(
                measure, results.lock.run_config(job).length or 0, one.settings, "score"
            )
            rows = pq.read_table(results.study.paths.run_file(job.key, name))
            group = " / ".join(filter(None, (job.arm, job.task)))
            histories.append(
                History(group, opponent, f"{group} / {job.seed}", Games.of_rows(game, rows))
            )
    criteria, alpha = first.criteria(game), plan.analysis.alpha
    return trajectories(game, histories, criteria, window=first.window, alpha=alpha)
