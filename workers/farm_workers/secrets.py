"""Keeps passwords and tokens out of logs, reports and tables."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"(^|[_-])(token|secret|password|passwd|pwd|credentials?|authorization|(api|access|private|secret)_?key)$"
    r"|^(secret|password)[_-]|pgpassword|webhook",
    re.IGNORECASE,
)
#: Settings that end like a secret's name but are about the vocabulary.
_NOT_SECRET = re.compile(
    r"(^|_)(bos|eos|pad|unk|sep|cls|mask|image|per|first|last)_token$|^(old)?pwd$", re.IGNORECASE
)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+(?=@)|(?<=[?&]password=)[^&\s]+")
#: A shorter value would match innocent text.
_SHORTEST_SECRET = 6


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_SECRET.search(name)


def scrub(text: str, *settings: Mapping[str, Any]) -> str:
    """`text` without credentials in URLs, and without the value of any secret among `settings`."""
    for mapping in settings:
        for name, value in mapping.items():
            if is_secret(name) and isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
                text = text.replace(value, HIDDEN)
    return _URL_CREDENTIALS.sub(_hide_password, text)


def _hide_password(match: re.Match[str]) -> str:
    user, colon, _ = match.group().partition(":")
    return f"{user}:{HIDDEN}" if colon else HIDDEN


def hide(value: Any) -> Any:
    """A copy of nested settings that is safe to store."""
    if isinstance(value, Mapping):
        return {
            name: HIDDEN if is_secret(str(name)) and isinstance(item, str) else hide(item)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [hide(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


def reveal(stored: Any, original: Any) -> Any:
    """Undo `hide`, given settings that hold the same secrets in the same places."""
    if isinstance(stored, Mapping) and isinstance(original, Mapping):
        return {name: reveal(item, original.get(name)) for name, item in stored.items()}
    if isinstance(stored, list | tuple) and isinstance(original, list | tuple):
        return [next((o for o in original if hide(o) == item), item) for item in stored]
    hidden = isinstance(stored, str) and isinstance(original, str) and stored in (HIDDEN, scrub(original))
    return original if hidden else stored
