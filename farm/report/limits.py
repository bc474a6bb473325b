"""How much of each thing the page holds. It says so wherever it leaves something out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, Self, TypeVar

T = TypeVar("T")

HISTORY = timedelta(days=365)
JOBS = 20
FINDINGS = 100
REGRESSIONS = 12
ERRORS = 20
#: As many as fit across the page.
VERSIONS = 8
#: Enough for every canary on the default paths and two hardware classes.
SERIES = 400
TOKENS = 600


@dataclass(frozen=True)
class Some(Generic[T]):
    shown: Sequence[T]
    left_out: int

    @classmethod
    def first(cls, items: Sequence[T], limit: int) -> Self:
        return cls(items[:limit], max(0, len(items) - limit))

    @property
    def total(self) -> int:
        return len(self.shown) + self.left_out
