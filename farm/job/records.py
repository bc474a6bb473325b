"""Finding the prompt in a data set's record: a JSON object, or a row of a CSV file."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from farm.job.origin import Origin
from farm.job.prompts import KINDS
from farm.job.text_files import FENCE
from farm.text import did_you_mean, nearest, shown

MOST_PROMPT_FILE_BYTES = 32 * 2**20

_FIELDS = {
    **dict.fromkeys(("text", "prompt", "prompts", "prompt_text"), "text"),
    **dict.fromkeys(("ids", "input_ids", "token_ids"), "ids"),
    **dict.fromkeys(("chat", "messages"), "chat"),
    "choices": "choices",
}
_DELIMITERS = ",;\t|"
#: A character that no text holds. As the delimiter of a one-column file, it leaves commas in the prompt.
_NO_DELIMITER = "\uffff"
_MOST_TITLE_LINES = 50


def prompt_fields(record: Iterable[tuple[str, Any]], origin: Origin) -> dict[str, Any]:
    """The fields that make the prompt. Others, such as an id or a label, are left alone."""
    fields: dict[str, Any] = {}
    others = []
    for name, value in record:
        field = _field(name)
        if field is None:
            others.append(name)
        elif value is not None and value != "":
            if field in fields:
                raise origin.error(f"two fields give the prompt's {field}. Remove or rename {shown(name)}.")
            fields[field] = value
    if not any(kind in fields for kind in KINDS):
        guess = next(filter(None, (did_you_mean(name, ("text", "prompt", "chat")) for name in others)), "")
        raise origin.error(f"no prompt here. Fill in one of `text`, `ids` and `chat`, or remove it.{guess}")
    for name in others:
        if "choices" not in fields and len(name) == 7 and nearest(name, ["choices"], 0.8):
            raise origin.error(f"unknown field {shown(name)}. Did you mean 'choices'?")
    return fields


def _field(name: str) -> str | None:
    return _FIELDS.get(re.sub(r"[\s-]+", "_", name.strip().strip("\"'").lower()))


def csv_records(text: str, origin: Origin) -> Iterator[tuple[dict[str, Any], Origin]]:
    if not text.strip():
        return
    if text.count("\n") == text.count("\r\n"):
        # Every line break was converted, so those inside cells were too.
        text = re.sub("\r+\n", "\n", text)
    csv.field_size_limit(max(csv.field_size_limit(), MOST_PROMPT_FILE_BYTES))
    lines = io.StringIO(text, newline="").readlines()
    if lines[0].startswith("```"):
        raise replace(origin, line=1).error(FENCE)
    header = _header(lines[:_MOST_TITLE_LINES], origin)
    names, delimiter = header.cells, header.delimiter
    # A header typed as `id, text` shows that the space after a comma is layout, not the prompt's own.
    spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    rows = csv.reader(lines[header.line :], delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        here = replace(origin, line=header.line + rows.line_num + 1)
        try:
            row = next(rows)
        except StopIteration:
            return
        except csv.Error:
            fix = 'Put the whole cell in double quotes, and write each quote inside it as "".'
            raise here.error(f"a quote is not closed at the end of its cell. {fix}") from None
        if not "".join(row).strip():
            continue
        if "".join(row[len(names) :]).strip():
            raise here.error(f"more cells than the header has. Put quotes around text with {delimiter!r}.")
        fields = prompt_fields(zip(names, row, strict=False), here)
        yield {field: _cell(field, cell, here[field]) for field, cell in fields.items()}, here


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    cells: list[str]


def _header(lines: list[str], origin: Origin) -> _Header:
    """The first line that names a prompt column. What comes before it is a title."""
    filled = [(at, line) for at, line in enumerate(lines, 1) if line.strip(_DELIMITERS + " \r\n")]
    for first, second in pairwise([*(_as_header(*line) for line in filled), None]):
        if first is None:
            continue
        names = [cell.strip().lower() for cell in first.cells if cell.strip()]
        if second and names[0] == "prompts":
            continue
        if second and len(names) == 1 and len(second.cells) > 1:
            raise replace(origin, line=second.line).error(
                f"this line and line {first.line} both look like the header. "
                "Remove the title, or put this prompt in quotes."
            )
        return first
    message = "no header names a prompt column. Add a first row with `text` (or `ids`, or `chat`)."
    raise replace(origin, line=1).error(message)


def _as_header(number: int, line: str) -> _Header | None:
    for delimiter in (_NO_DELIMITER, *_DELIMITERS):
        cells = next(csv.reader([line[:65536]], delimiter=delimiter), [])
        if any(_field(cell) in KINDS for cell in cells):
            return _Header(number, delimiter, cells)
    return None


def _cell(field: str, cell: str, origin: Origin) -> Any:
    if field == "text":
        return cell
    if field == "ids":
        return [number for number in re.split(r"[\s,;]+", cell.strip().strip("[]")) if number]
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        example = '[" yes", " no"]' if field == "choices" else '[{"role": "user", "content": "Hello"}]'
        raise origin.error(f"must be a JSON list, as in {example}.") from None
