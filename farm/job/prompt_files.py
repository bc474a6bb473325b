"""A job's prompts: inline, from .txt, .jsonl and .csv files, or the built-in set."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm import places
from farm.job import values
from farm.job.entries import PromptEntry
from farm.job.origin import Origin
from farm.job.prompts import read_prompt
from farm.job.records import MOST_PROMPT_FILE_BYTES, csv_records, prompt_fields
from farm.job.text_files import FENCE, read_text, similar_file
from farm.text import shown

#: Sequences to score: a prompt counts once, and once more for each choice.
MOST_PROMPTS = 100_000

Records = Iterator[tuple[Any, Origin]]


def read_prompts(data: Any, origin: Origin) -> tuple[PromptEntry, ...]:
    """The value of a job's `prompts` key."""
    prompts, sequences = [], 0
    for record, here in _job_records(data, origin):
        prompts.append(read_prompt(record, here))
        sequences += 1 + len(prompts[-1].choices)
        if sequences > MOST_PROMPTS:
            raise here.error(f"more prompts and choices than the limit of {MOST_PROMPTS:,}. Split the job.")
    if not prompts:
        raise origin.error("there are no prompts. Add one, or remove `prompts` to use the built-in set.")
    return tuple(prompts)


def built_in_prompts() -> tuple[PromptEntry, ...]:
    return read_prompts("default.jsonl", Origin("the built-in prompts", places.shipped("jobs") / "prompts"))


def _job_records(data: Any, origin: Origin) -> Records:
    if values.is_null(data):
        return
    if isinstance(data, str | Path):
        yield from _file_records(data, origin)
        return
    for index, item in enumerate(data if isinstance(data, list | tuple) else [data]):
        here = origin[index]
        if isinstance(item, dict) and list(item) == ["file"]:
            yield from _file_records(item["file"], here)
        elif isinstance(item, str) and _names_a_file(item, origin):
            raise here.error(f"is this a file or a prompt? Write `file: {item}` or `text: {item}`.")
        else:
            yield item, here


def _names_a_file(text: str, origin: Origin) -> bool:
    return text.lower().endswith(tuple(_READERS)) and "\0" not in text and os.path.isfile(origin.base / text)


def _file_records(written: Any, origin: Origin) -> Records:
    try:
        path = origin.path(values.word(written))
    except ValueError as error:
        raise origin.error(f"a prompt file's name {error} Prompts themselves go in a list.") from None
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise origin.error(
            f"{shown(str(written))} is not a .txt, .jsonl or .csv file. Prompts themselves go in a list."
        )
    if not os.path.exists(path):
        raise origin.error(f"no file {path}.{similar_file(path) or ' Relative paths start at the job file.'}")
    empty = True
    for record in reader(read_text(path, MOST_PROMPT_FILE_BYTES), Origin(str(path), path.parent)):
        empty = False
        yield record
    if empty:
        raise origin.error(f"there are no prompts in {path}. Add at least one.")


def _lines(text: str, origin: Origin) -> Records:
    # Not `splitlines`, which also breaks at form feeds and Unicode separators inside a prompt.
    for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
        if line.strip():
            yield line, replace(origin, line=number)


def _json_lines(text: str, origin: Origin) -> Records:
    for line, here in _lines(text, origin):
        try:
            # Files joined with `cat` have a byte order mark at each seam.
            record = json.loads(line.lstrip("\ufeff"), object_pairs_hook=_unique)
        except json.JSONDecodeError as error:
            problem = f"not valid JSON at column {error.colno}: {error.msg}"
            fix = 'Write one object a line, such as {"text": "Hello"}, with no list around them.'
            raise here.error(FENCE if line.startswith("```") else f"{problem}. {fix}") from None
        except RecursionError:
            raise here.error("nested too deeply to be a prompt. Flatten it.") from None
        except ValueError as error:
            raise here.error(str(error)) from None
        yield (prompt_fields(record.items(), here) if isinstance(record, dict) else record), here


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise ValueError(f"duplicate key {shown(key)}. Keep one.")
        record[key] = value
    return record


_READERS: dict[str, Callable[[str, Origin], Records]] = {
    ".txt": _lines,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".csv": csv_records,
    ".tsv": csv_records,
}
