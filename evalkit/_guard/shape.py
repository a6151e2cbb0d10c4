"""Whether a finished run has the rows that its plan asks for."""

from collections.abc import Iterable, Iterator

from evalkit._errors import choices
from evalkit._guard.problems import Code
from evalkit._plan.schema import Plan, RunConfig
from evalkit._store.rows import Row
from evalkit._text.printing import listed


def steps_by_measure(rows: Iterable[Row]) -> dict[str, list[int]]:
    found: dict[str, set[int]] = {}
    for step, measure, _ in rows:
        if step is not None:
            found.setdefault(measure, set()).add(step)
    return {measure: sorted(steps) for measure, steps in found.items()}


def shape_problems(
    rows: Iterable[Row], plan: Plan, config: RunConfig
) -> Iterator[tuple[Code, str]]:
    """Yield a code and a message for each measure that is missing, or ends at the wrong step."""
    found, length = steps_by_measure(rows), config.length
    for measure in plan.series:
        steps = found.get(measure)
        if not steps:
            others = choices(measure, map(str, found), "measures")
            yield "rows-missing", f'there are no rows of "{measure}". {others}'
        elif length is not None and steps[-1] != length:
            code: Code = "run-shorter" if steps[-1] < length else "run-longer"
            yield code, f'"{measure}" ends at step {steps[-1]}, and the plan says {length}.'
        elif missing := sorted(set(config.grid or ()) - set(steps)):
            yield "rows-missing", f'"{measure}" has no row at step {listed(missing)}.'
