"""The interface that an engine implements, and the values that cross it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from farm_workers.paths import CHUNK as CHUNK
from farm_workers.paths import PATH_TABLE

# The supervisor imports this module, and needs only the standard library.
if TYPE_CHECKING:
    from numpy.typing import NDArray

    from farm_workers.traffic.desk import Desk

T = TypeVar("T")

PATHS = tuple(PATH_TABLE)
AUDIT_PATHS = tuple(name for name, path in PATH_TABLE.items() if path.is_audit)
TRAFFIC_PATHS = tuple(name for name, path in PATH_TABLE.items() if path.has_replies)
LOGIT_PATHS = tuple(name for name in PATHS if name not in AUDIT_PATHS)

#: From finest to coarsest. Anything coarser than 16 bits, in weights or in the cache, is "quantised".
PRECISIONS = ("float64", "float32", "float16", "bfloat16", "quantised")

#: A reference takes a longer prompt in steps, since one call's memory grows with the square of its length.
ONE_CALL_TOKENS = 2048
#: A reference holds a model of up to this many parameters whole, which is 2 GB in float64. Of a larger one
#: it holds one matrix or one expert at a time, and of a larger matrix than this, one piece.
WHOLE_PARAMETERS = 250_000_000
#: It holds any model whole before this major release of transformers, or if it has one of these options.
FIRST_STREAMING_RELEASE = 5
OWN_LOADING = frozenset({"quantization_config", "device_map", "variant", "subfolder"})
#: The most tokens that the resumed path decodes.
_RESUMED_TOKENS = 64


class Unsupported(Exception):
    """The engine cannot do this model or path. Its runs are `skipped`, with this reason."""


class Refused(Exception):
    """The target's settings or files are wrong. Its runs are an `error`, with this reason."""


@dataclass(frozen=True)
class Target:
    """What the job asked for. `None` leaves the choice to the engine."""

    engine: str
    dtype: str | None = None
    quant: str | None = None
    device: str = "cpu"
    threads: int = 1
    gpus: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    generate_options: Mapping[str, Any] = field(default_factory=dict)
    #: For a server: its address or the command that starts it, and its hardware if the job names that.
    url: str | None = None
    serve: str | None = None
    hardware: str | None = None
    name: str = ""
    #: For a server, which cannot be probed: a name in `farm_workers.arithmetic`.
    arithmetic: str | None = None


@dataclass(frozen=True)
class Model:
    """A model whose files are on this machine."""

    name: str
    #: config.json, the tokenizer if there is one, and the weights unless `gguf` stands in for them.
    folder: str
    weights_hash: str
    vocab_size: int
    #: Tokens in the longest prompt, for engines that size a context when they load.
    longest_prompt: int
    #: A folder for files that are worth keeping between sweeps.
    cache: str
    gguf: str | None = None
    #: True when the farm converted `gguf` from `folder`, so that `quant` is still to be applied.
    gguf_converted: bool = False
    #: A LoRA adapter to apply: its folder as peft saves it, or a GGUF for an engine that is given `gguf`.
    adapter: str | None = None
    #: The traffic path's seeded adapters by version, as GGUF files, for an engine that is given `gguf`.
    seeded_ggufs: Sequence[str] = ()
    #: True when its logits will be a reference or a twin, which no user's call needs to be imitated for.
    for_reference: bool = False
    #: Load it as a reference does: as plain weights, which are read when they are needed.
    dequantise: bool = False
    #: For a reference: a GGUF and its trace, whose weights stand in for the folder's.
    traced_gguf: Sequence[str] = ()
    #: For a twin of dequantised weights: round each layer's inputs, as kernels for the quantised ones do.
    rounds_activations: bool = False
    #: For a twin: round keys and values to these two types of `farm_workers.kv_caches`.
    rounds_cache: Sequence[str] = ()
    #: For a twin: the arithmetic to imitate.
    arithmetic: str | None = None


