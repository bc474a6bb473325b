"""Starting vLLM quietly, and loading a model into it."""

from __future__ import annotations

import os
import sys
import traceback
from importlib import metadata
from typing import Any

import torch

from farm_workers import torch_facts
from farm_workers.engines.vllm.arguments import llm_arguments
from farm_workers.engines.vllm.failures import explaining
from farm_workers.engines.vllm.scorer import VllmScorer
from farm_workers.interface import Engine, Model, Refused, Scorer, Target

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

#: These override whatever the process inherited.
ENVIRONMENT = {
    # vLLM otherwise reports its use to its makers.
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    # It otherwise looks up its route to a public address, and listens on that interface.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
    # With the scheduler in this process, batches do not depend on timing, so their bits repeat.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
}

#: These give way to the target's `env`.
_DEFAULTS = {
    # Binding would put every run on a node onto the same cores.
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    # Asking for the GPUs' names starts CUDA, which does not survive a fork.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}

_LIBRARIES = (
    "transformers",
    "tokenizers",
    "triton",
    "flashinfer-python",
    "nvidia-nccl-cu12",
    "nvidia-nccl-cu13",
)


class VllmEngine(Engine):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        os.environ.update(ENVIRONMENT)
        for name, value in (_DEFAULTS | {"OMP_NUM_THREADS": str(target.threads)}).items():
            os.environ.setdefault(name, value)

        from vllm.platforms import current_platform

        torch.set_num_threads(target.threads)
        if target.device == "cuda":
            torch_facts.require_gpus(target.gpus)
        if current_platform.device_type != target.device:
            raise Refused(
                f"the target has `device: {target.device}`, but this build of vLLM runs on "
                f"{current_platform.device_type or 'no device that it can see'}. "
                "A build serves one kind of device: change `device`, or install the build for it"
            )

    def software(self) -> dict[str, str]:
        import vllm

        facts = {"engine_version": str(vllm.__version__), **torch_facts.software()}
        for name in _LIBRARIES:
            for found in metadata.distributions(name=name):
                facts.setdefault(name, found.version)
        return facts

    def hardware(self) -> str:
        return torch_facts.hardware(self.target.device, self.target.gpus)

    def load(self, model: Model) -> Scorer:
        with explaining(loading=True):
            return self._start(llm_arguments(self.target, model), model)

    def _start(self, arguments: dict[str, Any], model: Model) -> Scorer:
        from vllm import LLM
        from vllm.distributed import cleanup_dist_env_and_memory

        scorer = None
        try:
            scorer = VllmScorer(LLM(**arguments), self.target, model)
            scorer.start()
        except Exception as error:
            # On a CPU the next model may start in this process. It must find neither this one's process
            # groups nor its weights, which the traceback's variables would keep alive.
            traceback.clear_frames(error.__traceback__)
            if scorer is None:
                cleanup_dist_env_and_memory()
            else:
                scorer.close()
            raise
        return scorer
