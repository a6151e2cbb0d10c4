"""The parts of paths, keys and run names, as columns that can be given roles like any others."""

import re
from collections.abc import Collection, Sequence
from itertools import product

from evalkit._errors import InputError
from evalkit._readers.roles import folded, matching

PATH = "path"
_FIELDS = {**dict.fromkeys(("arm", "task", "run", "measure"), "[^/]+?"), "seed": r"\d+"}
_EDGE, _END = r"(?<![^\W_])", r"(?![^\W_])"
_CLEANRL = re.compile(r"(?P<task>[^/]+?)__(?P<arm>[^/]+)__(?P<seed>\d{1,18})__\d{9,}")
#: Stable-Baselines3 numbers the folders of one name, as in seed3_1.
_SEED = re.compile(rf"(?i){_EDGE}(?:seed[_ =-]?|s)(\d{{1,18}}){_END}(?:_\d{{1,3}}(?=/|$))?")
_RUN = re.compile(rf"(?i){_EDGE}(?:run|trial|rep|replicate)[_ #=-]?(\d{{1,18}}){_END}")
_NUMBER = re.compile(r"(?:^|(?<=[/_ -]))(?<!\de-)(\d{1,18})(?=/|$)")
#: Dates, times, hashes and Lightning's counter, which differ from run to run and say nothing else.
_STAMP = re.compile(
    rf"(?i){_EDGE}(?<!seed[_=-])((19|20)\d\d-\d\d-\d\d([T_ /-]\d\d([-_:.]?\d\d){{1,2}})?"
    rf"|20\d{{6}}[T_-]?\d{{4,6}}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{{8,}}|version_\d+){_END}"
)
_GYM_ID = re.compile(rf"{_EDGE}[A-Z][A-Za-z\d]*-v\d+{_END}")
#: A number after one of these does not number runs, nor batches of them.
_NOT_A_RUN = re.compile(
    rf"(?i){_EDGE}(checkpoint|ckpt|steps?|epoch|iter(ation)?|episode|task|env|level|game|"
    r"data_?set|lr)[_ =-]?\d|\d(\.|e-)\d|=\d"
)
_COUNTER = re.compile(rf"(?i){_EDGE}(job|batch|part)[_ -]?\d|multirun/")

#: What one name says, by column.
Parts = dict[str, str]


def by_pattern(pattern: str, name: str, origin: str) -> Parts | None:
    """Match a template such as ``{task}/{arm}_{seed}_*``, or an expression with those groups."""
    if (match := _compiled(pattern).fullmatch(name)) is None:
        return None
    found = match.groupdict()
    return {f"{key} in {origin}": found[key] for key in _FIELDS if found.get(key)}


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


def stated_roles(columns: Collection[str], origin: str) -> dict[str, str]:
    """Return the roles that a pattern's fields give these columns."""
    fields = [field for field in _FIELDS if f"{field} in {origin}" in columns]
    return {"seed" if field == "run" else field: f"{field} in {origin}" for field in fields}


def split_names(names: Sequence[str], origin: str, arms: Sequence[str]) -> list[Parts]:
    """Split names with no pattern. `origin` is `PATH`, or the column that they come from.

    What names itself goes to columns such as "seed in path". The rest of a path goes to
    "file name", "folder name", "folder name 2" and so on upwards. The rest of any other name stays
    in `origin`.
    """
    found = [_split(name, origin, None) for name in names]
    columns = {column for parts in found for column in parts}
    values = [{parts.get(column, "") for parts in found} for column in columns]
    if not arms or any(len(matching(arms, own)) >= len(arms) for own in values):
        return found
    spelt = "|".join(re.escape(arm) for arm in sorted(arms, key=len, reverse=True))
    whole = {folded(value) for own in values for value in own}
    searched = []
    for name, parts in zip(names, found, strict=True):
        hits = re.findall(f"(?i){_EDGE}({spelt}){_END}", name)
        # Beside ppo.csv, ppo_tuned.csv is another arm.
        own = matching(arms, [*name.split("/"), *parts.values()])
        hits = own or [hit for hit in hits if folded(hit) not in whole]
        searched.append(_split(name, origin, hits[0]) if len({*map(folded, hits)}) == 1 else parts)
    return searched


def _split(name: str, origin: str, arm: str | None) -> Parts:
    found = {}
    if cleanrl := _CLEANRL.search(name):
        found, name = cleanrl.groupdict(), name.replace(cleanrl[0], "")
    if arm:
        found["arm"], name = arm, re.sub(f"{_EDGE}{re.escape(arm)}{_END}", "", name)
    name = _STAMP.sub(lambda stamp: "/" * stamp[0].count("/"), name)
    if gym_id := _GYM_ID.search(name):
        found["task"], name = gym_id[0], name.replace(gym_id[0], "")
    if (seed := labelled_seed(name)) is not None:
        found["seed"], name = str(seed), (_SEED if _SEED.search(name) else _RUN).sub("", name)
    elif len(numbers := _NUMBER.findall(name)) == 1 and not (
        "seed" in found or _NOT_A_RUN.search(name) or _COUNTER.search(name)
    ):
        found["number"], name = numbers[0], _NUMBER.sub("", name)
    parts = {f"{field} in {origin}": text for field, text in found.items()}
    segments = name.split("/") if origin == PATH else [name]
    for at, segment in enumerate(segments):
        up = len(segments) - at - 1
        column = {0: "file name", 1: "folder name"}.get(up, f"folder name {up}")
        if rest := segment.strip("_ -.,:"):
            parts[column if origin == PATH else origin] = rest
    return parts


def with_halves(found: Sequence[Parts], column: str) -> list[Parts]:
    """Add the two halves of names such as ppo_hopper, if each start comes with each end."""
    names = {parts.get(column, "") for parts in found}
    for mark, cut in product("_-", (str.partition, str.rpartition)):
        halves = {name: cut(name, mark)[::2] for name in names}
        starts, ends = ({pair[side] for pair in halves.values()} for side in (0, 1))
        if 1 < len(starts) < len(names) == len(starts) * len(ends):
            keys = (f"start of {column}", f"end of {column}")
            return [p | dict(zip(keys, halves[p.get(column, "")], strict=True)) for p in found]
    return list(found)


def labelled_seed(name: str) -> int | None:
    """Return the number that a name calls its seed or its run."""
    numbers = {int(n) for n in _SEED.findall(name) or _RUN.findall(name)}
    return numbers.pop() if len(numbers) == 1 else None


def only_count(names: Collection[str]) -> bool:
    """Whether names differ only by a number that counts them, as batch1 and batch2 do."""
    numbers = [int(number) for name in names for number in re.findall(r"\d{1,18}", name)[-1:]]
    stems = {re.sub(r"\d+(?=\D*$)", "", name).strip("_ -") for name in names}
    is_counted = max(numbers, default=0) - min(numbers, default=0) <= 2 * len(names)
    return len(stems) == 1 and is_counted and not any(map(_NOT_A_RUN.search, names))


def is_batch(text: str) -> bool:
    return bool(_COUNTER.search(text))


def is_stamp(text: str) -> bool:
    return bool(_STAMP.match(text))
