"""Each path through a loaded vLLM."""

from __future__ import annotations

import gc
import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from farm_workers.engines.vllm import start_check, tap
from farm_workers.engines.vllm.arguments import precision, resolved_settings
from farm_workers.engines.vllm.failures import outside_range
from farm_workers.engines.vllm.stepper import PromptRequest, Stepper
from farm_workers.interface import (
    CHUNK,
    Model,
    Prompt,
    Refused,
    Rows,
    Scorer,
    Target,
    Unsupported,
    truncated_length,
)

_BATCH = 8
#: Draws in one request, well under vLLM's limit on `n`.
_DRAWS = 1024


class VllmScorer(Scorer):
    def __init__(self, llm: Any, target: Target, model: Model) -> None:
        self._llm, self._target, self._model = llm, target, model

    def start(self) -> None:
        """Tap the model, and check what comes back. Kernels that cannot run the model also fail here."""
        config = self._llm.llm_engine.vllm_config
        if config.model_config.runner_type != "generate":
            raise Unsupported("vLLM serves this model for pooling, which gives no logits")
        if config.cache_config.kv_sharing_fast_prefill:
            raise Unsupported("`kv_sharing_fast_prefill` leaves a prompt's logits uncomputed")
        if getattr(config.parallel_config, "enable_batch_sharded_sampling", False):
            raise Unsupported("the farm cannot read logits under `enable_batch_sharded_sampling`")
        self._stepper = Stepper(self._llm, self._model.adapter)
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
        if self._llm.llm_engine.vllm_config.speculative_config is not None:
            raise Unsupported("speculative decoding cannot be held to one given token at a time")
        for index, prompt in enumerate(prompts):
            yield from self._run([PromptRequest(prompt.ids, index, given=1)])

    def chunked(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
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
        room = int(self.settings["max_model_len"]) - 1
        self._discard(self._filler(min(room, self._model.longest_prompt + CHUNK)))
        block = self._stepper.scheduler.block_size
        hits = []
        for index, prompt in enumerate(prompts):
            salt, prefix = self._stepper.new_salt(), 0
            if self.settings["prefix_caching"] == "true" and len(prompt.ids) > block:
                prefix = max(1, len(prompt.ids) // 2 // block) * block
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

    def draw(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        from vllm import SamplingParams

        given = {**self._target.generate_options, **sampler}
        if "top_k" in given:
            given["top_k"] = int(given["top_k"])
        # As in `LLM.generate`, the model's generation_config.json applies only when nothing is passed.
        given = given or self._llm.llm_engine.model_config.get_diff_sampling_param()
        # vLLM seeds a request's draws with seed, seed + 1, ..., so near seeds would share most of theirs.
        first_seed = random.Random(seed).getrandbits(31)
        ours = {"max_tokens": 1, "detokenize": False}
        size = 1 if given.get("temperature") == 0 else _DRAWS  # vLLM allows no `n` when it is greedy.
        try:
            params = [
                SamplingParams(**given | ours | {"n": min(size, count - at), "seed": first_seed + at})
                for at in range(0, count, size)
            ]
        except (TypeError, ValueError) as error:
            raise Refused(f"vLLM rejects the sampler's settings or `generate_options`: {error}") from error

        # In 16 bits a row changes with the batch around it, by enough to fail an honest sampler.
        self._discard(ids)
        prompt = {"prompt_token_ids": list(ids), "cache_salt": self._stepper.new_salt()}
        self._llm.collective_rpc(tap.replay, args=(True,))
        try:
            outputs = self._llm.generate(
                [prompt] * len(params), params, use_tqdm=False, **self._stepper.adapted
            )
        finally:
            self._llm.collective_rpc(tap.replay, args=(False,))
        return [draw.token_ids[0] for output in outputs for draw in output.outputs]

    def tokenize(self, prompt: Prompt) -> list[int]:
        from vllm import SamplingParams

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

    def close(self) -> None:
        if self._llm is not None:
            self._llm.llm_engine.engine_core.shutdown()
        self._llm = None
        vars(self).pop("_stepper", None)
        gc.collect()
        # vLLM keeps tied weights in a weak dictionary, which lets go only once their layer is collected.
        gc.collect()
        if self._target.device == "cuda":
            torch.cuda.empty_cache()

    def _run(self, requests: Sequence[PromptRequest]) -> Iterator[Rows]:
        # What the last path added to the settings was about that path alone.
        self.settings = self._resolved
        return self._stepper.run(requests)

    def _filler(self, length: int) -> list[int]:
        """Arbitrary ids, from the half of the vocabulary that rarely holds special tokens."""
        quarter = self._model.vocab_size // 4
        return [quarter + 7 * position % max(1, 2 * quarter) for position in range(length)]

    def _discard(self, ids: Sequence[int]) -> None:
        deque(self._run([PromptRequest(ids)]), maxlen=0)
