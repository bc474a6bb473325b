"""Keeps passwords and tokens out of logs, tables, reports and bundles.

A setting is secret if its name says so, if its value has the form of a credential, or if its target lists
it under `secrets`. Such a setting is no part of a series. One that merely might be secret is a part of its
series, and `farm_workers.fingerprints` keeps that out of the same places.

Series and references are found by hashes of settings with their secrets hidden. So a change to what is
hidden needs a migration, and earlier migrations that call this module then need a copy of it as it is now.
"""

from __future__ import annotations

import html
import json
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

HIDDEN = "***"
#: What `farm_workers.fingerprints` stores in place of a value.
FINGERPRINT = re.compile(r"<hidden(?::[a-p]{8})?>")

#: Names that are secret whatever their value is, unless they are about the vocabulary or the shell.
_CERTAIN = re.compile(
    r"(^|[_-])(token|secret|password|passwd|pwd|credentials?|authorization|(api|access|private|secret)_?key)$"
    r"|^(secret|password)[_-]|pgpassword|webhook",
    re.IGNORECASE,
)
_EXEMPT = re.compile(r"(^|_)(bos|eos|pad|unk|sep|cls|mask|image|per|first|last)_token$|^(old)?pwd$", re.I)

# Any other name is read word by word: `HF_TOKEN_2`, `X-Api-Key` and `dbPass` each hold a telling word.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_TELLING = re.compile(
    r"\w*(token|secrets?|passwords?|passwd|passphrase)|(api|access|auth|private|secret|license)(keys?|tokens)"
    r"|(db|pg|ssh)(pass|pwd)|key|pass|pwd?|pat|psk|o?auth|authorization|bearer|jwt|cookies?|creds?|credentials?"
    r"|sig|signature"
)
#: Before a telling word, these make it a term of models or compilers, as in `pad_token` or `fusion_pass`.
_TECHNICAL = re.compile(
    r"bos|eos|eot|pad|unk|sep|cls|mask|image|video|audio|start|stop|end|special|next|per|first|last|single"
    r"|multi|two|kv|query|axis|cache|sort|group|config|attn|attention|layer|forward|backward|fusion|custom"
    r"|grad|graph|compile|compiler|inductor|opt|kernel"
)
#: After a telling word, these say that the value only describes it, as in `token_id` or `KEY_FILE`.
_DESCRIBING = re.compile(
    r"ids?|file|path|dir|sock|name|user|url|host|endpoint|d?type|mode|method|backend|format|layout|config"
    r"|mapping|order|size|len|length|cache|quant|kernel|commit|sha|hash|rev|revision|version"
)
#: A switch, a short number or nothing.
_SWITCH = re.compile(
    r"(-?\d{1,5}|-?\d*\.\d+|\d(\.\d+)?e[-+]?\d+|true|false|yes|no|on|off|auto|none|null)?", re.I
)
#: Base64 can start with a slash too, but has no dots, hyphens or underscores.
_PATH = re.compile(r"(?![A-Za-z0-9+/=]{32,}$)(~|\.{0,2})/.*")
#: Letters mixed with digits, or a longer run of letters than a word has.
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{8,}|.*\w{20}.*|\d{6,}|\*\*\*", re.DOTALL)

