"""The vLLM engine, with each layer's output read through forward hooks in its workers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from farm_workers.capture.layers import Step, watch
from farm_workers.engines import source_facts
from farm_workers.engines.vllm.arguments import llm_arguments
from farm_workers.engines.vllm.engine import VllmEngine
from farm_workers.engines.vllm.failures import explaining
from farm_workers.engines.vllm.scorer import VllmScorer
from farm_workers.engines.vllm.tap import Tap
from farm_workers.interface import Model, Scorer

_LAYER = re.compile(r"(?:[A-Za-z_]\w*\.)+(\d+)")


class CapturingEngine(VllmEngine):
    def software(self) -> dict[str, str]:
        return super().software() | source_facts("vllm")

    def load(self, model: Model) -> Scorer:
        with explaining(loading=True):
            arguments = llm_arguments(self.target, model)
        # A compiled model calls no hooks.
        arguments.pop("compilation_config", None)
        scorer = _HookedScorer(arguments | {"enforce_eager": True}, self.target, model)
        scorer.start()
        return watch(scorer, self.target.dtype, scorer.drain)


class _HookedScorer(VllmScorer):
    def _tap(self) -> None:
        """A path may start vLLM again, and the new one needs hooks too."""
        super()._tap()
        self._llm.collective_rpc(_install)

    def drain(self) -> list[Step]:
        return [step for rank in self._llm.collective_rpc(_drain) for step in rank]


class _Hooks:
    def __init__(self, tap: Tap) -> None:
        self.steps: list[Step] = []
        self._tap = tap
        self._outputs: dict[int, Any] = {}
        self._record = tap.record
        vars(tap)["record"] = self._after_step
        for name, module in tap.model.named_modules():
            if tap.reports and (layer := _LAYER.fullmatch(name)):
                module.register_forward_hook(partial(self._leave, int(layer[1])))

    def _leave(self, layer: int, _: Any, __: Any, output: Any) -> None:
        """Most layers give their last branch and the residual, for the next norm to add. Some add them."""
        first, *rest = output if isinstance(output, tuple | list) else (output,)
        if torch.is_tensor(first):
            readings = [first.float()]
            if rest and torch.is_tensor(rest[0]) and rest[0].shape == first.shape:
                readings.append(first.float() + rest[0].float())
            self._outputs[layer] = torch.stack(readings, -2).flatten(end_dim=-3).cpu().numpy()

    def _after_step(self, requests: Sequence[str], hidden: Any, logits: Any) -> None:
        earlier = len(self._tap.pieces)
        self._record(requests, hidden, logits)
        outputs = {layer: rows for layer, rows in self._outputs.items() if len(rows) == len(hidden)}
        # The step's tokens lie request after request, and so do each request's pieces.
        places, end = {}, 0
        for request in requests:
            places[request], end = end, end + self._tap.spans[request][1]
        for piece in self._tap.pieces[earlier:]:
            own = slice(places[piece.request], places[piece.request] + len(piece.values))
            places[piece.request] = own.stop
            self.steps.append(Step(piece.values, {layer: rows[own] for layer, rows in outputs.items()}))


def _install(worker: Any) -> None:
    worker.model_runner.farm_hooks = _Hooks(worker.model_runner.farm_tap)


def _drain(worker: Any) -> list[Step]:
    hooks: _Hooks = worker.model_runner.farm_hooks
    steps, hooks.steps = hooks.steps, []
    return steps
