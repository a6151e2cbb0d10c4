"""`acknowledge`: record in the ledger that something is lost, so that work can go on."""

from dataclasses import dataclass
from pathlib import Path

from evalkit._errors import GuardError, InputError, choices
from evalkit._guard.audit import audit_in
from evalkit._guard.events import Acknowledged, Loss
from evalkit._guard.problems import Problem
from evalkit._guard.register import require_reason
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._guard.traces import deleted_studies
from evalkit._store.workspace import running, writing
from evalkit._text.printing import Printed


@dataclass(frozen=True)
class Acknowledgement:
    study: str
    #: What is lost.
    losses: tuple[str, ...]
    #: Whether outcomes could have been hidden, which makes the study's findings exploratory.
    costs_standing: bool
    #: Whether the study verifies now.
    verifies: bool


@dataclass(frozen=True, repr=False)
class Acknowledgements(Printed):
    name: str
    studies: tuple[Acknowledgement, ...]

    def _text(self) -> str:
        lines = []
        for one in self.studies:
            cost = (
                "Outcomes could have been hidden, so its findings are exploratory."
                if one.costs_standing
                else "It keeps its status."
            )
            lines.append(f"Recorded in {one.study}, whose report will say so. {cost}")
            lines += (f"  {loss}" for loss in one.losses)
            if not one.verifies:
                lines.append(f"  It has other problems too: evalkit verify {one.study}")
        return "\n".join(lines)


def acknowledge(name: str | Path, *, reason: str, workspace: str | Path = ".") -> Acknowledgements:
    """Record that something which a study relies on is lost, so that work can go on.

    Reports disclose the loss. It makes findings exploratory only if outcomes could have been
    hidden. If what was lost can be restored, from git or a backup, do that instead.

    Parameters
    ----------
    name
        A study that does not verify, or the study that was deleted. Every study that lacks
        something of `name`'s is mended too.
    reason
        What happened. The report shows it.
    workspace
        The folder that holds ``prereg/`` and ``results/``.

    Returns
    -------
    Acknowledgements
        For each of its `studies`, the `losses` that were recorded and whether that
        `costs_standing`.

    Raises
    ------
    InputError
        If nothing is lost.

    Examples
    --------
    >>> from pathlib import Path
    >>> ledger = Path("prereg/example.ledger.jsonl")
    >>> committed = ledger.read_bytes()
    >>> _ = evalkit.explore("example", checkpoint=10)
    >>> _ = ledger.write_bytes(committed)  # as `git checkout prereg` would
    >>> (study,) = evalkit.acknowledge("example", reason="a careless checkout").studies
    >>> study.verifies, study.costs_standing
    (True, False)
    """
    require_reason(reason)
    root, name = Path(workspace), Path(name).name.removesuffix(".toml")
    studies = Studies(root)
    known = {*studies.whole, *studies.damaged, *studies.references}
    if name not in known:
        raise InputError(f'There is no study "{name}". {choices(name, sorted(known), "studies")}')
    done = []
    for study in studies.whole.values():
        if _losses(studies, study, name):
            with running(study.paths), writing(root):
                done.append(_record(studies, study, _losses(studies, study, name), reason))
    if not done and name not in studies.whole:
        raise InputError(f'No study here is held up by "{name}", so there is nothing to record.')
    if not done:
        verification = audit_in(studies, name).verification
        if not verification.ok:
            raise GuardError(f"No lost record is in the way. {verification.describe_problems()}")
        raise InputError(f"{name} verifies, so there is nothing to acknowledge.")
    return Acknowledgements(name, tuple(done))


def _losses(studies: Studies, study: Study, name: str) -> dict[Loss, Problem]:
    """Return the losses in `study`'s audit that concern the study `name`, each with its problem."""
    audited = audit_in(studies, study.name, results=study.name == name)
    # A study may have run after the last lock that recorded it, which only local traces show.
    ran = {absent.study for absent, _ in deleted_studies(studies)}
    return {
        loss.model_copy(update={"hides": True}) if loss.related and loss.key in ran else loss: one
        for one in audited.verification.problems
        if (loss := one.loss) and name in (study.name, loss.subject)
    }


def _record(
    studies: Studies, study: Study, losses: dict[Loss, Problem], reason: str
) -> Acknowledgement:
    if any(loss.kind == "entries" and loss.subject == study.name for loss in losses):
        # The results that the lost entries recorded are kept, but apart from those that count.
        for path in audit_in(studies, study.name).unlisted:
            target = study.paths.results / "lost" / str(len(study.history))
            target /= path.relative_to(study.paths.results)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
    study.append(Acknowledged(reason=reason, losses=list(losses)))
    return Acknowledgement(
        study=study.name,
        losses=tuple(problem.message for problem in losses.values()),
        costs_standing=any(loss.hides for loss in losses),
        verifies=audit_in(studies, study.name).verification.ok,
    )
