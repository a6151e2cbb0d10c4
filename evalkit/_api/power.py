"""Planning a study: the seeds that an effect needs, or the effect that some seeds can detect."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from evalkit._analysis.comparisons import Comparison, test_family
from evalkit._analysis.contrasts import LinearContrast, checked_contrasts
from evalkit._analysis.findings import Findings
from evalkit._analysis.metric import checked_bounds
from evalkit._analysis.records import Finding
from evalkit._api.compare import compare
from evalkit._api.simulated_sizing import Goal, size_finding, size_stated
from evalkit._api.sizing import Power
from evalkit._errors import InputError, choices
from evalkit._plan.hypotheses import Analysis
from evalkit._plan.schema import Extension
from evalkit._readers.saved import STUDY, lists_inputs
from evalkit._readers.sources import Source
from evalkit._stats.checks import finite, one_of, probability, whole
from evalkit._stats.claims import (
    Better,
    Claim,
    Direction,
)
from evalkit._stats.power import games_needed
from evalkit._stats.sequential import Spending
from evalkit._stats.simulation import Design


def power(
    pilot: Source | Findings | None = None,
    *,
    effect: float | None = None,
    seeds: int | None = None,
    sd: float | None = None,
    sd_difference: float | None = None,
    correlation: float | None = None,
    hypothesis: str | Sequence[str] = (),
    control: str | None = None,
    treatment: str | None = None,
    contrast: Mapping[str, float] | None = None,
    direction: Direction | None = None,
    test: str | None = None,
    smallest_effect: float | None = None,
    one_sided: bool | None = None,
    better: Better | None = None,
    bounds: Sequence[float] | None = None,
    alpha: float | None = None,
    looks: Literal["every", "end"] | Sequence[int] | None = None,
    spending: Spending = "obrien-fleming",
    first_alpha: float | None = None,
    extend_by: int = 0,
    power: float = 0.8,
    family_size: int | None = None,
    win_rate: float | None = None,
    baseline: float = 0.5,
    workspace: str | os.PathLike[str] = ".",
    **reading: Any,
) -> Power:
    """The seeds needed to detect `effect`, and the effect that `seeds` seeds an arm can detect.

    Power is the chance of the verdict "supported". It is simulated on scores shaped like the
    pilot's, or without a pilot on normal ones.

    Parameters
    ----------
    pilot
        A study's name, findings, or anything that `compare` reads. It gives the spread, which
        counts as uncertain, and the hypotheses with their tests.
    effect
        The true difference to size for.
    seeds
        Give the power of this many seeds an arm.
    sd
        Without a pilot: one arm's standard deviation between seeds.
    sd_difference
        Or that of the paired difference.
    correlation
        Between the arms on one seed. Without it, pairing is assumed not to help. With a
        correlation r, a difference has the spread ``sd * sqrt(2 - 2r)``, and a contrast with
        weights w has ``sd * sqrt(sum(w**2) * (1 - r))``.
    hypothesis
        Which of the pilot's hypotheses to size. By default, all.
    control, treatment
        The arms, if the pilot is a table or has no hypotheses.
    contrast
        In place of those two, each arm's weight. With `sd`, the names do not matter.
    direction, test, smallest_effect, one_sided, better, bounds, alpha
        The claim and its test, as in `compare`. They override the pilot's.
    looks, spending
        As in a plan's ``[sequential]``; ``"end"`` is one look. The default is ``"every"`` if the
        pilot's plan has that, and otherwise one look.
    first_alpha
        As in a plan's ``[extension]``. By default the pilot's, unless `looks` is given.
    extend_by
        Count on adding this many seeds if the planned ones leave the study undecided.
    power
        The wanted chance of success.
    family_size
        How many hypotheses share `alpha`.
    win_rate
        Count games in place of seeds: how many tell this rate from `baseline`.
    baseline
        The win rate to tell it from.
    workspace
        Where the pilot study is.
    **reading
        For a pilot in a table: the other options of `compare`, such as `summary` and `references`.

    Returns
    -------
    Power
        With `seeds_needed`, and in `to_frame()` what each number of seeds can detect.

    Examples
    --------
    >>> evalkit.power(sd_difference=1.0, effect=1.0, test="paired-t").seeds_needed
    10
    """
    if not 0.5 <= probability(power, "power") <= 0.999:
        raise InputError(f"power is {power}. It must be from 0.5 to 0.999.")
    if sum(given is not None for given in (pilot, sd, sd_difference, win_rate)) != 1:
        raise InputError(
            "Give one of: a pilot (a study or a table), --sd, --sd-difference or --win-rate."
        )
    if correlation is not None and not -1 <= correlation < 1:
        raise InputError(f"correlation is {correlation}. It must be from −1 to below 1.")
    if effect is not None:
        finite(effect, "effect", (0,))
    if reading and (
        pilot is None or isinstance(pilot, Findings) or not is_table(pilot, Path(workspace))
    ):
        flag = "--" + min(reading).replace("_", "-").replace("columns", "…-column")
        raise InputError(f"{flag} is for a pilot in a table, with --control and --treatment.")
    if "references" in reading and bounds is not None:  # They are scaled with the scores.
        reading["bounds"], bounds = bounds, None
    weighed = checked_contrasts(contrast)[0] if contrast is not None else None
    if weighed and (control or treatment):
        raise InputError("Give --contrast, or --control and --treatment, not both.")
    arms: dict[str, Any] = (
        {"contrast": contrast} if weighed else {"control": control, "treatment": treatment}
    )
    findings = (
        None if pilot is None else _load(pilot, arms, Path(workspace), reading | {"better": better})
    )
    chosen = [] if findings is None else _choose(findings, hypothesis, control, treatment, weighed)
    plan = findings.study.resolved if findings and findings.study else {}
    if chosen and chosen[0].id in plan.get("hypotheses", ()):
        planned = plan["analysis"]["alpha"]  # A finding's own is that of its look.
    else:
        planned = chosen[0].alpha if chosen else 0.05
    alpha = probability(planned if alpha is None else alpha, "alpha")
    design = _design(plan, alpha, looks, spending, first_alpha, extend_by)
    if family_size is None:
        family_size = len(chosen) if findings and findings.correction != "none" else 1
    level = alpha / whole(family_size, "family_size")
    result = Power(alpha=alpha, power=power, family_size=family_size)
    if win_rate is not None:
        if abs(probability(win_rate, "win_rate") - probability(baseline, "baseline")) < 1e-4:
            raise InputError("win_rate and baseline must be at least 0.0001 apart.")
        games = games_needed(win_rate, baseline, level, power)
        return replace(result, win_rate=win_rate, baseline=baseline, games_needed=games)

    options: dict[str, Any] = {
        "direction": direction,
        "test": test,
        "smallest_effect": smallest_effect,
        "one_sided": one_sided,
        "better": better,
        "bounds": checked_bounds(bounds),
    }
    changes = {key: value for key, value in options.items() if value is not None}
    goal = Goal(alpha=level, design=design, effect=effect, seeds=seeds, power=power)
    if findings is None:
        sizings = [size_stated(changes, sd, sd_difference, correlation, weighed, goal)]
    else:
        sizings = [size_finding(findings, one, goal, changes, correlation) for one in chosen]
    needs = [sizing.seeds_needed or 0 for sizing in sizings]
    return replace(
        result, hypotheses=tuple(sizings), seeds_needed=max(needs) if all(needs) else None
    )


def _design(
    plan: Mapping[str, Any],
    alpha: float,
    looks: str | Sequence[int] | None,
    spending: Spending,
    first_alpha: float | None,
    extend_by: int,
) -> Design:
    one_of(spending, Spending, "spending")
    share, added = 1.0, whole(extend_by, "extend_by", 0)
    if first_alpha is not None:
        if (share := probability(first_alpha, "first_alpha") / alpha) >= 1:
            raise InputError(f"first_alpha must be below alpha, {alpha:g}.")
    elif looks is None and plan.get("extension"):
        share = plan["extension"]["first_alpha"] / plan["analysis"]["alpha"]
    elif added:
        share = Extension().first_alpha / Analysis().alpha
    elif looks is None and (plan.get("sequential") or {}).get("looks") == "every":
        looks = "every"
    if looks is None or looks == "end":
        return Design(first_share=share, added=added)
    if share < 1:
        raise InputError("A study that can stop early cannot be extended too. Choose one.")
    if looks == "every":
        return Design(looks="every")
    if isinstance(looks, str):
        raise InputError(f'looks is "{looks}". Give "every", "end" or numbers of seeds.')
    return Design(looks=tuple(sorted({whole(n, "A look", 3) for n in looks})), spending=spending)


def is_table(pilot: object, workspace: Path) -> bool:
    """Whether a pilot is results of the user's own, as opposed to the name of a study."""
    if not isinstance(pilot, str | os.PathLike):
        return True
    if os.fspath(pilot).startswith(STUDY):
        return True
    is_study = (workspace / "prereg" / f"{os.fspath(pilot)}.lock.json").is_file()
    return not is_study and (
        Path(pilot).is_dir() or Path(pilot).suffix not in ("", ".toml") or lists_inputs(Path(pilot))
    )


