"""An OpenAI-compatible chat endpoint, with time-outs, retries and a cache of replies.

The key is read from the environment and goes into one header. Settings hold only the variable's
name, because they are copied into locks and logs.
"""

import email.utils
import http.client
import json
import os
import re
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import tenacity
from pydantic import ConfigDict, Field

from evalkit._errors import EvalkitError, InputError
from evalkit._settings import Settings
from evalkit._store.files import digest, write_json
from evalkit._store.upgrade import FORMATS, upgrade_reply
from evalkit._text.escaping import one_line

T = TypeVar("T")

_LARGEST_REPLY = 1 << 20
# Seconds between tries. The pause doubles each time, unless the server names a longer one.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0
#: Any other `finish_reason`, such as "abort" or "content_filter", is the server's doing.
_FINISHED = {None, "", "stop", "length", "eos", "eos_token", "end_turn", "tool_calls"}
#: The HTTP statuses that may clear by themselves, and so are retried.
_TRANSIENT = {408, 409, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529}
#: The HTTP statuses by which servers refuse a parameter.
_BAD_REQUEST = {400, 422}

#: Each address and model that has refused a seed, and so is sent none.
_seedless: set[tuple[str, str]] = set()


@dataclass(frozen=True)
class Reply:
    text: str
    #: Whether the limit on tokens ended it. None if that is unknown.
    cut: bool | None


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

    def find_error(self) -> str | None:
        """Return what is wrong with the settings, if anything. No value is quoted: it may be a
        secret.
        """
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
        self._url = settings.url.rstrip("/").removesuffix("/chat/completions")
        self._headers = {"Content-Type": "application/json", "User-Agent": "evalkit"}
        self._key = ""
        #: How long the latest successful request took, without failed tries and pauses.
        self.seconds = 0.0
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

    def chat(
        self, messages: list[dict[str, str]], usable: Callable[[Reply], bool], **options: Any
    ) -> Reply:
        """Return the model's reply. Raise EvalkitError if the server fails or does not answer.

        A reply that may have been cut off is cached, or taken from the cache, only if `usable`.
        """
        request = {"model": self._settings.model, "messages": messages, **options}
        url = f"{self._url}/chat/completions"
        self.seconds = 0.0
        if not self._settings.cache:
            return self._complete(url, request)
        file = Path(self._settings.cache).expanduser() / f"{digest([url, request])}.json"
        if (reply := _cached_reply(file)) and (reply.cut is False or usable(reply)):
            return reply
        reply = self._complete(url, request)
        if (not reply.cut or usable(reply)) and not (self._key and self._key in reply.text):
            entry = {"request": request, "reply": reply.text, "cut": reply.cut}
            try:
                write_json(file, {"format": FORMATS["reply"], **entry})
            except OSError as error:
                # Any other exception would be charged to the model as a crash.
                raise InputError(
                    f"Cannot keep replies in {file.parent}: {error.strerror}. Name another "
                    "folder as the cache."
                ) from None
        return reply

    def embed(self, model: str, text: str) -> list[float]:
        """The text's embedding, by another model of the same server."""
        request = {"model": model, "input": text}
        return self._request(f"{self._url}/embeddings", request, _embedding)

    def _complete(self, url: str, request: dict[str, Any]) -> Reply:
        """Ask for a chat completion, with the seed only if it matters and the server takes one."""
        server = url, self._settings.model
        if request.get("temperature") != 0 and server not in _seedless:
            with suppress(_BadRequest):
                return self._request(url, request, _completion)
        reply = self._request(url, {k: v for k, v in request.items() if k != "seed"}, _completion)
        if request.get("temperature") != 0:
            _seedless.add(server)
        return reply

    def _request(self, url: str, request: dict[str, Any], read: Callable[[Any], T]) -> T:
        """Send a request, retrying after time-outs and transient errors, and `read` its JSON."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            stop=tenacity.stop_after_attempt(self._settings.retries + 1),
            wait=_pause,
            sleep=time.sleep,
            reraise=True,
        )
        try:
            return retrying(self._request_once, url, json.dumps(request).encode(), read)
        except _TransientError as error:
            raise self._failure(url, str(error)) from None

    def _request_once(self, url: str, data: bytes, read: Callable[[Any], T]) -> T:
        started = time.monotonic()
        try:
            status, retry_after, body = self._post(url, data)
            if status == 200:
                self.seconds = time.monotonic() - started
                return self._read(url, body, read)
        except TimeoutError:
            raise _TransientError(
                f"did not answer within {self._settings.timeout:g} seconds (the setting timeout)"
            ) from None
        except _Abandoned as error:
            reason = self._quote(str(error))
            raise _TransientError(f'gave up on the reply (finish_reason "{reason}")') from None
        except (OSError, http.client.HTTPException) as error:
            reason = self._quote(str(getattr(error, "reason", error)))
            raise _TransientError(f"cannot be reached ({reason})") from None
        if status in _TRANSIENT:
            raise _TransientError(self._status_error(status, body), retry_after)
        kind = _BadRequest if status in _BAD_REQUEST else EvalkitError
        raise self._failure(url, self._status_error(status, body), kind)

    def _post(self, url: str, data: bytes) -> tuple[int, float, bytes]:
        """Send one request. Return the status, any Retry-After in seconds, and the body."""
        deadline = time.monotonic() + self._settings.timeout
        request = urllib.request.Request(url, data, self._headers)
        with self._opener.open(request, timeout=self._settings.timeout) as response:
            body = b""
            while len(body) <= _LARGEST_REPLY and (block := response.read1(1 << 16)):
                if time.monotonic() > deadline:
                    raise TimeoutError
                body += block
            if response.length and len(body) <= _LARGEST_REPLY:
                raise http.client.IncompleteRead(body, response.length)
            return response.status, _seconds_until(response.headers.get("Retry-After", "")), body

    def _read(self, url: str, body: bytes, read: Callable[[Any], T]) -> T:
        if len(body) > _LARGEST_REPLY:
            raise self._failure(url, "sent more than a reply may hold (1 MiB)")
        try:
            return read(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            wanted = "a chat completion" if read is _completion else "an embedding"
            raise self._failure(url, f"did not answer with {wanted}") from None

    def _status_error(self, status: int, body: bytes) -> str:
        """Describe an HTTP error status for the user."""
        if status in (401, 403):
            # The server's own words are left out: some quote a part of the key.
            name = self._settings.key_variable
            whose = f"refused the key in {name}" if name else "wants a key: give key_variable"
            return f"{whose} (HTTP {status})"
        if 300 <= status < 400:
            return f"redirects (HTTP {status}), which is not followed: give the final url"
        said = body.decode(errors="replace")
        advice = ""
        if status == 400 and re.search("max_completion_tokens|temperature", said):
            advice = '. A reasoning model takes max_completion_tokens=N and temperature="default"'
        return f"answered HTTP {status}: {self._quote(said)}{advice}"

    def _quote(self, text: str) -> str:
        """Shorten text from the server for a message, removing the key and control characters."""
        if self._key:
            text = text.replace("\\/", "/").replace(self._key, "[key]")
        return one_line(text)[:200]

    def _failure(
        self, url: str, problem: str, kind: type[EvalkitError] = EvalkitError
    ) -> EvalkitError:
        return kind(
            f'The server of the model "{self._settings.model}" at {url} {problem}. This is '
            "not counted against the model. Put it right and run the command again."
        )


class _BadRequest(EvalkitError):
    """The server refused a request for what it holds."""


class _TransientError(Exception):
    """A failed request that is worth repeating, after `retry_after` seconds at the soonest."""

    def __init__(self, problem: str, retry_after: float = 0.0) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


def _seconds_until(retry_after: str) -> float:
    """Read a Retry-After header, which is a number of seconds or a date. Anything else is 0."""
    if re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*", retry_after):
        return float(retry_after)
    try:
        date = email.utils.parsedate_to_datetime(retry_after)
    except ValueError:
        return 0.0
    return (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


def _pause(state: tenacity.RetryCallState) -> float:
    """Return the seconds before the next try: exponential back-off, or the server's Retry-After."""
    error = state.outcome.exception() if state.outcome else None
    back_off = tenacity.wait_exponential(multiplier=_FIRST_PAUSE)(state)
    return min(max(back_off, getattr(error, "retry_after", 0.0)), _LONGEST_PAUSE)


