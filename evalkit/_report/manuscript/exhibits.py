"""The tables and figures that span a paper's studies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from evalkit._analysis import wording
from evalkit._analysis.across_studies import Mean, OverPaper, PaperStudy, Pool, PoolRow
from evalkit._analysis.records import Finding
from evalkit._analysis.table import adjusted_p, table_of
from evalkit._report.canvas import Canvas, height
from evalkit._report.charts import parts
from evalkit._report.items import Chart, slug
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.table import Cell, Table

_MARK = 0.2  # inches: the height of a row


def findings_tables(studies: Sequence[PaperStudy]) -> Iterator[tuple[str, Table]]:
    """Yield one table of all the confirmatory findings, and one of the exploratory ones."""
    for status in ("confirmatory", "exploratory"):
        named = [
            (f"{study.name} {finding.id}", study.findings, finding)
            for study in studies
            for finding in study.findings.findings
            if finding.status == status
        ]
        if named:
            # The studies' names take the room of the unadjusted p.
            table = table_of(named)
            kept = [at for at, head in enumerate(table.head) if head != "p"]
            yield f"findings-{status}", table.only(kept)


def _corrected_from(finding: Finding) -> float:
    """Return the p that is corrected: with diverged runs, the largest of the ways to count them."""
    return max(finding.p, finding.uncorrected[0]) if finding.diverged else finding.p


def verdicts_table(corrected: Sequence[OverPaper]) -> Table:
    """Tabulate each confirmatory verdict under its study's correction, and under the paper's."""
    heads = ("study", "id", "alpha", "p", "p_study", "verdict_study", "p_paper", "verdict_paper")
    return Table(
        head=[message(f"paper.head_{name}") for name in heads],
        rows=[
            [
                one.study.name,
                one.finding.id,
                wording.alpha(one.finding),
                numerals.p_value(_corrected_from(one.finding), one.finding.alpha),
                adjusted_p(one.finding),
                wording.scoped_verdict(one.finding),
                numerals.p_value(one.p_adjusted, one.finding.alpha),
                wording.scoped_verdict(one.as_finding()),
            ]
            for one in corrected
        ],
        align="llrrrlrl",
        keys=2,
        caption=phrases.sentences(
            message("paper.table_verdicts"),
            wording.required_level([one.finding for one in corrected]),
            wording.scopes_of([one.finding for one in corrected]),
        ),
    )


def of_pools(pools: Sequence[Pool]) -> Iterator[tuple[str, Table | Chart]]:
    """Yield each pool's table and figure, and a table of tasks if it has several."""
    taken: Counter[str] = Counter()
    for pool in pools:
        taken[metric := slug(pool.rows[0].metric).lower()] += 1
        name = f"pooled-{metric}" + (f"-{taken[metric]}" if taken[metric] > 1 else "")
        yield name, _arms_table(pool)
        caption = _caption(pool, "paper.chart_pool", pool.rows)
        yield (
            name,
            Chart(name=name, place="", caption=caption, draw=partial(_draw, pool), wide=True),
        )
        if len({task for row in pool.rows for task in row.scores}) > 1:
            yield f"{name}-by-task", _tasks_table(pool)


def _marks(row: PoolRow) -> str:
    return ("†" if row.is_later else "") + ("‡" if row.is_exploratory else "")


def _source(row: PoolRow) -> Message:
    """Name a row's study, or those that it pools, with its marks."""
    name = " + ".join(row.pooled) or row.study.name
    return message("report.joined", first=name, rest=_marks(row))


def _length(row: PoolRow) -> Cell:
    n, unit = row.study.lengths[row.arm] or (None, "")
    return message("report.amount", number=f"{n:,}", units=phrases.term("units", unit)) if n else ""


def _lengths_differ(pool: Pool) -> bool:
    return len({str(_length(row)) for row in pool.rows} - {""}) > 1


def _name(pool: Pool, row: PoolRow) -> Message:
    """Name a row's arm, with its length of training if that is not the same for all."""
    name = wording.arm(row.study.findings, row.arm)
    if _lengths_differ(pool) and _length(row):
        return message("paper.with_length", arm=name, length=_length(row))
    return name


