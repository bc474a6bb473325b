"""The jobs that put real engines through the sampler and tokenizer audits."""

import os
from pathlib import Path
from typing import Any

from farm_workers import canaries
from scorecard.sampler_faults import FAULTS

_ROOT = Path(__file__).parents[1]


def sampler_job(folder: Path) -> dict[str, Any]:
    """vLLM takes part if FARM_TEST_VLLM_PYTHON names an interpreter that has it."""
    for name in FAULTS:
        canaries.build("llama", folder / name)
    (folder / "site").mkdir(exist_ok=True)
    (folder / "site/sitecustomize.py").write_text("from scorecard.sampler_faults import plant\n\nplant()\n")
    planted = [str(folder / name) for name in FAULTS]
    honest = {"models": ["canary:llama"], "threads": 1}
    targets = [
        {"name": "transformers", "engine": "transformers", "dtype": "float32"} | honest,
        {"name": "llama.cpp", "engine": "llama.cpp", "quant": "f32"} | honest,
        {
            "name": "planted",
            "engine": "transformers",
            "models": planted,
            "threads": 1,
            "env": {"PYTHONPATH": f"{folder / 'site'}{os.pathsep}{_ROOT}"},
        },
    ]
    if python := os.environ.get("FARM_TEST_VLLM_PYTHON"):
        options = {"enforce_eager": True, "block_size": 32}
        vllm = {"name": "vllm", "engine": "vllm", "dtype": "float32", "python": str(_ROOT / python)}
        targets.append(vllm | {"options": options} | honest)
    return {
        "name": "samplers",
        "models": ["canary:llama", *planted],
        "prompts": [{"ids": ids} for ids in canaries.prompts("llama")],
        "paths": ["sampler"],
        "samplers": [{"temperature": 0.7, "top_p": 0.9}],
        "targets": targets,
    }


def tokenizer_job() -> dict[str, Any]:
    targets: list[dict[str, Any]] = [
        {"name": version, "engine": "transformers", "packages": [f"transformers=={version}"]}
        for version in ("5.2.0", "5.3.0")
    ]
    return {
        "name": "tokenizers",
        "models": ["HuggingFaceTB/SmolLM2-135M-Instruct"],
        "prompts": ["A plain sentence.", "a  1", {"chat": [{"role": "user", "content": "Name a river."}]}],
        "paths": ["tokenizer"],
        "targets": [*targets, {"name": "llama.cpp", "engine": "llama.cpp", "quant": "f32"}],
    }