@dataclass(frozen=True)
class Prompt:
    """The ids to score, and the text or chat that they came from, if any."""

    ids: tuple[int, ...]
    text: str | None = None
    chat: tuple[Mapping[str, Any], ...] | None = None
    #: The tools that the chat template was given, as the OpenAI API writes them.
    tools: tuple[Mapping[str, Any], ...] | None = None
    #: The only positions whose rows are stored, rising. An engine may ignore this, and give every row.
    kept: tuple[int, ...] | None = None

    @property
    def positions(self) -> Sequence[int]:
        return range(len(self.ids)) if self.kept is None else self.kept

    def on(self, path: str) -> Prompt:
        """The part of it that a path scores."""
        # An order for signatures has a path that is not in the table.
        if path not in PATH_TABLE or not PATH_TABLE[path].first_half_of:
            return self
        length = truncated_length(len(self.ids))
        return replace(
            self, ids=self.ids[:length], kept=self.kept and tuple(p for p in self.kept if p < length)
        )

    @property
    def chat_options(self) -> dict[str, Any]:
        """Keyword arguments for an engine's chat call, beside the messages."""
        return {"tools": list(self.tools)} if self.tools else {}


class Rows(NamedTuple):
    """The next rows of one prompt's logits.

    Row i of a prompt is the raw logits after token i. Prompts may interleave, but each one's rows
    come in order. `values` is (rows, vocabulary) of float64, float32 or float16, or of uint16 that
    holds bfloat16 bits. It is consumed before the engine is resumed, so its memory can be reused.
    """

    prompt: int
    values: NDArray[Any]


class KeptRows(Rows):
    """The next rows among a prompt's `positions`, from an engine that computes no others."""


class Continuation(NamedTuple):
    """What a server generated after a prompt, with the row that each token was drawn from."""

    prompt: int
    ids: tuple[int, ...]
    values: NDArray[Any]


class Errand(NamedTuple):
    """Prompts that a twin is going to be asked for."""

    target: Target
    model: Model
    prompts: Sequence[Prompt]


class Draw(NamedTuple):
    """A request for one token, with settings as for `Scorer.draw`. A seed of None is not passed."""

    sampler: Mapping[str, float]
    seed: int | None


def truncated_length(length: int) -> int:
    """How much of a prompt the truncated path scores."""
    return (length + 1) // 2


def resumed_length(length: int) -> int:
    """How much of a prompt the resumed path gives in one call, before it decodes the rest."""
    return max(truncated_length(length), length - _RESUMED_TOKENS)


def require_decoding(prompts: Sequence[Prompt]) -> None:
    if prompts and max(len(prompt.ids) for prompt in prompts) < 2:
        raise Unsupported("no prompt has a token left to decode after its first")


