"""Takes the prompts of a large model's reference, and those of its twins, through it together."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from typing import Any, NamedTuple, TypeVar

import numpy as np

from farm_workers.engines.transformers.lazy import is_lazy
from farm_workers.engines.transformers.lockstep import in_step, waves
from farm_workers.interface import Prompt, Rows

T = TypeVar("T")


class Member(NamedTuple):
    """The reference or a twin."""

    prompts: Sequence[Prompt]
    #: For a prompt and its place, the rows of each call. It must work on a copy of the network.
    score: Callable[[Prompt, int], Iterable[Iterable[Rows]]]


class _Kept:
    """A twin's rows, which wait on disk for its own order."""

    def __init__(self) -> None:
        self.failed = False
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._heads: list[tuple[type[Rows], int]] = []

    def keep(self, calls: Iterable[Iterable[Rows]]) -> Iterator[Iterable[Rows]]:
        try:
            for call in () if self.failed else calls:
                for rows in call:
                    np.save(self._file, rows.values)
                    self._heads.append((type(rows), rows.prompt))
                yield ()
        except Exception:  # The reference must not share it, and the twin's own order will meet it again.
            self.failed = True

    def rows(self) -> Iterator[Rows]:
        with self._file:
            self._file.seek(0)
            yield from (kind(place, np.load(self._file)) for kind, place in self._heads)


def prefill_together(
    own: Member, twins: Mapping[int, Member], done: dict[int, Iterator[Rows]]
) -> Iterator[Rows]:
    """The rows of `own`. At their end, `done` has those of every twin that did not fail."""
    kept = {key: _Kept() for key in twins}
    by_ids: dict[tuple[int, ...], list[Iterable[Iterable[Rows]]]] = defaultdict(list)
    for key, member in (dict(twins) | {None: own}).items():
        for place, prompt in enumerate(member.prompts):
            calls = member.score(prompt, place)
            by_ids[prompt.ids].append(calls if key is None else kept[key].keep(calls))
    works = list(by_ids.values())
    for wave in waves(list(map(len, by_ids))):
        with closing(in_step([work for place in wave for work in works[place]])) as results:
            for _, call in results:
                yield from call
    done.update({key: each.rows() for key, each in kept.items() if not each.failed})


def side_by_side(network: Any, works: Sequence[Callable[[Any], T]], tokens: Sequence[int]) -> Iterator[T]:
    """What each work makes of the network, or of a copy if that is lazy. `tokens` has the size of each."""
    if not is_lazy(network):
        yield from (work(network) for work in works)
        return
    for wave in waves(tokens):
        done = dict(in_step([map(works[place], [deepcopy(network)]) for place in wave]))
        yield from (done[place] for place in range(len(wave)))
