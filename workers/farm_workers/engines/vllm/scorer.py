"""Each path through a loaded vLLM."""

from __future__ import annotations

import copy
import gc
import sys
import traceback
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from farm_workers.calls import Calls, ending_start
from farm_workers.collector import imports_kept_frozen
from farm_workers.devices import CPU
from farm_workers.drafts import DRAFT, SPECULATED, draft_after
from farm_workers.engines.vllm import start_check
from farm_workers.engines.vllm.arguments import precision, resolved_settings
from farm_workers.engines.vllm.crowd import Crowd
from farm_workers.engines.vllm.desk import EngineDesk
from farm_workers.engines.vllm.failures import explaining, outside_range
from farm_workers.engines.vllm.sampling import Drawer
from farm_workers.engines.vllm.stepper import PromptRequest, Stepper
from farm_workers.interface import (
    CHUNK,
    Draw,
    Model,
    Prompt,
    Rows,
    Scorer,
    Target,
    Unsupported,
    require_decoding,
    resumed_length,
    truncated_length,
)
from farm_workers.torch_facts import module_for
from farm_workers.traffic.adapters import RANK
from farm_workers.traffic.options import ADAPTER_NAMES

_BATCH = 8
#: For the speculative path of a target that names no drafter. It needs no second model.
_DRAFTER = {
    "speculative_config": {
        "method": "ngram",
        "num_speculative_tokens": DRAFT,
        "prompt_lookup_min": 1,
        "prompt_lookup_max": 3,
    }
}
_ADAPTERS = {"enable_lora": True, "max_loras": len(ADAPTER_NAMES), "max_lora_rank": RANK}
#: On a CPU the farm sizes the cache, and traffic needs this many times the usual for prefixes to stay in it.
_BUSY_CACHE = 4
#: Arguments of `SamplingParams` that send a request through other code, but leave its raw logits alone.
_FLAGS: tuple[dict[str, Any], ...] = (
    {"logprobs": 1},
    {"prompt_logprobs": 1},
    {"skip_reading_prefix_cache": True},
    {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "seed": 1},
    {"repetition_penalty": 1.5, "frequency_penalty": 0.5, "presence_penalty": 0.5},
)


