"""Which tasks or items a finding covers, in words."""

from collections.abc import Sequence

from evalkit._analysis.records import Finding
from evalkit._stats.claims import FEWEST_TASKS
from evalkit._stats.range_bound import unseen_share
from evalkit._text import Message, message, numerals
from evalkit._text.phrases import count, sentences


def covered(finding: Finding, what: Message) -> Message:
    """Add "on these 7 tasks", or the wider scope that was tested, to a metric's name."""
    if finding.items:
        words = message("scopes.on_similar_items", metric=what, n=f"{finding.items:,}")
        if finding.clusters in (None, finding.items):
            return words
        return message(
            "report.aside",
            text=words,
            aside=message("scopes.by_cluster", clusters=count(finding.clusters or 0, "cluster")),
        )
    if len(finding.tasks) < 2:
        return what
    scope = finding.over.replace("-", "_")
    return message(f"scopes.on_{scope}", metric=what, n=f"{len(finding.tasks):,}")


def sample_of(items: int, clusters: int) -> Message:
    """``200 items in 20 clusters``."""
    words = count(items, "item")
    if clusters == items:
        return words
    return message("scopes.in_clusters", items=words, clusters=count(clusters, "cluster"))


def covers_others(finding: Finding) -> bool:
    """Whether a finding has enough tasks to say anything of others like them."""
    return len(finding.tasks) >= FEWEST_TASKS


def holds(finding: Finding) -> Message:
    """Say what a claim about similar tasks or items rests on."""
    if not finding.items:
        if finding.unseen_share is None:
            return message("scopes.holds_all_tasks")
        return message("scopes.holds_tasks", share=numerals.percent(finding.unseen_share))
    seeds = [finding.n, *([finding.n_control] if finding.n_control else [])]
    if finding.holds_for == "all-runs" and max(seeds) > 1:
        return sentences(message("scopes.both_sources"), message("stats.holds_all_runs"))
    unbounded = None if finding.bounds else message("scopes.unbounded_items")
    return sentences(about_models(seeds, finding.alpha), unbounded)


def about_models(seeds: Sequence[int], alpha: float) -> Message:
    """Say whether a result is about given models or about their training, from the arms' seeds."""
    if max(seeds) == 1:
        return message("scopes.these_models")
    share = numerals.percent(unseen_share(min(n for n in seeds if n > 1), alpha))
    return sentences(
        message("scopes.both_sources"),
        message("scopes.some_models") if min(seeds) == 1 else None,
        message("scopes.seeds_share", share=share),
    )


def other_scopes(finding: Finding, write: numerals.Format) -> Message | None:
    """Give the intervals of the two scopes that were not tested."""
    if not finding.scopes:
        return None
    if finding.over == "these-tasks" and not covers_others(finding):
        return message("scopes.few_tasks")
    other = "similar-tasks" if finding.over == "these-tasks" else "these-tasks"
    return message(
        f"scopes.also_{other.replace('-', '_')}",
        interval=numerals.span(finding.scopes[other], write),
        new=numerals.span(finding.scopes["new-task"], write),
        chance=numerals.percent(finding.new_task_chance or 0),
    )
