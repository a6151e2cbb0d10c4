"""The roles that a column of results can have, and what people call such columns."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from evalkit._readers.roles import folded, leaf

#: The column that numbers the items of a list, or the rows of a table.
POSITION = "position"
#: The column that holds a wide table's column names, once the table is made long.
HEADER = "header"
#: As a constant step, it says that scores were taken at the step that the other results are.
SAME_STEP = "same"

#: What people call the x axis, most usual first.
STEP_NAMES = (
    *("step", "steps", "global_step", "timestep", "timesteps", "time/total_timesteps"),
    *("total_timesteps", "env_steps", "frame", "frames", "iteration", "epoch", "checkpoint"),
    *("episode", "episodes", "_step"),
)
#: Counts of experience, which mean the same in every arm, as epochs and iterations need not.
EXPERIENCE = (
    r"_?((total|num|n|env|environment|global|train|training|million)_?)*"
    r"((time)?_?steps?|frames?|interact(ion)?s)(_(total|count|sampled|lifetime))*"
)
ITERATIONS = "xs|(training_)?iter(ation)?s?|epochs?|updates?"
#: What a table of final scores may call the length of training, besides a count of experience.
BUDGET = (
    r"((total|num|n|max|train|training|env|grad|gradient)_?)*"
    r"(budget|(time)?_?steps|frames|epochs?|episodes|iter(ation)?s?|updates|samples|tokens)"
    r"(_(total|count|seen|trained|done|budget))*"
)


class Role(NamedTuple):
    """A role gets its flag, its key in a saved reading and its line in `load` from `ROLES`."""

    #: What its column holds, as in "the column with the arms".
    holds: str
    #: Expressions for the last part of a column's name. The first that fits a column counts.
    names: tuple[str, ...] = ()


ROLES = {
    "arm": Role(
        "the arms",
        (
            "arm|alg(o|orithm)?|method|agent|variant|condition|group|model|(alg\\w*|method|agent|exp|model)_name",
        ),
    ),
    "seed": Role(
        "the seeds",
        # The others tell runs apart, but the same one in two arms need not be the same seed.
        ("seeds?|random_seed", "run|run_id|trial|replicate|trial_id|run_uuid"),
    ),
    "task": Role("the tasks", ("(task|env|environment)(_name)?|env_id|gym_id",)),
    "step": Role("the steps", (f"{EXPERIENCE}|{ITERATIONS}|checkpoint|episodes?",)),
    "game": Role("the episodes or games of a run, to average", ("game|deal",)),
    "item": Role(
        "the questions or problems of an evaluation",
        ("(item|question|problem|instance|doc|prompt)_id|qid|item|doc_hash",),
    ),
    "repeat": Role("the repeats of an item", ("repeat|repetition|rep|trial|attempt",)),
    "cluster": Role("the sources that several items share", ("cluster(_id)?",)),
    "measure": Role("the measures' names", ("measure|metric|tag",)),
    "value": Role("the scores"),
    "sd": Role(
        "the standard deviations of published means",
        (r"(\w+_)?(sd|std|stde?v|std_dev)|(sd|std)_\w+",),
    ),
    "se": Role("the standard errors of published means", (r"(\w+_)?(se|sem|stderr|std_err(or)?)",)),
    "n": Role("the numbers of runs behind published means", ("n|(n|num)_?(seeds|runs)|runs",)),
}
#: The roles that together say which value a row has, and those that make it a summary of runs.
KEYS = ("arm", "seed", "task", "measure", "step", "game", "item", "repeat")
#: The roles that a table has only if it has items. They are settled before the others.
ITEM_ROLES = ("item", "repeat", "cluster")

_PLAIN_SCORE = (
    r"((mean|avg|average|episode|episodic|ep)_?)*"
    r"(returns?|ret|rewards?|rew|(raw_)?scores?|values?|result|ys|mean)(_(mean|avg))?"
)
_SCORE = (
    r"return|reward|score|success|accuracy|ep(ret|rew)|(?<![a-z])(ret|rew|acc|win|elo|hns)(?![a-z])"
    r"|^(values?|result|ys|mean)$"
)
#: Words in the names of what is logged beside a score: clocks, sizes, spreads and the optimiser.
_BOOKKEEPING = re.compile(
    r"(?<![a-z])(loss(es)?|lr|learning_rate|entropy|epsilon|grad|kl|[fs]ps|(wall_?|run)?time(stamp)?"
    r"|elapsed|duration|seconds?|hours?|minutes?|(ep)?len(mean)?|length|std|sd|sem|stderr|shaded|min|max"
    r"|attempt|index|id|version|per_second)(?![a-z])|^(std|min|max)[a-z]*ret$"
)
_TASK_WORDS = re.compile(
    r"cheetah|hopper|walker|humanoid|swimmer|reacher|pendulum|cart_?pole|acrobot|lunar_?lander|maze"
    r"|mountain_?car|quadruped|coinrun|mnist|cifar|imagenet|(?<![a-z])(ant|task|env)(?![a-z])"
)


def is_hyperparameter(name: str) -> bool:
    words = r"lr|rate|coef\w*|lambda|gamma|alpha|beta|tau|epsilon|clip|batch|decay|config|setting"
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", leaf(name))) and not is_score(name)


def named_for(role: str, columns: Iterable[str]) -> list[str]:
    """Return the columns whose names claim this role. "seed in path" is called a seed too."""
    columns = list(columns)
    for expression in ROLES[role].names:
        if found := [c for c in columns if re.fullmatch(rf"({expression})(_in_.+)?", leaf(c))]:
            return found
    return []


def is_known(name: str) -> bool:
    """Whether this is the name of a column, as opposed to that of an arm, a task or a run."""
    return is_score(name) or any(named_for(role, [name]) for role in ROLES)


def is_score(name: str) -> bool:
    return bool(re.search(_SCORE, leaf(name)))


def is_plain_score(name: str) -> bool:
    """Whether a name says no more than "the score", as "reward" does and "test_return" does not."""
    return bool(re.fullmatch(_PLAIN_SCORE, folded(name)))


def is_bookkeeping(name: str) -> bool:
    """Whether a name is that of something that is logged beside a score, and is not one."""
    is_setting = bool(re.match(r"(params?|config|tags)[./]", name))
    has_role = any(named_for(role, [name]) for role in KEYS) or bool(
        re.fullmatch(BUDGET, leaf(name))
    )
    return is_setting or has_role or bool(_BOOKKEEPING.search(folded(name)))


def sounds_like_a_task(name: str) -> bool:
    """Whether a name has a word from a usual benchmark. It is a reason to ask, and no more."""
    return bool(_TASK_WORDS.search(folded(name)))


def sounds_normalised(name: str) -> bool:
    return bool(
        re.search(r"(?<!un)(normali[sz]ed|scaled)|(?<![a-z])(hns|norm)(?![a-z])", folded(name))
    )


def is_seed(column: str) -> bool:
    """Whether a column is called a seed, and not just a run."""
    return bool(re.fullmatch(rf"({ROLES['seed'].names[0]})(_in_.+)?", leaf(column)))


def is_index(column: str) -> bool:
    """Whether a column has no name of its own, as a DataFrame's index has none."""
    return bool(re.fullmatch(r"column \d+|Unnamed: \d+|#", column))


def is_position(column: str) -> bool:
    return bool(re.fullmatch(rf"{POSITION}( \d)?", column))


def step_unit(column: str) -> str:
    return "episodes" if "episode" in column.lower() else "steps"


def counted_by(column: str) -> str:
    """Return what an axis counts, so that "step" and "env_steps" agree and "frame" does not."""
    name = leaf(column)
    kind = re.search("million|frame|episode|epoch|iter|update|step|interact|xs", name)
    return {"interact": "step", "xs": "step"}.get(kind[0], kind[0]) if kind else name
