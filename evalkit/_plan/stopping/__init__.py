"""Stopping rules: when a study ends, and how its hypotheses are tested when it does.

A rule is one module here, and one line in `RULES`.
"""

from evalkit._plan.schema import Plan
from evalkit._plan.stopping.rule import StoppingRule
from evalkit._registry import Registry

RULES: Registry[type[StoppingRule]] = Registry(
    "stopping rule",
    "stopping_rules",
    {
        "fixed": "evalkit._plan.stopping.rule:StoppingRule",
        "group-sequential": "evalkit._plan.stopping.group_sequential:GroupSequential",
    },
)


def stopping_rule(plan: Plan) -> StoppingRule:
    return RULES[plan.sequential.rule if plan.sequential else "fixed"](plan)
