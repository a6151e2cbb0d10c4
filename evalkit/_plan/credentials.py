"""Telling passwords and keys from settings, so that nothing published depends on them."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

REMOVED = b"REMOVED"
#: A larger file is a dataset, in which a field may well be called "password".
_LARGEST = 16 << 10

_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg")
_ENVIRONMENT_FILE = re.compile(r"\.env(rc|[.-].*)?|.+\.env")
_CREDENTIALS_FILE = re.compile(
    r"\.?((client_)?secrets?|credentials|password|netrc|pgpass|(\w+[_-])?api[_-]?keys?|(hf_)?token)"
    r"(\.(json|ya?ml|toml|ini|txt))?|.+\.pem",
    re.IGNORECASE,
)
#: The end of a name that stands for a secret in any file, and a variable's name that does.
_SECRET_KEY = (
    rb"(?i:passw(?:or)?d|passphrase|(?:api|access|secret|private)[_-]?key|"
    rb"(?:api|access|auth|hf)[_-]?token|client[_-]?secret)"
)
_SECRET_VARIABLE = re.compile(
    rb"SECRET|CREDENTIAL|WEBHOOK|_PWD$|(?:^|_)(?:KEY|TOKEN|PASS|PW|PIN|AUTH|DSN)_?\d*$|"
    + _SECRET_KEY,
    re.IGNORECASE,
)
_ACCOUNT_VARIABLE = re.compile(rb"(?:USER|USERNAME|LOGIN|ACCOUNT|ENTITY|EMAIL)$", re.IGNORECASE)
_VARIABLE = re.compile(rb"^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=([^\r\n]*)", re.MULTILINE)
_ASSIGNED_SECRET = re.compile(
    rb"((?:" + _SECRET_KEY + rb"""|_KEY|_TOKEN|_SECRET)["']?[ \t]*[:=][ \t]*)"""
    rb"""(?:"[^"\n]*"|'[^'\n]*'|[^\s,}&]+)"""
)
_SIGN_IN = re.compile(rb"(?<=://)[^\s/:@]*:[^\s/]+(?=@)|(?<=Bearer )[\w.~+/=-]{16,}")
#: Keys whose issuers mark them: OpenAI's and Anthropic's, Hugging Face's, GitHub's and Amazon's.
_MARKED_KEY = re.compile(rb"\b(?:sk-[\w-]{20,}|(?:hf|gh[pousr])_[A-Za-z0-9]{30,}|AKIA[A-Z0-9]{16})")


def holds_credentials(name: str) -> bool:
    """Whether a file's name says that it is for secrets, as ``.env`` and ``secrets.json`` do."""
    last = name.rpartition("/")[2]
    return bool(_ENVIRONMENT_FILE.fullmatch(last) or _CREDENTIALS_FILE.fullmatch(last))


def without_secrets(path: Path) -> bytes | None:
    """Return the settings in a file that may hold secrets too, or None for any other file."""
    may_hold = holds_credentials(path.name) or path.name.endswith(_SETTINGS)
    if not may_hold or path.stat().st_size > _LARGEST:
        return None
    if _CREDENTIALS_FILE.fullmatch(path.name):
        return b""
    if not _ENVIRONMENT_FILE.fullmatch(path.name):
        return scrubbed(path.read_bytes())
    variables = _VARIABLE.findall(path.read_bytes())
    if not (variables or path.name.startswith(".")):
        return None  # Such as "maze.env", which is an environment of another kind.
    settings = (
        b"%s=%s" % (name, _unquoted(value))
        for name, value in variables
        if not (_SECRET_VARIABLE.search(name) or _ACCOUNT_VARIABLE.search(name))
    )
    return scrubbed(b"\n".join(settings))


def scrubbed(text: bytes, known: Iterable[bytes] = ()) -> bytes:
    """Replace the `known` secrets, and whatever has the name or the form of one."""
    for secret in known:
        text = text.replace(secret, REMOVED)
    text = _ASSIGNED_SECRET.sub(rb"\1" + REMOVED, text)
    return _MARKED_KEY.sub(REMOVED, _SIGN_IN.sub(REMOVED, text))


def known_secrets(files: Iterable[Path]) -> list[bytes]:
    """Return the secrets of this process's environment and of these files, longest first."""
    variables = (map(os.fsencode, variable) for variable in os.environ.items())
    values = {value for name, value in variables if _SECRET_VARIABLE.search(name)}
    values.update(value for path in files for value in _values(path))
    # A short value, such as "1" or "cuda", is found in all sorts of text.
    return sorted((value for value in values if len(value) >= 8), key=len, reverse=True)


def _values(path: Path) -> Iterator[bytes]:
    if without_secrets(path) is None:
        return
    text = path.read_bytes()
    if _ENVIRONMENT_FILE.fullmatch(path.name):
        yield from (_unquoted(line.split(b"=", 1)[-1]) for line in text.splitlines())
    elif _CREDENTIALS_FILE.fullmatch(path.name):  # Every word that is not a key's name.
        yield from re.findall(rb"""[^\s"':=,{}]++(?!["']?\s*[:=])""", text)
    else:
        yield from (_unquoted(one[0][len(one[1]) :]) for one in _ASSIGNED_SECRET.finditer(text))


def _unquoted(value: bytes) -> bytes:
    return value.split(b" #")[0].strip(b" \"'")
