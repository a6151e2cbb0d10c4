"""Descriptive statistics of a factorial study: the mean at each level, and an ANOVA table."""

import itertools
import math
from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
import pandas as pd

from evalkit._analysis.contrasts import LinearContrast
from evalkit._stats.one_arm import mean_interval

#: The largest design matrix that is fitted, in entries.
_MOST_ENTRIES = 4_000_000
#: Interactions of more factors than this join the residual.
_HIGHEST_ORDER = 3
_MOST_EFFECTS = 8


def level_means(
    values: pd.DataFrame, arms_by_level: Mapping[str, Sequence[str]], alpha: float
) -> pd.DataFrame:
    """Return each level's mean with its interval over seeds, from scores as seeds × arms."""
    means = pd.DataFrame(
        {level: values[arms].mean(axis=1) for level, arms in arms_by_level.items()}
    )
    ends = mean_interval(means.to_numpy(np.float64), alpha)
    return pd.DataFrame(ends.T, means.columns, ["mean", "low", "high"])


def simple_effects(
    means: Mapping[str, float], cells: Mapping[str, Mapping[str, str]], interaction: LinearContrast
) -> tuple[str, dict[tuple[tuple[str, str], ...], float]]:
    """Return the interaction's factor with fewest levels, and its effect at the others' levels.

    An effect is the mean at that factor's last level minus that at its first. There are none if
    they would be too many for a sentence.
    """
    levels = interaction.levels
    changed = min(interaction.effect, key=lambda name: len(levels[name]))
    others = [name for name in interaction.effect if name != changed]
    places = list(itertools.product(*([(name, at) for at in levels[name]] for name in others)))
    taken = {
        arm: cell
        for arm, cell in cells.items()
        if arm in means and all(cell[name] in levels[name] for name in levels)
    }

    def mean(place: tuple[tuple[str, str], ...], level: str) -> float:
        wanted = {*place, (changed, level)}
        return fmean(means[arm] for arm, cell in taken.items() if wanted <= set(cell.items()))

    if len(places) > _MOST_EFFECTS or len(taken) < math.prod(map(len, levels.values())):
        return changed, {}
    first, *_, last = levels[changed]
    return changed, {place: mean(place, last) - mean(place, first) for place in places}


def anova(values: pd.DataFrame, cells: Mapping[str, Mapping[str, str]]) -> pd.DataFrame | None:
    """Return the analysis of variance of complete seeds × arms, with the seed as a block.

    `cells` gives each arm's level of each factor. The rows are the factors and their interactions,
    then the block and the residual. None if the design is too large to
    fit, or the scores leave no residual variance.
    """
    seeds, arms = values.shape
    if seeds * arms * (seeds + arms) > _MOST_ENTRIES:
        return None
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    levels = pd.DataFrame([cells[arm] for arm in values.columns] * seeds)
    # A formula is evaluated as code, so it names columns of ours and never the user's factors.
    names = {f"f{at}": name for at, name in enumerate(levels) if levels[name].nunique() > 1}
    data = pd.DataFrame({key: levels[name] for key, name in names.items()})
    data["seed"] = np.repeat([f"s{at}" for at in range(seeds)], arms)
    data["score"] = values.to_numpy().ravel()
    orders = range(1, _HIGHEST_ORDER + 1)
    terms = [keys for order in orders for keys in itertools.combinations(names, order)]
    rows = [":".join(keys) for keys in terms]
    fit = ols(f"score ~ seed + {' + '.join(rows)}", data).fit()
    if fit.ssr <= 1e-20 * fit.uncentered_tss:
        return None
    table = anova_lm(fit).loc[[*rows, "seed", "Residual"]]
    table = table.set_axis(["df", "sum_of_squares", "mean_square", "F", "p"], axis=1)
    sources = [" × ".join(names[key] for key in keys) for keys in terms]
    table.insert(0, "source", [*sources, "seed", "residual"])
    return table.astype({"df": int}).reset_index(drop=True)
