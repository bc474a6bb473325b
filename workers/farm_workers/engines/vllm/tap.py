"""Runs inside vLLM's workers: copies out each step's logits, and steers what the sampler sees.

vLLM's own way out, `prompt_logprobs=-1`, sorts every row and builds Python objects from it. The tap
instead applies the model's own `compute_logits` to the hidden states of each step. A request's last
row in a step is the very one that the runner computed for its sampler.

The public functions are called through `collective_rpc`, on every rank at once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

from farm_workers.torch_facts import to_numpy

#: Rows in one call of the output layer. On a GPU, vLLM has left little memory free.
_SLICE = 256


@dataclass(frozen=True)
class StepRows:
    """Consecutive rows of one request, from one step."""

    request: str
    start: int
    values: NDArray[Any]
    #: How many drafted tokens the step checked for this request, and how many of them were wrong.
    drafted: int = 0
    rejected: int = 0


class Tap:
    def __init__(self, runner: Any) -> None:
        from vllm.distributed import get_tp_group

        self.runner, self.model = runner, runner.get_model()
        self.reports = get_tp_group().rank_in_group == 0
        self.pieces: list[StepRows] = []
        #: By request, the ids that it must follow. Other requests are left alone.
        self.scripts: dict[str, Sequence[int]] = {}
        #: The last token recorded: its request's ids, its position, its hidden state and its logits.
        self.last: tuple[Sequence[int], int, Any, Any] = ((), 0, None, None)
        #: The same two tensors for each run of ids that the sampler has drawn after.
        self.held: dict[tuple[int, ...], tuple[Any, Any]] = {}
        #: The logits that every request's sampler is given, if any.
        self.replayed: Any = None
        #: By request, the first position and the number of tokens in the current step.
        self.spans: dict[str, tuple[int, int]] = {}
        #: By request, how many of those tokens are a draft.
        self.drafted: dict[str, int] = {}
        #: What the V2 runner's next call of `compute_logits` belongs to.
        self.pending: tuple[list[str], Any] | None = None
        #: The runner's object that holds this step's `input_ids` and `positions`.
        self.inputs: Any = runner

        self._execute_model, runner.execute_model = runner.execute_model, self.execute_model
        self._sample_tokens, runner.sample_tokens = runner.sample_tokens, self.sample_tokens
        self._compute_logits, self.model.compute_logits = self.model.compute_logits, self.compute_logits

    def execute_model(self, scheduled: Any, *args: Any, **kwargs: Any) -> Any:
        old = scheduled.scheduled_cached_reqs
        starts = dict(zip(old.req_ids, old.num_computed_tokens, strict=True))
        starts |= {new.req_id: new.num_computed_tokens for new in scheduled.scheduled_new_reqs}
        self.spans = {name: (starts[name], count) for name, count in scheduled.num_scheduled_tokens.items()}
        self.drafted = {name: len(draft) for name, draft in scheduled.scheduled_spec_decode_tokens.items()}
        return self._execute_model(scheduled, *args, **kwargs)

    def sample_tokens(self, *args: Any, **kwargs: Any) -> Any:
        state = self.runner.execute_model_state
        # Only the last stage of a pipeline has hidden states.
        if self.scripts and state is not None and state.hidden_states is not None:
            if hasattr(
                state, "logits"
            ):  # vLLM's V1 runner has computed the logits by now; its V2 runner is about to.
                self.record(self.runner.input_batch.req_ids, state.hidden_states, state.logits)
            else:
                self.pending, self.inputs = (
                    (state.input_batch.req_ids, state.hidden_states),
                    state.input_batch,
                )
        return self._sample_tokens(*args, **kwargs)

    def compute_logits(self, hidden: Any, *args: Any, **kwargs: Any) -> Any:
        if self.replayed is not None:
            return self.replayed.repeat(len(hidden), 1)
        logits = self._compute_logits(hidden, *args, **kwargs)
        if self.pending is not None:
            pending, self.pending = self.pending, None
            self.record(*pending, logits)
        return logits

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def record(self, requests: Sequence[str], hidden: Any, logits: Any) -> None:
        """Keep a step's rows, then leave each request's next id as the only one that can be drawn."""
        end = row = 0
        for request in requests:
            (start, count), drafted = self.spans[request], self.drafted.get(request, 0)
            # The sampler gets a row for the last certain token, and one for each token of a draft.
            first, end = end, end + count
            sampled, own, row = end - 1 - drafted, logits[row : row + 1 + drafted], row + 1 + drafted
            if (script := self.scripts.get(request)) is None:
                continue
            if self.runner.speculative_config is not None:
                # A scheduler that runs ahead takes the last draft to have been accepted. The runner knows.
                start = int(self.inputs.positions[first])
            for at in range(first, sampled, _SLICE):
                # Under tensor parallelism this is a collective, so every rank has to make the call.
                rows = self._plain_logits(hidden[at : min(at + _SLICE, sampled)])
                self._keep(request, start + at - first, rows)
            position = start + sampled - first
            right = self._right(sampled + 1, script[position + 1 : position + 1 + drafted]) if drafted else 0
            self.last = (script, position, hidden[sampled : sampled + 1].clone(), own[:1].clone())
            self._keep(request, position, own[: right + 1].clone(), drafted, drafted - right)
            for offset, token in enumerate(script[position + 1 : position + 2 + drafted]):
                own[offset] = -torch.inf
                own[offset, token] = 0

    def _right(self, at: int, expected: Sequence[int]) -> int:
        """How many of the step's tokens from `at` on are the expected ones, up to the first that is not."""
        ids = getattr(self.inputs.input_ids, "gpu", self.inputs.input_ids)[at : at + len(expected)].tolist()
        return next((place for place, token in enumerate(expected) if ids[place] != token), len(expected))

    def _plain_logits(self, hidden: Any) -> Any:
        """With LoRA on, the output layer is wrapped in one that takes only a row for each request.

        No adapter that the farm scores changes that layer, so the one inside it gives the same.
        """
        wrapper = getattr(self.model, "logits_processor", None)
        if not hasattr(wrapper, "base_layer"):
            return self._compute_logits(hidden)
        self.model.logits_processor = wrapper.base_layer  # type: ignore[union-attr]
        try:
            return self._compute_logits(hidden)
        finally:
            self.model.logits_processor = wrapper

    def _keep(self, request: str, start: int, rows: Any, drafted: int = 0, rejected: int = 0) -> None:
        if self.reports:
            self.pieces.append(StepRows(request, start, to_numpy(rows.contiguous()), drafted, rejected))

    def hold(self, ids: tuple[int, ...]) -> bool:
        script, position, hidden, logits = self.last
        if tuple(script[: position + 1]) == ids:
            self.held[ids] = hidden, logits
        return ids in self.held

    def replay(self, ids: tuple[int, ...]) -> None:
        hidden, self.replayed = self.held.get(ids, (None, None))
        # Thousands of forward passes whose result is thrown away would take a CPU many minutes. A GPU
        # makes them, since it might capture a stand-in into a graph.
        if hidden is not None and hidden.device.type == "cpu" and self.runner.speculative_config is None:
            self.model.forward = lambda positions, **_: hidden.repeat(positions.shape[-1], 1)
        else:
            vars(self.model).pop("forward", None)


def install(worker: Any) -> None:
    worker.model_runner.farm_tap = Tap(worker.model_runner)


def follow(worker: Any, scripts: dict[str, Sequence[int]]) -> None:
    """Record these requests from now on, and hold each to its ids."""
    worker.model_runner.farm_tap.scripts = scripts


def drain(worker: Any) -> list[StepRows]:
    """Hand over what has been recorded since the last call."""
    tap: Tap = worker.model_runner.farm_tap
    pieces, tap.pieces = tap.pieces, []
    return pieces


def hold(worker: Any, ids: tuple[int, ...]) -> bool:
    """Keep the last row recorded, if it follows these ids. Says whether a row is held for them."""
    tap: Tap = worker.model_runner.farm_tap
    return tap.hold(ids)


def replay(worker: Any, ids: tuple[int, ...]) -> None:
    """Give every request's sampler the row that is held for these ids. No ids ends that."""
    worker.model_runner.farm_tap.replay(ids)
