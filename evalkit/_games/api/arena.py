"""A round robin outside any plan."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from evalkit._errors import InputError
from evalkit._games.agents.spec import LivePlayer
from evalkit._games.api.players import entrants
from evalkit._games.api.settings import from_arguments
from evalkit._games.arena.round_robin import VERSION, ArenaSettings, play_round_robin
from evalkit._games.arena.standings.ratings import parse_anchor
from evalkit._games.arena.standings.standings import Standings
from evalkit._games.rules.registry import as_game
from evalkit._stats.checks import finite, probability, whole


def arena(
    game: Any,
    agents: Sequence[Any] | Mapping[str, Any],
    *,
    games: int = 20_000,
    until: float | None = None,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    on_fault: Literal["forfeit", "random"] = "forfeit",
    move_seconds: float | None = None,
    alpha: float = 0.05,
    anchor: str | Mapping[str, float] | None = None,
    report: str | PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    workspace: str | PathLike[str] = ".",
) -> Standings:
    """Play a round robin in which every deal is played twice, with the seats swapped.

    Parameters
    ----------
    game : str or pyspiel.Game
        Such as ``"leduc"``, ``"rlcard:uno"`` or ``"openspiel:kuhn_poker"``.
    agents : list, or dict by name
        Each is named as on the command line (``"random"``, ``"weak=cfr(iterations=10)"``,
        ``"module:function"``, ``"STUDY/ARM/SEED"``, a policy file), or is an object: a function
        ``(observation, legal) -> action``, a torch module, an agent of RLCard or OpenSpiel, a
        table, a `Policy`, an `Agent`, or a `Method` with several training seeds.
    games : int
        For each pairing of two players or seeds; an even number. With `until`, the most.
    until : float, optional
        The smallest lead that would matter, in payoff a game. A pairing stops at the first deal
        that shows one player better, or the lead smaller than this.
    seed : int
        Decides the deals and the players' random draws. All pairings get the same deals.
    out : path, optional
        The Parquet log. A round robin that was stopped goes on from where it was.
    on_fault : {"forfeit", "random"}
        Whether an illegal move, a crash or a time-out loses the game, or is replaced by a random
        move. Either way it is logged.
    move_seconds : float, optional
        The longest that a move may take.
    alpha : float
        Intervals are at level 1 − alpha.
    anchor : str or dict, optional
        One player's rating, as ``"NAME=ELO"`` or ``{NAME: ELO}``. By default the mean rating is 0.
    report : path, optional
        A folder in `workspace` in which to write a page, and figures and tables for a paper.
    jobs : int, optional
        How many processes play: by default one a core, or just this one if a player is an object.
        The results do not depend on it. Your own agent plays in this process alone, unless it is
        stateless.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then play.
    overwrite : bool
        Replace `out` even if it holds something other than this round robin.
    workspace : path
        Where players' files, modules and studies are found.

    Returns
    -------
    Standings
        Each pairing's payoffs and rates with their intervals, and the players' ratings.

    Examples
    --------
    >>> standings = evalkit.arena("leduc", ["cfr", "random"], seed=1)
    >>> pairing = standings["cfr", "random"]
    >>> pairing.interval[0] < pairing.exact < pairing.interval[1]
    True
    >>> evalkit.arena("leduc", ["cfr", "random"], until=0.1)["cfr", "random"].stop.better
    'cfr'
    """
    name = game if isinstance(game, str) else as_game(game).name
    settings = from_arguments(
        ArenaSettings,
        games=whole(games, "games", 2),
        on_fault=on_fault,
        move_seconds=move_seconds,
        version=VERSION,
    )
    if (seed := whole(seed, "seed", 0)) >= 2**63:
        raise InputError(f"seed must be below 2**63, not {seed}.")
    players, methods = entrants(agents, Path(workspace))
    if jobs is None and any(isinstance(player, LivePlayer) for player in players):
        jobs = 1
    with tempfile.TemporaryDirectory() as scratch, _progress_bar() as progress:
        found = play_round_robin(
            name,
            players,
            Path(scratch) / "games.parquet" if out is None else Path(out),
            seed=seed,
            methods=methods,
            anchor=parse_anchor(anchor),
            settings=settings,
            root=Path(workspace),
            alpha=probability(alpha, "alpha"),
            until=until if until is None else float(finite(until, "until", (0,))),
            jobs=jobs if jobs is None else whole(jobs, "jobs"),
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
        )
    if report is not None:
        from evalkit._games.report.standalone import write_standings

        write_standings(found, Path(workspace) / report)
    return found


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Playing", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