class VllmScorer(Scorer):
    def __init__(self, arguments: Mapping[str, Any], target: Target, model: Model) -> None:
        self._arguments, self._target, self._model = arguments, target, model
        self._llm: Any = None
        #: What the running vLLM was given beside `arguments`.
        self._added: Mapping[str, Any] = {}

    def start(self, added: Mapping[str, Any] | None = None) -> None:
        """Does nothing if vLLM is already running with just these arguments added."""
        from vllm import LLM
        from vllm.distributed import cleanup_dist_env_and_memory

        if self._llm is not None:
            if self._added == (added or {}):
                return
            self.close()
        self._added = added or {}
        _allow_scan_of_llvmlite()
        with explaining(loading=True), imports_kept_frozen():
            try:
                # vLLM edits the dictionaries that it is given.
                self._llm = LLM(**copy.deepcopy({**self._arguments, **self._added}))
                self._tap()
            except Exception as error:
                # On a CPU the next model may start in this process. It must find neither this one's process
                # groups nor its weights, which the traceback's variables would keep alive.
                traceback.clear_frames(error.__traceback__)
                if self._llm is None:
                    cleanup_dist_env_and_memory()
                else:
                    self.close()
                raise

    def _tap(self) -> None:
        """Tap the model, and check what comes back. Kernels that cannot run the model also fail here."""
        config = self._llm.llm_engine.vllm_config
        if config.model_config.runner_type != "generate":
            raise Unsupported("vLLM serves this model for pooling, which gives no logits")
        if config.cache_config.kv_sharing_fast_prefill:
            raise Unsupported("`kv_sharing_fast_prefill` leaves a prompt's logits uncomputed")
        if getattr(config.parallel_config, "enable_batch_sharded_sampling", False):
            raise Unsupported("the farm cannot read logits under `enable_batch_sharded_sampling`")
        self._stepper = Stepper(self._llm, self._model.adapter)
        groups = self._stepper.scheduler.kv_cache_config.kv_cache_groups
        if any(getattr(group.kv_cache_spec, "non_causal", False) for group in groups):
            raise Unsupported("by design, vLLM lets each token of this model's prompt see the later ones")
        self.settings = self._resolved = resolved_settings(config) | self._stepper.facts
        if note := outside_range():
            self._resolved["untried_release"] = note
        self.precision = precision(self.settings)
        probe = self._filler(min(6, config.model_config.max_model_len - 1))
        start_check.check(self._stepper, probe, eager=self.settings["execution"] == "eager")

    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        for index, prompt in enumerate(prompts):
            yield from self._run([PromptRequest(prompt.ids, index)])

    def decode(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        for index, prompt in enumerate(prompts):
            yield from self._run([PromptRequest(prompt.ids, index, given=1)])

    def chunked(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        self.start()
        if self.settings["chunked_prefill"] != "true":
            raise Unsupported("chunked prefill is off in vLLM for this model and these options")
        for index, prompt in enumerate(prompts):
            request = PromptRequest(prompt.ids, index)
            budget = min(CHUNK, truncated_length(len(prompt.ids)))
            with self._stepper.token_budget(budget):
                yield from self._run([request])
            if request.most_tokens_in_a_step > budget:
                raise Unsupported("vLLM's scheduler did not split the prompt into chunks")

    def batched(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        largest = 1
        for first in range(0, len(prompts), _BATCH):
            batch = [
                PromptRequest(p.ids, index) for index, p in enumerate(prompts[first : first + _BATCH], first)
            ]
            if len({len(request.ids) for request in batch}) == 1:
                length = len(batch[0].ids) // 2 or 2
                batch.insert(0, PromptRequest(self._filler(length), padding=length))
            if self._model.adapter:
                batch.insert(1, PromptRequest(batch[0].ids, padding=len(batch[0].ids), plain=True))
            yield from self._run(batch)
            largest = max(largest, *(request.most_requests_in_a_step for request in batch))
        if prompts and largest == 1:
            raise Unsupported("vLLM's scheduler never ran two prompts in one step")
        self.settings = self._resolved | {"largest_batch": str(largest)}

    def repeat(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Cache the first half of each prompt, in whole blocks, then score the prompt on top of that.

        vLLM computes nothing for cached tokens, so their rows are those of the pass that cached them.
        """
        self.start()
        room = int(self.settings["max_model_len"]) - 1
        self._discard(self._filler(min(room, self._model.longest_prompt + CHUNK)))
        hits = []
        for index, prompt in enumerate(prompts):
            salt, prefix = self._stepper.new_salt(), self._shared_prefix(prompt.ids)
            if prefix:
                # Windowed and recurrent layers keep a block only if the prompt goes on beyond it.
                other = (prompt.ids[prefix] + 1) % self._model.vocab_size
                warming = PromptRequest([*prompt.ids[:prefix], other], index, salt=salt, padding=1)
                yield from self._run([warming])
            request = PromptRequest(prompt.ids, index, salt=salt, wanted=prefix)
            yield from self._run([request])
            if prefix:
                hits.append(request.cached or 0)
        if hits and not any(hits):
            raise Unsupported("vLLM did not reuse a prefix that it had just cached")
        self.settings = self._resolved | {"prefix_cache_hit_tokens": str(sum(hits))}

    def generate(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        raise Unsupported("vLLM has one generation loop, and the decode path is that loop")

    def padded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        raise Unsupported("vLLM takes no padding")

    def packed(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        raise Unsupported("vLLM packs every batch into one row, so the batched path tests that")

    def flags(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        def rows(arguments: Mapping[str, Any], ids: Sequence[int]) -> NDArray[Any]:
            request = PromptRequest(ids, given=ending_start(len(ids)), arguments=arguments)
            # Ranking log-probabilities would otherwise start a compiler.
            with torch.compiler.set_stance("force_eager" if eager else "default"):
                return np.concatenate([part.values for part in self._run([request])])

        self.start()
        eager = self.settings["execution"] == "eager"
        self.settings = dict(self._resolved)
        return Calls(prompts, partial(rows, {}), {", ".join(each): partial(rows, each) for each in _FLAGS})

    def speculative(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """The farm writes the drafts where the scheduler hands them out. Elsewhere the drafter does."""
        self.start(None if self._arguments.get("speculative_config") else _DRAFTER)
        size = self._llm.llm_engine.vllm_config.speculative_config.num_speculative_tokens
        scripted = self.settings["runner"] == "V1" and self.settings["async_scheduling"] == "false"

        def draft(request: PromptRequest) -> None:
            if scripted and (own := request.scheduled).num_output_tokens and not own.is_finished():
                own.spec_token_ids, _ = draft_after(request.ids, own.num_tokens, self._model.vocab_size, size)

        requests = [
            PromptRequest(prompt.ids, index, given=max(1, len(prompt.ids) - SPECULATED))
            for index, prompt in enumerate(prompts)
        ]
        for request in requests:
            yield from self._stepper.run([request], partial(draft, request))
        drafted, rejected = sum(r.drafted for r in requests), sum(r.rejected for r in requests)
        if prompts and not rejected:
            raise Unsupported(f"vLLM {'rejected' if drafted else 'checked'} no draft on these prompts")
        self.settings = self._resolved | {"drafted_tokens": str(drafted), "rejected_tokens": str(rejected)}

    def resumed(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        require_decoding(prompts)
        for index, prompt in enumerate(prompts):
            yield from self._run([PromptRequest(prompt.ids, index, given=resumed_length(len(prompt.ids)))])

    def crowded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        self.start()
        crowds = []
        for index, prompt in enumerate(prompts):
            with explaining():
                crowd = Crowd(self._stepper, index, prompt.ids, self._shared_prefix(prompt.ids), self._filler)
            yield from crowd.rows()
            crowds.append(crowd)
        if prompts and max(crowd.ours.most_requests_in_a_step for crowd in crowds) == 1:
            raise Unsupported("vLLM's scheduler never ran two prompts in one step")
        if prompts and not any(crowd.preemptions for crowd in crowds):
            raise Unsupported("no prompt was long enough for vLLM to pre-empt it")
        self.settings = self._resolved | {
            "preemptions": str(sum(crowd.preemptions for crowd in crowds)),
            "preemptions_by_full_cache": str(sum(crowd.cache_was_full for crowd in crowds)),
            "prefix_cache_hit_tokens": str(sum(crowd.ours.cached or 0 for crowd in crowds)),
        }

    def draw(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        return self._drawer().many(ids, sampler, count, seed)

    def draw_together(self, ids: Sequence[int], requests: Sequence[Draw]) -> list[int]:
        return self._drawer().together(ids, requests)

    def draw_greedily(self, ids: Sequence[int], count: int) -> dict[str, list[int]]:
        return self._drawer().greedily(ids, count)

    def detokenize(self, ids: Sequence[int]) -> str:
        """vLLM is made to generate them, since it builds a completion's text token by token."""
        self.start()
        lead = self._llm.get_tokenizer().encode("a", add_special_tokens=False)[-1]
        arguments = {"detokenize": True, "max_tokens": len(ids)}
        request = PromptRequest([lead, *ids], given=1, padding=len(ids) + 1, arguments=arguments)
        deque(self._run([request]), maxlen=0)
        return request.text

    def tokenize(self, prompt: Prompt) -> list[int]:
        from vllm import SamplingParams

        self.start()
        if self._llm.llm_engine.model_config.skip_tokenizer_init:
            raise Unsupported("vLLM has no tokenizer for this model")
        self.settings = self._resolved
        params = SamplingParams(max_tokens=1)
        if prompt.chat is not None:
            (output,) = self._llm.chat(
                list(map(dict, prompt.chat)), params, use_tqdm=False, **prompt.chat_options
            )
        elif prompt.text is not None:
            (output,) = self._llm.generate(prompt.text, params, use_tqdm=False)
        else:
            raise Unsupported("a prompt of ids has no text to tokenise")
        return list(output.prompt_token_ids)

    def desk(self, *, adapters: bool) -> EngineDesk:
        """A model that takes no adapters, or a target that turns them off, gets its traffic without."""
        added = {}
        if self._target.device == CPU and "kv_cache_memory_bytes" not in self._target.options:
            added = {k: _BUSY_CACHE * v for k, v in self._arguments.items() if k == "kv_cache_memory_bytes"}
        self.start(self._added)
        if adapters and self._llm.apply_model(_takes_adapters)[0]:
            added |= {name: value for name, value in _ADAPTERS.items() if name not in self._arguments}
        self.start(added)
        self.settings = self._resolved
        return EngineDesk(self._llm, self._stepper.adapted, self._target.generate_options)

    def close(self) -> None:
        if self._llm is not None:
            with imports_kept_frozen():
                self._llm.llm_engine.engine_core.shutdown()
        self._llm = None
        vars(self).pop("_stepper", None)
        gc.collect()
        # vLLM keeps tied weights in a weak dictionary, which lets go only once their layer is collected.
        gc.collect()
        if self._target.device != CPU:
            module_for(self._target.device).empty_cache()

    def _run(self, requests: Sequence[PromptRequest]) -> Iterator[Rows]:
        self.start()
        # What the last path added to the settings was about that path alone.
        self.settings = self._resolved
        return self._stepper.run(requests)

    def _drawer(self) -> Drawer:
        self.start()
        self.settings = self._resolved
        return Drawer(self._stepper, self._target.generate_options)

    def _shared_prefix(self, ids: Sequence[int]) -> int:
        """About half of a prompt, in whole blocks. It is 0 if vLLM could cache none of it."""
        block: int = self._stepper.scheduler.block_size
        if self.settings["prefix_caching"] != "true" or len(ids) <= block:
            return 0
        return max(1, len(ids) // 2 // block) * block

    def _filler(self, length: int) -> list[int]:
        """Arbitrary ids, from the half of the vocabulary that rarely holds special tokens."""
        quarter = self._model.vocab_size // 4
        return [quarter + 7 * position % max(1, 2 * quarter) for position in range(length)]

    def _discard(self, ids: Sequence[int]) -> None:
        deque(self._run([PromptRequest(ids)]), maxlen=0)


def _takes_adapters(network: Any) -> bool:
    from vllm.model_executor.models import supports_lora

    return bool(supports_lora(network))


def _allow_scan_of_llvmlite() -> None:
    """On a CPU, vLLM starts by reading the `__dict__` of every object in every module.

    llvmlite, which an earlier start's n-gram drafter imported, takes that for the name of a C function.
    """
    library = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    getattr(library, "_fntab", {})["__dict__"] = {}
