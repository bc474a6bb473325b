"""YAML as lists and dicts that remember their lines, with every scalar kept as it was written.

YAML's own typing would turn the prompt `no` into False and `007` into 7, so here the schema decides
what a scalar means.

PyYAML parses the text, but its composer is not used. That one drops anchors, so the prompt `&amp more`
would silently become `more`, and it builds the whole tree before any limit can be checked.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from farm.errors import BadInput
from farm.job.text_files import FENCE
from farm.text import shown

MOST_LEVELS = 32
#: Keys and values in a job file, and their characters, counting each use of an alias in full.
MOST_VALUES = 500_000
MOST_CHARACTERS = 32 * 2**20

_QUOTE = "If this is text, put all of it in quotes."
_TOO_DEEP = f"nested deeper than the limit of {MOST_LEVELS} levels. Flatten it."
_CORE_TAG = "tag:yaml.org,2002:"


class Bare(str):
    """A scalar with no quotes, which may stand for a number, a boolean or null."""

    #: YAML took part of the line for a comment or an anchor, as in `Ticket #12`, where text was likely meant.
    clipped = False


class LinedDict(dict[str, Any]):
    lines: dict[str, int]


class LinedList(list[Any]):
    lines: list[int]


def parse(text: str, label: str) -> Any:
    try:
        try:
            return _Reader(text, label, getattr(yaml, "CSafeLoader", yaml.SafeLoader)).document()
        except yaml.scanner.ScannerError as error:
            if "Unicode character escape" not in str(error.problem):
                raise
            # JSON writes an emoji as two escapes, which only the slower parser takes.
            with suppress(ValueError, OverflowError):
                return _Reader(text, label, yaml.SafeLoader).document()
            raise
    except yaml.MarkedYAMLError as error:
        raise BadInput(_syntax_message(error, text, label)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(error.character)))) + 1
        raise BadInput(
            f"{label}:{line}: YAML cannot hold the character U+{error.character:04X}. "
            f'Remove it, or write it as "\\u{error.character:04x}" inside double quotes.'
        ) from None


def _syntax_message(error: yaml.MarkedYAMLError, text: str, label: str) -> str:
    # PyYAML's own message quotes the line, which may hold a secret.
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    problem = re.sub(r" *'.{12,}'", "", error.problem or "")
    start = error.context_mark.line + 1 if error.context_mark else line
    context = f" {error.context} from line {start}" if start != line else ""
    rows = text.split("\n")
    row = "".join(rows[line - 1 : line])
    # libyaml reads ahead, so it can reach its own limit on nesting before we reach ours.
    if "nesting depth" in problem:
        return f"{label}:{line}: {_TOO_DEEP}"
    if row.startswith("```"):
        return f"{label}:{line}: {FENCE}"
    if re.match(r"[ -]*\t", row):
        fix = "Indent with spaces, not tabs."
    elif spaced := [at for at, row in enumerate(rows[:line], 1) if re.match(r" *(-|[\w -]+:)?\xa0", row)]:
        fix = f"Line {spaced[0]} has a no-break space (U+00A0). Replace it with a plain one."
    else:
        fix = f"Check the indentation and brackets. {_QUOTE}"
    return f"{label}:{line}: not valid YAML: {problem}{context}. {fix}"


class _Reader:
    def __init__(self, text: str, label: str, loader: Any) -> None:
        self.events: Iterator[Any] = yaml.parse(text, Loader=loader)
        self.rows = re.split("\r\n|[\r\n\x85\u2028\u2029]", text)
        self.label = label
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = self.characters = 0

    def document(self) -> Any:
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(self.events), 0)
                if value != "" and found is not None:
                    raise self.error(event, "a second YAML document starts here. Give each job its own file.")
                found = found if value == "" else value
        return found

    def error(self, event: Any, message: str) -> BadInput:
        return BadInput(f"{self.label}:{event.start_mark.line + 1}: {message}")

    def count(self, event: Any, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MOST_VALUES or self.characters > MOST_CHARACTERS:
            raise self.error(
                event,
                f"with its aliases expanded, the job passes the limit of {MOST_VALUES:,} values or "
                f"{MOST_CHARACTERS:,} characters. Use fewer aliases, or move the prompts to a file.",
            )

    def value(self, event: Any, depth: int) -> Any:
        if depth > MOST_LEVELS:
            raise self.error(event, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(event, f"`*` starts an alias, but no such anchor ends before it. {_QUOTE}")
            value, values, characters = self.anchors[event.anchor]
            self.count(event, values, characters)
            if isinstance(value, Bare):
                value.clipped = False
            return value
        if event.tag and event.tag.removeprefix(_CORE_TAG) not in ("str", "int", "float", "bool", "null"):
            raise self.error(event, f"`!` starts a YAML tag, which a job cannot use. {_QUOTE}")
        values, characters = self.values, self.characters
        self.count(event, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth + 1)
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - values, self.characters - characters)
        return value

    def scalar(self, event: Any) -> str:
        if event.style or event.tag == _CORE_TAG + "str":
            # This joins the two halves of an emoji that was written as two escapes.
            return str(event.value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        bare, end = Bare(event.value), event.end_mark
        after = self.rows[end.line][end.column : end.column + 3] if end.line < len(self.rows) else ""
        if event.anchor or re.fullmatch(r" #\S", after):
            bare.clipped = True
        return bare

    def sequence(self, depth: int) -> LinedList:
        items = LinedList()
        items.lines = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.lines.append(event.start_mark.line + 1)
            items.append(self.value(event, depth))
        return items

    def mapping(self, depth: int) -> LinedDict:
        items = LinedDict()
        items.lines = {}
        merged: list[Any] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key, value = self.value(event, depth), self.value(next(self.events), depth)
            if not isinstance(key, str):
                raise self.error(event, f"YAML reads this as a key that is a list or a mapping. {_QUOTE}")
            if isinstance(key, Bare) and key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(other, LinedDict) for other in merged):
                    raise self.error(
                        event, "`<<` merges mappings. Give it an alias of one, as in `<<: *base`."
                    )
            elif key in items:
                # YAML reads `{NAME=secret}` as one key, so only what comes before `=` is shown.
                name = shown(key.partition("=")[0])
                raise self.error(event, f"duplicate key {name}, also on line {items.lines[key]}. Keep one.")
            else:
                items[str(key)], items.lines[str(key)] = value, event.start_mark.line + 1
        for other in merged:
            for key in other:
                if key not in items:
                    items[key], items.lines[key] = other[key], other.lines[key]
        return items
