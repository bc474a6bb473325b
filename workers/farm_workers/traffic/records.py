"""Requests and replies as plain data, which is sent as JSON, stored, and judged without the engine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from farm_workers.protocol import with_tuples

#: Why a reply ended, as its engine says. A cancelled one was ended by the farm.
STOP, LENGTH, CANCELLED = "stop", "length", "cancelled"


@dataclass(frozen=True)
class Load:
    """How much traffic there is. Each field but the last two is the job's key of that name."""

    requests: int
    concurrency: int
    #: The most tokens in a request and its reply together.
    tokens: int
    seed: int
    without: Sequence[str] = ()
    #: Whether the model gets seeded adapters.
    adapters: bool = False
    #: If the chat template writes the date: a day in ISO form, a chat's usual ids, and its ids on that day.
    dated: Sequence[tuple[str, Sequence[int], Sequence[int]]] = ()


@dataclass(frozen=True)
class Ask:
    """One request. It is sent as its chat or its text if it has one, and otherwise as its ids."""

    number: int
    ids: tuple[int, ...]
    #: By their names in `farm_workers.traffic.options`. Every request has `temperature` and `max_tokens`.
    options: dict[str, Any]
    text: str | None = None
    chat: tuple[dict[str, Any], ...] | None = None
    #: The chat's ids for a server that is on another date than UTC, and does not show its own.
    other_ids: tuple[tuple[int, ...], ...] = ()

    def may_count(self, tokens: int | None) -> bool:
        """Whether its prompt may have this length. None is for an engine that does not say."""
        return tokens in (None, *map(len, (self.ids, *self.other_ids)))


@dataclass(frozen=True)
class Score:
    """The log-probabilities that a reply gives at one position."""

    #: That of the token which came next.
    own: float | None
    listed: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Choice:
    #: None if the engine gives only text.
    tokens: tuple[int, ...] | None
    text: str | None = None
    finish: str | None = None
    #: One for each token, or none at all.
    scores: tuple[Score | None, ...] = ()
    #: Whether the engine may have left out the tokens that ended it.
    trimmed: bool = False
    #: How many tokens the engine says that it generated, where it does not show them all.
    count: int | None = None
    #: The text that each token adds, with None for a special token. Empty if they spell no valid text.
    pieces: tuple[str | None, ...] = ()


@dataclass(frozen=True)
class Reply:
    choices: tuple[Choice, ...] = ()
    #: For each of the prompt's tokens but the first.
    prompt_scores: tuple[Score | None, ...] = ()
    #: The prompt's length, if the engine says.
    prompt_tokens: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class Exchange:
    ask: Ask
    reply: Reply
    #: How many replies had come when it was sent, and when its own came.
    sent: int = 0
    ended: int = 0
    #: Requests in flight when it was sent, counting itself.
    in_flight: int = 1


@dataclass(frozen=True)
class Manner:
    """What an engine does by design, where engines differ."""

    #: Whether the repetition penalty counts the prompt's tokens, and whether the other two penalties do.
    repeats_prompt: bool = True
    counts_prompt: bool = False
    #: How many of the latest tokens the penalties count. None for all.
    window: int | None = None
    #: With `ignore_eos` it never draws an end token. Others draw it and go on.
    bans_ignored_end: bool = False
    #: It may take any special token for an end token, as llama.cpp does by their names.
    ends_by_name: bool = False
    #: It gives as many scores as it is asked for.
    lists_all: bool = True
    #: If not, it gets only the job's own texts and chats, whose ids are known.
    takes_ids: bool = True
    #: It cannot reply with part of a character, so every request forbids the tokens that are one.
    whole_only: bool = False


@dataclass(frozen=True)
class Tokens:
    """The tokens of a model that play a part in every reply."""

    #: Those that end a reply by every account of the model, and those that do by some.
    ends: tuple[int, ...] = ()
    may_end: tuple[int, ...] = ()
    #: Those that `whole_characters` forbids.
    broken: tuple[int, ...] = ()


@dataclass(frozen=True)
class TrafficAudit:
    precision: str
    seed: int
    manner: Manner
    tokens: Tokens
    exchanges: tuple[Exchange, ...]
    #: Options that the engine has but refused, each with its reason.
    left_out: dict[str, str] = field(default_factory=dict)
    #: Settings in force that change which tokens are possible, and that no request overrides.
    unmodelled: tuple[str, ...] = ()
    #: The model's own repetition penalty, for an engine that cannot be told to drop it.
    default_penalty: float = 1.0


def audit_of(data: Mapping[str, Any]) -> TrafficAudit:
    """Undoes the trip through JSON, for a record that the farm has checked."""
    parts: dict[str, Any] = {
        "manner": Manner(**data["manner"]),
        "tokens": Tokens(**with_tuples(data["tokens"])),
        "exchanges": tuple(map(exchange_of, data["exchanges"])),
    }
    return TrafficAudit(**with_tuples(data) | parts)


def exchange_of(data: Mapping[str, Any]) -> Exchange:
    def scores(listed: Any) -> tuple[Score | None, ...]:
        return tuple(each and Score(each["own"], tuple(map(tuple, each["listed"]))) for each in listed)

    said = data["reply"]
    choices = tuple(replace(Choice(**with_tuples(c)), scores=scores(c["scores"])) for c in said["choices"])
    reply = Reply(**said | {"choices": choices, "prompt_scores": scores(said["prompt_scores"])})
    return Exchange(**{**data, "ask": Ask(**with_tuples(data["ask"])), "reply": reply})
