"""Works out where in each call of a model one prompt's positions are, whatever path makes the call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class Place(NamedTuple):
    """In a call of `rows` by `columns` tokens, the last `length` of one row are the prompt's from `start`."""

    rows: int
    columns: int
    row: int
    start: int
    length: int


class Tracker:
    def __init__(self, network: Any) -> None:
        self.follow((), stepping=False)
        network.register_forward_pre_hook(self._see, with_kwargs=True)

    def follow(self, ids: Sequence[int], stepping: bool) -> None:
        """`stepping`: the prompt comes alone and in pieces. Otherwise it comes whole, maybe among others."""
        self._ids = list(ids)
        self._stepping = stepping
        self._done = 0
        self._calls: list[list[list[int]]] = []
        self._needed = 0
        #: None while the model works on another prompt.
        self.place: Place | None = None

    def calls(self) -> list[list[list[int]]]:
        """Each call's rows without their padding, up to the last that held the whole prompt."""
        return self._calls[: self._needed]

    def _see(self, _: Any, arguments: Any, named: Any) -> None:
        tokens = arguments[0] if arguments else named.get("input_ids")
        self.place = None
        if tokens is None:
            return
        rows, mask = tokens.tolist(), named.get("attention_mask")
        if self._stepping:
            # `generate` starts from the beginning again after an EOS, and always if it has no cache.
            again = rows[0] == self._ids[: self._done + 1]
            start = 0 if again else self._done
            self.place = Place(len(rows), len(rows[0]), 0, start, len(rows[0]))
            self._done = start + len(rows[0])
            return
        if mask is not None:
            rows = [row[-length:] for row, length in zip(rows, mask.sum(-1).tolist(), strict=True)]
        self._calls.append(rows)
        if self._ids in rows:
            self.place = Place(len(rows), tokens.shape[1], rows.index(self._ids), 0, len(self._ids))
            self._needed = len(self._calls)
