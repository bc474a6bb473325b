"""Every path through a loaded transformers model."""

from __future__ import annotations

import gc
import inspect
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from farm_workers.engines.transformers import generation, resolved
from farm_workers.engines.transformers.hub_kernels import GATE
from farm_workers.engines.transformers.loader import LoadedState, apply_adapter
from farm_workers.engines.transformers.reference import step_for
from farm_workers.engines.transformers.support import skipping_unfit_kernels
from farm_workers.interface import CHUNK, KeptRows, Model, Prompt, Rows, Scorer, Target, Unsupported
from farm_workers.torch_facts import to_numpy

_MOST_MEMBERS = 8
#: Logits in one batch: 512 MiB of float32. A prompt too long for this still gets one companion.
_MOST_LOGITS = 1 << 27

#: A model takes its cache back under the name that it returned it by, which varies by version and model.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")

#: Logits handed over at a time, so that a long prompt's are never all copied off a GPU at once.
_SLICE_LOGITS = 1 << 22

#: A model with fewer parameters is left in memory, since running Python's collector would take longer.
_WORTH_COLLECTING = 10_000_000


class TransformersScorer(Scorer):
    def __init__(self, network: Any, model: Model, target: Target) -> None:
        #: The torch module that `from_pretrained` returned.
        self.network = network
        self._peft = apply_adapter(network, model)
        self._model = model
        self._target = target
        # Samplers are held to transformers' behaviour, so its one documented default is no fault in it.
        self.sampler_defaults = {"top_k": 50}
        self._settings = resolved.settings(network, target)
        self.precision = resolved.precision(self.settings, target)
        self._accepts = set(inspect.signature(network.forward).parameters)
        self._state = LoadedState(network, quantised=self.settings["quantisation"] != "none")

    @property
    def settings(self) -> dict[str, str]:  # type: ignore[override]
        """Some hub kernels are fetched only when they are first called."""
        kernels = GATE.in_use(self.network)
        return self._settings | ({"hub_kernels": kernels} if kernels else {})

    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        for place, prompt in enumerate(prompts):
            if self._model.for_reference and (step := step_for(self.network, prompt.ids, self._steps)):
                yield from (Rows(place, to_numpy(logits)) for logits in self._steps(prompt.ids, step))
                continue
            self._reset()
            if prompt.kept and "logits_to_keep" in self._accepts:
                logits = self._call([prompt.ids], logits_to_keep=self._tensor(prompt.kept)).logits[0]
                yield from (KeptRows(*rows) for rows in _slices(place, logits))
            else:
                yield from _slices(place, self._call([prompt.ids]).logits[0])

    def decode(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._through_cache(prompts, 1)

    def chunked(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return self._through_cache(prompts, CHUNK)

    def batched(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        if "attention_mask" not in self._accepts:
            raise Unsupported("this model takes no attention mask, so its prompts cannot be padded")
        pad = getattr(self.network.config, "pad_token_id", None)
        pad = pad if isinstance(pad, int) and 0 <= pad < self._model.vocab_size else 0
        for batch in batches(prompts, self._model.vocab_size):
            self._reset()
            if self._peft is not None:
                batch.insert(0, _BatchRow(None, batch[0].ids))
            width = max(len(ids) for _, ids in batch)
            mask = self._tensor([[0] * (width - len(ids)) + [1] * len(ids) for _, ids in batch])
            arguments = {"attention_mask": mask}
            if self._peft is not None:
                arguments["adapter_names"] = ["__base__", *["default"] * (len(batch) - 1)]
            if "position_ids" in self._accepts:
                arguments["position_ids"] = (mask.cumsum(-1) - 1).clamp(min=0)
            logits = self._call([(pad,) * (width - len(ids)) + ids for _, ids in batch], **arguments).logits
            for row, (place, ids) in enumerate(batch):
                if place is not None:
                    yield from _slices(place, logits[row, width - len(ids) :])
            del logits

    def generate(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        self._require_generate()
        for place, prompt in enumerate(prompts):
            self._reset()
            with skipping_unfit_kernels():
                for row in generation.follow(self.network, prompt.ids, self._target.generate_options):
                    yield Rows(place, to_numpy(row))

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

    def draw(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        self._require_generate()
        self._reset()
        with skipping_unfit_kernels():
            return generation.sample(self.network, ids, self._target.generate_options, sampler, count, seed)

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

    def close(self) -> None:
        if self.network is None:
            return
        large = self.network.num_parameters() > _WORTH_COLLECTING
        self.network = self._peft = None
        del self._state
        if large:
            gc.collect()
        if self._target.device == "cuda":
            torch.cuda.empty_cache()

    def _through_cache(self, prompts: Sequence[Prompt], step: int) -> Iterator[Rows]:
        for place, prompt in enumerate(prompts):
            yield from (Rows(place, to_numpy(logits)) for logits in self._steps(prompt.ids, step))

    def _steps(self, ids: Sequence[int], step: int) -> Iterator[Any]:
        self._reset()
        output: Any = None
        for start in range(0, len(ids), step):
            part = ids[start : start + step]
            carried = self._carry(output, start, len(part)) if start else {}
            output = self._call([part], use_cache=True, **carried)
            if name := _cache_name(output):
                self._settings["cache"] = type(output[name]).__name__
            yield output.logits[0]

    def _carry(self, output: Any, start: int, length: int) -> dict[str, Any]:
        """The arguments that continue from the previous call's cache."""
        name = _cache_name(output)
        if name is None:
            raise Unsupported("this model returns no cache to continue from")
        carried = {name: output[name]}
        kind = type(output[name]).__name__
        if kind in ("HybridCache", "StaticCache"):
            raise Unsupported(f"this model's {kind} has no room beyond the first call")
        if kind.endswith(("MambaCache", "Mamba2Cache")) and length > 1:
            raise Unsupported(f"this model's {kind} takes one token at a time")
        # A recurrent state has no length to work the position out from.
        if name == "cache_params" and "cache_position" in self._accepts:
            carried["cache_position"] = self._tensor(range(start, start + length))
        return carried

    def _call(self, ids: Sequence[Sequence[int]], **arguments: Any) -> Any:
        with torch.no_grad(), skipping_unfit_kernels():
            # Only peft's wrapper can give the rows of one batch different adapters.
            return (self._peft if "adapter_names" in arguments else self.network)(
                self._tensor(ids), **arguments
            )

    def _tensor(self, values: Sequence[Any]) -> Any:
        return torch.tensor(values, device=self._device)

    def _reset(self) -> None:
        self._state.restore()
        # Settings describe the latest path alone, and only two paths handle the cache themselves.
        self._settings.pop("cache", None)

    def _require_generate(self) -> None:
        if not self.network.can_generate():
            raise Unsupported("this model has no generate method")

    @cached_property
    def _device(self) -> Any:
        return self.network.device

    @cached_property
    def _tokenizer(self) -> Any:
        folder = Path(self._model.folder)
        if not any(any(folder.glob(pattern)) for pattern in ("tokenizer*", "vocab.*", "*.model")):
            raise Unsupported("this model has no tokenizer")
        trusted = bool(self._target.options.get("trust_remote_code"))
        return transformers.AutoTokenizer.from_pretrained(str(folder), trust_remote_code=trusted)


def _cache_name(output: Any) -> str | None:
    return next((name for name in _CACHE_NAMES if name in output), None)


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
