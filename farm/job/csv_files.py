"""The rows of a CSV or TSV file of prompts."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from farm.job.dataset_rows import MOST_PROMPT_FILE_BYTES, field_named, prompt_fields
from farm.job.origin import Origin
from farm.job.prompts import KINDS
from farm.job.text_files import FENCE

_DELIMITERS = ",;\t|"
#: A character that no text holds. As the delimiter of a one-column file, it leaves commas in the prompt.
_NO_DELIMITER = "\uffff"
_MOST_TITLE_LINES = 50


def csv_records(text: str, origin: Origin) -> Iterator[tuple[dict[str, Any], Origin]]:
    if not text.strip():
        return
    csv.field_size_limit(max(csv.field_size_limit(), MOST_PROMPT_FILE_BYTES))
    lines = _lines(text, origin)
    header = _header(lines[:_MOST_TITLE_LINES], origin)
    names, delimiter = header.cells, header.delimiter
    # A header typed as `id, text` shows that the space after a comma is layout, not the prompt's own.
    spaced = len(names) > 1 and all(name.startswith(" ") for name in names[1:])
    tabbed = delimiter == "\t" or (delimiter == _NO_DELIMITER and origin.file.lower().endswith(".tsv"))
    at = header.line
    while at < len(lines):
        here = replace(origin, line=at + 1)
        rest = (lines[number] for number in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        row, taken = _next_row(reader), reader.line_num
        # Most TSV files have no quoting. If each line has all its cells, a quote is only part of the text.
        spanned = lines[at : at + taken] if row else lines[at : at + 1]
        whole = all(line.count("\t") == len(names) - 1 for line in spanned)
        if tabbed and whole and (row is None or taken > 1):
            if row and len(names) == 1:
                raise here.error(
                    f"a quote opens here and closes on line {at + taken}. Is that one prompt, or one on each "
                    "line? Rename the file to .csv for one, or remove the header and rename it to .txt."
                )
            row, taken = lines[at].rstrip("\r\n").split("\t"), 1
        if row is None:
            fix = 'Put the whole cell in double quotes, and write each quote inside it as "".'
            raise here.error(f"a quote is not closed at the end of its cell. {fix}")
        at += taken
        if not "".join(row).strip():
            continue
        if "".join(row[len(names) :]).strip():
            raise here.error(f"more cells than the header has. Put quotes around text with {delimiter!r}.")
        yield prompt_fields(zip(names, row, strict=False), here), here


def _lines(text: str, origin: Origin) -> list[str]:
    if text.count("\n") == text.count("\r\n"):
        # Every line break was converted, so those inside cells were too.
        text = re.sub("\r+\n", "\n", text)
    lines = io.StringIO(text, newline="").readlines()
    if lines[0].startswith("```"):
        raise replace(origin, line=1).error(FENCE)
    return lines


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    try:
        return next(reader)
    except csv.Error:
        return None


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
        if any(field_named(cell) in KINDS for cell in cells):
            return _Header(number, delimiter, cells)
    return None
