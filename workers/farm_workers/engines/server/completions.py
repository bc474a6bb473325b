"""Reads a reply in the OpenAI API's layouts, whole or streamed, as the traffic path records it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from farm_workers.logprobs import NO_SCORE, Token, token_in, token_named
from farm_workers.traffic.records import Choice, Reply, Score
from farm_workers.vocabulary import Vocabulary

#: A server that parses a chat's reply moves some of its text to these.
PARSED = ("reasoning", "reasoning_content", "tool_calls")


class Step(NamedTuple):
    token: Token
    own: float | None
    listed: list[tuple[Token, float]]


def read_reply(events: Sequence[Any], vocabulary: Vocabulary, echoed: int = 0) -> Reply:
    """`echoed` is the length of a prompt whose text and scores come first."""
    parts: dict[int, list[Any]] = defaultdict(list)
    for event in events:
        for part in event["choices"]:
            parts[part.get("index", 0)].append(part)
    usage: Any = next((event["usage"] for event in events[::-1] if event.get("usage")), {})
    count = usage.get("completion_tokens") if len(parts) == 1 else None
    choices = tuple(_choice(parts[index], vocabulary, echoed, count) for index in sorted(parts))
    prompt_scores = _prompt_scores(parts[min(parts)], vocabulary, echoed) if parts else ()
    return Reply(choices, prompt_scores, _whole_number(usage.get("prompt_tokens")))


def steps_in(given: Any) -> Iterator[Step]:
    """From a list of tokens with their scores, or a choice's `logprobs` in either layout."""
    if isinstance(given, Mapping) and "tokens" in given:
        tops = given.get("top_logprobs") or [None] * len(given["tokens"])
        for token, own, top in zip(given["tokens"], given["token_logprobs"], tops, strict=True):
            yield Step(token_named(token), own, [(token_named(t), value) for t, value in (top or {}).items()])
        return
    for step in (given.get("content") if isinstance(given, Mapping) else given) or ():
        listed = [(token_in(each), each["logprob"]) for each in step.get("top_logprobs") or ()]
        yield Step(token_in(step), step["logprob"], listed)


def scores_of(steps: Sequence[Step], vocabulary: Vocabulary) -> tuple[Score | None, ...]:
    spaced = vocabulary.keeps_spaces(token for step in steps for token, _ in step.listed)

    def score(step: Step) -> Score | None:
        named = ((vocabulary.id_of(token, spaced=spaced), value) for token, value in step.listed)
        listed = tuple((t, float(value)) for t, value in named if t is not None and _is_score(value))
        return Score(float(step.own), listed) if step.own is not None and _is_score(step.own) else None

    return tuple(map(score, steps))


def _choice(parts: Sequence[Any], vocabulary: Vocabulary, echoed: int, count: Any) -> Choice:
    messages = [part.get("message") or part.get("delta") or {"content": part.get("text")} for part in parts]
    text: str | None = "".join(message.get("content") or "" for message in messages)
    if echoed or any(message.get(key) for message in messages for key in PARSED):
        text = None
    finish = next((str(part["finish_reason"]) for part in parts if part.get("finish_reason")), None)
    steps = [step for part in parts for step in steps_in(part.get("logprobs"))][echoed:]
    if any(part.get("token_ids") is not None for part in parts):
        given = tuple(int(token) for part in parts for token in part.get("token_ids") or ())
        return Choice(given, text, finish, scores_of(steps, vocabulary))
    tokens = tuple(vocabulary.ids_spelling([step.token for step in steps], text))
    scores = scores_of(steps, vocabulary)[: len(tokens)]
    if len(tokens) < len(steps) or not steps:
        # Only the text says how it went on.
        tokens, scores = (), ()
    return Choice(tokens or None, text, finish, scores, trimmed=True, count=_whole_number(count))


def _prompt_scores(parts: Sequence[Any], vocabulary: Vocabulary, echoed: int) -> tuple[Score | None, ...]:
    first = parts[0]
    if not first.get("prompt_logprobs"):
        return scores_of(list(steps_in(first.get("logprobs")))[1:echoed], vocabulary) if echoed else ()
    rows = (
        {int(t): float(entry["logprob"]) for t, entry in row.items()} for row in first["prompt_logprobs"][1:]
    )
    pairs = zip(rows, first["prompt_token_ids"][1:], strict=True)
    return tuple(Score(row.get(token), tuple(row.items())) for row, token in pairs)


def _is_score(value: float | None) -> bool:
    return value is not None and not value <= NO_SCORE


def _whole_number(value: Any) -> int | None:
    return None if value is None else int(value)
