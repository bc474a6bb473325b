"""What an audit comes to, before any history is considered."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    passed: bool
    #: In plain words.
    text: str
    #: The share by which a temperature would have had to be off to be seen.
    detectable: float | None = None