#: Forms that show a credential wherever they stand.
_FORMS = (
    # Tokens whose issuers give them a prefix: Hugging Face, GitHub, GitLab, OpenAI, Slack, AWS and others.
    r"(?<![A-Za-z0-9])(?P<secret>(hf|api_org|gh[pousr]|gsk|r8|npm|[sr]k_(live|test))_[A-Za-z0-9]{24,}"
    r"|(github_pat_|glpat-|xox[abeprs]-|nvapi-|pypi-AgE|AIza|ya29\.|sk-(proj|ant|svcacct|admin|or)-)[\w-]{20,}"
    r"|(sk|xai)-[A-Za-z0-9]{20,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)",
    r"(?s)(?P<secret>-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|\Z))",
    r"\b(Bearer|[Aa]uthorization: (Basic|[Tt]oken)) (?P<secret>[\w.~+/=-]{8,})",
    r"(hooks\.slack\.com/(services|workflows|triggers)|discord(app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)",
    r"[?&]password=(?P<secret>[^&\s]+)",
    # A database's password may hold both `@` and `/`. In other URLs such an `@` starts a git revision.
    r"\b(postgres|mysql|redis|amqp|mongodb)[\w+]*://[^\s:/@]*:(?!\d+[/,])(?P<secret>[^\s?\"]+)(?=@)",
)
#: A URL's user and password, up to the last `@` before the host.
_USER_INFO = r"(?<=://)(?P<secret>([^/\s@]+|[^/\s:@\[\"]*:(?!\d+[/,;?#])[^\s@\"]+)(@[^/\s@\"]*)*)(?=@)"
#: A name with its value: in a query or a connection string, in JSON, on a command line and in a header.
_PAIRS = (
    r"(?<![\w.-])(?P<name>[\w.-]+)=(?P<quote>[\"'])(?P<secret>.*?)(?P=quote)",
    r"(?<![\w.-])(?P<name>[\w.-]+)=(?![=,])(?=(?P<secret>((?![,#][\w.-]+=)[^\s&;\"'`)])+))",
    r"[\"'](?P<name>[\w.-]+)[\"']: *(?P<quote>[\"'])(?P<secret>.*?)(?P=quote)",
    r"(?<![\w-])--(?P<name>[\w-]+) +(?P<secret>[^\s\"'`-][^\s\"'`]*)",
    r"(?i)(?<![\w-])(?P<name>(x|api|private)-[\w-]+|cookie): (?P<secret>[^\s\"'`]+)",
)
_PATTERNS = [re.compile(pattern) for pattern in (*_FORMS, _USER_INFO, *_PAIRS)]

#: A shorter value would match innocent text in a log.
SHORTEST = 6
#: A secret this long cannot be a part of another setting by chance, as `postgres` could.
DISTINCTIVE = 12


def is_secret(name: str, value: object = HIDDEN) -> bool:
    """Whether the name marks this value as a secret. With no value: whether it may hold one."""
    if _CERTAIN.search(name) and not _EXEMPT.search(name):
        return True
    ends_name = _telling_word(name)
    return ends_name is not None and any(
        not _SWITCH.fullmatch(text) and not _PATH.fullmatch(text) and (ends_name or _OPAQUE.fullmatch(text))
        for text in _leaves(value)
        if not FINGERPRINT.fullmatch(text)
    )


@lru_cache(4096)
def _telling_word(name: str) -> bool | None:
    """True if the name is that of a credential, as `DB_PASS` is. False if it may be, as `KEY_PROD` may."""
    words = [word.lower() for word in _WORD.findall(name)]
    found = None
    for at, word in enumerate(words):
        before, after = words[:at][-1:], words[at + 1 :]
        telling = _TELLING.fullmatch(word) or _TELLING.fullmatch("".join([*before, word]))
        if telling and not any([*map(_TECHNICAL.fullmatch, before), *map(_DESCRIBING.fullmatch, after)]):
            found = found or (not after and words not in (["key"], ["sig"], ["signature"]))
    return found


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield str(value)


def _conceals(name: str, value: object, listed: Collection[str]) -> bool:
    """`token: true` is a switch, and stays."""
    has_content = isinstance(value, str) or not all(map(_SWITCH.fullmatch, _leaves(value)))
    return name in listed or (has_content and is_secret(name, value))


