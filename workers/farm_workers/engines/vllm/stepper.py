"""Steps requests through vLLM's scheduler, and gathers the rows that the tap saw."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from farm_workers.engines.vllm import kernels, tap
from farm_workers.engines.vllm.failures import explaining
from farm_workers.interface import Refused, Rows

#: A step may be empty while a result is in flight, but a request that cannot fit waits for ever.
_MOST_IDLE_STEPS = 100


@dataclass
class PromptRequest:
    """Ids to score, and what the scheduler did with them."""

    ids: Sequence[int]
    #: The `prompt` of the rows that it gives.
    prompt: int = 0
    #: How many ids vLLM is given as the prompt. It is made to decode the rest. None gives it all.
    given: int | None = None
    #: Requests share cached blocks only if they share this. None shares with no other.
    salt: str | None = None
    #: The next row to deliver.
    wanted: int = 0
    #: How many of the last ids give rows that nobody wants.
    padding: int = 0
    #: Whether it leaves out the model's adapter.
    plain: bool = False
    #: Further arguments for its `SamplingParams`.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    #: It arrives at the first step before which this is true.
    due: Callable[[], bool] = lambda: True

    #: Tokens that came from the prefix cache.
    cached: int | None = field(default=None, init=False)
    #: The ids that vLLM says it drew and their text, once it has finished.
    drawn: Sequence[int] = field(default=(), init=False)
    text: str = field(default="", init=False)
    most_tokens_in_a_step: int = field(default=0, init=False)
    most_requests_in_a_step: int = field(default=0, init=False)
    #: The steps that it took part in, and the drafted tokens that they checked and rejected.
    steps: int = field(default=0, init=False)
    drafted: int = field(default=0, init=False)
    rejected: int = field(default=0, init=False)
    #: The scheduler's own record of it, once it has arrived.
    scheduled: Any = field(default=None, init=False)

    @property
    def end(self) -> int:
        return len(self.ids) - self.padding


class Stepper:
    def __init__(self, llm: Any, adapter: str | None = None) -> None:
        self.llm, self.engine = llm, llm.llm_engine
        #: Keyword arguments that apply the adapter to a request.
        self.adapted: dict[str, Any] = {}
        if adapter:
            from vllm.lora.request import LoRARequest

            self.adapted = {"lora_request": LoRARequest("adapter", 1, adapter)}
        self.scheduler = self.engine.engine_core.engine_core.scheduler
        llm.collective_rpc(tap.install)
        self.facts: dict[str, str] = llm.collective_rpc(kernels.facts)[0]
        self._names = (f"farm{number}" for number in itertools.count())

    def new_salt(self) -> str:
        return next(self._names)

    def run(
        self, requests: Sequence[PromptRequest], between_steps: Callable[[], None] = lambda: None
    ) -> Iterator[Rows]:
        """Submit requests as they fall due, and give each one's rows from its `wanted` on."""
        with explaining():
            yield from self._steps(requests, between_steps)
        for request in requests:
            if request.wanted != request.end:
                raise RuntimeError(f"vLLM computed {request.wanted} of a prompt's {request.end} rows")
            _check_script(request)

    def _steps(self, requests: Sequence[PromptRequest], between_steps: Callable[[], None]) -> Iterator[Rows]:
        # vLLM's workers know a request by an id of their own, and its outputs by the name that it was given.
        named = {next(self._names): request for request in requests}
        waiting, running = dict(named), dict[str, PromptRequest]()

        def admit() -> None:
            due = [name for name, request in waiting.items() if request.due()]
            # With nothing to wait for, the next arrives all the same.
            if not due and not self.engine.has_unfinished_requests():
                due = list(waiting)[:1]
            for name in due:
                request = waiting.pop(name)
                running[own := self._add(name, request)] = request
                request.scheduled = self.scheduler.requests.get(own)
            if due:
                self.llm.collective_rpc(tap.follow, args=({name: r.ids for name, r in running.items()},))

        try:
            admit()
            idle = 0
            while self.engine.has_unfinished_requests():
                for output in self.engine.step():
                    if output.finished and output.request_id in named:
                        request, completion = named[output.request_id], output.outputs[0]
                        request.drawn, request.text = completion.token_ids, completion.text
                pieces = [piece for rank in self.llm.collective_rpc(tap.drain) for piece in rank]
                idle = 0 if pieces else idle + 1
                if idle > _MOST_IDLE_STEPS:
                    raise RuntimeError("vLLM's scheduler makes no progress; its KV cache may be too small")
                yield from _deliver(pieces, running)
                between_steps()
                admit()
        except BaseException:  # The next path needs an empty queue, even if the caller stopped reading early.
            self.engine.abort_request(list(running), internal=True)
            raise

    def _add(self, name: str, request: PromptRequest) -> str:
        from vllm import SamplingParams

        given = request.given or len(request.ids)
        arguments = {"temperature": 0, "ignore_eos": True, "detokenize": False}
        arguments["max_tokens"] = len(request.ids) - given + 1
        if self.facts["runner"] == "V2":
            arguments |= keeping_rows(SamplingParams, request.wanted, given)
        params = SamplingParams(**{**arguments, **request.arguments})
        prompt = {"prompt_token_ids": list(request.ids[:given]), "cache_salt": request.salt or name}
        return self.engine.add_request(name, prompt, params, **{} if request.plain else self.adapted) or name

    @contextmanager
    def token_budget(self, tokens: int) -> Iterator[None]:
        """Limit the tokens in a step, as `max_num_batched_tokens` would, without loading the model again."""
        with explaining():
            usual = self.scheduler.max_num_scheduled_tokens
        self.scheduler.max_num_scheduled_tokens = min(tokens, usual)
        try:
            yield
        finally:
            self.scheduler.max_num_scheduled_tokens = usual


