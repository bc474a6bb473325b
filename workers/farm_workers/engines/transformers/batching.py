"""transformers' continuous batching, set up with a small cache and stepped without its own thread."""

from __future__ import annotations

import dataclasses
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from importlib import import_module
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import transformers

from farm_workers.calls import brief, is_fatal
from farm_workers.engines.transformers.caller import Caller
from farm_workers.engines.transformers.support import release, skipping_unfit_kernels
from farm_workers.interface import Unsupported

#: Tokens in a page of the cache. It is the fewest that transformers allows, so that short prompts fill many.
PAGE = 4


class Share(NamedTuple):
    """One request's part of a step."""

    logits: Any
    #: Tokens of its prompt that are left for later steps.
    remaining: int


def has_batching() -> bool:
    return release() >= (5, 5)


def require_batching(caller: Caller) -> None:
    """transformers lists no models that it can batch, so this tries the simplest request."""
    if not has_batching():
        raise Unsupported("the farm tests continuous batching only from transformers 5.5 on")
    caller.require_generate()
    try:
        with batching(caller, 2 * PAGE, PAGE) as engine:
            engine.add("trial", [caller.vocabulary // 2] * 2, new_tokens=2)
            while engine.step(lambda _: 0):
                pass
    except Exception as error:
        if is_fatal(error):
            raise
        raise Unsupported(f"continuous batching failed on a trial request: {brief(error)}") from error


@contextmanager
def batching(caller: Caller, cache_tokens: int, step_tokens: int) -> Iterator[Batching]:
    """The model has its own attention back afterwards."""
    network = caller.network
    attention = network.config._attn_implementation
    caller.reset()
    try:
        greedy = transformers.GenerationConfig(do_sample=False, eos_token_id=-1)
        yield Batching(network, manager_for(caller, cache_tokens, step_tokens, greedy))
    finally:
        if network.config._attn_implementation != attention:
            network.set_attn_implementation(attention)


def manager_for(caller: Caller, cache_tokens: int, step_tokens: int, generation: Any, **more: Any) -> Any:
    """`more` are further settings of the batching, for the releases that have them."""
    known = {field.name for field in dataclasses.fields(transformers.ContinuousBatchingConfig)}
    blocks = -(-cache_tokens // PAGE)
    if "page_size" not in known:
        # Before 5.18, each group of layers takes its own blocks, and a group has the rarest type's size.
        layers = Counter(getattr(caller.config, "layer_types", None) or ["full_attention"]).values()
        blocks *= sum(-(-count // min(layers)) for count in layers)
    settings = {
        "page_size" if "page_size" in known else "block_size": PAGE,
        "num_blocks": blocks,
        "max_batch_tokens": step_tokens,
        "safety_margin": 0.0,
        "auto_switch_to_flash": False,
        # The block table needs larger pages, and the other two keep a step's logits out of Python's reach.
        "max_blocks_per_request": 0,
        "use_cuda_graph": False,
        "use_async_batching": False,
        **more,
    }
    config = transformers.ContinuousBatchingConfig(**{key: settings[key] for key in known & settings.keys()})
    with ExitStack() as stack, skipping_unfit_kernels():
        if "flash" not in caller.network.config._attn_implementation:
            # 5.17 and 5.18 switch to flash attention unasked, and have no setting against it.
            stack.enter_context(patch.object(caller.network, "_supports_flash_attn", False))
        caches = import_module("transformers.generation.continuous_batching.cache")
        if sizer := getattr(caches, "PagedAttentionMemoryHandler", None):
            # Without psutil it finds no memory on a CPU, and refuses a cache of any size.
            stack.enter_context(patch.object(sizer, "get_available_memory", return_value=sys.maxsize))
        manager = caller.network.init_continuous_batching(generation, config)
        manager.warmup()
    return manager


def schedules(processor: Any) -> bool:
    """Prepares the next batch. Some releases spend a turn on pre-empting, and schedule nothing in it."""
    return bool(processor.prepare_next_batch() or processor.prepare_next_batch())


class Batching:
    def __init__(self, network: Any, manager: Any) -> None:
        self._network, self._manager, self._processor = network, manager, manager.batch_processor
        #: The requests that have a place in the cache, by name.
        self.active: Mapping[str, Any] = self._processor.scheduler.active_requests
        self._returns: list[Callable[[], None]] = []
        #: Each request's prompt, and the tokens that were chosen for it.
        self._tokens: dict[str, tuple[list[int], list[int]]] = {}

    def add(self, name: str, ids: Sequence[int], new_tokens: int, end: int = -1) -> None:
        self._tokens[name] = list(ids), []
        self._manager.add_request(list(ids), request_id=name, max_new_tokens=new_tokens, eos_token_id=end)

    def step(self, choose: Callable[[str], int]) -> dict[str, Share]:
        """Runs one batch, if any is left. A request that generates gets the token chosen for it."""
        shares: dict[str, Share] = {}
        forward = self._network.forward

        @wraps(forward)
        def watched(**batch: Any) -> Any:
            kept = batch.pop("logits_to_keep", slice(None))
            output = forward(**batch)
            shares.update(self._shared_out(output.logits[0], batch, choose))
            output.logits = output.logits[:, kept]
            return output

        if schedules(self._processor):
            with patch.object(self._network, "forward", watched), torch.no_grad(), skipping_unfit_kernels():
                self._manager._generation_step()
            self._processor.update_batch()
        while result := self._manager.get_result(timeout=0):
            if result.error:
                raise RuntimeError(f"continuous batching failed a request: {result.error}")
            prompt, chosen = self._tokens[result.request_id]
            if (result.prompt_ids, result.generated_tokens) != (prompt, chosen):
                raise RuntimeError(
                    f"continuous batching generated {chosen} after {len(prompt)} tokens, "
                    f"but returned {result.generated_tokens} after {len(result.prompt_ids)}"
                )
        if not shares and self._processor.has_pending_requests():
            raise RuntimeError("continuous batching has requests left, and schedules none of them")
        return shares

    def _shared_out(self, logits: Any, batch: Any, choose: Callable[[str], int]) -> dict[str, Share]:
        """Also overwrites the rows that transformers will take its tokens from."""
        states = [each.state for each in self._processor.inputs_and_outputs.requests_in_batch]
        bounds, picks = batch["cu_seq_lens_q"].tolist(), iter(batch["logits_indices"].tolist())
        shares, chosen = {}, {}
        for state, start, end in zip(states, bounds, bounds[1:], strict=False):
            rows = list(range(start, end))
            if not state.remaining_prefill_tokens:
                # The row that transformers picks is the one that is judged, so that a wrong pick shows.
                rows[-1] = next(picks)
                chosen[rows[-1]] = choose(state.request_id)
                self._tokens[state.request_id][1].append(chosen[rows[-1]])
            shares[state.request_id] = Share(logits[rows], len(state.remaining_prefill_tokens))
        for row, token in chosen.items():
            logits[row] = 0
            logits[row, token] = 1
        return shares

    def withhold(self) -> None:
        """Takes every free block, so that the next request to need one finds the cache full."""
        cache = self._processor.cache
        if pool := getattr(cache, "pool", None):
            while pool.num_free_sectors:
                pool.allocate_sector(0)
            for index in range(pool.num_allocators):
                taken = pool.get_free_blocks(index, pool.count_free_blocks(index))
                self._returns.append(partial(pool.free_blocks, index, taken))
        else:
            # Otherwise the earliest releases pre-empt the oldest request, and not the newest.
            self._processor.scheduler.block_new_requests = True
            taken = cache._block_manager.get_free_blocks(cache.get_num_free_blocks(), None, False, 0)
            self._returns.append(partial(cache._block_manager.free_blocks, taken, False))

    def release(self) -> None:
        while self._returns:
            self._returns.pop()()