def _spans(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    """Where the pattern finds secrets, in order and without overlap."""
    reached = 0
    for match in pattern.finditer(text):
        (start, end), secret, name = match.span("secret"), match["secret"], match.groupdict().get("name")
        if start < reached or (name and (_SWITCH.fullmatch(secret) or not is_secret(name, secret))):
            continue
        if FINGERPRINT.fullmatch(secret):
            continue
        reached = end
        user, _, password = secret.partition(":")
        if pattern.pattern != _USER_INFO or ":" not in secret:
            yield start, end
            continue
        # The user's name stays, unless it is an email address or, having no password, may be a token.
        if "@" in user or not password:
            yield start, start + len(user.partition("@")[0])
        yield end - len(password), end


def secret_values(value: Any, listed: Collection[str] = (), shortest: int = SHORTEST) -> set[str]:
    """The secrets among nested settings."""
    found: set[str] = set()
    if isinstance(value, Mapping):
        for name, item in value.items():
            if _conceals(str(name), item, listed):
                found.update(text for text in _leaves(item) if len(text) >= shortest)
            found |= secret_values(item, listed, shortest)
    elif isinstance(value, list | tuple):
        found = found.union(*(secret_values(item, listed, shortest) for item in value))
    elif isinstance(value, str):
        parts = (value[start:end] for pattern in _PATTERNS for start, end in _spans(pattern, value))
        found = {part for part in parts if len(part) >= DISTINCTIVE}
    return found


def scrub(
    text: str, *settings: Mapping[str, Any], listed: Collection[str] = (), withheld: Collection[str] = ()
) -> str:
    """`text` without credentials, the value of any secret among `settings`, and the `withheld` values."""
    secrets = secret_values(settings, listed)
    # A short value that is only withheld may be a plain word, which must not be cut out of longer ones.
    words = {value for value in withheld if SHORTEST <= len(value) < DISTINCTIVE}
    text = without(text, secrets | {value for value in withheld if len(value) >= DISTINCTIVE})
    for word in sorted(words, key=lambda word: (-len(word), word)):
        text = re.sub(f"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", HIDDEN, text)
    return _scrub(text, ())


def without(text: str, values: Collection[str]) -> str:
    """`text` without these values, however they are escaped, and without what a cut has left of one."""
    spellings = {spelling for value in values for spelling in _spellings(value)}
    ordered = sorted(filter(str.strip, spellings), key=lambda s: (-len(s), s))
    for spelling in ordered:
        text = text.replace(spelling, HIDDEN)
    for spelling in ordered:
        # Many URLs begin alike, so a beginning says something only after the scheme.
        scheme = re.match(r"\w+://", spelling)
        start = spelling[: DISTINCTIVE + (scheme.end() if scheme else 0)]
        at = 0
        while start != spelling and (at := text.find(start, at)) >= 0:
            length = next(n for n in range(len(spelling), 0, -1) if text.startswith(spelling[:n], at))
            text, at = text[:at] + HIDDEN + text[at + length :], at + len(HIDDEN)
    return text


def shortened(text: str, most: int) -> str:
    """Cut between words, since a value that is taken out of the text later is known only if it is whole."""
    return text if len(text) <= most else re.sub(r"""[^\s"',]*$""", "...", text[:most], count=1)


def _spellings(value: str) -> set[str]:
    as_json = json.dumps(value)[1:-1]
    escaped = {repr(value)[1:-1], html.escape(value), quote(value, "", errors="ignore")}
    return {value, value.strip(), as_json, as_json.replace("/", "\\/"), *escaped}


def _scrub(text: str, known: Collection[str]) -> str:
    spellings = {
        spelling for v in known for spelling in (v, json.dumps(v)[1:-1], quote(v, "", errors="ignore"))
    }
    # The longest first, since one secret may hold another.
    for spelling in sorted(filter(None, spellings), key=lambda s: (-len(s), s)):
        text = text.replace(spelling, HIDDEN)
    for pattern in _PATTERNS:
        for start, end in reversed(list(_spans(pattern, text))):
            text = text[:start] + HIDDEN + text[end:]
    return text


def hide(value: Any, listed: Collection[str] = (), known: Collection[str] = ()) -> Any:
    """A copy of nested settings that is safe to store. `listed` names secrets; `known` are their values."""
    if isinstance(value, Mapping):
        return {
            name: HIDDEN if _conceals(str(name), item, listed) else hide(item, listed, known)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [hide(item, listed, known) for item in value]
    return _scrub(value, known) if isinstance(value, str) else value
