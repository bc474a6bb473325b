"""Requests to one server, made gently: with a time-out, and backing off when it is busy."""

from __future__ import annotations

import json
import os
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http.client import HTTPException
from itertools import islice
from typing import Any

from farm_workers.interface import Refused
from farm_workers.redirects import NoRedirects
from farm_workers.secrets import scrub, shortened, without

_TIMEOUT_SECONDS = 120
_BUSY = (429, 503)
#: Hosted APIs fail now and then, and their own clients try twice more after these or a dropped connection.
_PASSING, _HOSTED_TRIES = (408, 409, *range(500, 600)), 3
#: With waits that double from a second, about a minute of patience.
_TRIES = 7
_LONGEST_WAIT_SECONDS = 60
#: Whole rows for a few hundred positions.
_LARGEST_REPLY = 2 << 30
_MOST_QUOTED = 400
#: More is read than quoted, so that a key is taken out whole before the reply is cut.
_MOST_READ = 64 << 10

#: Makes a reply of an HTTP response.
Reader = Callable[[Any], Any]


class Rejected(Refused):
    """The server answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_about_the_request(self) -> bool:
        """Another form of the request might be taken."""
        return self.status in (400, 404, 405, 422, 501)


class Dropped(Refused):
    """The connection failed, or closed before the reply was whole."""


class Silent(Refused):
    """The server took the request, and did not answer in time."""


def whole(response: Any) -> Any:
    return json.loads(response.read(_LARGEST_REPLY) if response.length is None else response.read())


def events(response: Any, most: int | None = None) -> list[Any]:
    """A `Reader` of a stream. It hangs up after the `most` that are wanted."""
    lines = iter(partial(response.readline, _LARGEST_REPLY), b"")
    sent = (line[5:].strip() for line in lines if line.startswith(b"data:"))
    return list(islice((json.loads(data) for data in sent if data != b"[DONE]"), most))


class Client:
    def __init__(
        self, root: str, variable: str, options: Mapping[str, Any], check: Callable[[], None] | None
    ) -> None:
        """`variable` is the environment variable that may hold the server's key.

        A server that was started here has a `check`, which raises if it has ended. Such a server is on
        loopback, which no proxy could reach.
        """
        self.root, self._variable, self._check = root, variable, check
        #: Whether a failure may be the passing one of a hosted API, and no fault to report.
        self.is_hosted = False
        self._key = key = os.environ.get(variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise Refused(f"the key in {variable} holds a character that cannot be sent in a header")
        self._headers = {"Content-Type": "application/json", "User-Agent": "logit-farm"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}
        self._timeout = float(options.get("request_timeout", _TIMEOUT_SECONDS))
        self._opener = urllib.request.build_opener(
            NoRedirects, urllib.request.ProxyHandler({} if check else None)
        )

    def call(self, path: str, body: Mapping[str, Any] | None = None, read: Reader = whole) -> Any:
        """A POST if there is a body, and a GET if not."""
        try:
            return self._patiently(path, body, read)
        except Dropped:
            if self._check:
                self._check()
            raise

    def _patiently(self, path: str, body: Mapping[str, Any] | None, read: Reader) -> Any:
        attempt = 0
        while True:
            attempt += 1
            try:
                return self.once(path, body, read)
            except (Rejected, Dropped) as error:
                status = getattr(error, "status", None)
                passing = self.is_hosted and status in (None, *_PASSING)
                if attempt >= (_TRIES if status in _BUSY else _HOSTED_TRIES if passing else 1):
                    raise
                asked = _asked_wait(getattr(error.__cause__, "headers", {}))
                time.sleep(min(2 ** (attempt - 1) if asked is None else asked, _LONGEST_WAIT_SECONDS))

    def quoted(self, said: object) -> str:
        """The start of something that the server said, which may repeat the request and its key."""
        text = scrub(without(str(said)[:_MOST_READ], [self._key]), os.environ)
        return shortened(" ".join(text.split()), _MOST_QUOTED)

    def offered(self, path: str) -> Mapping[str, Any]:
        """What the server says of itself at a path that a gateway may not pass on."""
        try:
            found = self.call(path)
        except Rejected as error:
            if error.is_about_the_request:
                return {}
            raise
        return found if isinstance(found, Mapping) else {}

    def once(self, path: str, body: Mapping[str, Any] | None = None, read: Reader = whole) -> Any:
        url = self.root + path
        request = urllib.request.Request(url, body and json.dumps(body).encode(), self._headers)  # type: ignore[arg-type]
        try:
            with self._opener.open(request, timeout=self._timeout) as response:
                return read(response)
        except urllib.error.HTTPError as error:
            with error:
                said = self.quoted(error.read(_MOST_READ).decode(errors="replace"))
            hint = f". Check the key in {self._variable}" if error.code in (401, 403) else ""
            raise Rejected(f"{url} answered HTTP {error.code}: {said}{hint}", error.code) from error
        except HTTPException as error:
            raise Dropped(f"the reply of {url} was cut short ({type(error).__name__})") from None
        except OSError as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise Silent(
                    f"{url} was silent for {self._timeout:g} s; see `options.request_timeout`"
                ) from None
            raise Dropped(f"cannot reach {url}: {cause}") from None
        except (ValueError, RecursionError) as error:
            problem = "cut short, or is not JSON" if getattr(error, "doc", "text").strip() else "empty"
            raise Dropped(f"the reply of {url} is {problem}") from None


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    """In seconds. A server may give milliseconds, seconds or a date."""
    for name, unit in (("Retry-After-Ms", 1e-3), ("Retry-After", 1.0)):
        with suppress(ValueError):
            if (seconds := float(headers.get(name, "")) * unit) >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("Retry-After", "")).timestamp() - time.time())
    return None
