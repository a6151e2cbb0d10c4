"""Trajectories as tables, for the terminal, the notebook and the report alike."""

from collections.abc import Iterator, Sequence

from evalkit._analysis import wording
from evalkit._games.moves.records import Change, Trajectories
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.printing import Block, Paragraph
from evalkit._text.table import Cell, Table

WINS = "trajectory_win_rate"
#: More than these are listed in the report alone.
_MOST_PLAYERS = 40


def short(measure: str) -> Message:
    """``GVD``."""
    return phrases.term("short", measure)


def cohort(group: str, opponent: str) -> Message:
    """``“learner” against “strong”``."""
    who = message("report.quoted_arm", arm=group) if group else message("moves.everyone")
    return message("moves.against", who=who, opponent=opponent) if opponent else who


def by_cohort(changes: Sequence[Change]) -> dict[tuple[str, str], list[Change]]:
    grouped: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        grouped.setdefault((change.group, change.opponent), []).append(change)
    return grouped


def blocks(found: Trajectories) -> Iterator[Block]:
    """What a terminal and a notebook show."""
    yield from map(Paragraph, _answers(found))
    yield Paragraph(message("report.mark_exploratory"), heading=True)
    yield Paragraph(message("stats.no_plan"), detail=True)
    yield from (table for _, table in (*change_tables(found), *sensitivity_tables(found)))
    if len((players := players_table(found)).rows) <= _MOST_PLAYERS:
        yield players
    yield Paragraph(method(found))
    yield from (Paragraph(note, lead="Note:") for note in found.notes)


def _answers(found: Trajectories) -> Iterator[Message]:
    """Say in which measures each cohort's gain holds."""
    tested = by_cohort([change for change in found.changes if change.gain])
    for key, changes in tested.items():
        held = [short(change.measure) for change in changes if change.course == "holds"]
        if held:
            yield message("moves.improved", cohort=cohort(*key), measures=phrases.listed(held))
        else:
            yield message("moves.not_improved", cohort=cohort(*key))
    if not tested:
        yield message("moves.not_tested")


def change_tables(found: Trajectories) -> Iterator[tuple[list[Change], Table]]:
    head = _heads("measure", "early", "mid", "final", "improved", "gain")
    head += [_interval(found), message("report.head_adjusted"), *_heads("course")]
    for key, changes in by_cohort(found.changes).items():
        rows: list[list[Cell]] = []
        for change in changes:
            means = [change.early, change.mid, change.final]
            cells: list[Cell] = [short(change.measure), *map(numerals.fixed, means)]
            rows.append([*cells, *_gain(change, adjusted=True), _course(change)])
        caption = message("moves.table_changes", cohort=cohort(*key))
        yield changes, Table(head, rows, "lrrrrrrrl", caption)


def sensitivity_tables(found: Trajectories) -> Iterator[tuple[list[Change], Table]]:
    """One for each group in which a gain could be tested."""
    wins = {(c.group, c.opponent): c.final for c in found.changes if c.measure == WINS}
    for group in dict.fromkeys(change.group for change in found.sensitivity if change.gain):
        changes = [change for change in found.sensitivity if change.group == group]
        opponents = list(dict.fromkeys(change.opponent for change in changes))
        changes.sort(key=lambda c: (c.measure != "gvd", opponents.index(c.opponent)))
        rows = [
            [
                short(c.measure),
                f"{c.opponent} ({numerals.percent(wins[group, c.opponent])})".lstrip(),
                phrases.term("baseline", c.baseline),
                *_gain(c, adjusted=False),
                _course(c),
            ]
            for c in changes
        ]
        caption = phrases.sentences(
            message("moves.table_sensitivity", cohort=cohort(group, "")),
            message("moves.one_opponent") if len(opponents) == 1 else None,
        )
        head = _heads("measure", "opponent", "baseline", "improved", "gain")
        head += [_interval(found), "p", *_heads("course")]
        yield changes, Table(caption=caption, head=head, rows=rows, align="lllrrrrl")


def players_table(found: Trajectories) -> Table:
    labels = ["player", *(key for key in ("group", "opponent") if (found.players[key] != "").any())]
    return Table(
        caption=message("moves.table_players"),
        head=[*_heads(*labels), message("report.head_games"), *map(short, found.units)],
        rows=[
            [*map(str, key), *map(numerals.fixed, rows["all"])]
            for key, rows in found.players.groupby([*labels, "games"], sort=False)
        ],
        align="l" * len(labels) + "r" * (1 + len(found.units)),
    )


def traps_table(found: Trajectories, with_positions: bool) -> Table:
    def row(number: int) -> Iterator[Cell]:
        trap = found.traps[number]
        yield from (str(number + 1), trap.player, str(trap.game), str(trap.turn))
        for move, value in zip(trap.moves, trap.values, strict=True):
            yield message("report.aside", text=move, aside=numerals.fixed(value, 2))
        yield str(trap.depth) if trap.depth else message("moves.exact")
        yield from [trap.position] if with_positions else []

    names = "trap", "player", "game", "turn", "greedy", "played", "best", "depth"
    return Table(
        caption=message("moves.table_traps"),
        head=_heads(*names, *(["position"] if with_positions else [])),
        rows=[list(row(number)) for number in range(len(found.traps))],
        align="llrrrrrr" + "l" * with_positions,
    )


def method(found: Trajectories) -> Message:
    """How moves were judged, and what the phases and the courses are."""
    share = numerals.percent(found.moves["exact"].mean() if len(found.moves) else 0)
    return phrases.sentences(
        message("moves.valued", n=f"{len(found.moves):,}", exact=share),
        message("moves.searched", depth=found.depth) if found.depth else None,
        message(
            "moves.method",
            baseline=phrases.term("baseline", found.baseline),
            margin=numerals.given(found.margin),
            window=found.window,
            mid=found.window + 2,
        ),
    )


def _gain(change: Change, adjusted: bool) -> list[Cell]:
    improved = message("moves.so_many", n=change.improved, of=change.n)
    if (gain := change.gain) is None:
        return [improved, numerals.fixed(change.final - change.early), "–", "–"]
    write = wording.effect_format(gain)
    p = numerals.p_value(gain.p_adjusted if adjusted else gain.p, gain.alpha)
    return [improved, write(gain.estimate), numerals.span(gain.interval, write), p]


def _course(change: Change) -> Message:
    return phrases.term("course", change.course)


def _interval(found: Trajectories) -> Message:
    return message("report.head_interval", level=numerals.level(found.alpha))


def _heads(*names: str) -> list[Cell]:
    return [message(f"moves.head_{name}") for name in names]
