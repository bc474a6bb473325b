"""What an audit finds: plain data that is sent as JSON, stored, and judged without the model."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: The token of a level that stands for several.
POOLED = -1


@dataclass(frozen=True)
class Row:
    """The logits after `ids` as levels, the highest first: a token each, or unlikely tokens pooled."""

    prompt: int
    ids: tuple[int, ...]
    logits: tuple[float, ...]
    sizes: tuple[int, ...]
    tokens: tuple[int, ...]

    @cached_property
    def arrays(self) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.bool_]]:
        """Each level's logit, its size, and whether its token is in the prompt."""
        return np.array(self.logits), np.array(self.sizes, np.float64), np.isin(self.tokens, self.ids)

    @cached_property
    def levels(self) -> dict[int, int]:
        return {token: level for level, token in enumerate(self.tokens) if token != POOLED}


@dataclass(frozen=True)
class Trial:
    """Draws of the token after one row, in the order that the engine made them."""

    #: Its place among the audit's rows.
    row: int
    #: The settings that were passed.
    sampler: dict[str, float]
    draws: tuple[int, ...]
    #: The level of each drawn token that is pooled.
    pooled: dict[int, int]
    #: If not, each draw was a request with no seed, in a batch with those of the other samplers.
    seeded: bool = True

    def level(self, row: Row, token: int) -> int:
        return self.pooled[token] if token in self.pooled else row.levels[token]

    def counts(self, row: Row) -> NDArray[np.float64]:
        """The draws at each level."""
        tokens, counts = self.tally
        levels = [self.level(row, token) for token in tokens]
        return np.bincount(levels, counts, len(row.logits)).astype(np.float64)

    @cached_property
    def tally(self) -> tuple[list[int], list[int]]:
        tokens, counts = np.unique(self.draws, return_counts=True)
        return tokens.tolist(), counts.tolist()


@dataclass(frozen=True)
class Seeds:
    """Draws with one seed, with the same seed again, and with another."""

    first: tuple[int, ...]
    again: tuple[int, ...]
    other: tuple[int, ...]
    #: Requests with a seed each, in a batch of their own and then among requests that have none.
    apart: tuple[int, ...] = ()
    among_unseeded: tuple[int, ...] = ()


@dataclass(frozen=True)
class Defaults:
    """Settings that may apply without being passed, and are no fault of the engine's."""

    #: From the model's generation_config.json.
    model: dict[str, float]
    #: See `Scorer.sampler_defaults`.
    engine: dict[str, float]

    def readings(self) -> dict[tuple[str, ...], dict[str, float]]:
        """Every honest way to fill in what was not passed, by the sources that it uses; the fewest first."""
        return {
            (): {},
            ("model",): self.model,
            ("engine",): self.engine,
            ("model", "engine"): self.engine | self.model,
        }


@dataclass(frozen=True)
class SamplerAudit:
    precision: str
    rows: tuple[Row, ...]
    #: For the job's samplers. They alone decide the verdict.
    cases: tuple[Trial, ...]
    #: By name. Drawn only when a case looks wrong, to tell one explanation from another.
    probes: dict[str, Trial]
    seeds: Seeds
    defaults: Defaults
    #: Samplers that the engine does not offer, each with the reason.
    left_out: tuple[str, ...] = ()
    #: Settings in force that change the distribution, but are not among the five that are audited.
    unmodelled: tuple[str, ...] = ()
    #: By the way in which greedy decoding was asked for.
    greedy: dict[str, Trial] = field(default_factory=dict)


@dataclass(frozen=True)
class Tokenised:
    prompt: int
    expected: tuple[int, ...]
    ids: tuple[int, ...]
    #: It went through a chat template that writes today's date, which the farm holds fixed.
    dated: bool = False
    is_chat: bool = False


@dataclass(frozen=True)
class Decoded:
    """A prompt's text, and what the engine made of the ids that spell it."""

    prompt: int
    expected: str
    text: str


@dataclass(frozen=True)
class TokenizerAudit:
    prompts: tuple[Tokenised, ...]
    #: These two are looked up only if some ids differ.
    bos: int | None
    texts: dict[int, str]
    decoded: tuple[Decoded, ...] = ()


Audit = SamplerAudit | TokenizerAudit


def read_object(file: Path) -> dict[str, Any]:
    """One of a model's optional JSON files. Empty if it is missing, or broken, which the engine reports."""
    try:
        found = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def fields_of(record: Any) -> dict[str, Any]:
    """A `default` for `json.dumps`. `asdict` would first copy every draw."""
    return {each.name: getattr(record, each.name) for each in fields(record)}
