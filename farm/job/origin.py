"""Where a value came from, and errors that say so."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from farm.errors import BadInput, FarmError
from farm.text import shown

Schema = TypeVar("Schema", bound=BaseModel)

_MOST_ERRORS = 10
_EXPECTED = {
    "bool": "true or false",
    "dict": "a mapping, as in {key: value}",
    "finite": "a finite number",
    "float": "a number",
    "int": "a whole number",
    "list": "a list, as in [a, b]",
    "model": "a mapping, as in {key: value}",
    "string": "text",
}


@dataclass(frozen=True)
class Origin:
    """A place in a job or prompt file. Index it to go down to a key or an item."""

    file: str
    #: The folder that relative paths start at.
    base: Path
    #: The value here, if it is a list or a mapping that knows its lines.
    data: Any = None
    line: int | None = None
    key: str = ""

    def __getitem__(self, step: str | int) -> Origin:
        data, line = None, self.line
        with suppress(AttributeError, LookupError, TypeError):
            line, data = self.data.lines[step], self.data[step]
        key = f"{self.key}[{step}]" if isinstance(step, int) else f"{self.key}.{step}".lstrip(".")
        return replace(self, data=data, line=line, key=key)

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.key}" if self.key else place

    def error(self, message: str) -> BadInput:
        return BadInput(f"{self}: {message}")

    def path(self, written: str) -> Path:
        """An absolute path with its links kept: a virtual environment's python is one."""
        joined = self.base / os.path.expanduser(written)
        tidy = os.path.abspath(joined)
        # After a link, `..` means the parent of where the link leads.
        return Path(tidy) if os.path.realpath(tidy) == os.path.realpath(joined) else joined

    def validate(self, schema: type[Schema], data: Any) -> Schema:
        try:
            return schema.model_validate(data)
        except ValidationError as failure:
            # Pydantic's own text shows the values, and those of `env` may be secrets.
            errors = failure.errors(include_url=False, include_input=False)
        lines = [self._describe(error) for error in errors[:_MOST_ERRORS]]
        if len(errors) > _MOST_ERRORS:
            lines.append(f"... and {len(errors) - _MOST_ERRORS:,} more.")
        raise BadInput("\n".join(lines))

    def _describe(self, error: Mapping[str, Any]) -> str:
        origin, context = self, error.get("ctx", {})
        for step in error["loc"]:
            origin = origin[step]
        cause = context.get("error")
        if isinstance(cause, KeyProblem):
            origin = replace(origin, line=origin[cause.key].line)
        if cause is not None:
            message = str(cause)
        elif error["type"] == "missing":
            message = f"missing. Add the key {shown(str(error['loc'][-1]))}."
        elif error["type"] == "too_short":
            message = "is empty. List at least one."
        elif error["type"] == "too_long":
            message = f"has more entries than the limit of {context['max_length']:,}. Split the job."
        elif expected := _EXPECTED.get(error["type"].partition("_")[0]):
            message = f"must be {expected}."
        else:
            message = error["msg"].replace("Input should", "must") + "."
        return f"{origin}: {message}"


class KeyProblem(ValueError):
    """A mapping is wrong, and the line to show is that of one of its keys."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@contextmanager
def at(where: str) -> Iterator[None]:
    """Puts a place before the message of any error."""
    try:
        yield
    except FarmError as error:
        raise type(error)(f"{where}: {error}") from None
