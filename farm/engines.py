"""What the farm must know about each engine without importing it.

Other code asks for an engine's traits and never tests its name. A built-in engine is one row of `BUILT_IN`
and one folder in `farm_workers/engines`, or for a server one module in its `server` folder.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from importlib.metadata import distributions, entry_points

from farm_workers.checkpoints.formats import FORMATS
from farm_workers.engines import ENTRY_POINT_GROUP

DEFAULT_ENGINE = "transformers"
#: For a server whose kind is not given.
ANY_SERVER = "openai"
#: The default reference is an exact release, so that upgrading a node cannot change it.
REFERENCE_PACKAGE = "transformers==5.27.1"
#: Each `quant_method` that the reference can dequantise.
READABLE = tuple(FORMATS)


class WeightFormat(Enum):
    SAFETENSORS = auto()
    #: The farm converts the model unless the job names a GGUF file, and `quant` applies.
    GGUF = auto()
    #: A plug-in is given the model's folder and the target's `quant`, and decides for itself.
    UNDECLARED = auto()


@dataclass(frozen=True)
class Traits:
    """The defaults are those of a plug-in."""

    #: The package that installs the engine. Its version is a run's `engine_version`.
    package: str | None = None
    #: Where that package's commits are, for `farm bisect` to suggest.
    repository: str | None = None
    #: Other names that a job may use, in lower case and without punctuation.
    spellings: tuple[str, ...] = ()
    weights: WeightFormat = WeightFormat.UNDECLARED
    #: Whether a target may ask for a GGUF instead, with `weights: gguf`.
    also_reads_gguf: bool = False
    #: False if it keeps a 16-bit cache and returns float32 logits, whatever the target's `dtype` is.
    computes_in_dtype: bool = True
    float64_on_cpu: bool = False
    #: The release that computes a reference when the job names no software, and the options it gets.
    reference_package: str | None = None
    reference_options: Mapping[str, str] = field(default_factory=dict)
    #: Whether, as a reference, it reads each weight when it needs it, from a checkpoint or a traced GGUF.
    streams_weights: bool = False
    #: Whether, as a reference, it can work out the signatures of faults.
    has_signatures: bool = False
    #: Whether it has only torch's devices.
    on_torch: bool = False
    #: By precision, its coarsest arithmetic on x86. It stands for that of a run which recorded none.
    arithmetic_on_cpu: Mapping[str, str] = field(default_factory=dict)
    #: A subclass of the engine, as `module:Class`, that records each layer's output for `farm explain`.
    capturing_engine: str | None = None
    #: Whether that records every module, and a plain script can make the engine's calls.
    captures_modules: bool = False
    #: Whether a target can load it as a library, and whether it can be a server, by `url` or `serve`.
    library: bool = True
    server: bool = False
    #: Its server may take no given tokens, so the generate path scores its own text afterwards.
    generates_freely: bool = False
    #: For `--dry-run`: the paths that it never has as a library, and those that it may have as a server.
    lacks_paths: tuple[str, ...] = ()
    server_paths: tuple[str, ...] = ("prefill", "truncated", "crowded", "traffic")
    #: For `--dry-run`: the rough size of an environment that holds it, without the node's torch.
    installed_bytes: int = 200_000_000


_PLAIN = dict.fromkeys(("float16", "bfloat16", "quantised"), "plain")
BUILT_IN = {
    "transformers": Traits(
        package="transformers",
        repository="https://github.com/huggingface/transformers",
        spellings=("hf", "huggingface", "hftransformers"),
        weights=WeightFormat.SAFETENSORS,
        also_reads_gguf=True,
        float64_on_cpu=True,
        reference_package=REFERENCE_PACKAGE,
        reference_options={"attn_implementation": "eager"},
        streams_weights=True,
        has_signatures=True,
        on_torch=True,
        arithmetic_on_cpu=_PLAIN,
        capturing_engine="farm_workers.capture.engine:CapturingEngine",
        captures_modules=True,
    ),
    "llama.cpp": Traits(
        package="llama-cpp-python",
        repository="https://github.com/abetlen/llama-cpp-python",
        spellings=("llamacpppython",),
        weights=WeightFormat.GGUF,
        computes_in_dtype=False,
        arithmetic_on_cpu=_PLAIN,
        server=True,
        capturing_engine="farm_workers.capture.llama_cpp:CapturingEngine",
        lacks_paths=("padded",),
        server_paths=(*Traits.server_paths, "decode", "tokenizer"),
    ),
    "vllm": Traits(
        package="vllm",
        repository="https://github.com/vllm-project/vllm",
        weights=WeightFormat.SAFETENSORS,
        on_torch=True,
        arithmetic_on_cpu=_PLAIN | {"bfloat16": "bfloat16-cut"},
        server=True,
        capturing_engine="farm_workers.capture.vllm:CapturingEngine",
        lacks_paths=("generate", "padded", "packed"),
        server_paths=(*Traits.server_paths, "decode", "tokenizer"),
        # Its CPU build, with a torch of its own. One for CUDA is several times as large.
        installed_bytes=2_200_000_000,
    ),
    "sglang": Traits(package="sglang", weights=WeightFormat.SAFETENSORS, library=False, server=True),
    "openai": Traits(
        weights=WeightFormat.SAFETENSORS,
        library=False,
        server=True,
        generates_freely=True,
        server_paths=(*Traits.server_paths, "generate"),
    ),
}


def traits(engine: str) -> Traits:
    return BUILT_IN.get(engine, Traits())


def engine_names() -> list[str]:
    """The built-in engines, and those that installed packages offer by entry point."""
    return list(dict.fromkeys([*BUILT_IN, *(point.name for point in entry_points(group=ENTRY_POINT_GROUP))]))


def is_installed(engine: str) -> bool:
    """Whether this interpreter has its package. A plug-in names none, and is taken to be there."""
    package = traits(engine).package
    return package is None or any(True for _ in distributions(name=package))


def installed_engines() -> list[str]:
    """Those that a target can load here as a library, with no `packages`."""
    return [name for name in engine_names() if traits(name).library and is_installed(name)]
