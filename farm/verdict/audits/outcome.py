"""What an audit comes to, before any history is considered."""

from dataclasses import dataclass
from typing import NamedTuple


class Flaw(NamedTuple):
    """A fault of a sampler that is not in the distribution of its draws."""

    #: Files of known faults hold this, so it never changes.
    code: str
    text: str
    #: Where draws depend on each other: how many of them are worth one independent draw.
    copies: float = 1.0


@dataclass(frozen=True)
class Outcome:
    passed: bool
    #: In plain words.
    text: str
    #: The share by which a temperature would have had to be off to be seen.
    detectable: float | None = None
    #: Each of the faults that `text` names.
    faults: tuple[str, ...] = ()
