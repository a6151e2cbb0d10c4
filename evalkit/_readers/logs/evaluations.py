"""The logs of Inspect and of lm-evaluation-harness, which have a score for each item.

An item is known by its content. Its number is only its place, which differs between two logs that
shuffled or filtered a data set differently.
"""

import hashlib
import json
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._errors import InputError
from evalkit._readers.delimited import first_bytes, read_text
from evalkit._readers.formats import Log, LogFormat
from evalkit._readers.records import json_records, read_object

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

#: Inspect's grades, with the values that its own accuracy gives them.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MOST_SAMPLE_BYTES = 1 << 29
#: How many bytes of a file are searched for the keys that mark a format.
_START = 1 << 20
_SAMPLES_NAME = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(\.gz)?")


def _inspect(files: Sequence[Path], asked: Sequence[str]) -> Iterator[Log]:
    file = files[0]
    try:
        header, samples = _archive(file) if file.suffix.lower() == ".eval" else _document(file)
        run, rows = header["eval"], [_inspect_row(sample, asked) for sample in samples]
        epochs = range(1, (run.get("config", {}).get("epochs") or 1) + 1)
        planned = {
            (str(id), epoch) for id in run["dataset"].get("sample_ids") or () for epoch in epochs
        }
        settings = {key: run.get(key) for key in ("model", "task", "task_args", "model_args")}
        settings |= {"solver": run.get("solver"), "generate": run.get("model_generate_config")}
    except (KeyError, TypeError, AttributeError, ValueError, zipfile.BadZipFile) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{file}: this is not a whole log of Inspect ({error}). Copy it again, or rerun it."
        ) from None
    if not rows:
        raise InputError(f"{file}: this log has no samples. Run Inspect without --no-log-samples.")
    names = _distinct(dict(sorted({row["id"]: row["item"] for row in rows}.items())))
    # An evaluation that was cut short has no record of the rest, which count as having no score.
    lacking = sorted(planned - {(row["id"], row["repeat"]) for row in rows})
    rows += [{"id": id, "repeat": epoch, "scores": {}} for id, epoch in lacking]
    for row in rows:
        row["item"] = names.get(row["id"], f"id {row['id']}")
    yield _log(rows, settings)


def _archive(file: Path) -> tuple[Any, Iterable[Any]]:
    def members(wanted: str) -> Iterator[Any]:
        with zipfile.ZipFile(file) as archive:
            # A sample that was retried is written again under its name, and the last one counts.
            for info in {one.filename: one for one in archive.infolist()}.values():
                if re.fullmatch(wanted, info.filename):
                    if info.file_size > _MOST_SAMPLE_BYTES:
                        raise InputError(f"{file}: {info.filename} is over the limit of 512 MiB.")
                    yield json.loads(archive.read(info))

    *_, header = members(r"_journal/start\.json|header\.json")
    return header, members(r"samples/.*\.json")


def _document(file: Path) -> tuple[Any, Iterable[Any]]:
    log = read_object(file)
    return log, log.get("samples") or ()


def _inspect_row(sample: Mapping[str, Any], asked: Sequence[str]) -> dict[str, Any]:
    prompt = sample["input"]
    if not isinstance(prompt, str):  # Messages have random ids.
        prompt = [(turn["role"], turn["content"]) for turn in prompt]
    # Shuffling the choices changes the target's letter, and not the item.
    content = json.dumps([prompt, sorted(sample.get("choices") or ()) or sample.get("target")])
    scores: dict[str, float] = {}
    for scorer, score in (sample.get("scores") or {}).items():
        value = score["value"]
        parts = {f"{scorer}/{k}": v for k, v in value.items()} if isinstance(value, dict) else None
        scores |= {name: _grade(own) for name, own in (parts or {scorer: value}).items()}
    return _fields(sample.get("metadata"), asked) | {
        "item": hashlib.sha256(content.encode()).hexdigest()[:16],
        "id": str(sample["id"]),
        "repeat": sample["epoch"],
        "scores": {} if sample.get("error") else scores,
    }


def _grade(value: Any) -> float:
    try:
        return _GRADES[value] if value in _GRADES else float(_WORDS.get(str(value).lower(), value))
    except (TypeError, ValueError):
        return math.nan


