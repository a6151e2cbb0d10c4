"""The events that a ledger can record."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    TypeAdapter,
    model_validator,
)

from evalkit._guard.lock import Lock
from evalkit._plan.hypotheses import Analysis, Hypothesis, MetricSpec
from evalkit._store.receipts import Outcome
from evalkit._store.sealed import Record, Stored, Time
from evalkit._store.upgrade import upgrade_event

_LINK = {"format", "index", "time", "previous", "hash"}


class Event(Stored):
    event: str
    #: The event's place in the chain, which the ledger fills in.
    format: int = 0
    index: int = -1
    time: Time = ""
    previous: str | None = None
    hash: str = ""
    aside: bool = False

    def content(self) -> Record:
        """Return the JSON to store, without the position in the chain or fields that were never
        set.
        """
        fields = {"event", *self.model_fields_set} - _LINK - {"aside"}
        content = self.model_dump(mode="json", include=fields, by_alias=True)
        return content | ({"lock": lock.record()} if (lock := vars(self).get("lock")) else {})


class Registered(Event):
    event: Literal["registered"] = "registered"
    lock: Lock


class ReplaySummary(Stored):
    """How many of a study's finished `runs` were trained again, and gave the same numbers."""

    replayed: int
    runs: int


class Amended(Event):
    event: Literal["amended"] = "amended"
    reason: str
    changes: list[str]
    lock: Lock
    #: The seed of each output that was found at the time, and that the ledger did not know.
    unrecorded: list[int] = Field(default_factory=list)
    replay: ReplaySummary | None = None
    #: Whether every run so far was discarded, and the study began again on fresh seeds.
    restart: bool = False
    #: If it only changed how output is read, the number of runs whose output was kept for that.
    rereads: int = 0


class Extended(Event):
    """Fresh seeds for a finished study, under its plan's ``[extension]``."""

    event: Literal["extended"] = "extended"
    reason: str
    seeds: Annotated[list[int], Field(min_length=1)]


class Choice(Stored):
    """The trial that won for one arm on one task."""

    arm: str
    task: str
    #: The `run_id` of the arm and task, which covers the whole search.
    search: str
    trial: Annotated[int, Field(ge=0)]
    settings: Record


class Chosen(Event):
    """The end of the tuning. No run of the confirmation can begin before it."""

    event: Literal["chosen"] = "chosen"
    amendments: Annotated[int, Field(ge=0)]
    choices: Annotated[list[Choice], Field(min_length=1)]
    #: The runs on the confirmation's seeds that had left outputs, and that the ledger did not know.
    unrecorded: list[str] = Field(default_factory=list)


class Started(Event):
    """An attempt at a run began. `time` is when the ledger learnt of it."""

    event: Literal["started"] = "started"
    run: str
    arm: str
    seed: int
    task: str
    attempt: int
    #: How many amendments the plan had when the attempt began.
    amendments: int
    #: The id of the attempt's receipt.
    id: str
    started: Time
    resumed_from: int
    #: Whether it was made apart from `run`, on a cluster, and brought in by `ingest`.
    ingested: bool = False


class Ended(Event):
    event: Literal["ended"] = "ended"
    run: str
    attempt: int
    #: "deleted": its receipt is gone. "withheld": it finished first, with other numbers than the
    #: attempt that counts, and its files are gone.
    outcome: Outcome | Literal["deleted", "withheld"]
    reason: str
    #: Empty if the receipt was lost.
    ended: Time = ""
    seconds: float = 0.0
    #: The digest of the run's numbers, if it finished or diverged.
    values: str = ""
    #: The digests of its stored files, if this is the attempt that counts.
    rows: str = ""
    receipt: str = ""
    #: As in the receipt.
    missing: list[str] = Field(default_factory=list)
    changed_data: list[str] = Field(default_factory=list)
    unread: str = ""
    log_end: int | None = None
    #: Whether the attempt failed in a process that other seeds shared, so any may be the cause.
    shared: bool = False


class InterimAnalysis(Event):
    """An interim analysis, of which only the decision is kept."""

    event: Literal["interim"] = "interim"
    digest: str
    seeds: int
    stop: bool


class Played(Event):
    """A registered round robin was played on one seed."""

    event: Literal["played"] = "played"
    seed: int
    file: str
    rows: str
    changed_data: list[str] = Field(default_factory=list)


class Exploration(Stored):
    """The full specification of an analysis other than the registered one."""

    hypotheses: dict[str, Hypothesis]
    metrics: dict[str, MetricSpec]
    rules: Analysis
    seeds: list[int]
    #: The version of each statistical method that it used, as far as that was recorded.
    versions: dict[str, int]

    @model_validator(mode="after")
    def _has_its_metrics(self) -> Self:
        if any(h.metric not in self.metrics for h in self.hypotheses.values()):
            raise ValueError("a hypothesis has no metric")
        return self


class Explored(Event):
    event: Literal["look"] = "look"
    reason: str
    flags: list[str]
    amendments: int
    exploration: Exploration = Field(alias="look")


class Stamped(Event):
    """An RFC 3161 reply, in base64, for the hash of the entry before."""

    event: Literal["stamped"] = "stamped"
    reply: str


class Abandoned(Event):
    event: Literal["abandoned"] = "abandoned"
    reason: str


class Replayed(Event):
    """What ``verify --replay --record`` found for each run."""

    event: Literal["replayed"] = "replayed"
    runs: dict[str, Literal["identical", "different", "not comparable"]]


class Loss(Stored):
    """A record that the audit expected to find, and that is missing."""

    kind: Literal["study", "entries", "aside", "declaration", "receipt", "code"]
    #: A hash that identifies what was lost.
    key: str
    #: The name of the study, file, run or command that was lost.
    subject: str
    #: Whether outcomes relevant to this study could have been lost with it.
    hides: bool
    #: For a lost study, whether it may have shared a measure with this one.
    related: bool = False


class Acknowledged(Event):
    event: Literal["acknowledged"] = "acknowledged"
    reason: str
    losses: list[Loss]


class UnrecordedStudy(Stored):
    """Another study that had results in this workspace, as on a git branch that was left."""

    name: str
    study: str
    kind: str
    measures: list[str]
    #: As `Lock.questions` gives them. None if they are unknown.
    questions: list[str] | None
    #: When its last run ended.
    ended: Time


class Disclosed(Event):
    """What the workspace's local traces showed, so that a clone or an archive shows it too."""

    event: Literal["disclosed"] = "disclosed"
    studies: list[UnrecordedStudy]
    #: This study's finished runs that none of its locks has, as after a rollback.
    runs: list[str]


#: These events do not change a study's state, so the ledger stores them as asides.
ASIDES = (Explored, Replayed, Disclosed)

_Any = (
    Replayed
    | Disclosed
    | Acknowledged
    | Registered
    | Amended
    | Extended
    | Chosen
    | Started
    | Ended
    | InterimAnalysis
    | Played
    | Explored
    | Stamped
    | Abandoned
)
_READER: TypeAdapter[Any] = TypeAdapter(Annotated[_Any, Field(discriminator="event")])


def read_event(entry: Record) -> Event:
    """Parse a ledger entry. Raise `ValueError` for an unknown event, or a missing or mistyped
    field.
    """
    try:
        upgraded = upgrade_event(entry)
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("not an event") from error
    event = _READER.validate_python(upgraded)
    if not event.model_fields_set >= _LINK:
        raise ValueError("the entry has no time")
    return event
