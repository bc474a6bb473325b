"""Stores a fingerprint in place of each value that is not known to be harmless, and finds such values again.

A fingerprint tells one value from another, so that a series carries on while the value stays, and a value
offered later can be checked. Names, and the flags of a command, stay legible. What `farm_workers.secrets`
recognises is hidden first and leaves no fingerprint, so that it can be rotated.
"""

from __future__ import annotations

import hashlib
import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from farm_workers.harmless import may_be_stored
from farm_workers.secrets import FINGERPRINT, HIDDEN, hide, is_secret

#: The name under which a server's command is given here.
COMMAND = "serve"
#: A secret in a command. Unlike a secret variable it cannot be left out, so it is marked as a fingerprint is.
_SECRET_WORD = "<hidden>"

_FLAG = re.compile(r"--?([a-z]{1,16}\d{0,2}([._-][a-z]{1,16}\d{0,2})*|[A-Z]\d?|D[A-Z][A-Z0-9]*(_[A-Z0-9]+)+)")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9]{0,15}(_[A-Z0-9]{1,16})*")
_ARGUMENTS = re.compile(r"--[a-z]|-\w\S*\s|-D[A-Z]+_|.*\s.*{port}", re.DOTALL)
#: A placeholder, perhaps with a host or an adapter's name before it and a scale or a file's name after it.
_PLACEHOLDER = re.compile(r"([a-z_-]{1,16}=|127\.0\.0\.1:)?{[a-z]+}(:[\d.]{1,5}|/[a-z_.]{1,32})?")


@lru_cache(4096)
def fingerprint(name: str, text: str) -> str:
    """Each guess at the text costs 16 MB and tens of milliseconds. 32 bits cannot confirm a long one.

    It is written in letters, since digits among them would make it look like a secret itself.
    """
    salt, secret = (each.encode(errors="backslashreplace") for each in (f"logit-farm {name}", text))
    digest = hashlib.scrypt(secret, salt=salt, n=2**14, r=8, p=1, dklen=4)
    return f"<hidden:{''.join(chr(ord('a') + int(digit, 16)) for digit in digest.hex())}>"


@dataclass(frozen=True)
class Masking:
    """How one target's settings are stored."""

    #: The names that it lists as secret and as harmless.
    secrets: Collection[str] = ()
    harmless: Collection[str] = ()
    #: The values of its secrets, which are hidden under any other name too.
    known: Collection[str] = ()

    def stored(self, name: str, value: Any) -> Any:
        """Storing what is stored changes nothing."""
        return self._masked(name, hide({name: value}, self.secrets, self.known)[name], _replacement)

    def fits(self, name: str, stored: Any, offered: Any) -> bool:
        """Whether `offered` is the value that was stored, but for secrets that have been rotated since."""
        forms = (each.stored(name, offered) for each in (self, Masking(self.secrets, self.harmless)))
        return not has_fingerprint(offered) and (stored == HIDDEN or stored in forms)

    def withheld(self, settings: Mapping[str, Any]) -> set[str]:
        """The pieces of these settings that are not stored, and so must not be quoted either."""
        found: set[str] = set()

        def note(_: str | None, text: str) -> str:
            found.add(text)
            return text

        self._masked("", settings, note)
        return found

    def _masked(self, name: str, value: Any, conceal: Callable[[str | None, str], str]) -> Any:
        """`conceal` is given a value's name, or None for a secret."""
        if name in self.harmless or value == HIDDEN:
            return value
        if isinstance(value, Mapping):
            return {key: self._masked(str(key), item, conceal) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(name, item, conceal) for item in value]
        text = str(value)
        if FINGERPRINT.fullmatch(text) or may_be_stored(name, value):
            return value
        with suppress(ValueError, RecursionError):
            if text.startswith(("{", "[")) and (parsed := json.loads(text)) is not None:
                masked = self._masked(name, hide(parsed, self.secrets), conceal)
                return text if masked == parsed else json.dumps(masked)
        with suppress(ValueError):
            if name == COMMAND or _ARGUMENTS.match(text):
                words = shlex.split(text)
                masked = list(self._words(words, conceal))
                return text if masked == words else " ".join(map(_quoted, masked))
        return conceal(name, text)

    def _words(self, words: list[str], conceal: Callable[[str | None, str], str]) -> Iterator[str]:
        """Each value is named by the flag before it."""
        flag = "program"
        for word in words:
            name, equals, value = word.partition("=")
            if _FLAG.fullmatch(name):
                flag = name.lstrip("-")
                yield f"{name}={self._word(flag, value, conceal)}" if equals else word
            elif value.strip("=") and _VARIABLE.fullmatch(name):
                yield f"{name}={self._word(name, value, conceal)}"
            else:
                yield self._word(flag, word, conceal)
                flag = "" if flag == "program" and word != "env" else flag

    def _word(self, flag: str, word: str, conceal: Callable[[str | None, str], str]) -> str:
        if _PLACEHOLDER.fullmatch(word) or FINGERPRINT.fullmatch(word):
            return word
        if word == HIDDEN or flag in self.secrets or is_secret(flag, word):
            return conceal(None, word)
        return word if flag in self.harmless else str(self._masked(re.sub("[.-]", "_", flag), word, conceal))


def _replacement(name: str | None, text: str) -> str:
    return _SECRET_WORD if name is None else fingerprint(name, text)


def _quoted(word: str) -> str:
    return shlex.quote(word) if not word or re.search(r"""[\s"'\\]""", word) else word


def has_fingerprint(value: object) -> bool:
    return bool(FINGERPRINT.search(str(value)))


def lacking(settings: Mapping[str, Any]) -> list[str]:
    """The dotted keys of the nested settings that have a fingerprint in place of a value."""
    keys = []
    for name, value in settings.items():
        if isinstance(value, Mapping):
            keys += [f"{name}.{key}" for key in lacking(value)]
        elif has_fingerprint(value):
            keys.append(name)
    return keys


def filled(
    stored: Mapping[str, Any],
    masking: Masking,
    written: Any,
    variables: Mapping[str, str],
    *,
    secrets: bool = False,
) -> dict[str, Any]:
    """Nested settings, with each value that `written` has in the same place, or `variables` by its name.

    A variable holds a list as JSON. Nothing can check a secret, so those are taken only if `secrets` says so.
    """
    written = written if isinstance(written, Mapping) else {}
    found = dict(stored)
    for name, value in stored.items():
        if isinstance(value, Mapping):
            found[name] = filled(value, masking, written.get(name), variables, secrets=secrets)
        elif has_fingerprint(value) or (secrets and HIDDEN in str(value)):
            offers = [written[name]] if name in written else []
            if name in variables and has_fingerprint(value):
                offers.append(variables[name])
                with suppress(ValueError):
                    offers.append(json.loads(variables[name]))
            found[name] = next((offer for offer in offers if masking.fits(name, value, offer)), value)
    return found
