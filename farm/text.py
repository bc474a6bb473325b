"""Parts of messages: text from prompts, tokens and engines made safe to show, and suggestions for typos."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

#: Control characters, which could drive a terminal or break XML, and those that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, *, lines: bool = False) -> str:
    """With each unsafe character as its escape. `lines` keeps line breaks and tabs."""

    def escape(match: re.Match[str]) -> str:
        character = match.group()
        return character if lines and character in "\n\t" else ascii(character)[1:-1]

    return _UNSAFE.sub(escape, text)


def shown(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    by_lower_case = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower()[:200], by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing when no name is close."""
    match = nearest(word, known)
    return f" Did you mean {match!r}?" if match else ""


def unknown(what: str, word: str, known: Iterable[str]) -> str:
    names = list(known)
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return f"unknown {what} {shown(word)}.{did_you_mean(word, names) or f' Use one of: {listed}.'}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def names(values: Iterable[str], most: int = 3) -> str:
    """Each once, and only the first few of many."""
    unique = list(dict.fromkeys(values))
    more = len(unique) - most
    return ", ".join(unique) if more <= 1 else f"{', '.join(unique[:most])} and {more} more"
