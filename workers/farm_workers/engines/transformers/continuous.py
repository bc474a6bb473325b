"""The traffic path's requests that go to continuous batching, where they join and leave a running batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from farm_workers.engines.transformers.batching import manager_for, schedules
from farm_workers.engines.transformers.caller import Caller
from farm_workers.engines.transformers.support import skipping_unfit_kernels
from farm_workers.traffic.desk import failure
from farm_workers.traffic.records import CANCELLED, Ask, Choice, Reply, Score

#: The options that such a request can have, beside those that only shape its prompt.
TAKES = {"temperature", "top_k", "top_p", "stop_tokens", "ignore_eos", "scores", "stream", "cancel"}
TAKES |= {"text", "chat"}
#: The cache holds this many of the longest request, so that a busy spell pre-empts some.
_CACHED_REQUESTS = 4
#: Few enough that a long prompt is split.
_STEP_TOKENS = 96


class RunningBatch:
    """One manager, which either samples for all its requests or for none.

    Its loop is stepped here and not by its own thread, so that a seed gives the same batches every night.
    """

    def __init__(self, caller: Caller, longest: int, *, samples: bool) -> None:
        self._network, self._vocabulary = caller.network, caller.vocabulary
        # A request can vary only the settings that the manager's own config turns on.
        sampler = {"do_sample": True, "temperature": 0.5, "top_k": 1, "top_p": 0.5} if samples else {}
        usual = self._network.config._attn_implementation
        try:
            self._manager = manager_for(
                caller,
                _CACHED_REQUESTS * longest,
                max(_STEP_TOKENS, longest // 8),
                transformers.GenerationConfig(**sampler, eos_token_id=-1),
                per_request_processors=samples,
                return_logprobs=not samples,
                seed=0,
            )
            self._attention = self._network.config._attn_implementation
        finally:
            self._attend(usual)
        self.open: dict[str, Ask] = {}
        self._sent = 0

    def add(self, ask: Ask, ends: Sequence[int]) -> None:
        options, sampler = ask.options, {}
        if temperature := options["temperature"]:
            cuts = {"top_k": options.get("top_k", self._vocabulary), "top_p": options.get("top_p", 1.0)}
            sampler = {"temperature": temperature, **cuts}
        self._sent += 1
        self._manager.add_request(
            list(ask.ids),
            request_id=(name := f"traffic{self._sent}"),
            max_new_tokens=options["max_tokens"],
            streaming="stream" in options,
            eos_token_id=list(ends) or -1,
            **sampler,
        )
        self.open[name] = ask

    def step(self) -> dict[int, Reply]:
        """The replies that ended. An exception fails every open request, as it does in the manager's loop."""
        usual = self._network.config._attn_implementation
        try:
            self._attend(self._attention)
            ran = self._run_batch()
            if not ((ended := self._ended()) or ran):
                raise RuntimeError("continuous batching has requests left, and schedules none of them")
            return ended
        except Exception as error:
            failed, self.open = self.open, {}
            for name in failed:
                self._manager.cancel_request(name)
            return {ask.number: failure(error) for ask in failed.values()}
        finally:
            self._attend(usual)

    def _run_batch(self) -> bool:
        if ready := schedules(processor := self._manager.batch_processor):
            with torch.no_grad(), skipping_unfit_kernels():
                self._manager._generation_step()
            processor.update_batch()
        return ready

    def _ended(self) -> dict[int, Reply]:
        ended = {}
        while result := self._manager.get_result(timeout=0):
            if (ask := self.open.get(result.request_id)) is None:
                continue
            is_over = result.error or result.is_finished()
            if is_over or len(result.generated_tokens) >= ask.options.get("cancel", float("inf")):
                if not is_over:
                    self._manager.cancel_request(result.request_id)
                ended[self.open.pop(result.request_id).number] = _reply(ask, result)
        return ended

    def _attend(self, attention: str) -> None:
        if self._network.config._attn_implementation != attention:
            self._network.set_attn_implementation(attention)


def _reply(ask: Ask, result: Any) -> Reply:
    if result.error:
        return Reply(error=str(result.error))
    scores = tuple(map(Score, result.logprobs)) if "scores" in ask.options else ()
    choice = Choice(tuple(result.generated_tokens), None, None if result.is_finished() else CANCELLED, scores)
    return Reply((choice,), prompt_tokens=len(result.prompt_ids))
