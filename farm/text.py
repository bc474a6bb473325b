"""Text from prompts, tokens and engines, made safe to show."""

import re

#: Control characters, which could drive a terminal or break XML, and those that reorder text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, *, lines: bool = False) -> str:
    """With each unsafe character as its escape. `lines` keeps line breaks and tabs."""

    def escape(match: re.Match[str]) -> str:
        character = match.group()
        return character if lines and character in "\n\t" else ascii(character)[1:-1]

    return _UNSAFE.sub(escape, text)
