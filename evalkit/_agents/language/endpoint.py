"""An OpenAI-compatible chat endpoint, with time-outs, retries and a cache of replies.

The key is read from the environment and goes into one header. Settings hold only the variable's
name, because they are copied into locks and logs.
"""

import http.client
import json
import os
import re
import time
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field

from evalkit._display.escaping import one_line
from evalkit._errors import EvalkitError, InputError
from evalkit._settings import Settings
from evalkit._store.files import digest, write_json

_CACHE_FORMAT = 1
_LARGEST_REPLY = 1 << 20
# Seconds between tries. The pause doubles each time, unless the server names a longer one.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0
_PASSING = {408, 409, 429, 500, 502, 503, 504}


class EndpointSettings(Settings):
    model_config = ConfigDict(hide_input_in_errors=True)

    #: Up to, and usually ending in, ``/v1``. It must be given.
    url: str = ""
    #: As the server calls it. It must be given.
    model: str = ""
    #: The name of the environment variable that holds the key, if the server wants one.
    key_variable: str = ""
    #: Seconds for one try.
    timeout: float = Field(default=60.0, gt=0, le=86_400)
    retries: int = Field(default=2, ge=0, le=20)
    #: A folder in which replies are kept.
    cache: str = ""

    def objection(self) -> str | None:
        """What is wrong, without repeating a value: it could be a secret in the wrong place."""
        if not self.url or not self.model:
            return 'it needs the settings url, like "http://HOST:PORT/v1", and model'
        if re.search(r"[@?#]", self.url):
            return (
                "its url may not hold a user, a password or a query, which would be logged. Put "
                "the key in an environment variable, and give that variable's name as key_variable"
            )
        if not _is_address(self.url):
            return 'its url must be like "http://HOST:PORT/v1"'
        if not re.fullmatch(r"([A-Z_][A-Z0-9_]*)?", self.key_variable):
            return (
                "key_variable must be the name of an environment variable, in capitals, and never "
                "the key itself"
            )
        return None


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_whole and _is_plain(url)


def _is_plain(text: str) -> bool:
    return re.fullmatch(r"[!-~]+", text) is not None


class Endpoint:
    def __init__(self, settings: EndpointSettings) -> None:
        self._settings = settings
        self._url = settings.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._headers = {"Content-Type": "application/json", "User-Agent": "evalkit"}
        self._key = ""
        if name := settings.key_variable:
            self._key = os.environ.get(name, "").strip()
            if not _is_plain(self._key):
                raise InputError(
                    f"The environment variable {name} must hold the key for {settings.url}, on "
                    "one line and without spaces. Set it wherever the games are played."
                )
            self._headers["Authorization"] = f"Bearer {self._key}"
        # Without urllib's usual handlers no redirect is followed, so the key goes to one host.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())
        if urlsplit(self._url).hostname not in ("localhost", "127.0.0.1", "::1"):
            self._opener.add_handler(urllib.request.ProxyHandler())

    def chat(self, messages: list[dict[str, str]], **options: Any) -> str:
        """The model's reply. TimeoutError if it is too slow, EvalkitError if it is not served."""
        request = {"model": self._settings.model, "messages": messages, **options}
        if not self._settings.cache:
            return self._reply(request)
        file = Path(self._settings.cache).expanduser() / f"{digest([self._url, request])}.json"
        if (reply := _kept(file)) is None:
            reply = self._reply(request)
            if not (self._key and self._key in reply):
                try:
                    write_json(file, {"format": _CACHE_FORMAT, "request": request, "reply": reply})
                except OSError as error:
                    # Any other exception would be charged to the model as a crash.
                    raise InputError(
                        f"Cannot keep replies in {file.parent}: {error.strerror}. Name another "
                        "folder as the cache."
                    ) from None
        return reply

    def _reply(self, request: dict[str, Any]) -> str:
        pause = 0.0
        for attempt in range(self._settings.retries + 1):
            time.sleep(min(pause, _LONGEST_PAUSE))
            pause = _FIRST_PAUSE * 2**attempt
            try:
                status, wait, body = self._post(json.dumps(request).encode())
            except TimeoutError:
                trouble = None
            except (OSError, http.client.HTTPException) as error:
                trouble = f"cannot be reached ({self._quote(str(getattr(error, 'reason', error)))})"
            else:
                if status == 200:
                    return self._content(body)
                trouble, pause = self._refusal(status, body), max(pause, wait)
                if status not in _PASSING:
                    break
        if trouble is None:
            raise TimeoutError
        raise self._failure(trouble)

    def _post(self, data: bytes) -> tuple[int, float, bytes]:
        """The status, the seconds that the server asks us to wait, and the body."""
        deadline = time.monotonic() + self._settings.timeout
        request = urllib.request.Request(self._url, data, self._headers)
        with self._opener.open(request, timeout=self._settings.timeout) as response:
            body = b""
            while len(body) <= _LARGEST_REPLY and (block := response.read1(1 << 16)):
                if time.monotonic() > deadline:
                    raise TimeoutError
                body += block
            if response.length and len(body) <= _LARGEST_REPLY:
                raise http.client.IncompleteRead(body, response.length)
            wait = response.headers.get("Retry-After", "")
            return response.status, float(wait) if wait.isdecimal() else 0.0, body

    def _content(self, body: bytes) -> str:
        if len(body) > _LARGEST_REPLY:
            raise self._failure("sent more than a reply may hold (1 MiB)")
        try:
            # A model that spends all its tokens on reasoning has no content.
            content = json.loads(body)["choices"][0]["message"].get("content") or ""
            return content.encode(errors="replace").decode()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure("did not answer with a chat completion") from None

    def _refusal(self, status: int, body: bytes) -> str:
        if status in (401, 403):
            # The server's own words are left out: some quote a part of the key.
            name = self._settings.key_variable
            whose = f"refused the key in {name}" if name else "wants a key: give key_variable"
            return f"{whose} (HTTP {status})"
        if 300 <= status < 400:
            return f"redirects (HTTP {status}), which is not followed: give the final url"
        return f"answered HTTP {status}: {self._quote(body.decode(errors='replace'))}"

    def _quote(self, text: str) -> str:
        """Someone else's words, fit for a terminal and without the key."""
        if self._key:
            text = text.replace("\\/", "/").replace(self._key, "[key]")
        return one_line(text)[:200]

    def _failure(self, trouble: str) -> EvalkitError:
        return EvalkitError(
            f'The server of the model "{self._settings.model}" at {self._url} {trouble}. This is '
            "not counted against the model. Put it right and run the command again."
        )


def _kept(file: Path) -> str | None:
    """The reply in a cache file. One that is missing or damaged is asked for again."""
    try:
        entry = json.loads(file.read_bytes())
        is_newer, reply = entry["format"] > _CACHE_FORMAT, entry.get("reply")
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if is_newer:
        raise InputError(f"{file} is from a newer evalkit. Upgrade, or name another cache.")
    return reply if isinstance(reply, str) else None
