"""The table of paths: the ways through an engine that should all give the same logits, and their calls.

Other code asks a path for its traits. A new path is a row here and a method of `Scorer`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from farm_workers.interface import Prompt, Rows, Scorer

Method = Callable[[Sequence["Prompt"]], Iterator["Rows"]]

#: Tokens in a step of the chunked path. A prime, so that steps straddle windows and cache pages.
CHUNK = 7

#: The paths of two orders that make no run: a reference reads replies, and an engine shrinks a trace.
READING, SHRINKING = "reading", "shrinking"


@dataclass(frozen=True)
class Path:
    name: str
    #: Completes "the prompt is scored ...".
    how: str
    #: The scorer's method for it. None for an audit, which gives no logits.
    method: Callable[[Scorer], Method] | None = None
    #: The calls that the built-in engines make on it. Each is stored and judged by itself, and its name is
    #: part of its series and of users' known faults, so a name never changes.
    calls: tuple[str, ...] = ()
    #: The engine sees the whole prompt and nothing else in its row, as the reference does. Only such a path
    #: can match the reference where RoPE depends on the total length.
    whole_length: bool = False
    #: Prompts share a batch or an instance, so each one's result depends on the others.
    shares_state: bool = False
    #: `farm explain` can record each module's output on it, and write a script that repeats it.
    is_captured: bool = False
    #: The model is called once for each step along the prompt.
    stepping: bool = False
    #: Tokens in each of those steps, where the farm takes them itself.
    step: int | None = None
    #: It scores only the first half of each prompt, as this other path would.
    first_half_of: str | None = None
    #: It needs each prompt's text or chat, and not its ids.
    needs_text: bool = False
    #: The engine writes replies of its own, which the reference reads afterwards.
    has_replies: bool = False

    @property
    def is_audit(self) -> bool:
        return self.method is None

    @property
    def needs_reference(self) -> bool:
        return self.has_replies or not self.is_audit


_PADDED = (
    "left padding in a batch of one",
    "right padding in a batch of one",
    "right padding beside a longer prompt",
    "left padding that goes on after a cache",
    "left padding in generate",
    "right padding in generate",
)
_PACKED = ("positions that start again", "the arguments of DataCollatorWithFlattening", "a mask of blocks")
_FLAGS = (
    # transformers
    "use_cache=False",
    "use_cache=True",
    "output_hidden_states=True",
    "output_attentions=True",
    "output_router_logits=True",
    "return_dict=False",
    "attention_mask",
    "position_ids",
    "cache_position",
    "labels",
    "inputs_embeds",
    "logits_to_keep",
    "attention_mask of four dimensions",
    "an empty DynamicCache",
    "generate with use_cache=False",
    "generate with cache_implementation=static",
    "generate with prefill_chunk_size",
    "generate with num_return_sequences",
    "generate with a cache of the prompt's start",
    # llama.cpp
    "logits for the last tokens only",
    "a batch with no positions",
    "llama_set_embeddings",
    "Llama.eval after save_state and load_state",
    # vLLM
    "logprobs",
    "prompt_logprobs",
    "skip_reading_prefix_cache",
    "temperature, top_k, top_p, seed",
    "repetition_penalty, frequency_penalty, presence_penalty",
)

_ROWS = (
    Path("prefill", "in one call", lambda scorer: scorer.prefill, is_captured=True, whole_length=True),
    Path(
        "decode",
        "one token at a time through the cache",
        lambda scorer: scorer.decode,
        is_captured=True,
        stepping=True,
        step=1,
    ),
    Path(
        "chunked",
        "several tokens at a time onto a cache",
        lambda scorer: scorer.chunked,
        is_captured=True,
        stepping=True,
        step=CHUNK,
    ),
    Path("batched", "in a padded batch", lambda scorer: scorer.batched, is_captured=True, shares_state=True),
    Path(
        "generate",
        "through the generation loop",
        lambda scorer: scorer.generate,
        is_captured=True,
        stepping=True,
    ),
    Path(
        "repeat",
        "on an instance that has seen a longer prompt",
        lambda scorer: scorer.repeat,
        is_captured=True,
        whole_length=True,
        shares_state=True,
    ),
    Path("truncated", "in one call", lambda scorer: scorer.truncated, first_half_of="prefill"),
    Path("padded", "with masked padding", lambda scorer: scorer.padded, _PADDED),
    Path("packed", "in one row with other prompts", lambda scorer: scorer.packed, _PACKED),
    Path("flags", "with an argument that should change nothing", lambda scorer: scorer.flags, _FLAGS),
    Path(
        "resumed",
        "in one call and then a token at a time",
        lambda scorer: scorer.resumed,
        ("the model with its cache", "generate"),
    ),
    Path(
        "crowded",
        "in continuous batching, among requests that come and go",
        lambda scorer: scorer.crowded,
        shares_state=True,
    ),
    # This is the last that gives logits, since an engine may have to start again for it.
    Path(
        "speculative",
        "through drafts, some of which are rejected",
        lambda scorer: scorer.speculative,
        ("generate with prompt_lookup_num_tokens", "the cache's crop"),
    ),
    Path("sampler", "by drawing its next token many times", whole_length=True, shares_state=True),
    Path("tokenizer", "by tokenising its text", whole_length=True, shares_state=True, needs_text=True),
    Path(
        "traffic",
        "by replying to it among other requests",
        whole_length=True,
        shares_state=True,
        has_replies=True,
    ),
)
#: By name, in the order that they run.
PATH_TABLE = {path.name: path for path in _ROWS}
