"""Which of the things that were measured is the score."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalkit._errors import quoted
from evalkit._readers.options import Wanted
from evalkit._readers.questions import MOST_ANSWERS, Answer, Question, examples_of
from evalkit._readers.roles import as_spelt, called
from evalkit._readers.vocabulary import is_bookkeeping, is_plain_score, is_score


def choose_measures(
    offered: Mapping[str, Sequence[Any]],
    wanted: Wanted,
    source: str,
    *,
    default: str | None = None,
    otherwise: Sequence[Answer] = (),
) -> dict[str, str]:
    """Return the measures to read, as the data spell them and as the result will.

    `offered` has a few values of each measure. `default` is the one that the format defines, and
    `otherwise` has more answers for the question.
    """
    renamed = wanted.rename or {}
    found = {
        spelt: name
        for name in wanted.measures
        for spelt in called(wanted.before_renaming([name]), offered)[:1]
    }
    named = [own for name in wanted.given.get("value", ()) for own in called([name], offered)]
    if wanted.measure not in found.values():
        if named:
            score = named[-1]
        elif wanted.measure and not (len(offered) == 1 and is_plain_score(*offered)):
            score = as_spelt(wanted.measure, offered, "measure", source)
        else:
            score = (
                default
                if default and default in offered
                else only_score(offered, source, otherwise)
            )
        # A file that only has a "score" keeps that name, so that `one_measure` asks about it.
        is_asked_for = wanted.measure and (named or wanted.also)
        found = {score: str(wanted.measure) if is_asked_for else renamed.get(score, score)} | found
    for name in wanted.also:
        if name not in found.values():
            as_spelt(name, offered, "measure", source)
    return found


def only_score(
    offered: Mapping[str, Sequence[Any]], source: str, otherwise: Sequence[Answer] = ()
) -> str:
    """Return the only name, or the only score beside clocks, losses and the like. Otherwise ask."""
    possible = [name for name in offered if not is_bookkeeping(name)]
    if len(offered) == 1 or (len(possible) == 1 and is_score(possible[0])):
        return next(iter(possible or offered))
    names = possible if any(map(is_score, possible)) else list(offered)
    raise which_score(names, offered, source, otherwise)


def which_score(
    names: list[str],
    offered: Mapping[str, Sequence[Any]],
    source: str,
    otherwise: Sequence[Answer] = (),
) -> Question:
    """Return the question of which of these `names` is the score."""
    names.sort(key=lambda name: (is_bookkeeping(name), not is_score(name)))
    room = MOST_ANSWERS - len(otherwise)
    more = f" Besides these there are {quoted(names[room:40])}." if names[room:] else ""
    answers = [
        Answer(f'the score is "{name}"', {"columns": {"value": name}}, examples_of(offered[name]))
        for name in names[:room]
    ]
    return Question(f"{source}: which is the score?{more}", [*answers, *otherwise])
