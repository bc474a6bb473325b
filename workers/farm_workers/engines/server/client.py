"""Requests to one server, made gently: with a time-out, and backing off when it is busy."""

from __future__ import annotations

import json
import os
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from http.client import HTTPException
from typing import Any

from farm_workers.interface import Refused
from farm_workers.redirects import NoRedirects
from farm_workers.secrets import scrub, shortened, without

_TIMEOUT_SECONDS = 120
_BUSY = (429, 503)
#: With waits that double from a second, about a minute of patience.
_TRIES = 7
_LONGEST_WAIT_SECONDS = 60
#: Whole rows for a few hundred positions.
_LARGEST_REPLY = 2 << 30
_MOST_QUOTED = 400
#: More is read than quoted, so that a key is taken out whole before the reply is cut.
_MOST_READ = 64 << 10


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


class Client:
    def __init__(
        self, root: str, variable: str, options: Mapping[str, Any], check: Callable[[], None] | None
    ) -> None:
        """`variable` is the environment variable that may hold the server's key.

        A server that was started here has a `check`, which raises if it has ended. Such a server is on
        loopback, which no proxy could reach.
        """
        self.root, self._variable, self._check = root, variable, check
        self._key = key = os.environ.get(variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise Refused(f"the key in {variable} holds a character that cannot be sent in a header")
        self._headers = {"Content-Type": "application/json", "User-Agent": "logit-farm"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}
        self._timeout = float(options.get("request_timeout", _TIMEOUT_SECONDS))
        self._opener = urllib.request.build_opener(
            NoRedirects, urllib.request.ProxyHandler({} if check else None)
        )

    def call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """A POST if there is a body, and a GET if not."""
        try:
            return self._patiently(path, body)
        except Dropped:
            if self._check:
                self._check()
            raise

    def _patiently(self, path: str, body: Mapping[str, Any] | None) -> Any:
        for attempt in range(_TRIES - 1):
            try:
                return self.once(path, body)
            except Rejected as error:
                if error.status not in _BUSY:
                    raise
                asked = getattr(error.__cause__, "headers", {}).get("Retry-After", "")
                time.sleep(min(int(asked[:6]) if asked.isdecimal() else 2**attempt, _LONGEST_WAIT_SECONDS))
        return self.once(path, body)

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

    def once(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        url = self.root + path
        request = urllib.request.Request(url, body and json.dumps(body).encode(), self._headers)  # type: ignore[arg-type]
        try:
            with self._opener.open(request, timeout=self._timeout) as response:
                reply = response.read(_LARGEST_REPLY) if response.length is None else response.read()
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
                raise Refused(
                    f"{url} was silent for {self._timeout:g} s; see `options.request_timeout`"
                ) from None
            raise Dropped(f"cannot reach {url}: {cause}") from None
        try:
            return json.loads(reply)
        except (ValueError, RecursionError):
            problem = "cut short, or is not JSON" if reply.strip() else "empty"
            raise Dropped(f"the reply of {url} is {problem}") from None