def _load(
    pilot: Source | Findings,
    arms: dict[str, Any],
    workspace: Path,
    reading: dict[str, Any],
) -> Findings:
    if isinstance(pilot, Findings):
        return pilot
    if not is_table(pilot, workspace):
        from evalkit._study.analyze import analyze

        return analyze(str(pilot), workspace=workspace)
    if None in arms.values():
        raise InputError("For a pilot in a table, name its arms with --control and --treatment.")
    found = compare(pilot, **arms, workspace=workspace, **reading)
    if any(arm not in found.arms for finding in found.findings for arm in finding.arms):
        raise InputError("A pilot needs per-seed scores. For a published spread, give --sd alone.")
    return found


def _choose(
    findings: Findings,
    ids: str | Sequence[str],
    control: str | None,
    treatment: str | None,
    contrast: LinearContrast | None,
) -> list[Finding]:
    """The pilot's hypotheses that were asked for; if it has none on the arms, one a metric."""
    known = [finding.id for finding in findings.findings]
    ids = [ids] if isinstance(ids, str) else ids
    if unknown := [id for id in ids if id not in known]:
        valid = choices(unknown[0], known, "hypotheses")
        raise InputError(f'The pilot has no hypothesis "{unknown[0]}". {valid}')
    chosen = [
        finding
        for finding in findings.findings
        if (not ids or finding.id in ids)
        and control in (None, finding.control)
        and treatment in (None, finding.treatment)
        and (
            contrast is None or (finding.contrast and finding.contrast.weights == contrast.weights)
        )
    ]
    if chosen:
        return chosen
    if contrast:
        treatment, control = contrast.names
    if control is None or treatment is None:
        raise InputError(
            "The pilot has no such hypothesis. Give --control and --treatment, or --contrast."
        )
    claim = Claim(direction="different")
    comparisons = [
        Comparison(name, table, treatment, control, None, claim, contrast=contrast)
        for name, table in findings.tables.items()
    ]
    return test_family(comparisons, alpha=0.05, correction="none")
