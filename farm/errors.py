"""Failures that are told to the user as a message, and the exit statuses."""

from enum import IntEnum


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
