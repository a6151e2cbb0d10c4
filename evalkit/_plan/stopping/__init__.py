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
        "any-seed": "evalkit._plan.stopping.any_seed:EverySeed",
        "two-stage": "evalkit._plan.stopping.two_stage:TwoStage",
    },
)


def stopping_rule(plan: Plan) -> StoppingRule:
    if plan.sequential:
        return RULES[plan.sequential.rule](plan)
    return RULES["two-stage" if plan.extension else "fixed"](plan)
