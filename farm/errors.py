"""Failures that are told to the user as a message, and the exit statuses."""

from dataclasses import dataclass
from enum import IntEnum

from farm_workers.protocol import Failure


class Exit(IntEnum):
    OK = 0
    REGRESSION = 1
    BAD_INPUT = 2
    NO_ANSWER = 3
    INTERRUPTED = 130


class FarmError(Exception):
    """The farm could not answer. The message says why, and what to do."""

    status = Exit.NO_ANSWER


class BadInput(FarmError):
    """The user's input is wrong. The message names the file, the line or key, and the fix."""

    status = Exit.BAD_INPUT


class InfrastructureFault(FarmError):
    """A worker or node was lost, or a node is short of something. Another try may succeed."""


@dataclass(frozen=True)
class Obstacle:
    """Why something was not scored: the kind, which decisions go by, and the cause, which people read."""

    failure: Failure
    cause: str

    @classmethod
    def of(cls, error: FarmError) -> "Obstacle":
        lost = isinstance(error, InfrastructureFault)
        return cls(Failure.INFRASTRUCTURE if lost else Failure.REFUSED, str(error))

    @property
    def retriable(self) -> bool:
        return self.failure is Failure.INFRASTRUCTURE
