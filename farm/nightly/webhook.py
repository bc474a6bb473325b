"""Posts one message. The URL is a secret, so no error made here repeats any part of it."""

import json
import os
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from farm.errors import BadInput
from farm.text import printable
from farm_workers.redirects import NoRedirects
from farm_workers.secrets import scrub

_TIMEOUT_SECONDS = 10
#: Slack advises at most 4,000 characters.
_LONGEST_TEXT = 3000


@dataclass(frozen=True)
class Refusal:
    why: str
    status: int | None = None
    #: Seconds that the server asked to be left alone.
    wait: int = 0


def webhook_url() -> str | None:
    url = os.environ.get("FARM_WEBHOOK", "").strip()
    if not url:
        return None
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc:
        raise BadInput("FARM_WEBHOOK is not a webhook's address. Set it to https://HOST/PATH, or unset it")
    return url


def slack_payload(text: str) -> dict[str, Any]:
    """Escaped, so that a token or an engine's error can neither mention a channel nor hide a link."""
    text = printable(scrub(text, os.environ), lines=True)
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT] + "…"
    return {"text": text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"), "mrkdwn": False}


def post(url: str, payload: Mapping[str, Any]) -> Refusal | None:
    try:
        request = urllib.request.Request(
            url,
            json.dumps(payload).encode(),
            {"Content-Type": "application/json", "User-Agent": "logit-farm"},
        )
        urllib.request.build_opener(NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        with error:
            wait = error.headers.get("Retry-After", "")
            return Refusal(f"HTTP {error.code}", error.code, int(wait[:6]) if wait.isdecimal() else 0)
    except (OSError, HTTPException, ValueError) as error:
        return Refusal(type(getattr(error, "reason", error)).__name__)
    return None
