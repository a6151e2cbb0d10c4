"""Asking instead of guessing.

A reader that meets a choice raises a `Question`. `settle` then tries each answer to find the
questions behind it, so that all are asked at once and every reading offered is known to work.
"""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from evalkit._errors import InputError
from evalkit._readers.options import as_flags, merged

T = TypeVar("T")
MOST_ANSWERS = 8
#: Beyond about this many readings, each later question is shown with only its first answers.
_MOST_READINGS = 16
_MOST_QUESTIONS = 12


class Answer(NamedTuple):
    """One answer to a question, and the keyword arguments that give it."""

    meaning: str
    options: Mapping[str, Any]
    #: A few of the values that it concerns.
    examples: str = ""


class Question(InputError):
    """A choice that could change the result, and that only the user can make."""

    def __init__(self, text: str, answers: Iterable[Answer]) -> None:
        super().__init__(text)
        self.text, self.answers = text, list(answers)[:MOST_ANSWERS]


class OpenQuestions(InputError):
    """All the questions about some results, and each set of answers that reads them."""

    def __init__(
        self,
        questions: Sequence[Question],
        readings: Sequence[Sequence[Answer]],
        options: Mapping[str, Any],
        command: Sequence[str] = (),
    ) -> None:
        """`options` are the call's own. `command` is the command line that was typed, if any."""
        self.questions, self.readings, self.options = questions, readings, options
        offered = [_offer(answers, options, command) for answers in readings]
        self.details = {"questions": [one.text for one in questions], "readings": offered}
        lines = []
        for question in questions:
            lines.append(question.text)
            for meaning, added, examples in question.answers:
                how = shlex.join(as_flags(added)) if command else _keywords(added)
                lines.append(f"  - {meaning}{f' ({examples})' if examples else ''}: {how}")
            lines.append("")
        action = "Run the command" if command else "Call again with the arguments"
        lines.append(f"{action} for the reading that you mean:")
        for one in offered:
            lines += ["", f"  # {one['meaning']}", f"  {one.get('command') or one['keywords']}"]
        super().__init__("\n".join(lines))


def _offer(
    answers: Sequence[Answer], options: Mapping[str, Any], command: Sequence[str]
) -> dict[str, Any]:
    added = merged(*(answer.options for answer in answers))
    changed = {name: value for name, value in merged(options, added).items() if name in added}
    offer = {"meaning": "; ".join(answer.meaning for answer in answers), "options": changed}
    if command:
        return offer | {"command": shlex.join([*command, *as_flags(added)])}
    return offer | {"keywords": _keywords(changed)}


def _keywords(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def settle(attempt: Callable[[dict[str, Any]], T], options: Mapping[str, Any]) -> T:
    """Return `attempt(options)`. If it asks a question, raise `OpenQuestions` with all of them."""
    try:
        return attempt(dict(options))
    except Question as raised:
        first = raised.with_traceback(None)
    errors: list[InputError] = []
    #: By the answer that it followed.
    refusals: dict[str, str] = {}
    #: By their answers: each question, those that gave a reading, and those it always follows.
    asked: dict[str, tuple[Question, list[Answer], list[Answer]]] = {}

    def readings(question: Question, so_far: list[Answer], room: int) -> list[list[Answer]]:
        key, found = repr([answer.options for answer in question.answers]), list[list[Answer]]()
        _, useful, after = asked.setdefault(key, (question, [], [*so_far]))
        after[:] = [answer for answer in after if answer in so_far]
        for at, answer in enumerate(question.answers):
            if answer in so_far:
                continue
            answers = [*so_far, answer]
            try:
                attempt(merged(options, *(one.options for one in answers)))
                own = [answers]
            except Question as further:
                share = room // len(question.answers)
                own = readings(further, answers, share) if len(answers) < _MOST_QUESTIONS else []
            except InputError as error:
                errors.append(error.with_traceback(None))
                refusals[repr(answer.options)] = str(error)
                own = []
            found += own
            useful += [answer] if own else []
            if len(found) >= max(room, 1):
                useful += question.answers[at + 1 :]
                break
        return found

    if not (found := readings(first, [], _MOST_READINGS)):
        reason = errors[0] if errors else "the question comes again."
        raise InputError(f"{first.text}\nNo answer gives a result. With the first: {reason}")
    questions = []
    for question, useful, after in asked.values():
        condition = f"[After {shlex.join(as_flags(after[-1].options))}] " if after else ""
        if answers := [
            one for one in question.answers if one.options in [u.options for u in useful]
        ]:
            # The one answer that gives a result need not be the true one.
            others = [one for one in question.answers if len(answers) == 1 and one not in answers]
            why_not = [
                f" (If {one.meaning}, there is no result: {refusals[repr(one.options)]})"
                for one in others
                if repr(one.options) in refusals
            ]
            questions.append(Question(condition + question.text + "".join(why_not[:1]), answers))
    raise OpenQuestions(questions, found, options)


def examples_of(values: Iterable[Any], most: int = 3) -> str:
    """Return the first few distinct values, shortened to fit a line."""
    texts = list(dict.fromkeys(f"{v:g}" if isinstance(v, float) else str(v) for v in values))
    shown = [text if len(text) <= 40 else f"{text[:39]}…" for text in texts[:most]]
    return ", ".join(shown) + (", …" if len(texts) > most else "")
