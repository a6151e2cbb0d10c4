"""Telling passwords and keys from settings, so that nothing published depends on them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

REMOVED = b"REMOVED"
#: A larger file is a dataset, in which a field may well be called "password".
_LARGEST = 16 << 10
_LARGEST_CODE = 8 << 20

_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg")
#: In these files a bare word is a value. In a program it is a variable.
_UNQUOTED = (".yaml", ".yml", ".ini", ".cfg", ".conf", ".sh", ".bash", ".sbatch", ".slurm")
_ENVIRONMENT_FILE = re.compile(r"\.env(rc|[.-].*)?|.+\.env")
_CREDENTIALS_FILE = re.compile(
    r"\.?((client_)?secrets?|credentials|password|netrc|pgpass|(\w+[_-])?api[_-]?keys?|(hf_)?token)"
    r"(\.(json|ya?ml|toml|ini|txt))?|.+\.pem",
    re.IGNORECASE,
)

#: Names that stand for a secret, whatever their value.
_PASSWORD = re.compile(rb"(?i)(?:passw(?:or)?d|passphrase)_?\d*$")
_ISSUED = re.compile(
    rb"(?i)(?:(?:api|access|secret|private|service)[_-]?key|(?:api|access|auth|hf)[_-]?token|"
    rb"client[_-]?secret)_?\d*$"
)
#: Variables that do unless their value is a switch or a small number, as in ``NUM_PASS=2``.
_LIKELY = re.compile(
    rb"(?:(?:^|_)(?:PASS|PW|PIN|AUTH|DSN)|_PWD|SECRET|CREDENTIALS?|WEBHOOK(?:_URL)?)_?\d*$"
)
_ACCOUNT = re.compile(rb"(?:USER|USERNAME|LOGIN|ACCOUNT|WANDB_ENTITY|EMAIL)$")
_SWITCH = re.compile(rb"(?i)true|false|yes|no|on|off|none|null|-?\d{1,3}|-?\d*\.\d+|")
#: Names that do only if their value looks random, since ``REWARD_KEY=dense`` is a setting.
_POSSIBLE = re.compile(
    rb"(?i)^(?!.*(?:seed|rng|cache|public))"
    rb".*(?:secret|credential|webhook|passw|(?:key|token|auth|pass|pwd)_?\d*$)"
)

_VARIABLE = re.compile(rb"^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=([^\r\n]*)", re.MULTILINE)
_ASSIGNMENT = re.compile(
    rb"""(?<![\w-])(?=[\w-]{1,80}+["']?\]?[ \t]*[:=])"""
    rb"([\w-]*?(?i:key|token|secret|credential|webhook|pass|pw|pin|auth|dsn)[\w-]*+)"
    rb"""["']?\]?[ \t]*(?::[ \t]*str[ \t]*=|[:=])[ \t]*"""
    rb"""(?=\\?("[^"\n]{0,4096}"|'[^'\n]{0,4096}'|[^\s,}&]{1,4096}))"""
)
#: Secrets that are known by their form. The marks are those of OpenAI and Anthropic, Hugging Face,
#: GitHub, GitLab, Slack, Google and Amazon.
_FORMS = {
    "a password in an address": re.compile(rb"://([^\s/:@]*:[^\s/]+)@"),
    "a bearer token": re.compile(rb"Bearer ([\w.~+/=-]{16,})"),
    "a key": re.compile(
        rb"\b((?:sk|glpat|xox[abp])-(?=[\w-]{0,40}[A-Za-z0-9]{16})[\w-]{20,}|github_pat_\w{30,}|"
        rb"(?:hf|gh[pousr])_[A-Za-z0-9]{30,}|AIza[\w-]{35}|AKIA[A-Z0-9]{16})"
    ),
    "a webhook": re.compile(rb"(?:://hooks\.[\w.]+/services|/api/webhooks)/([\w/-]{20,})"),
    "a private key": re.compile(rb"PRIVATE KEY-----((?:\s|\\n)+[\w+/=\s\\]{60,})"),
}
_PLACEHOLDER = re.compile(
    rb"(?i)^[$<{%\[(!?*/~]|[$%]\(|\$?\{\w*\}|\$\{|:[$<{%*]|xxxx|\.\.\.|\*\*\*|your|example|dummy|"
    rb"change.?(?:me|this)|placeholder|(?:^|[^a-z])(?:todo|fake|test|here|removed|secret|pass|pwd|"
    rb"(?:my)?passw(?:or)?d)(?:$|[^a-z0-9])"
)


class Settings(NamedTuple):
    """What a file says apart from its secrets, and the names of those."""

    text: bytes
    secrets: list[str]


class _Found(NamedTuple):
    start: int
    end: int
    name: str


def holds_credentials(name: str) -> bool:
    """Whether a file's name says that it is for secrets, as ``.env`` and ``secrets.json`` do."""
    last = name.rpartition("/")[2]
    return bool(_ENVIRONMENT_FILE.fullmatch(last) or _CREDENTIALS_FILE.fullmatch(last))


def without_secrets(path: Path) -> Settings | None:
    """Return the settings in a file that may hold secrets too, or None for any other file."""
    may_hold = holds_credentials(path.name) or path.name.endswith(_SETTINGS)
    if not may_hold or path.stat().st_size > _LARGEST:
        return None
    if _CREDENTIALS_FILE.fullmatch(path.name):
        return Settings(b"", ["everything"])
    text, names = path.read_bytes(), []
    if _ENVIRONMENT_FILE.fullmatch(path.name):
        variables = [(name, _unquoted(value)) for name, value in _VARIABLE.findall(text)]
        if not (variables or path.name.startswith(".")):
            return None  # Such as "maze.env", which is an environment of another kind.
        private = [one for one in variables if _is_private(one[0].upper(), one[1])]
        text = b"\n".join(b"%s=%s" % one for one in variables if one not in private)
        names = [name.decode() for name, _ in private]
    found = _secrets(text, _is_secret)
    return Settings(_cut(text, found), list(dict.fromkeys([*names, *(one.name for one in found)])))


def credentials_in(name: str, content: Path | bytes) -> list[str]:
    """Name the credentials that are written out in a file of code or configuration.

    A placeholder is none, and nor is an expression that fetches one.
    """
    if isinstance(content, Path):
        content = content.read_bytes() if content.stat().st_size <= _LARGEST_CODE else b""

    def is_written_out(key: bytes, written: bytes) -> bool:
        value = _unquoted(written)
        is_literal = value != written or name.endswith(_UNQUOTED)
        is_attribute = not is_literal and b"." in value
        if re.fullmatch(rb"[\w.+/=:-]{16,}[)\]`;]*", value) and not is_attribute:
            is_mixed = is_literal and len(re.findall(rb"[A-Za-z]\d", value)) > 1
            if (_is_random(value) or is_mixed) and _is_secret(key, value):
                return True
        # A password can be any word. The name of a variable, or a prompt, is not one.
        is_word = re.fullmatch(rb"(?![A-Z_]+$)[^\s(]{6,}", value)
        is_password = _PASSWORD.search(key) or re.search(rb"_(?:PASS|PWD?)$", key)
        return bool(is_password and is_literal and is_word)

    found = [] if b"\0" in content[:8_192] else _secrets(content, is_written_out)
    real = (
        one for one in found if not _PLACEHOLDER.search(_unquoted(content[one.start : one.end]))
    )
    return list(dict.fromkeys(one.name for one in real))


def scrubbed(text: bytes, known: Iterable[bytes]) -> bytes:
    """Replace the `known` secrets in a log, and whatever has the name or the form of one."""
    for secret in known:
        text = text.replace(secret, REMOVED)
    found = _secrets(text, lambda name, value: _is_secret(name, value) or _may_be_secret(name))
    return _cut(text, found)


def known_secrets(files: Iterable[Path]) -> set[bytes]:
    """Return what may be secret in this process's environment and in these files."""
    variables = (map(os.fsencode, variable) for variable in os.environ.items())
    values = {value for name, value in variables if _may_be_secret(name.upper())}
    values.update(value for path in files for value in _values(path))
    # A short value, such as "1" or "cuda", is found in all sorts of text.
    return {value for value in values if len(value) >= 8}


def _values(path: Path) -> Iterator[bytes]:
    if without_secrets(path) is None:
        return
    text = path.read_bytes()
    if _ENVIRONMENT_FILE.fullmatch(path.name):
        yield from (_unquoted(line.split(b"=", 1)[-1]) for line in text.splitlines())
    elif _CREDENTIALS_FILE.fullmatch(path.name):  # Every word that is not a key's name.
        yield from re.findall(rb"""[^\s"':=,{}]++(?!["']?\s*[:=])""", text)
    yield from (_unquoted(text[one.start : one.end]) for one in _secrets(text, _is_secret))


def _may_be_secret(variable: bytes) -> bool:
    patterns = (_PASSWORD, _ISSUED, _LIKELY, _POSSIBLE)
    return variable.isupper() and any(pattern.search(variable) for pattern in patterns)


def _is_secret(name: bytes, written: bytes) -> bool:
    value = _unquoted(written)
    if _PASSWORD.search(name) or _ISSUED.search(name):
        return True
    if _LIKELY.search(name):
        return not _SWITCH.fullmatch(value)
    return bool(_POSSIBLE.search(name)) and _is_random(value)


def _is_private(variable: bytes, value: bytes) -> bool:
    is_account = _ACCOUNT.search(variable) and not _SWITCH.fullmatch(value)
    return bool(is_account) or _is_secret(variable, value)


def _is_random(value: bytes) -> bool:
    """Whether a value is long, and has a stretch that is not made of words and numbers."""
    if re.search(rb"(?i)(?=\d*[a-f])[0-9a-f]{20}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}", value):
        return True
    for stretch in re.findall(rb"[A-Za-z0-9]{12,}", value) if len(value) >= 16 else ():
        pieces = re.findall(rb"[A-Z]?[a-z]+|[A-Z]+|\d+", stretch)
        if len(pieces) >= max(len(stretch) / (3 if len(stretch) < 24 else 4), 5):
            return True
    return False


def _secrets(text: bytes, is_secret: Callable[[bytes, bytes], bool]) -> list[_Found]:
    """Find the values that `is_secret` takes for secrets and those with the form of one."""
    found = [
        _Found(*one.span(2), one[1].decode().lstrip("-"))
        for one in _ASSIGNMENT.finditer(text)
        if is_secret(one[1], one[2])
    ]
    found += (_Found(*one.span(1), k) for k, form in _FORMS.items() for one in form.finditer(text))
    apart: list[_Found] = []
    for one in sorted(found, key=lambda one: one.start):
        if apart and one.start < apart[-1].end:
            apart[-1] = apart[-1]._replace(end=max(one.end, apart[-1].end))
        else:
            apart.append(one)
    return apart


def _cut(text: bytes, found: list[_Found]) -> bytes:
    starts, ends = [0, *(one.end for one in found)], [*(one.start for one in found), len(text)]
    return REMOVED.join(text[start:end] for start, end in zip(starts, ends, strict=True))


def _unquoted(value: bytes) -> bytes:
    return value.split(b" #")[0].strip(b" \t\"'")
