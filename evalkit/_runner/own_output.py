"""Reading what the user's own trainer logged onto the plan's steps."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from evalkit._errors import InputError, choices
from evalkit._guard.shape import shape_problems
from evalkit._plan.schema import Output, Plan, RunConfig
from evalkit._readers.formats import LOG_FORMATS
from evalkit._readers.runs import log_files, read_run
from evalkit._runner.curves import (
    Curve,
    ending_at,
    notable_end,
    on_checkpoints,
    require_whole,
    training_end,
)
from evalkit._runner.divergence import lacks_a_score
from evalkit._store.rows import Row

MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class RunResult:
    rows: list[Row]
    #: Why the run diverged, or None if it finished.
    divergence: str | None = None
    #: The digests of the files that were written to the run's folder, by name.
    files: dict[str, str] = field(default_factory=dict)
    #: As in the receipt.
    log_end: int | None = None


def read_output(
    out: Path, plan: Plan, config: RunConfig, task: str, seed: int, batch: Collection[int]
) -> RunResult:
    """Return the rows that a run wrote under `out`, and why it diverged if it did.

    Raises `InputError` unless every series of `plan` was logged at every planned step.
    """
    assert config.own is not None
    output, (curves, streams) = config.own.output, read_curves(out, plan, config, seed, batch)
    planned = {name: curve for name, curve in curves.items() if name in plan.series}
    if output.grid != "exact" and config.length is not None:
        planned = {name: curve.until(config.length) for name, curve in planned.items()}
    broken = [
        (int(curve.steps[at]), name, float(curve.values[at]))
        for name, curve in planned.items()
        for at in np.flatnonzero(~np.isfinite(curve.values))[:1]
    ]
    try:
        rows = _on_planned_steps(curves, streams, output, plan, config)
        # A NaN at a step that no metric uses is harmless, such as before the first episode ends.
        if not (broken and lacks_a_score(rows, plan, task)):
            whole = (curves[name] for name in planned)
            return RunResult(
                rows, log_end=notable_end(whole, config.length) if config.length else None
            )
    except InputError:
        # A trainer may stop at its first NaN. One that went on past the plan's length did not.
        ends = (curves[name].values[-1] for name in planned)
        if not broken or all(map(math.isfinite, ends)):
            raise
    step, name, value = min(broken)
    return RunResult([], f'at step {step}, "{name}" is {value}')


def read_curves(
    out: Path, plan: Plan, config: RunConfig, seed: int, batch: Collection[int]
) -> tuple[dict[str, Curve], int]:
    """Return a run's curves in the plan's steps, and how many environments logged side by side."""
    assert config.own is not None
    output, shared = config.own.output, None
    format = LOG_FORMATS[output.format]
    if config.own.seeds_per_process:
        if log_files(out / str(seed), output.format, output.path):
            out = out / str(seed)
        elif format.read is None:
            shared = seed
        else:
            raise InputError(f'{out / str(seed)}: there is no "{output.format}" log of this seed.')
    logged = read_run(
        out,
        output.format,
        output.path,
        measures=[*plan.series],
        columns=output.columns,
        seed=shared,
        may_repeat=bool(config.own.resume),
    )
    steps = -(-logged["step"].to_numpy() // (output.frame_skip or 1))
    values, (codes, names) = logged["value"].to_numpy(float), logged["measure"].factorize()
    order = np.lexsort((steps, codes))
    parts = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    curves = {str(n): Curve(steps[at], values[at]) for n, at in zip(names, parts, strict=True)}
    stated = {x for name, one in curves.items() if name.casefold() == "seed" for x in one.values}
    if others := stated & set(batch) - {seed}:
        raise InputError(
            f"{out}: this is the folder of seed {seed}, and its log names {min(others):.0f}."
        )
    for name in plan.series.keys() - curves.keys():
        if len(alike := [other for other in curves if other.casefold() == name.casefold()]) == 1:
            curves[name] = curves.pop(alike[0])
    return curves, len(log_files(out, output.format, output.path)) if format.irregular else 1


def require_measures(curves: Mapping[str, Curve], plan: Plan) -> None:
    """Raise `InputError` if the log lacks one of the measures that the plan reads from it."""
    for name, series in plan.series.items():
        if name not in curves and not series.built_in:
            raise InputError(f'there are no rows of "{name}". {choices(name, curves, "measures")}')


def _on_planned_steps(
    curves: Mapping[str, Curve], streams: int, output: Output, plan: Plan, config: RunConfig
) -> list[Row]:
    """Move the curves onto the plan's steps. Only the plan's own measures must fit."""
    require_measures(curves, plan)
    length, rule, rows = config.length, output.grid or "exact", list[Row]()
    end = training_end(curves, length, streams) if length else 0
    for name, curve in curves.items():
        try:
            if length:
                curve = _fitted(name, curve, config, output, end, streams)
            if config.grid:
                is_allowed = abs(curve.end - config.grid[-1]) <= (output.tolerance or 0)
                curve = on_checkpoints(
                    name, curve, config.grid, rule, curve.end if is_allowed else end
                )
        except InputError:
            if name in plan.series:
                raise
            if config.grid:
                continue
        if len(rows) + len(curve.steps) > MOST_ROWS:
            raise InputError(
                f'it has over {MOST_ROWS:,} values. Thin them with "steps" in the plan.'
            )
        pairs = zip(curve.steps.tolist(), curve.values.tolist(), strict=True)
        rows += ((step, name, value if math.isfinite(value) else None) for step, value in pairs)
    for _, text in shape_problems(rows, plan, config):
        raise InputError(text)
    if len({row[:2] for row in rows}) < len(rows):
        raise InputError("a step is logged twice. Write one row a step.")
    return sorted(rows, key=lambda row: row[:2])


def _fitted(
    name: str, curve: Curve, config: RunConfig, output: Output, end: int, streams: int
) -> Curve:
    """Check that a curve is as long as the plan says. Under "exact", make it end there."""
    length = config.length or 0
    if output.grid != "exact":
        require_whole(name, curve, length, end, streams, output)
        return curve
    if curve.end - length > (output.tolerance or 0):
        raise InputError(
            f'"{name}" ends at step {curve.end}, and the plan says {length}. Correct "steps", or '
            "if the log counts frames, set output.frame_skip to the number of frames in a step."
        )
    require_whole(name, curve, length, end, streams, output)
    inside = curve.until(length)
    return ending_at(inside, length, config.grid or ()) if len(inside.steps) else curve
