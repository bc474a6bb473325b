"""Each path through a server, and its replies as rows."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers import arithmetic
from farm_workers.audits.tokenizer import writes_date
from farm_workers.blocks import listed_row
from farm_workers.engines.server import precision
from farm_workers.engines.server.client import Rejected
from farm_workers.engines.server.desks import DESKS
from farm_workers.engines.server.dialect import Dialect
from farm_workers.hardware import is_x86
from farm_workers.interface import (
    Continuation,
    KeptRows,
    Model,
    Prompt,
    Refused,
    Rows,
    Scorer,
    Target,
    Unsupported,
)
from farm_workers.logprobs import NO_SCORE, Written
from farm_workers.traffic.desk import Desk

#: Whole rows are asked for if a run has no more logits than this. Each takes up to 100 bytes of JSON.
_BEARABLE_LOGITS = 4_000_000
#: One request gives every position's scores. With more than this in it, the kept ones are asked for singly.
_MOST_IN_A_REPLY = 2_000_000
_CONCURRENCY = 4
#: Fields of a request that leave the likeliest token the one to choose, apart from penalising repeats.
_KEEP_THE_CHOICE = {"temperature", "seed", "stop", "top_k", "top_p", "min_p", "repetition_penalty", "user"}
#: In nats. Some servers turn a temperature of 0 into 0.01, which picks a token this far down once in 10^10.
_TIE = 0.25
#: A token's score and its entry in the list are one number, perhaps written to three decimals.
_SAME_SCORE = 2e-3
#: With fewer tokens in the average reply, a run has checked too little to pass. Set by judgement.
_LEAST_SCORED = 8


class ServerScorer(Scorer):
    on_close: Callable[[], None]

    def __init__(self, dialect: Dialect, target: Target, model: Model, weights: dict[str, str]) -> None:
        self._dialect, self._target, self._model = dialect, target, model
        self.late_software = {"engine_version": dialect.client.quoted(dialect.version())}
        declared, caches = dialect.precision(), dialect.caches()
        if declared and target.options.get("cache"):
            declared = precision.coarsest(declared, *caches)
        # No twin is made for quantised weights, so nothing is assumed of the error.
        self.precision = arithmetic.precision_with(target.arithmetic or "", declared or "quantised")
        # The farm knows how each engine rounds on x86. Anything else would have to be probed.
        unseen = target.url or target.gpus or not is_x86()
        rounding = target.arithmetic or (arithmetic.UNDECLARED if unseen else None)
        known = {"dtype": target.dtype, arithmetic.SETTING: rounding, **weights}
        known["precision_set_by"] = None if declared else "nothing: give the target a `dtype` or `quant`"
        known |= {"type_k": caches[0], "type_v": caches[1]}
        known["quantization"] = "none" if declared and dialect.has_plain_weights() else None
        known |= {name: dialect.client.quoted(said) for name, said in dialect.served().items() if said}
        self._settings = {name: value for name, value in known.items() if value}
        self.settings = self._settings

    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        k = self._begin(prompts)
        for place, prompt in enumerate(prompts):
            yield from self._rows(place, self._prefilled(prompt, k))

    def decode(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        k = self._begin(prompts)
        for place, prompt in enumerate(prompts):
            yield from self._rows(place, self._dialect.decoded(prompt.ids, prompt.positions, k))

    def batched(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        raise Unsupported("a server makes its own batches; the crowded path tests those")

    def crowded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Half of the requests in flight are others that generate, from the start of the same prompt."""
        k, most = self._begin(prompts), int(self._target.options.get("concurrency", _CONCURRENCY))
        if most < 2:
            raise Unsupported("`options.concurrency` allows only one request at a time")

        def scored(place: int) -> list[Rows]:
            ids, rows = prompts[place].ids, []
            # They generate no further than the prompt goes, so they fit the server's context too.
            start, length = ids[: (len(ids) + 1) // 2], max(1, min(len(ids) // 2, 8 + 5 * (place % 5)))
            other = others.submit(self._dialect.busy, start, length)
            for row in self._rows(place, self._prefilled(prompts[place], k)):
                rows.append(row)
                # A server that takes a request for each position needs company all along.
                if other.done() and not self._at_once:
                    other.result()
                    other = others.submit(self._dialect.busy, start, length)
            other.result()
            return rows

        with ThreadPoolExecutor(most // 2) as ours, ThreadPoolExecutor(most // 2) as others:
            waiting: deque[Future[list[Rows]]] = deque()
            for place in range(len(prompts)):
                waiting.append(ours.submit(scored, place))
                while waiting and (len(waiting) > most // 2 or place == len(prompts) - 1):
                    yield from waiting.popleft().result()

    def continued(self, prompts: Sequence[Prompt]) -> Iterator[Continuation]:
        # A server would write today's date into a chat, so the reference could not know its text.
        dated = writes_date(Path(self._model.folder))
        known = {place: prompt for place, prompt in enumerate(prompts) if not (dated and prompt.chat)}
        if not known:
            raise Unsupported("the model's chat template writes today's date, so use the traffic path")
        k, least, scored = self._begin(prompts), min(self._dialect.generated_tokens, _LEAST_SCORED), []
        for place, prompt in known.items():
            if (reply := self._dialect.generated(prompt, k)) is None:
                continue
            positions, text = reply
            positions = list(takewhile(lambda each: each.chosen and each.entries, positions))
            self._check_words(positions)
            # Past a token whose id is not known, the reference could not be given the same text.
            ids = self._dialect.vocabulary.ids_spelling([p.chosen for p in positions if p.chosen], text)
            has_ended = ids and ids[-1] in self._dialect.vocabulary.special
            scored.append(max(least, len(ids)) if has_ended else len(ids))
            if rows := [self._row(position) for position in positions[: len(ids)]]:
                self._check_choices(prompt, ids, positions)
                yield Continuation(place, tuple(ids), np.stack(rows))
        if not any(scored):
            raise Refused(
                "the server generated nothing that can be scored. If it only chats, give it chat prompts"
            )
        if sum(scored) < least * len(scored):
            raise Refused(
                f"only {sum(scored)} tokens of {len(scored)} replies could be scored, since the replies end "
                "early or have tokens that the farm cannot identify. If they are meant to be short, lower "
                "`generate_options.max_tokens`"
            )

    def tokenize(self, prompt: Prompt) -> list[int]:
        self.settings = self._settings
        return self._dialect.tokenize(prompt)

    def detokenize(self, ids: Sequence[int]) -> str:
        return self._dialect.detokenize(ids)

    def desk(self, *, adapters: bool) -> Desk:
        self.settings = self._settings
        return DESKS[type(self._dialect)](self._dialect)

    def close(self) -> None:
        self.on_close()

    def _check_words(self, positions: Sequence[Written]) -> None:
        for token in (each.chosen for each in positions):
            if token and self._dialect.vocabulary.lacks(token):
                word = self._dialect.client.quoted(token.text)
                raise Refused(f"the server wrote the token {word!r}, which {self._model.name} lacks")

    def _check_choices(self, prompt: Prompt, ids: Sequence[int], positions: Sequence[Written]) -> None:
        """The reference reads whatever text it is given, so only this notices that the text is wrong.

        A server's own penalty lowers only tokens that have occurred, and it may hold back special ones.
        """
        options, names = self._dialect.options, self._dialect.vocabulary
        if options.get("temperature") or not options.keys() <= _KEEP_THE_CHOICE:
            return
        lowered = {*prompt.ids, *names.special}
        for step, (token, position) in enumerate(zip(ids, positions, strict=False)):
            spaced = names.keeps_spaces(each for each, _ in position.entries)
            scores = [(names.id_of(each, spaced=spaced), value) for each, value in position.entries]
            own = [value for (each, value) in position.entries if names.may_be(each, token)]
            most = max(own) if own else min(value for _, value in scores)
            for rival, value in scores:
                if rival is not None and rival not in lowered and value > most + _TIE:
                    raise Refused(
                        f"at temperature 0 the server chose token {token} as token {step + 1} of a reply, "
                        f"though it gave token {rival} a higher probability"
                    )
            lowered.add(token)

    def _begin(self, prompts: Sequence[Prompt]) -> int:
        """Settles how many tokens a row of this run lists."""
        vocabulary, asked = self._model.vocab_size, self._target.options.get("top_k")
        logits = vocabulary * sum(len(prompt.positions) for prompt in prompts)
        whole = asked == "all" or (
            asked is None and logits <= _BEARABLE_LOGITS and self._gives_whole_rows(prompts[0])
        )
        self.listed_tokens = k = (
            vocabulary if whole else min(int(asked or self._dialect.most_listed(prompts)), vocabulary)
        )
        self.settings = self._settings | {"rows": "whole" if k == vocabulary else f"top {k}"}
        self._at_once = False
        return k

    def _gives_whole_rows(self, prompt: Prompt) -> bool:
        vocabulary = self._model.vocab_size
        try:
            given = self._dialect.may_give_whole_rows and self._dialect.after(prompt.ids[:1], vocabulary)
        except Rejected as error:
            if error.is_about_the_request:
                return False
            raise
        return bool(given and sum(value > NO_SCORE for _, value in given.entries) == vocabulary)

    def _prefilled(self, prompt: Prompt, k: int) -> Iterator[Written]:
        fits = len(prompt.ids) * k <= _MOST_IN_A_REPLY or prompt.kept is None
        if fits and (every := self._dialect.each(prompt.ids, k)) is not None:
            self._at_once = True
            return (every[position] for position in prompt.positions)
        return (self._dialect.after(prompt.ids[: position + 1], k) for position in prompt.positions)

    def _rows(self, place: int, positions: Iterable[Written]) -> Iterator[Rows]:
        return (KeptRows(place, self._row(position)[None]) for position in positions)

    def _row(self, position: Written) -> NDArray[Any]:
        vocabulary, k, names = self._model.vocab_size, int(self.listed_tokens or 0), self._dialect.vocabulary
        spaced = names.keeps_spaces(token for token, _ in position.entries)
        id_of = partial(names.id_of, spaced=spaced)
        listed = [(id_of(token), value) for token, value in position.entries if not value <= NO_SCORE]
        known = {token: value for token, value in listed if token is not None}
        if known and not 0 <= min(known) <= max(known) < vocabulary:
            raise Refused(
                f"the server gave token {max(known)}, which {self._model.name} lacks. Is it another model?"
            )
        # A map keyed by text loses tokens that print alike, and a hosted API may list fewer anyway.
        fewest = k if k == vocabulary else 1 if self._dialect.may_be_hosted else k // 2
        if len(known) < fewest or len(listed) > k + 1:
            fix = "Set `options.top_k` to what it allows, and turn off any sampler that changes its scores"
            raise Refused(f"the server listed {len(known)} known tokens where {k} were asked for. {fix}")
        chosen, own = position.chosen and id_of(position.chosen), position.own
        if own is not None and chosen in known and not _is_same_score(own, known[chosen]):
            raise Refused(
                f"the server scored token {chosen} as {own:.3g}, but listed it with {known[chosen]:.3g}"
            )
        if k == vocabulary:
            return np.array([known[token] for token in range(vocabulary)], np.float32)
        ranked = sorted((value for _, value in listed), reverse=True)
        unnamed = len(known) < len(listed)
        # A prompt's own token has a score even where it is not among the likeliest.
        if self._at_once and chosen is not None and own is not None and own > NO_SCORE and len(known) <= k:
            known.setdefault(chosen, own)
        # Other tokens are below the last of the top k, unless some of those were lost for their names.
        return listed_row(known, 0.0 if unnamed or len(listed) < k else ranked[k - 1], k)


def _is_same_score(first: float, second: float) -> bool:
    return bool(np.isclose(first, second, rtol=0, atol=_SAME_SCORE, equal_nan=True))
