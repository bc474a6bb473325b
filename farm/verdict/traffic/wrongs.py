"""What can be wrong with a reply."""

from dataclasses import dataclass
from enum import StrEnum


class Wrongness(StrEnum):
    """The gravest first. Files of known faults hold the values, so they never change."""

    FAILED = "failed request"
    PROMPT = "misread prompt"
    #: The run as a whole is too far from the reference. Its worst reply stands for it.
    DRIFT = "too much error everywhere"
    BROKEN = "NaN or infinite score"
    SCORE = "wrong score"
    TOKEN = "impossible token"
    LISTING = "wrong top tokens"
    #: No one score stands out, but a reply's scores are too far off on the whole.
    ERROR = "too much error"
    OVERRUN = "late stop"
    EARLY = "early stop"
    FINISH = "wrong finish reason"
    TEXT = "wrong text"
    CHOICES = "wrong number of choices"
    UNSCORED = "missing scores"


#: The kinds that depend on how much error is taken to be honest.
BY_NUMBERS = {Wrongness.DRIFT, Wrongness.SCORE, Wrongness.TOKEN, Wrongness.LISTING, Wrongness.ERROR}


@dataclass(frozen=True)
class Wrong:
    kind: Wrongness
    request: int
    choice: int
    #: Completes "the reply ...", unless it `is_general`.
    text: str
    #: The place of the token at fault, as a reading has it. None if it is the reply as a whole.
    step: int | None = None
    #: How many times the usual error.
    ratio: float | None = None
    #: For wrong scores: an error above which the same row is still clearly wrong.
    slack: float | None = None

    @property
    def is_general(self) -> bool:
        return self.kind == Wrongness.DRIFT
