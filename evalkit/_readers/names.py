"""What the name of a file, a folder, a column or a run says of its arm, task and seed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from evalkit._errors import InputError
from evalkit._readers.roles import folded, matching

_FIELDS = {**dict.fromkeys(("arm", "task", "run", "measure"), "[^/]+?"), "seed": r"\d+"}
_EDGE, _END = r"(?<![^\W_])", r"(?![^\W_])"
#: ARM/SEED, ARM/TASK/SEED or ARM_SEED, where the seed may be written 3, s3, seed3 or seed=3.
_USUAL = re.compile(
    r"(?i)(?P<arm>[^/]+?)(?:/(?P<task>[^/]+?))??"
    r"[/_ ,-]+(?:(?:seed|run|s)[_ =-]?)?(?P<seed>\d{1,18})(?P<rest>/\D*)?"
)
_CLEANRL = re.compile(
    r"(?:.*/)?(?P<task>[^/]+?)__(?P<arm>[^/]+)__(?P<seed>\d{1,18})__\d{9,}(/\D*)?"
)
_SEED = re.compile(rf"(?i){_EDGE}(?:seed[_ =-]?|s)(\d{{1,18}}){_END}")
_RUN = re.compile(rf"(?i){_EDGE}(?:run|trial|rep|replicate)[_ #=-]?(\d{{1,18}}){_END}")
_NUMBER = re.compile(r"(?:^|(?<=[/_ -]))(?<!\de-)(\d{1,18})(?=/|$)")
#: Dates, times and hashes, which differ from run to run and say nothing else.
_STAMP = re.compile(
    rf"(?i){_EDGE}(?<!seed[_=-])((19|20)\d\d-\d\d-\d\d([T_ /-]\d\d([-_:.]?\d\d){{1,2}})?"
    rf"|20\d{{6}}[T_-]?\d{{4,6}}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{{8,}}){_END}"
)
_GYM_ID = re.compile(rf"{_EDGE}[A-Z][A-Za-z\d]*-v\d+{_END}")
#: A number after one of these does not number runs, nor batches of them.
NOT_A_RUN = re.compile(
    rf"(?i){_EDGE}(checkpoint|ckpt|steps?|epoch|iter(ation)?|episode|task|env|level|game|"
    r"data_?set|lr)[_ =-]?\d|\d(\.|e-)\d"
)
#: A number after one of these counts folders or files, and is no seed.
_COUNTER = re.compile(rf"(?i){_EDGE}(version|job|batch|part)[_ -]?\d")
_SETTING = re.compile(r"(?i)^(?!(env|task|game)\w*=).*=|\d(\.|e-)\d")
_ARM, _TASK, _SEED_MARK = "\0", "\1", "\2"


@dataclass(frozen=True)
class Name:
    """What one name says. A field is None where it says nothing."""

    arm: str | None = None
    task: str | None = None
    seed: int | None = None
    #: Tells a run from the others, in place of a seed.
    run: str | None = None
    measure: str | None = None
    #: What is left of the name, and the name with marks in place of what was taken from it.
    rest: str = ""
    outline: str = ""
    #: By a pattern or by a tracker, so that no column overrules it.
    stated: bool = False
    #: Whether the name calls its number a seed or a run.
    labelled: bool = False

    @property
    def is_one_run(self) -> bool:
        return self.seed is not None or self.run is not None


def by_pattern(pattern: str, name: str) -> Name | None:
    """A template such as ``{task}/{arm}_{seed}_*``, or a regular expression with those groups."""
    match = _compiled(pattern).fullmatch(name)
    if match is None:
        return None
    found: dict[str, Any] = {
        key: text for key, text in match.groupdict().items() if key in _FIELDS and text
    }
    if not re.fullmatch(r"\d{1,18}", seed := found.pop("seed", None) or "0"):
        return None
    has_seed = bool(match.groupdict().get("seed"))
    return replace(Name(seed=int(seed) if has_seed else None, stated=True, labelled=True), **found)


def _compiled(pattern: str) -> re.Pattern[str]:
    expression = pattern
    if "(?P<" not in pattern:
        expression, seen = "", set()
        for part in re.split(r"(\{\w*\}|\*+)", pattern.removeprefix("./")):
            if (field := part[1:-1]) in _FIELDS and part[0] + part[-1] == "{}":
                expression += f"(?P={field})" if field in seen else f"(?P<{field}>{_FIELDS[field]})"
                seen.add(field)
            elif re.fullmatch(r"\{\w*\}", part):
                raise InputError(
                    f'The pattern "{pattern}" has {part}. It may have {{arm}}, {{task}}, {{seed}}, '
                    "{run} and {measure}, and * for anything else."
                )
            else:
                expression += ".*?" if part.startswith("*") else re.escape(part)
    try:
        return re.compile(expression)
    except re.error as error:
        raise InputError(f'The pattern "{pattern}" cannot be read: {error}.') from None


def guess(names: Sequence[str], arms: Sequence[str]) -> list[Name]:
    """What these names say with no pattern, given the arms that are looked for, if any."""
    usual = [name for name in map(_usual, names) if name]
    found = {name.arm or "" for name in usual}
    is_usual = len(usual) == len(names)
    if is_usual and (matching(arms, found) if arms else not any(map(_GYM_ID.search, found))):
        return usual
    searched = _searched(names, arms)
    return usual if is_usual and not any(name.arm for name in searched) else searched


def labelled_seed(name: str) -> int | None:
    """The number that a name calls its seed or its run."""
    numbers = {int(n) for n in _SEED.findall(name) or _RUN.findall(name)}
    return numbers.pop() if len(numbers) == 1 else None


def _usual(name: str) -> Name | None:
    if match := _CLEANRL.fullmatch(name):
        return Name(match["arm"], match["task"], int(match["seed"]), labelled=True)
    # Stable-Baselines3 numbers the folders of one name: seed3_1.
    match = _USUAL.fullmatch(re.sub(rf"{_SEED.pattern}_\d{{1,3}}(?=/|$)", r"seed\1", name))
    if not match or _STAMP.search(name) or _SETTING.search(match["task"] or ""):
        return None
    arm, seed, labelled = match["arm"], int(match["seed"]), labelled_seed(name)
    last_word = re.search(r"[^\W_]*[_ =-]?$", match.string[: match.start("seed")])
    if labelled not in (None, seed) and _SEED.search(name):
        return None
    if labelled is None and last_word and _is_no_seed(f"{last_word[0]}0"):
        return None
    # In ppo/ppo_s0 the arm comes twice, and there is no task.
    task = re.sub(rf"{_EDGE}{re.escape(arm)}{_END}", "", match["task"] or "").strip("_ -")
    rest = (match["rest"] or "").strip("/")
    outline = _outlined(name.replace(arm, _ARM, 1), arm).outline
    return Name(arm, task or None, seed, rest=rest, outline=outline, labelled=labelled is not None)


def _searched(names: Sequence[str], arms: Sequence[str]) -> list[Name]:
    """Each arm and seed wherever in the name they stand."""
    spelt = [re.escape(arm) for arm in sorted(arms, key=len, reverse=True)]
    any_arm = re.compile(f"(?i){_EDGE}({'|'.join(spelt)}){_END}")
    whole = {folded(part) for name in names for part in name.split("/")}
    found = []
    for name in names:
        hits = [*dict.fromkeys(any_arm.findall(name))] if arms else []
        own = [hit for hit in hits if hit in name.split("/")]
        # Beside ppo.csv, ppo_tuned.csv is another arm.
        hits = own or [hit for hit in hits if folded(hit) not in whole]
        arm = hits[0] if len({folded(hit) for hit in hits}) == 1 else None
        outline = re.sub(f"{_EDGE}{re.escape(arm)}{_END}", _ARM, name) if arm else name
        found.append(_outlined(outline, arm))
    if arms:
        return found
    paths = [name.rest.split("/") for name in found]
    differing = (
        parts for parts in zip(*paths, strict=False) if len({*map(without_numbers, parts)}) > 1
    )
    only = [path[0] for path in paths] if all(name.is_one_run for name in found) else []
    if not any(chosen := next(differing, only)):
        return found
    return [
        replace(_outlined(name.replace(arm, _ARM), arm) if arm else one, arm=arm or None)
        for name, one, arm in zip(names, found, chosen, strict=True)
    ]


def _outlined(outline: str, arm: str | None) -> Name:
    outline, task = _STAMP.sub("*", outline), None
    if gym_id := _GYM_ID.search(outline):
        outline, task = outline.replace(gym_id[0], _TASK), gym_id[0]
    seed = labelled = labelled_seed(outline)
    if seed is not None:
        label = _SEED if _SEED.search(outline) else _RUN
        outline = label.sub(lambda match: match[0].removesuffix(match[1]) + _SEED_MARK, outline)
    elif len(numbers := _NUMBER.findall(outline)) == 1 and not _is_no_seed(outline):
        outline, seed = _NUMBER.sub(_SEED_MARK, outline), int(numbers[0])
    rest = re.sub(
        rf"(?i)({_EDGE}(seed|s|run|trial|rep)[_ #=-]?)?{_SEED_MARK}|[{_ARM}{_TASK}*]", "", outline
    )
    rest = "/".join(filter(None, (part.strip("_ -.,") for part in rest.split("/"))))
    return Name(arm, task, seed, rest=rest, outline=outline, labelled=labelled is not None)


def _is_no_seed(text: str) -> bool:
    return bool(NOT_A_RUN.search(text) or _COUNTER.search(text))


def is_stamp(text: str) -> bool:
    return bool(_STAMP.match(text))


def without_numbers(text: str) -> str:
    return re.sub(r"\d+", "", text).strip("_ -")


def pattern_for(names: Sequence[Name], field: str) -> str:
    """A pattern for these names, with `field` for the part that differs and has no meaning yet."""
    marks = {_ARM: "{arm}", _TASK: "{task}", _SEED_MARK: "{seed}"}
    outlines = [re.split(f"([_ -]?[{''.join(marks)}/][_ -]?)", name.outline) for name in names]
    pieces = []
    for alike in zip(*outlines, strict=False):
        if len(set(alike)) > 1:
            alike, field = (field,), "*"
        pieces.append(alike[0])
    return "".join(pieces).translate(str.maketrans(marks))
