"""Sends a trace through an engine's desk, and records what comes back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from farm_workers.audits.observations import read_object
from farm_workers.audits.sampler import model_defaults, unmodelled
from farm_workers.audits.tokenizer import writes_date
from farm_workers.interface import Model, Prompt, Refused, Scorer, Unsupported
from farm_workers.traffic.adapters import seeded_adapters
from farm_workers.traffic.desk import Desk, beside_trace, failure
from farm_workers.traffic.options import OPTIONS
from farm_workers.traffic.records import Ask, Exchange, Load, Reply, Tokens, TrafficAudit
from farm_workers.traffic.trace import Trace
from farm_workers.vocabulary import Vocabulary

#: The most tokens that the OpenAI API takes a bias for.
_MOST_BIASED = 300
_FEWEST_TOKENS = 16
#: Time zones lie from 12 hours behind to 14 ahead, and a trace may take some hours more.
_HOURS_FROM_UTC = (0, -12, 18)

Done = Mapping[int, Exchange]


def audit_traffic(
    scorer: Scorer, model: Model, prompts: Sequence[Prompt], load: Load, generate_options: Mapping[str, Any]
) -> TrafficAudit:
    with open_desk(scorer, model, adapters=load.adapters and "adapter" not in load.without) as desk:
        tokens = min(load.tokens, desk.context or load.tokens)
        if tokens < _FEWEST_TOKENS:
            raise Unsupported(f"a context of {tokens} tokens is too short for traffic")
        concurrency = min(load.concurrency, desk.most_in_flight or load.concurrency)
        load = replace(load, tokens=tokens, concurrency=concurrency)
        dated = {} if desk.manner.takes_ids else chats_at(datetime.now(timezone.utc), load)
        if not desk.manner.takes_ids:
            if writes_date(Path(model.folder)):
                prompts = [p for p in prompts if not p.chat or p.ids in dated]
            prompts = [
                p for p in prompts if (p.text or p.chat) and not p.tools and len(p.ids) < 0.85 * tokens
            ]
        trace = Trace(load, prompts, desk.vocabulary, desk.tokens, desk.manner, desk.encode, (), desk.apart)
        offers, left_out = _tried(desk, trace := replace(trace, dated=dated))
        trace = replace(trace, offers=offers)

        def follows(number: int) -> list[int]:
            return [earlier] if (earlier := trace.follows(number)) is not None else []

        def ask(number: int, done: Done) -> Ask:
            return trace.ask(number, next(map(done.get, follows(number)), None))

        exchanges = play(desk, model, range(load.requests), concurrency, follows, ask)
    defaults = model_defaults(Path(model.folder))
    penalty = 1.0 if "repetition_penalty" in offers else float(defaults.get("repetition_penalty") or 1)
    others = unmodelled({**defaults, **beside_trace(generate_options)})
    return TrafficAudit(
        scorer.precision, load.seed, desk.manner, desk.tokens, exchanges, left_out, others, penalty
    )


def chats_at(moment: datetime, load: Load) -> dict[tuple[int, ...], list[tuple[int, ...]]]:
    """By a dated chat's usual ids, its ids on each date that a server may have. Those of UTC come first."""
    days = [(moment + timedelta(hours=hours)).date().isoformat() for hours in _HOURS_FROM_UTC]
    known = {(day, tuple(usual)): tuple(ids) for day, usual, ids in load.dated}
    whole = {usual for _, usual in known if all((day, usual) in known for day in days)}
    return {usual: list(dict.fromkeys(known[day, usual] for day in days)) for usual in whole}


@contextmanager
def open_desk(scorer: Scorer, model: Model, *, adapters: bool) -> Iterator[Desk]:
    with ExitStack() as stack:
        folders = stack.enter_context(seeded_adapters(Path(model.folder))) if adapters else []
        desk = stack.enter_context(closing(scorer.desk(adapters=bool(folders))))
        desk.adapters = model.seeded_ggufs if folders and desk.wants_gguf else folders
        desk.vocabulary = Vocabulary(Path(model.folder))
        desk.tokens = _tokens(model, desk.vocabulary, by_name=desk.manner.ends_by_name)
        yield desk


