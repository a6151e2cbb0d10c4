"""`export`: one archive that verifies elsewhere."""

import tempfile
from pathlib import Path

from evalkit._errors import InputError
from evalkit._guard.archive import Export, write_archive
from evalkit._guard.audit import audit
from evalkit._guard.sealed_code import seal_if_writable
from evalkit._report.write import write_report
from evalkit._study.analyze import findings_for_report
from evalkit._study.related import Related


def export(
    name: str | Path,
    *,
    workspace: str | Path = ".",
    out: str | Path | None = None,
    weights: bool = False,
) -> Export:
    """Write a study as a zip file that verifies elsewhere, and its plan as Markdown beside it.

    The archive is a workspace. It has the plan, the lock, the pinned files as registered, the
    results, and a report that is rendered afresh. It also has the ledgers of the studies before
    this one, which show that its seeds were fresh, and the results of those on the same measure.

    Parameters
    ----------
    name
        The study's name.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    out
        The archive's path. By default ``NAME.zip`` in the workspace.
    weights
        Whether to include the trained policies.

    Returns
    -------
    Export
        The paths of the `archive` and the `preregistration`, and the two numbers to print in a
        paper: the plan's `digest` and the `ledger_head`.

    Examples
    --------
    >>> exported = evalkit.export("example")
    >>> evalkit.verify(exported.archive, expect_digest=exported.ledger_head).ok
    True
    """
    audited = audit(workspace, name)
    study = audited.passed()
    target = Path(out) if out else study.paths.root / f"{study.name}.zip"
    if target.suffix != ".zip":
        raise InputError(f"{target} must end in .zip.")
    seal_if_writable(study.paths.root, study.lock)
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        if study.is_over:
            figures = any(study.paths.report.glob("paper/*/captions.md"))
            write_report(findings_for_report(audited), Path(scratch), figures=figures)
        return write_archive(audited, target, Path(scratch), Related(audited).files(), weights)
