"""What a node is asked to run again: the worst prompt, and shorter forms of it, on either side."""

from dataclasses import dataclass

import numpy as np

from farm.diagnose.explain.archive import WorstPrompt
from farm.diagnose.setups import Setup
from farm_workers.paths import CHUNK, PATH_TABLE

#: Every module's input and output is kept at this many positions at most: about 1 GB for an 8B model.
_POSITIONS = 64
#: A shorter form is judged by its last rows, since that is where it first fails.
LAST_ROWS = 8

Ids = tuple[int, ...]


@dataclass(frozen=True)
class Form:
    """A prompt, with those that share its batch or its instance."""

    ids: Ids
    others: tuple[Ids, ...]
    positions: tuple[int, ...]


@dataclass(frozen=True)
class Inquiry:
    good: Setup
    bad: Setup
    path: str
    threads: int
    #: The prompt as the run had it; then, if a reproducer is wanted, shorter forms from the shortest up.
    forms: tuple[Form, ...]
    reproduce: bool


def inquiry_into(good: Setup, bad: Setup, worst: WorstPrompt, threads: int, *, reproduce: bool) -> Inquiry:
    assert bad.run is not None, "the bad side is a run"
    path = PATH_TABLE[bad.run.path].first_half_of or bad.run.path
    ids = worst.prompt.for_engine().on(bad.run.path).ids
    others = tuple(dict.fromkeys(p.ids for p in worst.others)) if PATH_TABLE[path].shares_state else ()
    forms = [Form(ids, others, _positions(len(ids), worst.first or 0, worst.worst))]
    if reproduce:
        longest = (max((ids, *others), key=len),) if PATH_TABLE[path].shares_state else ()
        for length in _lengths(len(ids), worst.first or 0):
            rows = tuple(range(length))[-LAST_ROWS:]
            forms.append(Form(ids[:length], tuple(one for one in longest if one != ids[:length]), rows))
    return Inquiry(good, bad, path, threads, tuple(forms), reproduce)


def _positions(length: int, first: int, worst: int) -> tuple[int, ...]:
    if length <= _POSITIONS:
        return tuple(range(length))
    near = range(max(0, first - LAST_ROWS), min(length, first + _POSITIONS // 2 - LAST_ROWS))
    spread = np.linspace(0, length - 1, _POSITIONS // 2 - 1).astype(int).tolist()
    return tuple(sorted({*near, *spread, worst}))


def _lengths(length: int, first: int) -> list[int]:
    """A wrong position may need later tokens to go wrong, as when it sees the rest of its chunk."""
    beyond = [*range(1, CHUNK + 2), *(2**power for power in range(4, length.bit_length()))]
    return [first + count for count in beyond if first + count < length]