def _caption(pool: Pool, code: str, shown: Sequence[PoolRow]) -> Message:
    first, fewest = pool.rows[0], min(len(row.scores) for row in shown)
    diverged = sum(study.findings.diverged for study in {row.study for row in shown})
    return phrases.sentences(
        message(
            code,
            metric=wording.titled(first.study.findings, first.metric),
            level=numerals.level(pool.alpha),
        ),
        wording.scopes(["observed-range"], fewest, pool.alpha),
        message("paper.mark_later") if any(row.is_later for row in shown) else None,
        message("paper.mark_exploratory") if any(row.is_exploratory for row in shown) else None,
        message("paper.about_pooled") if any(row.pooled for row in shown) else None,
        message("stats.diverged_runs", count=diverged) if diverged else None,
    )


def _format(pool: Pool, means: Sequence[Mean]) -> numerals.Format:
    first, values = pool.rows[0], [x for mean in means for x in (mean.estimate, *mean.interval)]
    return wording.score_format(first.study.findings, first.metric, values, extra=0)


def _arms_table(pool: Pool) -> Table:
    rows, means = pool.rows, [pool.mean(row) for row in pool.rows]
    write, has_tasks = _format(pool, means), any(row.scores.shape[1] > 1 for row in rows)
    level = numerals.level(pool.alpha)
    columns: list[tuple[Cell, Sequence[Cell]]] = [
        (message("report.head_arm"), [wording.arm(row.study.findings, row.arm) for row in rows]),
        (message("paper.head_study"), list(map(_source, rows))),
        (message("paper.head_length"), list(map(_length, rows)) if _lengths_differ(pool) else []),
        (message("paper.head_tasks"), [row.scores.shape[1] for row in rows if has_tasks]),
        (message("report.head_seeds"), [mean.n for mean in means]),
        (message("report.head_mean"), [write(mean.estimate) for mean in means]),
        (
            message("report.head_interval", level=level),
            [numerals.span(mean.interval, write) for mean in means],
        ),
    ]
    return Table.of_columns(columns, keys=2, caption=_caption(pool, "paper.table_pool", rows))


def _tasks_table(pool: Pool) -> Table:
    """Tasks × arms. Each cell is from the first study that ran that arm on that task."""
    own = [row for row in pool.rows if not row.pooled]
    names: dict[str, Message] = {}
    cells: dict[tuple[str, str], tuple[PoolRow, Mean]] = {}
    for row in sorted(own, key=lambda row: row.study.record.registered):
        names[arm := str(_name(pool, row))] = _name(pool, row)
        for task in row.scores:
            cells.setdefault((task, arm), (row, Mean.of(row.scores[task], pool.alpha)))
    rows: list[list[Cell]] = []
    for task in dict.fromkeys(task for task, _ in cells):
        found = {arm: cells[task, arm] for arm in names if (task, arm) in cells}
        write = _format(pool, [mean for _, mean in found.values()])
        texts = {
            arm: f"{write(mean.estimate)} [{', '.join(map(write, mean.interval))}]{_marks(row)}"
            for arm, (row, mean) in found.items()
        }
        rows.append([task or "–", *(texts.get(arm, "–") for arm in names)])
    return Table(
        head=[message("benchmark.head_task"), *names.values()],
        rows=rows,
        align="l" + "r" * len(names),
        keys=1,
        caption=_caption(pool, "paper.table_pool_tasks", [row for row, _ in cells.values()]),
    )


def _draw(pool: Pool, canvas: Canvas) -> None:
    findings, metric = pool.rows[0].study.findings, pool.rows[0].metric
    labels = [message("paper.row_label", arm=_name(pool, r), study=_source(r)) for r in pool.rows]
    rows = parts.Rows.of(canvas, labels, _MARK, share=0.62)
    title = canvas.say(wording.titled(findings, metric), 0.45)
    canvas.set_figheight(rows.height + height(title) + 0.32)
    means = [pool.mean(row) for row in pool.rows]
    ends = parts.limits([x for mean in means for x in (mean.estimate, *mean.interval)])
    ax = canvas.add_subplot(xlim=ends, xlabel=title)
    ax.grid(axis="x")
    parts.ticks(ax.xaxis, 5, canvas.language, parts.percent(findings, metric))
    rows.label(ax, _MARK)
    for row, mean, y in zip(pool.rows, means, rows.middles, strict=True):
        parts.interval_mark(ax, y, mean.estimate, mean.interval, filled=not row.is_exploratory)
