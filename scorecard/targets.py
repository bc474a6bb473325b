"""What the scorecard's jobs are made of."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Keys = dict[str, Any]

_REPOSITORY = Path(__file__).parents[1]
DTYPES = ("float32", "bfloat16")
_EXACT = {"type_k": 0, "type_v": 0}
CONVERTIBLE = ("llama", "llama3", "qwen2", "gpt2")


@dataclass(frozen=True)
class Job:
    name: str
    keys: Keys
    trial: bool = True


def engine_target(name: str, engine: str = "transformers", **keys: Any) -> Keys:
    return {"name": name, "engine": engine, "threads": 1} | keys


def plain(*dtypes: str) -> list[Keys]:
    return [engine_target(dtype, dtype=dtype) for dtype in dtypes]


def llama_cpp(*names: str) -> list[Keys]:
    settings: dict[str, Keys] = {"f32": {"options": _EXACT}, "f16-cache": {}}
    return [engine_target(f"llama.cpp-{n}", "llama.cpp", **settings.get(n, {"quant": n})) for n in names]


def patched(root: Path, target: Keys, label: str, **arguments: Any) -> Keys:
    """The same series as `target`, with its engine changed from outside."""
    name = f"{target['name']}+{label}"
    hook = "into_llama_cpp" if target["engine"] == "llama.cpp" else "into_transformers"
    return with_startup(target, root / "patches" / name, hook, arguments) | {"name": name}


def with_startup(target: Keys, folder: Path, hook: str, arguments: Keys) -> Keys:
    """Its engine's process begins by calling this function of `scorecard.planting`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sitecustomize.py").write_text(
        f"from scorecard.planting import {hook}\n{hook}(**{arguments!r})\n"
    )
    return target | {"env": target.get("env", {}) | {"PYTHONPATH": f"{folder}{os.pathsep}{_REPOSITORY}"}}


def vllm(*dtypes: str) -> list[Keys]:
    python = os.environ.get("FARM_TEST_VLLM_PYTHON") or _REPOSITORY / ".venv-vllm" / "bin" / "python"
    options = {"enforce_eager": True, "block_size": 32}
    return [engine_target(f"vllm-{d}", "vllm", dtype=d, python=str(python), options=options) for d in dtypes]
