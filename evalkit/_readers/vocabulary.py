"""What people call the columns of a table of results."""

import re
from collections.abc import Collection

from evalkit._errors import InputError, quoted
from evalkit._readers.roles import Roles, as_spelt, folded, leaf

#: What people call the x axis, most usual first.
STEP_NAMES = (
    *("step", "steps", "global_step", "timestep", "timesteps", "time/total_timesteps"),
    *("total_timesteps", "env_steps", "frame", "frames", "iteration", "epoch", "checkpoint"),
    *("episode", "episodes", "_step"),
)
#: These tell runs apart, but the same one in two arms need not be the same seed.
RUN_NAMES = ("run", "run_id", "trial", "replicate")
_ARMS = ("arm", "algorithm", "algo", "method", "agent", "variant", "condition", "group")
_TASKS = ("task", "env", "environment", "env_id", "env_name")
_VALUES = ("value", "score", "return", "reward", "result")
#: Counts of experience, which mean the same in every arm, as epochs and iterations need not.
EXPERIENCE = (
    r"_?((total|num|n|env|environment|global|train|training)_?)*"
    r"((time)?_?steps?|frames?|interact(ion)?s)(_(total|count|sampled|lifetime))*"
)
_SCORE = (
    r"((mean|avg|average|eval|evaluation|test|train|final|total|episode|episodic|ep)_?)*"
    r"(returns?|ret|rewards?|rew|scores?)(_(mean|avg))?|values|ys"
)

ROLES = Roles(
    {
        "arm": _ARMS,
        "seed": ("seed", "seeds", "random_seed"),
        "task": _TASKS,
        "step": STEP_NAMES,
        "game": ("game", "deal"),
        "measure": ("measure", "metric", "tag"),
        "value": _VALUES,
    },
    otherwise={
        "arm": ["|".join(_ARMS), "(algorithm|algo|method|agent|exp)_name|alg|model"],
        "seed": ["seed|random_seed", "|".join(RUN_NAMES), "trial_id|run_uuid"],
        "task": ["|".join(_TASKS), "task_name|gym_id"],
        "step": [EXPERIENCE, "xs|(training_)?iter(ation)?s?|epochs?|updates?"],
    },
    flag="--{role}-column",
    # Episodes, say, are often logged beside the steps.
    ranked=("step",),
    own_name_wins=True,
)
#: The column that numbers the items of a list, or the rows of a table.
POSITION = "position"


def step_unit(column: str) -> str:
    return "episodes" if "episode" in column.lower() else "steps"


def is_known(name: str) -> bool:
    """Whether this is the name of a column, as opposed to that of an arm, a task or a run."""
    return any(ROLES.candidates(role, [name]) for role in ROLES.names) or bool(
        re.fullmatch(f"{_SCORE}|mean|std", leaf(name))
    )


def likely_scores(measures: Collection[str]) -> list[str]:
    """The measures that are meant when none is named: the return, in evaluation if it is there."""
    scores = [name for name in measures if re.fullmatch(_SCORE, leaf(name))]
    logged = [name for name in measures if re.match(r"(metrics|summary)[./](?!_)", name)]
    evaluated = [name for name in scores if re.search("eval|test", folded(name))]
    return evaluated or scores or logged or list(measures)


def measures_to_read(
    asked: Collection[str], present: Collection[str], source: str, default: str | None = None
) -> dict[str, str]:
    """As the data spell them and as the user does. With none asked for, the one that is meant."""
    if asked:
        return {as_spelt(name, present, "measure", source): name for name in asked}
    if len(scores := [default] if default and default in present else likely_scores(present)) != 1:
        raise InputError(f"{source} holds {quoted(scores[:40])}. Name one with --measure.")
    return {scores[0]: scores[0]}


def is_seed(column: str) -> bool:
    """Whether a column is called a seed, and not just a run."""
    return leaf(column) in ROLES.names["seed"] or folded(column).startswith("seed_in_")


def is_index(column: str) -> bool:
    """Whether a column has no name of its own, as a DataFrame's index has none."""
    return bool(re.fullmatch(r"column \d+|Unnamed: \d+", column))