def keeping_rows(parameters: type, first: int, given: int) -> dict[str, Any]:
    """Asks about a prompt's rows from `first` on. The V2 runner lets a model skip those that nobody wants."""
    if first >= given - 1:
        return {}
    asked = {"prompt_logprobs": 0, "skip_reading_prefix_cache": False}
    # From 0.36 on, vLLM takes from its prefix cache only the rows before this one.
    return asked | ({"prompt_logprob_start": first} if hasattr(parameters, "prompt_logprob_start") else {})


def _check_script(request: PromptRequest) -> None:
    """After one wrong token the rows are those of another prompt, and would pass for a regression."""
    given = request.given or len(request.ids)
    for position, (expected, drawn) in enumerate(
        itertools.zip_longest(request.ids[given:], request.drawn[: len(request.ids) - given]), given
    ):
        if drawn != expected:
            raise Refused(
                f"the farm could not hold vLLM's decoding to the prompt: at position {position} it drew "
                f"{'nothing' if drawn is None else drawn} and not {expected}, so its logits cannot be judged"
            )


def _deliver(pieces: Sequence[tap.StepRows], running: dict[str, PromptRequest]) -> Iterator[Rows]:
    tokens: dict[str, int] = {}
    for piece in pieces:
        tokens[piece.request] = tokens.get(piece.request, 0) + len(piece.values)
    for name in tokens:
        running[name].steps += 1
    for piece in pieces:
        request = running[piece.request]
        request.drafted += piece.drafted
        request.rejected += piece.rejected
        if request.cached is None:
            request.cached = piece.start
        request.most_tokens_in_a_step = max(request.most_tokens_in_a_step, tokens[piece.request])
        request.most_requests_in_a_step = max(request.most_requests_in_a_step, len(tokens))
        if request.wanted < min(piece.start, request.end):
            raise RuntimeError(f"vLLM skipped rows {request.wanted} to {piece.start - 1} of a prompt")
        # A request that was preempted computes its early rows a second time.
        values = piece.values[request.wanted - piece.start : max(0, request.end - piece.start)]
        if len(values):
            request.wanted += len(values)
            yield Rows(request.prompt, values)
