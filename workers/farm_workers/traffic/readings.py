"""What a reference, or its twin, makes of each token of each reply. It measures, and judges nothing."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.audits.positions import floats
from farm_workers.audits.steps import penalised
from farm_workers.blocks import only_kept
from farm_workers.interface import Engine, Model, Prompt, Scorer
from farm_workers.traffic.adapters import seeded_adapters
from farm_workers.traffic.desk import bias_of
from farm_workers.traffic.options import MOST_LISTED
from farm_workers.traffic.records import LENGTH, STOP, Ask, Choice, Exchange, Score, TrafficAudit
from farm_workers.vocabulary import Vocabulary

Floats = NDArray[np.float64]

#: A reply may list the token that came next beside the likeliest.
LISTED, _SAMPLED = MOST_LISTED + 1, 8
#: In nats below the likeliest token. A million tokens that far down would be drawn once in 10^11 draws.
_NEVER = 40.0
#: One row for each token. Archives hold this layout, so it can never change.
READING = np.dtype(
    [
        ("request", "<i4"),
        ("choice", "<i2"),
        # The token's place in its reply. The prompt's last token has -1.
        ("step", "<i4"),
        ("token", "<i4"),
        # Its log-probability.
        ("own", "<f4"),
        # Those of the tokens that the reply lists, of the likeliest, and of a fixed sample.
        ("listed", "<f4", LISTED),
        ("top", "<f4", MOST_LISTED),
        ("sample", "<f4", _SAMPLED),
        # The deviation of the row's logits.
        ("spread", "<f4"),
        # How far the logits would have to move for the request's sampler to be able to draw the token.
        ("shortfall", "<f4"),
        # The closest choice of experts so far.
        ("margin", "<f4"),
        # For a reply that is only text: by how much the token beat the next that would spell it too.
        ("lead", "<f4"),
    ]
)

#: Each token's closest choice of experts.
Margins = Callable[[Scorer, Prompt], NDArray[Any] | None]


def read_replies(
    audit: TrafficAudit, engine: Engine, scorer: Scorer, model: Model, margins: Margins
) -> NDArray[Any]:
    by_version: dict[int | None, list[Exchange]] = defaultdict(list)
    for exchange in audit.exchanges:
        by_version[exchange.ask.options.get("adapter", (None, None))[1]].append(exchange)
    rows = list(_Reader(audit, scorer, model, margins).rows(by_version.pop(None, [])))
    if by_version:
        with seeded_adapters(Path(model.folder)) as folders:
            for version, exchanges in by_version.items():
                with closing(engine.load(replace(model, adapter=folders[version or 0]))) as adapted:
                    rows += _Reader(audit, adapted, model, margins).rows(exchanges)
    return np.sort(np.array(rows, READING), order=["request", "choice", "step"])


def score_at(exchange: Exchange, choice: int, step: int) -> Score | None:
    """What the reply says of the token that a reading is of."""
    reply = exchange.reply
    scores, place = (reply.choices[choice].scores, step)
    if step < 0:
        scores, place = reply.prompt_scores, len(exchange.ask.ids) - 1 + step
    return scores[place] if place < len(scores) else None


class _Reader:
    def __init__(self, audit: TrafficAudit, scorer: Scorer, model: Model, margins: Margins) -> None:
        self._audit, self._scorer, self._margins = audit, scorer, margins
        self._vocabulary = Vocabulary(Path(model.folder))
        self._sample = np.linspace(0, model.vocab_size - 1, _SAMPLED + 2).astype(int)[1:-1]

    def rows(self, exchanges: Sequence[Exchange]) -> Iterator[tuple[Any, ...]]:
        choices = [
            (exchange, place) for exchange in exchanges for place in range(len(exchange.reply.choices))
        ]
        tokens = [len(exchange.ask.ids) + exchange.ask.options["max_tokens"] for exchange, _ in choices]
        for rows in self._scorer.side_by_side([partial(self._read, *each) for each in choices], tokens):
            yield from rows

    def _read(self, exchange: Exchange, place: int, scorer: Scorer) -> list[tuple[Any, ...]]:
        reader = copy(self)
        reader._scorer = scorer
        return reader._best_dated(exchange, place)

    def _best_dated(self, exchange: Exchange, place: int) -> list[tuple[Any, ...]]:
        """A server does not say which date it wrote into a chat, so take the one that its reply fits best."""
        ask = exchange.ask
        prompts = [
            ids for ids in (ask.ids, *ask.other_ids) if exchange.reply.prompt_tokens in (None, len(ids))
        ]
        asks = (replace(ask, ids=ids) for ids in prompts or [ask.ids])
        found = [list(self._choice(replace(exchange, ask=each), place)) for each in asks]

        def misfit(rows: list[tuple[Any, ...]]) -> float:
            read = np.array(rows, READING)
            said = (score_at(exchange, place, step) for step in read["step"])
            pairs = zip(said, read["own"], strict=True)
            gaps = (abs(score.own - own) for score, own in pairs if score and score.own is not None)
            return float(read["shortfall"].sum() + sum(gaps))

        return min(found, key=misfit) if found[1:] else found[0]

    def _choice(self, exchange: Exchange, place: int) -> Iterator[tuple[Any, ...]]:
        ask, choice = exchange.ask, exchange.reply.choices[place]
        tokens, leads = (
            (list(choice.tokens), []) if choice.tokens is not None else self._spelling(ask, choice)
        )
        # A special token that was only guessed could stand for one that is missing.
        known = sum(choice.tokens is not None or each not in self._vocabulary.special for each in tokens)
        whole = choice.text is not None and self._vocabulary.text_of(tokens).strip() == choice.text.strip()
        tokens, ends = tokens[: ask.options["max_tokens"]], list(self._audit.tokens.may_end)
        # An engine that hides the end token must still have had a reason to draw it.
        hidden = choice.trimmed and choice.finish == STOP and "stop" not in ask.options and whole
        hidden = hidden and bool(ends) and len(tokens) < ask.options["max_tokens"]
        hidden = hidden and not (tokens and tokens[-1] in ends)
        if choice.trimmed and not self._audit.manner.lists_all and not _adds_up(choice, known):
            if not (ends := self._best_of_a_lost_reply(ask, choice)):
                return
            hidden = True
        first = 1 - len(ask.ids) if place == 0 and exchange.reply.prompt_scores else 0
        steps, ids = range(first, len(tokens) + hidden), (*ask.ids, *tokens)
        if not steps:
            return
        closest = self._margins(self._scorer, Prompt(ids))
        closest = np.full(len(ids), np.inf) if closest is None else np.minimum.accumulate(closest)
        for step, logits in zip(steps, self._logits(ask, tokens, steps), strict=True):
            at = len(ask.ids) + step
            short_of = partial(shortfall, logits, ask=ask, before=tokens[:step], audit=self._audit)
            token = ids[at] if at < len(ids) else min(ends, key=short_of)
            scores = logits - np.logaddexp.reduce(logits)
            said, listed = score_at(exchange, place, step), np.full(LISTED, np.nan)
            named = [each for each, _ in said.listed[:LISTED]] if said else []
            listed[: len(named)] = scores[named]
            top = -np.sort(np.partition(-scores, MOST_LISTED)[:MOST_LISTED])
            short = short_of(token) if step >= 0 else 0.0
            lead = leads[step] if 0 <= step < len(leads) else np.inf
            measures = logits[np.isfinite(logits)].std(), short, closest[at - 1], lead
            yield ask.number, place, step, token, scores[token], listed, top, scores[self._sample], *measures

    def _best_of_a_lost_reply(self, ask: Ask, choice: Choice) -> list[int]:
        """If a greedy reply has no text where it should have some: the likeliest token that shows none."""
        is_empty = choice.text == "" and not choice.tokens and choice.finish in (STOP, LENGTH)
        if not (is_empty and self._vocabulary.spells) or ask.options["temperature"] or "stop" in ask.options:
            return []
        (logits,) = self._logits(ask, (), range(1))
        ranked = np.argsort(-_adjusted(logits, ask, (), self._audit, self._audit.default_penalty)).tolist()
        unseen = next((token for token in ranked if not self._vocabulary.is_visible(token)), ranked[-1])
        return [] if unseen == ranked[0] else [unseen]

    def _logits(self, ask: Ask, tokens: Sequence[int], steps: range) -> Iterator[Floats]:
        """The rows that the tokens at these steps were drawn from."""
        kept = tuple(len(ask.ids) - 1 + step for step in steps)
        prompts = [Prompt((*ask.ids, *tokens)[: kept[-1] + 1], kept=kept)]
        for rows in only_kept(self._scorer.prefill(prompts), prompts):
            yield from floats(rows.values)

    def _spelling(self, ask: Ask, choice: Choice) -> tuple[list[int], list[float]]:
        """For a greedy reply that is only text: at each step, the likeliest token that spells more."""
        vocabulary, most = self._vocabulary, ask.options["max_tokens"]
        if ask.options["temperature"] or not vocabulary.spells:
            return [], []
        rest = (choice.text or "").partition("\ufffd")[0].encode()
        tokens: list[int] = []
        leads: list[float] = []
        while (
            rest and len(tokens) < most and (guess := vocabulary.longest_tokens(rest)[: most - len(tokens)])
        ):
            steps = range(len(tokens), len(tokens) + len(guess))
            for guessed, logits in zip(guess, list(self._logits(ask, tokens + guess, steps)), strict=True):
                fitting = vocabulary.starts_of(rest, is_first=not tokens)
                logits = _adjusted(logits, ask, tokens, self._audit, self._audit.default_penalty)
                logits[list(self._audit.tokens.ends)] = -np.inf
                best, *others = sorted(fitting, key=lambda token: -logits[token])
                leads.append(logits[best] - logits[others[0]] if others else np.inf)
                tokens.append(best)
                rest = rest[fitting[best] :]
                if best != guessed:
                    break
        return tokens, leads


def _adds_up(choice: Choice, known: int) -> bool:
    """Ollama drops a byte that makes no character, and only its count of tokens shows that one is missing."""
    return choice.count is not None and choice.count - known <= (choice.finish == STOP)


def shortfall(logits: Floats, token: int, ask: Ask, before: Sequence[int], audit: TrafficAudit) -> float:
    """The least over every honest reading of the request. Engines apply the temperature first or last."""
    options, ends = ask.options, audit.tokens
    banned: set[tuple[int, ...]] = {()}
    if len(before) < options.get("min_tokens", 0):
        banned = {(*each, *options.get("stop_tokens", ())) for each in (ends.ends, ends.may_end)}
    elif options.get("ignore_eos") and audit.manner.bans_ignored_end:
        banned = {ends.ends, ends.may_end}
    if beams := options.get("beams"):
        # Beam search looks this far down, so that enough beams go on if some of them end.
        options = {"top_k": beams * max(2, 1 + len(ends.may_end)), "temperature": 1.0}
    found = []
    for tokens, penalty in product(banned, {1.0, audit.default_penalty}):
        adjusted = _adjusted(logits, ask, before, audit, penalty)
        adjusted[[each for each in tokens if each != token]] = -np.inf
        found += [
            _beyond_cut(adjusted, token, options, each) for each in {options["temperature"], 1.0} if each
        ]
    return min(found)


def _adjusted(logits: Floats, ask: Ask, before: Sequence[int], audit: TrafficAudit, default: float) -> Floats:
    options, manner, adjusted = ask.options, audit.manner, logits.copy()
    if bias := bias_of(options, audit.tokens):
        adjusted[list(bias)] += list(bias.values())

    def counts(with_prompt: bool) -> NDArray[np.intp]:
        counted = [*(ask.ids if with_prompt else ()), *before][-(manner.window or 0) :]
        return np.bincount(np.array(counted, int), minlength=len(logits))

    if (penalty := options.get("repetition_penalty", default)) != 1:
        adjusted = np.where(counts(manner.repeats_prompt) > 0, penalised(adjusted, penalty), adjusted)
    if options.keys() & {"presence_penalty", "frequency_penalty"}:
        seen = counts(manner.counts_prompt)
        adjusted -= (
            options.get("presence_penalty", 0) * (seen > 0) + options.get("frequency_penalty", 0) * seen
        )
    if "allowed_tokens" in options:
        adjusted[~np.isin(np.arange(len(logits)), options["allowed_tokens"])] = -np.inf
    return adjusted


def _beyond_cut(logits: Floats, token: int, options: Mapping[str, Any], temperature: float) -> float:
    """Each cut-off is taken alone, on the whole row, which keeps the most that any order of them would."""
    own = float(logits[token])
    if not math.isfinite(own):
        return math.inf
    gaps = np.sort(logits[logits > own] - own)[::-1]
    found = [0.0]
    if 0 < (k := options.get("top_k", 0) if options["temperature"] else 1) <= len(gaps):
        found.append(gaps[k - 1])
    if len(gaps) and "min_p" in options:
        found.append(gaps[0] + temperature * math.log(options["min_p"]))
    if len(gaps) and (p := options.get("top_p")):
        # A token stays if those ahead of it hold less than p. It can pass them, or they can lose mass.
        weights = np.exp((logits - logits.max()) / temperature)
        ahead = np.cumsum(np.exp((gaps - gaps[0]) / temperature))
        odds = ahead / np.maximum(weights.sum() - ahead, 1e-300) * (1 - p) / p
        found.append(np.maximum(np.append(gaps, 0), np.append(0, temperature * np.log(odds))).min())
    # A token that is far enough down is never drawn, with or without a cut-off.
    found.append(gaps[0] - _NEVER * max(temperature, 1) if len(gaps) else 0.0)
    return float(max(found))