def _lm_eval(files: Sequence[Path], asked: Sequence[str]) -> Iterator[Log]:
    file = files[0]
    if not (name := _SAMPLES_NAME.fullmatch(file.name)):
        raise InputError(f"{file}: its name has the task. Restore it: samples_TASK_TIME.jsonl.")
    documents: dict[int, dict[str, Any]] = {}
    for line, sample in json_records(read_text(file), file):
        try:
            row = documents.setdefault(sample["doc_id"], _fields(sample["doc"], asked))
            keys = {"item": sample["doc_hash"][:16], "id": str(sample["doc_id"])}
            suffix = "" if sample["filter"] == "none" else f",{sample['filter']}"
            # A corpus's perplexity or BLEU has no score for one item, and is logged as a list.
            numbers = [key for key in sample["metrics"] if not isinstance(sample[key], list)]
            scores = {k + suffix: _grade(sample[k]) for k in numbers}
        except (KeyError, TypeError) as error:
            raise InputError(
                f"{file}:{line}: this sample lacks {error}. Write the log with --log_samples, in "
                "lm-evaluation-harness 0.4.6 or later."
            ) from None
        earlier = row.setdefault("scores", {})
        if any(repr(earlier[key]) != repr(scores[key]) for key in earlier.keys() & scores):
            raise InputError(
                f"{file}:{line}: document {keys['id']} comes again with another score, as when two "
                "evaluations are joined. Keep each in a file of its own."
            )
        row |= keys | {"scores": earlier | scores}
    names = _distinct({id: documents[id]["item"] for id in sorted(documents)})
    settings: dict[str, Any] = {"task": name["task"], "model": file.absolute().parent.name}
    if (summary := file.with_name(f"results_{name['time']}.json")).is_file():
        results = read_object(summary)
        settings["model"] = results.get("model_name") or settings["model"]
        settings["shots"] = (results.get("n-shot") or {}).get(name["task"])
    yield _log([row | {"item": names[id]} for id, row in documents.items()], settings)


def _fields(record: Any, asked: Sequence[str]) -> dict[str, Any]:
    """Return the fields of an item that an option names, such as the source to cluster by."""
    return {key: str(record[key]) for key in asked if isinstance(record, dict) and key in record}


def _distinct(items: Mapping[Any, str]) -> dict[Any, str]:
    """Number the later copies of an item that a data set holds more than once."""
    seen, names = Counter[str](), {}
    for id, item in items.items():
        seen[item] += 1
        names[id] = item if seen[item] == 1 else f"{item} ({seen[item]})"
    return names


def _log(rows: list[dict[str, Any]], settings: Mapping[str, Any]) -> Log:
    """Return a row for each item and measure, with NaN where the item has no score."""
    scores = pd.DataFrame([row.pop("scores") for row in rows], dtype=float)
    keys = pd.DataFrame(rows).fillna("")
    measures = scores.dropna(axis=1, how="all")
    parts = [keys.assign(step=0, measure=name, value=own) for name, own in measures.items()]
    empty = keys.assign(step=0, measure="", value=math.nan).iloc[:0]
    return Log(pd.concat(parts or [empty]), settings={k: v for k, v in settings.items() if v})


def _is_inspect(file: Path) -> bool:
    """A log may have been saved again, with its keys sorted."""
    if file.suffix.lower() == ".eval":
        return True
    start = first_bytes(file, _START)
    return b'"task_version"' in start and bool(re.search(rb'"eval"\s*:\s*\{', start))


def _is_lm_eval(file: Path) -> bool:
    start = first_bytes(file, _START)
    is_named = _SAMPLES_NAME.fullmatch(file.name) and b'"doc_id"' in start
    return bool(is_named) or start.startswith(b'{"doc_id":')


INSPECT = LogFormat(
    patterns=("*.eval", "*.json"),
    recognises=_is_inspect,
    read=_inspect,
    one_run=False,
    grid="exact",
    items=True,
)
LM_EVAL = LogFormat(
    patterns=("samples_*.jsonl",),
    recognises=_is_lm_eval,
    read=_lm_eval,
    one_run=False,
    grid="exact",
    items=True,
)
