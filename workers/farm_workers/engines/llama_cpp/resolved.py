"""What llama.cpp made of a target's settings, and the precision that follows from it."""

from __future__ import annotations

import ctypes
import re
from dataclasses import dataclass
from typing import Any

from farm_workers import arithmetic
from farm_workers.converter import OUR_TOKENIZER
from farm_workers.engines.llama_cpp import library
from farm_workers.engines.llama_cpp.context import Span, another_context
from farm_workers.engines.llama_cpp.library import binding
from farm_workers.engines.llama_cpp.products import arithmetic_of
from farm_workers.engines.llama_cpp.weights import DTYPES, file_types
from farm_workers.interface import PRECISIONS, Refused

#: ggml's CPU back end looks these up in a float16 table, whatever the type of the tensor.
_TABULATED = {"GELU", "GEGLU", "GELU_QUICK", "GEGLU_QUICK"}


@dataclass(frozen=True)
class ModelFacts:
    #: The file's type, in llama.cpp's words.
    quant: str
    precision: str
    #: False for a recurrent model, whose state cannot be cut back to a prefix.
    reuses_prefixes: bool
    settings: dict[str, str]


def resolve(llama: Any, log: str, *, on_gpu: bool) -> ModelFacts:
    """`log` is what the library said while it loaded."""
    tensor_types = sorted({name.lower() for name in re.findall(r"- type +(\w+): +\d+ tensors", log)})
    quant = _file_type(llama, tensor_types)
    type_name = library.ggml("ggml_type_name", ctypes.c_char_p, ctypes.c_int)
    type_k, type_v = (type_name(getattr(llama.context_params, f"type_{p}")).decode().lower() for p in "kv")
    offloaded = re.search(r"offloaded (\d+)/\d+ layers", log)
    gpu_layers = int(offloaded[1]) if offloaded else 0
    if on_gpu and not gpu_layers:
        raise Refused("the target has a GPU as its `device`, but llama.cpp put no layer on it")
    operations, reuses_prefixes = _probe(llama)
    flash_attention = any(name.startswith("FLASH_ATTN") for name in operations)

    precisions = {"weights": _coarsest(quant, *tensor_types), "KV cache": _coarsest(type_k, type_v)}
    if flash_attention:
        # It casts a float32 cache to float16 before use.
        precisions["flash attention"] = "float16"
    if operations & _TABULATED:
        precisions["GELU table"] = "float16"
    # Norms stay in float32 in every type of file, and are no matrices.
    matrices = [name for name in tensor_types if name != "f32" and not _is_indices(name)] or ["f32"]
    rounding = arithmetic_of((DTYPES.get(name, name) for name in (*matrices, type_k, type_v)), on_gpu=on_gpu)
    if (products := arithmetic.precision_with(rounding, "float32")) != "float32":
        precisions["matrix products"] = products
    precision = max(precisions.values(), key=PRECISIONS.index)

    settings = {
        "architecture": llama.metadata.get("general.architecture", "unknown"),
        "dtype": DTYPES.get(quant, quant),
        "quant": quant,
        "tensor_types": ", ".join(tensor_types),
        "type_k": type_k,
        "type_v": type_v,
        "flash_attn": str(flash_attention).lower(),
        "precision_set_by": ", ".join(part for part, level in precisions.items() if level == precision),
        arithmetic.SETTING: rounding,
        "prefix_cache": str(reuses_prefixes).lower(),
        "gpu_layers": str(gpu_layers),
        "threads": str(binding.llama_n_threads(llama.ctx)),
        "threads_batch": str(binding.llama_n_threads_batch(llama.ctx)),
        "n_ctx": str(binding.llama_n_ctx(llama.ctx)),
        "n_batch": str(binding.llama_n_batch(llama.ctx)),
        "n_ubatch": str(binding.llama_n_ubatch(llama.ctx)),
    }
    if llama.metadata.get(OUR_TOKENIZER):
        settings["tokenizer_written_by"] = "the farm"
    return ModelFacts(quant, precision, reuses_prefixes, settings)


def _coarsest(*types: str) -> str:
    levels = [DTYPES.get(name, "quantised") for name in types if not _is_indices(name)]
    return max(levels, key=PRECISIONS.index, default="quantised")


def _is_indices(tensor_type: str) -> bool:
    return bool(re.fullmatch(r"i\d+|unknown", tensor_type))


def _file_type(llama: Any, tensor_types: list[str]) -> str:
    names = {str(number): name for name, number in file_types().items()}
    # Norms stay in float32 in every type of file.
    guess = "+".join(name for name in tensor_types if name != "f32") or ("f32" if tensor_types else "unknown")
    return names.get(llama.metadata.get("general.file_type"), guess)


def _probe(llama: Any) -> tuple[set[str], bool]:
    """The operations in the model's graph, and whether its cache can be cut back.

    Asking the graph holds for any architecture. A context of its own keeps the observer, which
    changes how a graph is run, away from the logits that are stored.
    """
    describe = library.ggml("ggml_op_desc", ctypes.c_char_p, ctypes.c_void_p)
    operations: set[str] = set()

    def observe(tensor: int, ask: bool, data: object) -> bool:
        if ask:
            operations.add(describe(tensor).decode())
        return not ask

    observer = binding.ggml_backend_sched_eval_callback(observe)
    with another_context(llama, n_ctx=256, n_batch=64, n_ubatch=64, cb_eval=observer) as context:
        context.decode(Span([0, 0]))
        return operations, context.rewind(1)
