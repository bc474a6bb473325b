"""The paths through a model that llama.cpp has loaded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from farm_workers.calls import Calls
from farm_workers.drafts import DRAFT, SPECULATED, draft_after
from farm_workers.engines.llama_cpp import completion, crowd, flags
from farm_workers.engines.llama_cpp.context import Context, Span, another_context
from farm_workers.engines.llama_cpp.desk import CompletionDesk
from farm_workers.engines.llama_cpp.resolved import ModelFacts
from farm_workers.interface import (
    CHUNK,
    Draw,
    Prompt,
    Rows,
    Scorer,
    Unsupported,
    require_decoding,
    resumed_length,
)

#: Sequences in one batch. Each takes a KV cache as large as the target's own.
_SEQUENCES = 4


class LlamaCppScorer(Scorer):
    def __init__(
        self, llama: Any, resolved: ModelFacts, weights: dict[str, str], generate_options: Mapping[str, Any]
    ) -> None:
        self.precision = resolved.precision
        self.settings = self._resolved = resolved.settings | weights
        self._llama = llama
        self._context = Context(llama.ctx, llama.n_vocab())
        self._reuses_prefixes = resolved.reuses_prefixes
        self._generate_options = generate_options

    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._in_steps(prompts, None)

    def decode(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._in_steps(prompts, 1)

    def chunked(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._in_steps(prompts, CHUNK)

    def batched(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._in_batches(prompts)

    def packed(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """In a unified cache the sequences share one row of cells, and only the mask keeps them apart."""
        self._require_unified_cache()
        return self._in_batches(prompts, kv_unified=True)

    def generate(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        for index, prompt in enumerate(prompts):
            self._clear()
            for values in completion.forced_rows(self._llama, prompt.ids, self._generate_options):
                yield Rows(index, values)

    def repeat(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        longest = max((prompt.ids for prompt in prompts), key=len, default=())
        self._clear()
        for _ in self._context.feed(longest[::-1]):
            pass
        for index, prompt in enumerate(prompts):
            self._rewind(0)
            shared = len(prompt.ids) // 2 if self._reuses_prefixes else 0
            if shared:
                # Another request caches the first half, then other tokens, which are removed again.
                rows, other_ending = 0, longest[shared:][::-1][:CHUNK]
                for values in self._context.feed(prompt.ids[:shared] + other_ending):
                    if rows < shared:
                        yield Rows(index, values[: shared - rows])
                    rows += len(values)
                self._rewind(shared)
            for values in self._context.feed(prompt.ids[shared:], shared):
                yield Rows(index, values)

    def padded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        raise Unsupported("llama.cpp takes no padding")

    def flags(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        self._clear()
        calls = flags.flag_calls(self._llama, self._context)
        return Calls(prompts, partial(flags.plain, self._context), calls)

    def speculative(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        if not self._reuses_prefixes:
            raise Unsupported("llama.cpp cannot roll this model's recurrent state back")
        size, rejected = min(DRAFT, self._context.batch_size - 1), 0
        for index, prompt in enumerate(prompts):
            self._clear()
            ids, at = prompt.ids, max(1, len(prompt.ids) - SPECULATED)
            yield from (Rows(index, values) for values in self._context.feed(ids[:at]))
            while at < len(ids):
                draft, right = draft_after(ids, at + 1, self._llama.n_vocab(), size)
                yield Rows(index, self._context.decode(Span([ids[at], *draft], at))[: right + 1])
                at += right + 1
                rejected += len(draft) - right
                self._rewind(at)
        if prompts and not rejected:
            raise Unsupported("no prompt is long enough for a draft to be rejected")

    def resumed(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        require_decoding(prompts)
        for index, prompt in enumerate(prompts):
            self._clear()
            given = resumed_length(len(prompt.ids))
            steps = self._context.feed(prompt.ids[:given]), self._context.feed(prompt.ids[given:], given, 1)
            yield from (Rows(index, values) for values in chain(*steps))

    def crowded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        require_decoding(prompts)
        self._require_unified_cache()
        if self._context.batch_size < crowd.SEQUENCES:
            raise Unsupported(f"with n_batch under {crowd.SEQUENCES}, the requests do not fit in a batch")
        self._clear()
        room = {"n_seq_max": crowd.SEQUENCES, "n_ctx": (crowd.SEQUENCES + 1) * self._llama.n_ctx()}
        with another_context(self._llama, kv_unified=True, **room) as context:
            for index, prompt in enumerate(prompts):
                yield from (Rows(index, values) for values in crowd.among_others(context, prompt.ids))

    def draw(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        self._clear()
        return completion.draw(self._llama, ids, sampler, count, seed)

    def draw_together(self, ids: Sequence[int], requests: Sequence[Draw]) -> list[int]:
        self._clear()
        return completion.draw_in_turn(self._llama, ids, requests)

    def draw_greedily(self, ids: Sequence[int], count: int) -> dict[str, list[int]]:
        self._clear()
        return completion.draw_greedily(self._llama, ids, count)

    def detokenize(self, ids: Sequence[int]) -> str:
        return bytes(self._llama.detokenize(list(ids))).decode(errors="replace")

    def tokenize(self, prompt: Prompt) -> list[int]:
        self._clear()
        return completion.tokenize(self._llama, prompt)

    def desk(self, *, adapters: bool) -> CompletionDesk:
        self._clear()
        return CompletionDesk(self._llama, self._generate_options)

    def close(self) -> None:
        self._llama.close()

    def _in_steps(self, prompts: Sequence[Prompt], step: int | None) -> Iterator[Rows]:
        for index, prompt in enumerate(prompts):
            self._clear()
            for values in self._context.feed(prompt.ids, step=step):
                yield Rows(index, values)

    def _in_batches(self, prompts: Sequence[Prompt], **changes: Any) -> Iterator[Rows]:
        self._clear()
        width = min(_SEQUENCES, self._context.batch_size)
        if width < 2:
            raise Unsupported("with n_batch = 1, no two sequences fit in a batch")
        # `Llama` has no option for more sequences than one.
        with another_context(
            self._llama, n_seq_max=width, n_ctx=width * self._llama.n_ctx(), **changes
        ) as context:
            group: dict[int | None, Sequence[int]] = {}
            for index, prompt in enumerate(prompts):
                group[index] = prompt.ids
                alike = len({len(ids) for ids in group.values()}) == 1
                if alike and (len(group) == width - 1 or index == len(prompts) - 1):
                    # A second sequence of another length makes it a real batch. Its logits are dropped.
                    group[None] = prompt.ids[:0:-1] or prompt.ids * 2
                if len(group) == width or index == len(prompts) - 1:
                    yield from _together(context, group)
                    group = {}

    def _require_unified_cache(self) -> None:
        if not hasattr(self._llama.context_params, "kv_unified"):
            raise Unsupported("this llama.cpp has no `kv_unified` setting")

    def _clear(self) -> None:
        # What the last path added to the settings was about that path alone.
        self.settings = dict(self._resolved)
        self._llama.reset()
        self._context.clear()

    def _rewind(self, length: int) -> None:
        if not self._context.rewind(length):
            raise RuntimeError(f"llama.cpp's cache did not keep just the {length} tokens that it was told to")


def _together(context: Context, group: Mapping[int | None, Sequence[int]]) -> Iterator[Rows]:
    """Score sequences, by the index of their prompt, with a share of each in every batch."""
    context.clear()
    # llama.cpp computes only neighbouring sequences in one pass, so those that end first go last.
    members = sorted(group.items(), key=lambda member: -len(member[1]))
    step = context.batch_size // len(members)
    for start in range(0, len(members[0][1]), step):
        spans = [Span(ids[start : start + step], start, place) for place, (_, ids) in enumerate(members)]
        values = context.decode(*spans)
        for (index, _), span in zip(members, spans, strict=True):
            own, values = values[: len(span.ids)], values[len(span.ids) :]
            if index is not None and len(own):
                yield Rows(index, own)
