"""Starting vLLM quietly, and loading a model into it."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib import import_module, metadata

import torch

from farm_workers import torch_facts
from farm_workers.devices import CPU
from farm_workers.engines.vllm.arguments import llm_arguments
from farm_workers.engines.vllm.failures import explaining
from farm_workers.engines.vllm.scorer import VllmScorer
from farm_workers.interface import Engine, Model, Refused, Scorer, Target
from farm_workers.quiet import DEFAULTS, QUIET

#: With the scheduler in this process, batches do not depend on timing, so their bits repeat.
ENVIRONMENT = QUIET | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}

_LIBRARIES = (
    "transformers",
    "tokenizers",
    "triton",
    "flashinfer-python",
    "nvidia-nccl-cu12",
    "nvidia-nccl-cu13",
)

_REGISTRY = "vllm.model_executor.models.registry"
_LARGE_MODULES = ("vllm.entrypoints.llm", "vllm.v1.worker.gpu_model_runner", _REGISTRY)


class VllmEngine(Engine):
    applies_adapters = True

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        os.environ.update(ENVIRONMENT)
        # The n-gram drafter starts numba, which would otherwise set torch's threads to the number of cores.
        threads = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), str(target.threads))
        for name, value in (DEFAULTS | threads).items():
            os.environ.setdefault(name, value)

        from vllm.platforms import current_platform

        torch.set_num_threads(target.threads)
        if target.device != CPU:
            torch_facts.require_gpus(target.device, target.gpus)
        if current_platform.device_type != torch_facts.torch_device(target.device):
            raise Refused(
                f"the target has `device: {target.device}`, but this build of vLLM runs on "
                f"{current_platform.device_type or 'no device that it can see'}. "
                "A build serves one kind of device: change `device`, or install the build for it"
            )
        # Imported now, they are spared by every later run of the cycle collector.
        for name in _LARGE_MODULES:
            with suppress(ImportError):
                import_module(name)
        if target.device == CPU:
            _inspect_models_here()

    def software(self) -> dict[str, str]:
        import vllm

        facts = {"engine_version": str(vllm.__version__), **torch_facts.software(self.target.device)}
        for name in _LIBRARIES:
            for found in metadata.distributions(name=name):
                facts.setdefault(name, found.version)
        return facts

    def hardware(self) -> str:
        return torch_facts.hardware(self.target.device, self.target.gpus)

    def load(self, model: Model) -> Scorer:
        with explaining(loading=True):
            arguments = llm_arguments(self.target, model)
        scorer = VllmScorer(arguments, self.target, model)
        scorer.start()
        return scorer


def _inspect_models_here() -> None:
    """vLLM imports itself again in a new process for each new architecture, only so as not to start CUDA."""
    if registry := sys.modules.get(_REGISTRY):
        vars(registry)["_run_in_subprocess"] = lambda inspect: inspect()
