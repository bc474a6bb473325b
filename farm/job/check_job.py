"""The job behind `farm check`, as the mapping that a job file would hold."""

import os
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

from farm.engines import ANY_SERVER, WeightFormat, installed_engines, traits
from farm.errors import BadInput
from farm.job import values

#: About 100 tokens in all. They differ in length, so that a batch needs padding, and take no chat template.
_PROMPTS = (
    "Water freezes at zero degrees Celsius and boils at",
    "def median(values):\n    ordered = sorted(values)\n    return ordered[len(ordered) //",
    "17 * 23 = 391. Où est la gare ? 今天下雨了。",
    "The harbour dries out twice a day, and for ninety years a clerk worked out the times by hand, in a room "
    "above the ferry office. When the tables were finally printed, the pilots found that",
)
_LENGTHS = (9, 23, 60)


def check_job(
    model: str,
    engines: Sequence[str],
    *,
    dtype: str | None = None,
    quant: str | None = None,
    device: str | None = None,
    url: str | None = None,
) -> dict[str, Any]:
    """One target for each engine. With none named, those are the installed ones that can take the flags."""
    dtype = dtype and _spelled("--dtype", values.dtype, dtype)
    device = device and _spelled("--device", values.device, device)
    named = list(dict.fromkeys(_spelled("--engine", values.engine, engine) for engine in engines))
    if url and len(named) > 1:
        raise BadInput("--url names one server, so give one --engine")
    named = named or ([ANY_SERVER] if url else _able_engines(model, dtype, quant))
    # If no engine can quantise, all are asked to, so that the job's own check says why that fails.
    quantising = [
        engine for engine in named if traits(engine).weights is not WeightFormat.SAFETENSORS
    ] or named
    targets = [
        _target(engine, dtype=dtype, quant=quant if engine in quantising else None, device=device, url=url)
        for engine in named
    ]
    has_no_tokenizer = os.path.isdir(model) and not os.path.exists(os.path.join(model, "tokenizer.json"))
    prompts = [{"length": length} for length in _LENGTHS] if has_no_tokenizer else list(_PROMPTS)
    return {"models": [model], "prompts": prompts, "targets": targets}


def _spelled(flag: str, read: Callable[[str], str], written: str) -> str:
    try:
        return read(written)
    except ValueError as error:
        raise BadInput(f"{flag}: {error}") from None


def _able_engines(model: str, dtype: str | None, quant: str | None) -> list[str]:
    engines = installed_engines()
    if quant or model.endswith(".gguf"):
        engines = [engine for engine in engines if traits(engine).weights is WeightFormat.GGUF]
        if not engines:
            raise BadInput("no installed engine runs GGUF files. Install the farm with its `llama` extra")
    elif dtype == "float64":
        engines = [engine for engine in engines if traits(engine).float64_on_cpu]
    return engines


def _target(engine: str, **settings: str | None) -> dict[str, str]:
    """Its name holds its settings, so that a check with other flags is not held to this one's history."""
    given = {key: value for key, value in settings.items() if value}
    parts = [_host(value) if key == "url" else value for key, value in given.items()]
    return {"name": "-".join([engine, *parts]), "engine": engine} | given


def _host(url: str) -> str:
    """Without any password. The job's own check refuses a URL that has one, or that cannot be read."""
    try:
        return urlsplit(url).netloc.rpartition("@")[2]
    except ValueError:
        return "server"