class _Abandoned(Exception):
    """The server, not the model, ended the reply."""


def _completion(answer: Any) -> Reply:
    choice = answer["choices"][0]
    if (reason := choice.get("finish_reason")) not in _FINISHED:
        raise _Abandoned(reason)
    # A model that spends all its tokens on reasoning has no content.
    content = choice["message"].get("content") or ""
    if isinstance(content, list):
        content = "".join(map(_text_of, content))
    return Reply(content.encode(errors="replace").decode(), cut=reason == "length")


def _text_of(part: Any) -> str:
    """Return the text in one part of a reply. A part such as reasoning has none."""
    if isinstance(part, str):
        return part
    return part["text"] if part.get("type", "text") in ("text", "output_text") else ""


def _embedding(answer: Any) -> list[float]:
    return [float(number) for number in answer["data"][0]["embedding"]]


def _cached_reply(file: Path) -> Reply | None:
    """Read a cached reply. Return None if the file is missing or damaged."""
    try:
        entry = upgrade_reply(json.loads(file.read_bytes()))
        is_newer, reply = entry["format"] > FORMATS["reply"], entry.get("reply")
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if is_newer:
        raise InputError(f"{file} is from a newer evalkit. Upgrade, or name another cache.")
    return Reply(reply, entry["cut"]) if isinstance(reply, str) else None
