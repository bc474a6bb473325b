"""Whether the installed transformers knows an architecture, a canary's switches, and a model's shapes."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import transformers

from farm_workers.canaries.zoo import SWITCHES
from farm_workers.interface import Unsupported

#: Each class that loads a language model, with its table of architectures. Only version 4 has the last.
_AUTO_CLASSES = {
    "AutoModelForCausalLM": "MODEL_FOR_CAUSAL_LM_MAPPING",
    "AutoModelForImageTextToText": "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING",
    "AutoModelForVision2Seq": "MODEL_FOR_VISION_2_SEQ_MAPPING",
}

#: Every version handles these outside the architecture's own files, except that version 4 silently ignores
#: `rope_parameters`. Version 5 writes that into every checkpoint that it saves, so it must be shown.
_UNIVERSAL = re.compile(
    r"model_type|architectures|torch_dtype|tie_word_embeddings|\w+_token_id|rope_parameters"
)

#: Canaries spell these out for other engines. transformers has no such keys, and always does what they say.
_BUILT_IN = {"scoring_func": "sigmoid", "topk_method": "noaux_tc"}

#: Version 5 gathers these into `rope_parameters`, in code that all architectures share.
_ROPE_KEYS = ("rope_theta", "rope_scaling", "partial_rotary_factor")

#: How FlashAttention, PyTorch's fused attention and flex attention refuse a shape or a dtype.
_UNFIT = re.compile(
    r"FlashAttention.* only supports? (head|fp16)|head_size should be|No available kernel"
    r"|embedding dimension of the query, key, and value must be"
)
_ONE_AT_A_TIME = re.compile(r"`use_cache` is only supported for `\w+` of length 1")


@contextmanager
def skipping_unfit_kernels() -> Iterator[None]:
    """A kernel looks at its input only when it is called, and has no exception class for refusing it."""
    try:
        yield
    except Exception as error:
        if line := next(filter(_UNFIT.search, str(error).splitlines()), None):
            raise Unsupported(f"the attention kernel does not take this model: {line.strip()}") from error
        if _ONE_AT_A_TIME.search(str(error)):
            raise Unsupported("this model's cache takes one token at a time") from error
        raise


def release() -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", transformers.__version__)[:2])


def architectures() -> list[str]:
    """The `model_type` of every model that this version can score text with."""
    auto = import_module("transformers.models.auto.modeling_auto")
    # The tables of names, since those of classes import every architecture.
    tables = (getattr(auto, f"{table}_NAMES", {}) for table in _AUTO_CLASSES.values())
    registered = getattr(transformers.MODEL_FOR_CAUSAL_LM_MAPPING, "_extra_content", ())
    return sorted({kind for table in tables for kind in table} | {each.model_type for each in registered})


def auto_classes(kind: object) -> list[Any]:
    """Those that load a `model_type`. One for images too scores text alone when it is given no image."""
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
        return []
    return [
        getattr(transformers, name)
        for name, table in _AUTO_CLASSES.items()
        if hasattr(transformers, name) and transformers.CONFIG_MAPPING[kind] in getattr(transformers, table)
    ]


def require_architecture(config: Mapping[str, Any]) -> Any:
    """The class for this config, if this version can score text with it."""
    kind = config.get("model_type")
    if auto_classes(kind):
        return transformers.CONFIG_MAPPING[kind]
    reason = f"transformers {transformers.__version__} has no causal language model of type {kind!r}"
    if "auto_map" in config:
        reason += ". To run the model's own code, give the target `options: {trust_remote_code: true}`"
    raise Unsupported(reason)


def require_switches(config: Mapping[str, Any]) -> None:
    """Skip a config with a key that this version would silently ignore.

    A key counts as known if the architecture's source so much as names it, so a version that has a
    switch and mishandles it is run and judged. Only canaries are checked: real configs are full of
    keys that nothing reads. So are the zoo's, which therefore list the keys that they changed.
    """
    declared = Path(inspect.getfile(require_architecture(config)))
    if SWITCHES in config:
        text = config.get("text_config") or config
        config = {key: text[key] for key in config[SWITCHES]} | {"model_type": config["model_type"]}
        if text.get("model_type") in transformers.CONFIG_MAPPING:
            declared = Path(inspect.getfile(transformers.CONFIG_MAPPING[text["model_type"]]))
    modelling = "".join(file.read_text("utf-8") for file in declared.parent.glob("modeling_*.py"))
    unknown = list(_unknown(config, declared.read_text("utf-8"), modelling))
    if unknown:
        raise Unsupported(
            f"{config['model_type']} in transformers {transformers.__version__} "
            f"does not know {', '.join(unknown)}"
        )


def _unknown(config: Mapping[str, Any], declared: str, modelling: str) -> Iterator[str]:
    known = {*re.findall(r"\w+", declared), *re.findall(r"""config(?:\.|, ["'])(\w+)""", modelling)}
    if "rope_parameters" in known:
        known.update(key for key in _ROPE_KEYS if key != "partial_rotary_factor" or key in modelling)
    known.update(key for key, value in _BUILT_IN.items() if config.get(key) == value)
    yield from (key for key in config if key not in known and not _UNIVERSAL.fullmatch(key))

    scaling = config.get("rope_scaling")
    if not scaling or "rope_scaling" not in known:
        return
    kind = scaling.get("rope_type", scaling.get("type"))
    source = declared + modelling
    if "ROPE_INIT_FUNCTIONS" in modelling:
        shared = import_module("transformers.modeling_rope_utils").ROPE_INIT_FUNCTIONS
        if kind in shared:
            source += f"{kind!r} 'type' 'rope_type' {inspect.getsource(shared[kind])}"
    strings = set(re.findall(r"""["'](\w+)["']""", source))
    if kind not in strings:
        yield f"the RoPE type {kind!r}"
    else:
        yield from (f"rope_scaling.{key}" for key in scaling if key not in strings)