class Scorer(ABC):
    """A loaded model, with one method for each path. A path that is not overridden is skipped."""

    #: The coarsest of PRECISIONS that the engine says it computes or caches in.
    precision: str
    #: What the engine resolved: `dtype`, attention, cache type, threads. It is read after each path.
    #: An `arithmetic` from `farm_workers.arithmetic_probe` has the twin imitate that.
    #: A `weights_file_hash` names a file made from the weights, and becomes part of the series.
    settings: dict[str, str]
    #: The size of the weights file that was loaded, where that is not one of the model's own files.
    weights_bytes: int | None = None
    #: For a server, which gives log-probabilities: how many a row lists. It is read before each block.
    listed_tokens: int | None = None
    #: Versions that are known only once the model is loaded, such as the one that a server reports.
    late_software: Mapping[str, str] = MappingProxyType({})
    #: Sampler settings that apply unless they are passed, which the sampler path then names but lets pass.
    sampler_defaults: Mapping[str, float] = MappingProxyType({})

    @abstractmethod
    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Each prompt in one call, from a clean state."""

    def prefill_ahead(
        self, prompts: Sequence[Prompt], later: Mapping[int, Errand], done: dict[int, Iterator[Rows]]
    ) -> Iterator[Rows]:
        """`prefill` for a reference, which may score `later` on its way, and leave their rows in `done`."""
        return self.prefill(prompts)

    def side_by_side(self, works: Sequence[Callable[[Scorer], T]], tokens: Sequence[int]) -> Iterator[T]:
        """What each work makes of this model. A reference may interleave them, by their `tokens`."""
        return (work(self) for work in works)

    def decode(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """One token at a time through the cache."""
        raise Unsupported("this engine has no decode path")

    def chunked(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Several tokens at a time onto a cache."""
        raise Unsupported("this engine has no chunked path")

    def batched(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Together with prompts of other lengths."""
        raise Unsupported("this engine has no batched path")

    def generate(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Through the engine's own generation loop, forced to follow the prompt."""
        raise Unsupported("this engine has no generate path")

    def continued(self, prompts: Sequence[Prompt]) -> Iterator[Continuation]:
        """The generate path of a server, which cannot be forced. The reference scores its text afterwards."""
        raise Unsupported("this engine does not generate freely")

    def repeat(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Again on the same instance, after longer prompts, through any prefix cache."""
        raise Unsupported("this engine has no repeat path")

    def truncated(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """The first half of each prompt alone."""
        return self.prefill([prompt.on("truncated") for prompt in prompts])

    def padded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """With masked padding on either side."""
        raise Unsupported("this engine has no padded path")

    def packed(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """In one row with other prompts."""
        raise Unsupported("this engine has no packed path")

    def flags(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """With each argument that users pass and that must not change the logits."""
        raise Unsupported("this engine has no flags path")

    def speculative(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Through drafts that are checked in one step, of which some are rejected and rolled back."""
        raise Unsupported("this engine has no speculative path")

    def resumed(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """The first `resumed_length` tokens in one call, and then one at a time."""
        raise Unsupported("this engine has no resumed path")

    def crowded(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        """Among requests that arrive and finish around it, some with the same prefix."""
        raise Unsupported("this engine has no crowded path")

    def draw(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        """Draw the token after `ids`, `count` times, through the engine's real sampler.

        `sampler` holds any of temperature, top_k, top_p, min_p and repetition_penalty. What it
        leaves out is not passed, so that the engine's own defaults show.
        """
        raise Unsupported("this engine has no sampler path")

    def draw_together(self, ids: Sequence[int], requests: Sequence[Draw]) -> list[int]:
        """The token after `ids` for each request, with as many in one batch as the engine allows.

        First seed whatever generator the unseeded ones use, so that unchanged software draws the same.
        """
        raise Unsupported("this engine has no seed for each request")

    def draw_greedily(self, ids: Sequence[int], count: int) -> dict[str, list[int]]:
        """`count` draws of the token after `ids`, by a name for each way to ask for the likeliest."""
        raise Unsupported("this engine names no way to decode greedily")

    def detokenize(self, ids: Sequence[int]) -> str:
        """The text that the engine gives its users for these ids, none of which is a special token."""
        raise Unsupported("this engine gives no text for ids")

    def tokenize(self, prompt: Prompt) -> list[int]:
        """The engine's own ids for a text or chat prompt, obtained as its users would."""
        raise Unsupported("this engine has no tokenizer path")

    def desk(self, *, adapters: bool) -> Desk:
        """What takes the traffic path's requests. `adapters` says whether some may name a seeded adapter."""
        raise Unsupported("this engine has no traffic path")

    def close(self) -> None:  # noqa: B027 - optional
        """Free the model before the next one is loaded."""


class Engine(ABC):
    """An inference library. One instance serves a target's models, one after another."""

    #: Whether `load` applies `Model.adapter`. If not, a model that has one is skipped.
    applies_adapters = False

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def software(self) -> dict[str, str]:
        """Exact versions of all that computes. The engine's own is under `engine_version`."""

    @abstractmethod
    def hardware(self) -> str:
        """The hardware class as this engine uses it; see `farm_workers.hardware`."""

    @abstractmethod
    def load(self, model: Model) -> Scorer:
        """Load a model, or raise `Unsupported` or `Refused`."""