def play(
    desk: Desk,
    model: Model,
    numbers: Iterable[int],
    concurrency: int,
    follows: Callable[[int], Iterable[int]],
    make: Callable[[int, Done], Ask],
) -> tuple[Exchange, ...]:
    """A request waits for those that it `follows`, and for its adapter's name. Later ones overtake it."""
    unsent = list(numbers)
    made: dict[int, Ask] = {}
    flying: dict[int, Exchange] = {}
    done: dict[int, Exchange] = {}

    def next_ready() -> Ask | None:
        ahead = [each.ask for each in flying.values()]
        for number in unsent[:concurrency]:
            if done.keys() >= set(follows(number)):
                ask = made[number] = made.get(number) or make(number, done)
                if not any(_displaces(ask, other) for other in ahead):
                    return ask
                ahead.append(ask)
        return None

    while unsent or flying:
        if len(flying) < concurrency and (ask := next_ready()):
            unsent.remove(ask.number)
            flying[ask.number] = Exchange(made.pop(ask.number), Reply(), len(done), in_flight=len(flying) + 1)
            desk.send(ask)
            continue
        for number, reply in desk.collect().items():
            reply = _spelt(reply, desk.vocabulary, model.vocab_size)
            done[number] = replace(flying.pop(number), reply=reply, ended=len(done))
    return tuple(done[number] for number in sorted(done))


def _displaces(ask: Ask, other: Ask) -> bool:
    mine, theirs = ask.options.get("adapter"), other.options.get("adapter")
    return bool(mine and theirs and mine[0] == theirs[0] and mine != theirs)


def _tried(desk: Desk, trace: Trace) -> tuple[set[str], dict[str, str]]:
    """The options that the engine takes in a request by itself, and its reason for each that it refuses."""
    offers = {name for name, option in OPTIONS.items() if option.shapes_prompt or name in desk.offers}
    offers -= set(trace.load.without)
    offers -= set() if desk.adapters else {"adapter"}
    offers -= set() if 0 < len(desk.tokens.broken) <= _MOST_BIASED else {"whole_characters"}
    if not desk.manner.takes_ids:
        offers -= {form for form in ("text", "chat") if not any(getattr(p, form) for p in trace.prompts)}
    elif not trace.vocabulary.spells:
        offers -= {"text", "chat", "stop"}
    trace, left_out = replace(trace, offers=offers), {}

    def refusal(*names: str) -> str | None:
        try:
            ask = trace.trial(-1, names)
        except Exception as error:
            return failure(error).error
        if ask is None:
            return None
        desk.send(ask)
        while not (replies := desk.collect()):
            pass
        counted = replies[-1].prompt_tokens
        if not desk.manner.takes_ids and not ask.may_count(counted):
            return f"it read a prompt of {len(ask.ids)} tokens as {counted}"
        return replies[-1].error

    if desk.manner.takes_ids and (problem := refusal()):
        raise Refused(f"the engine failed the plainest request: {problem}")
    for names in (("text", "chat"), OPTIONS.keys() - {"text", "chat"}):
        for name in (name for name in OPTIONS if name in names and name in offers):
            if not OPTIONS[name].shapes_prompt and (problem := refusal(name)):
                left_out[name] = problem
                offers.remove(name)
        if not (desk.manner.takes_ids or offers & {"text", "chat"}):
            if left_out:
                raise Refused(f"the server took no prompt: {'; '.join(left_out.values())}")
            raise Unsupported("this server takes no token ids, and no text or chat prompt fits the traffic")
    return offers, left_out


def _tokens(model: Model, vocabulary: Vocabulary, *, by_name: bool) -> Tokens:
    """Engines read a model's end tokens from different files, which need not agree."""
    folder = Path(model.folder)
    config = read_object(folder / "config.json")
    named = [(config | (config.get("text_config") or {})).get("eos_token_id")]
    if generation := read_object(folder / "generation_config.json"):
        named.append(generation.get("eos_token_id"))
    if token := read_object(folder / "tokenizer_config.json").get("eos_token"):
        named.append(vocabulary.id_named(token.get("content") if isinstance(token, dict) else token))
    every = set(range(model.vocab_size))
    accounts = [every.intersection(each if isinstance(each, list) else [each]) for each in named]
    declared = set.union(*accounts)
    broken = every - vocabulary.whole - declared if vocabulary.spells else set()
    may_end = declared | (vocabulary.special & every if by_name else set())
    return Tokens(*(tuple(sorted(each)) for each in (set.intersection(*accounts), may_end, broken)))


def _spelt(reply: Reply, vocabulary: Vocabulary, size: int) -> Reply:
    scores = (*reply.prompt_scores, *(score for choice in reply.choices for score in choice.scores))
    named = [token for score in scores if score for token, _ in score.listed]
    named += [token for choice in reply.choices for token in choice.tokens or ()]
    if strange := [token for token in named if not 0 <= token < size]:
        return Reply(error=f"it names token {strange[0]}, and the model has only {size}")
    choices = (replace(choice, pieces=vocabulary.pieces(choice.tokens or ())) for choice in reply.choices)
    return replace(reply, choices=tuple(choices))
