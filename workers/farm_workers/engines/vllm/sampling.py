"""Drawing from vLLM's sampler."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from farm_workers.engines.vllm import tap
from farm_workers.engines.vllm.stepper import PromptRequest, Stepper
from farm_workers.interface import Draw, Refused

#: Draws in one request, well under vLLM's limit on `n`.
_DRAWS = 1024
_GREEDY = {
    "temperature=0": Draw({"temperature": 0}, None),
    "temperature=0 with a seed and cut-offs": Draw({"temperature": 0, "top_k": 20, "top_p": 0.9}, 1),
    "top_k=1": Draw({"top_k": 1}, None),
}


class Drawer:
    def __init__(self, stepper: Stepper, generate_options: Mapping[str, Any]) -> None:
        self._stepper, self._llm, self._options = stepper, stepper.llm, generate_options

    def many(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        # vLLM seeds a request's draws with seed, seed + 1, ..., so near seeds would share most of theirs.
        first_seed = random.Random(seed).getrandbits(31)
        # vLLM allows no `n` when it is greedy.
        size = 1 if self._given(sampler).get("temperature") == 0 else _DRAWS
        starts = range(0, count, size)
        return self._draw(
            ids, [self._params(sampler, first_seed + at, min(size, count - at)) for at in starts]
        )

    def together(self, ids: Sequence[int], requests: Sequence[Draw]) -> list[int]:
        self._llm.collective_rpc(seed_shared_generators)
        return self._draw(ids, [self._params(*request) for request in requests])

    def greedily(self, ids: Sequence[int], count: int) -> dict[str, list[int]]:
        return {way: self.together(ids, [request] * count) for way, request in _GREEDY.items()}

    def _given(self, sampler: Mapping[str, float]) -> dict[str, Any]:
        given = {**self._options, **sampler}
        if "top_k" in given:
            given["top_k"] = int(given["top_k"])
        # As in `LLM.generate`, the model's generation_config.json applies only when nothing is passed.
        return given or dict(self._llm.llm_engine.model_config.get_diff_sampling_param())

    def _params(self, sampler: Mapping[str, float], seed: int | None, count: int = 1) -> Any:
        from vllm import SamplingParams

        ours = {"max_tokens": 1, "detokenize": False, "n": count, "seed": seed}
        try:
            return SamplingParams(**self._given(sampler) | ours)
        except (TypeError, ValueError) as error:
            raise Refused(f"vLLM rejects the sampler's settings or `generate_options`: {error}") from error

    def _draw(self, ids: Sequence[int], params: Sequence[Any]) -> list[int]:
        # A row can change with the batch around it, or from call to call, by enough to fail an honest
        # sampler. So draws come from the row that the caller last fetched.
        if not self._hold(ids):
            deque(self._stepper.run([PromptRequest(ids)]), maxlen=0)
            self._hold(ids)
        prompts = [{"prompt_token_ids": list(ids), "cache_salt": self._stepper.new_salt()}] * len(params)
        self._llm.collective_rpc(tap.replay, args=(tuple(ids),))
        try:
            outputs = self._llm.generate(prompts, params, use_tqdm=False, **self._stepper.adapted)
        finally:
            self._llm.collective_rpc(tap.replay, args=((),))
        return [draw.token_ids[0] for output in outputs for draw in output.outputs]

    def _hold(self, ids: Sequence[int]) -> bool:
        return any(self._llm.collective_rpc(tap.hold, args=(tuple(ids),)))


def seed_shared_generators(worker: Any) -> None:
    """Requests with no seed draw from torch's generator, or in the V2 runner get a seed from numpy's."""
    torch.manual_seed(0)
    np.random.seed(0)
