"""Every path through a loaded transformers model."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from functools import cached_property, partial, wraps
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
import transformers

from farm_workers.arithmetic import ARITHMETICS
from farm_workers.calls import Call, Calls, ending_start
from farm_workers.devices import CPU
from farm_workers.engines.transformers import resolved, sampling
from farm_workers.engines.transformers.batching import require_batching
from farm_workers.engines.transformers.caller import Caller
from farm_workers.engines.transformers.crowd import BatchingCrowd
from farm_workers.engines.transformers.desk import GenerateDesk
from farm_workers.engines.transformers.flags import flag_calls
from farm_workers.engines.transformers.hub_kernels import GATE
from farm_workers.engines.transformers.loader import apply_adapter, load_network
from farm_workers.engines.transformers.padding import packed_calls, padded_calls
from farm_workers.engines.transformers.reference import step_for
from farm_workers.engines.transformers.rounded_cache import with_rounded_cache
from farm_workers.engines.transformers.speculation import speculative_calls
from farm_workers.engines.transformers.support import skipping_unfit_kernels
from farm_workers.interface import (
    CHUNK,
    Errand,
    KeptRows,
    Model,
    Prompt,
    Rows,
    Scorer,
    Target,
    Unsupported,
    resumed_length,
)
from farm_workers.torch_facts import module_for, to_numpy

T = TypeVar("T")

_MOST_MEMBERS = 8
#: Logits in one batch: 512 MiB of float32. A prompt too long for this still gets one companion.
_MOST_LOGITS = 1 << 27

#: Logits handed over at a time, so that a long prompt's are never all copied off a GPU at once.
_SLICE_LOGITS = 1 << 22

#: A model with fewer parameters is left in memory, since running Python's collector would take longer.
_WORTH_COLLECTING = 10_000_000


class TransformersScorer(Scorer):
    def __init__(self, network: Any, model: Model, target: Target) -> None:
        #: The torch module that `from_pretrained` returned.
        self.network = network
        peft = apply_adapter(network, model)
        self._model = model
        self._target = target
        # Samplers are held to transformers' behaviour, so its one documented default is no fault in it.
        self.sampler_defaults = {"top_k": 50}
        self._settings = resolved.settings(network, model, target)
        self.precision = resolved.precision(self._settings, target)
        quantised = self._settings["quantisation"] != "none"
        if model.arithmetic:
            from farm_workers.engines.transformers.imitation import Imitation

            # Unlike a closure, this follows the network into a copy of it.
            within = partial(_within, Imitation(ARITHMETICS[model.arithmetic]), network.forward)
            network.forward = wraps(network.forward)(within)
        if model.rounds_cache:
            network.forward = with_rounded_cache(network.forward, model.rounds_cache)
        self._call = Caller(network, peft, quantised, model.vocab_size, target.generate_options)

    @property
    def settings(self) -> dict[str, str]:  # type: ignore[override]
        """Some hub kernels are fetched only when they are first called."""
        kernels = GATE.in_use(self.network)
        return self._settings | self._call.noted | ({"hub_kernels": kernels} if kernels else {})

    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        if self._has_company:
            return self.prefill_ahead(prompts, {}, {})
        self._reset()
        calls = (self._prefill(prompt, place) for place, prompt in enumerate(prompts))
        return chain.from_iterable(chain.from_iterable(calls))

    def prefill_ahead(
        self, prompts: Sequence[Prompt], later: Mapping[int, Errand], done: dict[int, Iterator[Rows]]
    ) -> Iterator[Rows]:
        if not self._has_company:
            return self.prefill(prompts)
        from farm_workers.engines.transformers.company import Member, prefill_together

        twins = {}
        for key, (target, model, wanted) in later.items():
            # A twin that cannot be loaded says so in its own turn.
            with suppress(Exception):
                twin = TransformersScorer(load_network(model, target), model, target)
                twins[key] = Member(wanted, twin._prefill_on_a_copy)
        return prefill_together(Member(prompts, self._prefill_on_a_copy), twins, done)

    def side_by_side(self, works: Sequence[Callable[[Scorer], T]], tokens: Sequence[int]) -> Iterator[T]:
        if not self._has_company:
            return super().side_by_side(works, tokens)
        from farm_workers.engines.transformers.company import side_by_side

        def on(work: Callable[[Scorer], T], network: Any) -> T:
            return work(self._on(network))

        return side_by_side(self.network, [partial(on, work) for work in works], tokens)

    def _on(self, network: Any) -> TransformersScorer:
        """For one pass among others, on its own copy of the network."""
        alone = copy(self)
        alone.network, alone._has_company = network, False
        alone._call = Caller(network, None, False, self._model.vocab_size, {})
        return alone

    def _prefill_on_a_copy(self, prompt: Prompt, place: int) -> Iterator[Iterable[Rows]]:
        yield from self._on(deepcopy(self.network))._prefill(prompt, place)

    def _prefill(self, prompt: Prompt, place: int) -> Iterator[Iterable[Rows]]:
        """The rows of each call."""
        call = self._call
        if self._model.for_reference and (step := step_for(call.network, prompt.ids, call.steps)):
            yield from ([Rows(place, to_numpy(logits))] for logits in call.steps(prompt.ids, step))
            return
        call.reset()
        if prompt.kept and "logits_to_keep" in call.accepts:
            logits = call([prompt.ids], logits_to_keep=call.tensor(prompt.kept)).logits[0]
            yield (KeptRows(*rows) for rows in _slices(place, logits))
        else:
            yield _slices(place, call([prompt.ids]).logits[0])

    @cached_property
    def _has_company(self) -> bool:
        """Whether it reads its weights as it goes, so that passes gain by going together."""
        if not self._model.for_reference:
            return False
        from farm_workers.engines.transformers.lazy import is_lazy

        return is_lazy(self.network)

    def decode(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._through_cache(prompts, 1)

    def chunked(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._through_cache(prompts, CHUNK)

    def batched(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        if "attention_mask" not in self._call.accepts:
            raise Unsupported("this model takes no attention mask, so its prompts cannot be padded")
        pad = self._call.pad
        for batch in batches(prompts, self._model.vocab_size):
            self._reset()
            if self._call.peft is not None:
                batch.insert(0, _BatchRow(None, batch[0].ids))
            width = max(len(ids) for _, ids in batch)
            starts = [width - len(ids) if self._call.pads_left else 0 for _, ids in batch]
            spans = [range(start, start + len(ids)) for start, (_, ids) in zip(starts, batch, strict=True)]
            mask = self._call.tensor([[int(column in span) for column in range(width)] for span in spans])
            arguments = self._call.masked(mask)
            if self._call.peft is not None:
                arguments["adapter_names"] = ["__base__", *["default"] * (len(batch) - 1)]
            rows = [
                (pad,) * span.start + ids + (pad,) * (width - span.stop)
                for span, (_, ids) in zip(spans, batch, strict=True)
            ]
            logits = self._call(rows, **arguments).logits
            for row, (place, _) in enumerate(batch):
                if place is not None:
                    yield from _slices(place, logits[row, spans[row].start : spans[row].stop])
            del logits

    def generate(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        self._reset()
        for place, prompt in enumerate(prompts):
            yield from (Rows(place, to_numpy(row)) for row in self._call.following(prompt.ids, {}))

    def repeat(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        if not prompts:
            return
        # Dynamic RoPE keeps a long prompt's frequencies, by design, until it sees a short prompt. So the
        # prompts go from short to long, after a minimal one that resets them.
        ordered = sorted(enumerate(prompts), key=lambda pair: (len(pair[1].ids), pair[1].ids))
        longest = ordered[-1][1].ids
        self._reset()
        self._call([longest])
        if any("dynamic" in str(getattr(module, "rope_type", "")) for module in self.network.modules()):
            self._call([longest[:1]])
        for place, prompt in ordered:
            yield from _slices(place, self._call([prompt.ids]).logits[0])

    def padded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._calls(prompts, padded_calls(self._call))

    def packed(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._calls(prompts, packed_calls(self._call))

    def flags(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._calls(prompts, flag_calls(self._call))

    def speculative(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._calls(prompts, speculative_calls(self._call))

    def resumed(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        def stepped(ids: Sequence[int]) -> Any:
            given = resumed_length(len(ids))
            return to_numpy(torch.cat(list(self._call.steps(ids, 1, given)))) if given < len(ids) else None

        def generated(ids: Sequence[int]) -> Any:
            return self._call.generated(ids, ending_start(len(ids)))

        return self._calls(prompts, {"the model with its cache": stepped, "generate": generated})

    def crowded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        require_batching(self._call)
        self._reset()
        crowds = [BatchingCrowd(self._call, prompt.ids) for prompt in prompts]
        for place, crowd in enumerate(crowds):
            for logits in crowd.rows():
                yield from _slices(place, logits)
        if prompts and not any(crowd.found_cache_full for crowd in crowds):
            raise Unsupported("no prompt was long enough to be pre-empted, which takes about nine tokens")
        self._call.noted["preemptions"] = str(sum(crowd.preempted for crowd in crowds))
        self._call.noted["prefix_cache_hit_tokens"] = str(sum(crowd.cached or 0 for crowd in crowds))

    def draw(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        self._call.require_generate()
        self._reset()
        with skipping_unfit_kernels():
            return sampling.sample(self.network, ids, self._target.generate_options, sampler, count, seed)

    def draw_greedily(self, ids: Sequence[int], count: int) -> dict[str, list[int]]:
        self._call.require_generate()
        self._reset()
        with skipping_unfit_kernels():
            return sampling.greedy(self.network, ids, self._target.generate_options, count)

    def detokenize(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids)))

    def tokenize(self, prompt: Prompt) -> list[int]:
        if prompt.chat is not None:
            chat = [dict(message) for message in prompt.chat]
            encoded = self._tokenizer.apply_chat_template(
                chat, add_generation_prompt=True, **prompt.chat_options
            )
        elif prompt.text is not None:
            encoded = self._tokenizer(prompt.text)
        else:
            raise Unsupported("a prompt given as ids has no text to tokenise")
        return list(encoded["input_ids"] if isinstance(encoded, Mapping) else encoded)

    def desk(self, *, adapters: bool) -> GenerateDesk:
        self._reset()
        return GenerateDesk(self._call, lambda: self._tokenizer, self.tokenize)

    def close(self) -> None:
        if self.network is None:
            return
        large = self.network.num_parameters() > _WORTH_COLLECTING
        self.network = None
        del self._call
        if large:
            gc.collect()
        if self._target.device != CPU:
            module_for(self._target.device).empty_cache()

    def _through_cache(self, prompts: Sequence[Prompt], step: int) -> Iterator[Rows]:
        self._reset()
        for place, prompt in enumerate(prompts):
            yield from (Rows(place, to_numpy(logits)) for logits in self._call.steps(prompt.ids, step))

    def _calls(self, prompts: Sequence[Prompt], calls: Mapping[str, Call]) -> Iterator[Rows]:
        self._reset()
        return Calls(prompts, self._call.rows, calls)

    def _reset(self) -> None:
        self._call.reset()
        # Settings describe the latest path alone.
        self._call.noted.clear()

    @cached_property
    def _tokenizer(self) -> Any:
        folder = Path(self._model.folder)
        if not any(any(folder.glob(pattern)) for pattern in ("tokenizer*", "vocab.*", "*.model")):
            raise Unsupported("this model has no tokenizer")
        trusted = bool(self._target.options.get("trust_remote_code"))
        return transformers.AutoTokenizer.from_pretrained(str(folder), trust_remote_code=trusted)


def _within(mode: Any, forward: Any, *arguments: Any, **named: Any) -> Any:
    with mode:
        return forward(*arguments, **named)


def _slices(place: int, logits: Any) -> Iterator[Rows]:
    for part in logits.split(max(1, _SLICE_LOGITS // logits.shape[-1])):
        yield Rows(place, to_numpy(part))


class _BatchRow(NamedTuple):
    #: Its place among the prompts; None for a filler, whose logits are dropped.
    prompt: int | None
    ids: tuple[int, ...]


def batches(prompts: Sequence[Prompt], vocabulary: int) -> Iterator[list[_BatchRow]]:
    """Every prompt once. Which prompts share a batch does not depend on their order."""
    members = [_BatchRow(place, prompt.ids) for place, prompt in enumerate(prompts)]
    members.sort(key=lambda member: (len(member.ids), member.ids))
    batch: list[_BatchRow] = []
    for member in members:
        size = len(batch) + 1
        if batch and (size > _MOST_MEMBERS or size * len(member.ids) * vocabulary > _MOST_LOGITS):
            yield _unequal(batch, len(members[-1].ids))
            batch = []
        batch.append(member)
    if batch:
        yield _unequal(batch, len(members[-1].ids))


def _unequal(batch: list[_BatchRow], longest: int) -> list[_BatchRow]:
    length = len(batch[-1].ids)
    if len(batch[0].ids) != length:
        return batch
    # A longer filler gets the prompts padded, which is the better test. It stops at the longest prompt,
    # beyond which the model may have no positions, or other RoPE frequencies.
    filler = min(length + CHUNK, longest) if length < longest else length // 2 or 2
    return [*batch, _BatchRow(None, tuple(islice(cycle(reversed(batch[0].ids)), filler)))]
