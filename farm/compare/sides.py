"""One side of a comparison, whatever it was read from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from farm.logits import Logits


@dataclass(frozen=True)
class Matrix:
    """Every logit of one prompt, read when it is needed."""

    label: str
    length: int
    vocabulary: int
    dtype: str
    read: Callable[[], Logits]
    ids: tuple[int, ...] | None = None
    #: The position of each row, if they do not simply count from 0.
    at: tuple[int, ...] | None = None
    #: Which of the rows that `read` gives are compared. None for all.
    rows: tuple[int, ...] | None = None

    def values(self) -> Logits:
        return self.read() if self.rows is None else self.read()[list(self.rows)]


@dataclass(frozen=True)
class Chunk:
    """Rows that llama.cpp has rounded to 16 bits and cut off below, from position `start` on."""

    label: str
    length: int
    vocabulary: int
    start: int
    #: Each has `step`, `floor` and `levels`.
    records: NDArray[Any]
    ids: tuple[int, ...]


@dataclass(frozen=True)
class Listed:
    """The likeliest tokens at one position."""

    #: By token: its log-probability, and how far the file's rounding may have moved that.
    logprobs: Mapping[str, tuple[float, float]]
    #: No token that is left out has a higher log-probability.
    ceiling: float
    #: The token that came next, where the file says.
    chosen: str | None = None
    #: Texts that stand for several tokens, such as parts of a character, and so cannot be paired.
    ambiguous: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ListedScores:
    label: str
    positions: tuple[Listed, ...]
    #: True if it starts at the prompt's start, whose first token it may name.
    echoed: bool = False
    first: str | None = None
    #: As for a matrix, but known only for a stored run.
    at: tuple[int, ...] | None = None
    ids: tuple[int, ...] | None = None

    @property
    def length(self) -> int:
        return len(self.positions)


Scores = Matrix | Chunk | ListedScores


@dataclass(frozen=True)
class Side:
    #: For messages: a path, or "run 12".
    name: str
    prompts: tuple[Scores, ...]
    is_run: bool = False
    #: Top-k data names tokens by their ids where it has them. This is the same with their texts preferred.
    by_text: tuple[Scores, ...] = ()
