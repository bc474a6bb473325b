"""A job's prompts: inline, from files, or the built-in set."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm import places
from farm.job import values
from farm.job.csv_files import csv_records
from farm.job.dataset_rows import MOST_PROMPT_FILE_BYTES, is_blank, prompt_fields
from farm.job.entries import PromptEntry
from farm.job.origin import Origin
from farm.job.prompts import read_prompt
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


def built_in_prompts(name: str = "default") -> tuple[PromptEntry, ...]:
    return read_prompts(f"{name}.jsonl", Origin("the built-in prompts", places.shipped("jobs") / "prompts"))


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
    return text.lower().endswith(_SUFFIXES) and "\0" not in text and os.path.isfile(origin.base / text)


def _file_records(written: Any, origin: Origin) -> Records:
    try:
        path = origin.path(values.word(written))
    except ValueError as error:
        raise origin.error(f"a prompt file's name {error} Prompts themselves go in a list.") from None
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        kinds = "a .txt, .jsonl, .json, .csv or .parquet file"
        raise origin.error(f"{shown(str(written))} is not {kinds}. Prompts themselves go in a list.")
    if not os.path.exists(path):
        raise origin.error(f"no file {path}.{similar_file(path) or ' Relative paths start at the job file.'}")
    empty, file = True, Origin(str(path), path.parent)
    reader = _READERS.get(suffix)
    for record in reader(read_text(path, MOST_PROMPT_FILE_BYTES), file) if reader else _parquet(path, file):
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
        yield from _record(record, here)


def _json(text: str, origin: Origin) -> Records:
    """A list of records. The `datasets` library gives the same suffix to a record on each line."""
    if not text.lstrip().startswith("["):
        yield from _json_lines(text, origin)
        return
    try:
        records = json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno}: {error.msg}. Repair it."
        raise replace(origin, line=error.lineno).error(problem) from None
    except RecursionError:
        raise origin.error("nested too deeply to be a list of prompts. Flatten it.") from None
    except ValueError as error:
        raise origin.error(str(error)) from None
    for index, record in enumerate(records):
        yield from _record(record, origin[index])


def _parquet(path: Path, origin: Origin) -> Records:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise origin.error("reading Parquet needs pyarrow. Install it with `pip install pyarrow`.") from None
    try:
        with parquet.ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(1024) for row in batch.to_pylist())
            for index, row in enumerate(rows):
                yield from _record(
                    {name: _without_nulls(value) for name, value in row.items()}, origin[index]
                )
    except (ArrowException, OSError) as error:
        raise origin.error(f"cannot be read as Parquet ({error}). Copy or download it again.") from None


def _without_nulls(value: Any) -> Any:
    """Parquet gives every object in a column the same keys, and a chat template would print the nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _record(record: Any, origin: Origin) -> Records:
    if not isinstance(record, dict):
        yield record, origin
    elif not is_blank(record):
        yield prompt_fields(record.items(), origin), origin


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
    ".json": _json,
    ".csv": csv_records,
    ".tsv": csv_records,
}
_SUFFIXES = (*_READERS, ".parquet")
