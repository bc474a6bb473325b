"""The paths through a model that llama.cpp has loaded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from farm_workers.engines.llama_cpp import completion
from farm_workers.engines.llama_cpp.context import Context, Span, another_context
from farm_workers.engines.llama_cpp.resolved import ModelFacts
from farm_workers.interface import CHUNK, Prompt, Rows, Scorer, Unsupported

#: Sequences in one batch. Each takes a KV cache as large as the target's own.
_SEQUENCES = 4


class LlamaCppScorer(Scorer):
    def __init__(
        self, llama: Any, resolved: ModelFacts, weights_file_hash: str, generate_options: Mapping[str, Any]
    ) -> None:
        self.precision = resolved.precision
        self.settings = resolved.settings | {"weights_file_hash": weights_file_hash}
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
        width = min(_SEQUENCES, self._context.batch_size)
        if width < 2:
            raise Unsupported("with n_batch = 1, no two sequences fit in a batch")
        # `Llama` has no option for more sequences than one.
        with another_context(self._llama, n_seq_max=width, n_ctx=width * self._llama.n_ctx()) as context:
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

    def draw(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        self._clear()
        return completion.draw(self._llama, ids, sampler, count, seed)

    def tokenize(self, prompt: Prompt) -> list[int]:
        return completion.tokenize(self._llama, prompt)

    def close(self) -> None:
        self._llama.close()

    def _in_steps(self, prompts: Sequence[Prompt], step: int | None) -> Iterator[Rows]:
        for index, prompt in enumerate(prompts):
            self._clear()
            for values in self._context.feed(prompt.ids, step=step):
                yield Rows(index, values)

    def _clear(self) -> None:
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
