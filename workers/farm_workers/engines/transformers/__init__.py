"""Hugging Face transformers, 4.39 and later, on any device that torch has."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, version

import torch
import transformers

from farm_workers import torch_facts
from farm_workers.engines.transformers.loader import load_network
from farm_workers.engines.transformers.scorer import TransformersScorer
from farm_workers.interface import Engine, Model, Scorer, Target

#: Packages that change what transformers computes merely by being installed.
_COMPANIONS = (
    "tokenizers",
    "accelerate",
    "peft",
    "kernels",
    "flash-attn",
    "triton",
    "mamba-ssm",
    "causal-conv1d",
    "bitsandbytes",
    "compressed-tensors",
    "torchao",
)


class TransformersEngine(Engine):
    applies_adapters = True

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        torch.set_num_threads(target.threads)
        transformers.logging.disable_progress_bar()

    def software(self) -> dict[str, str]:
        facts = {"engine_version": str(transformers.__version__), **torch_facts.software(self.target.device)}
        for package in _COMPANIONS:
            try:
                facts[package] = version(package)
            except PackageNotFoundError:
                continue
        return facts

    def hardware(self) -> str:
        return torch_facts.hardware(self.target.device, self.target.gpus)

    def load(self, model: Model) -> Scorer:
        return TransformersScorer(load_network(model, self.target), model, self.target)


ENGINE = TransformersEngine
