"""What goes through llama-cpp-python's completion calls: generation, sampling and tokenising."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm_workers.engines.llama_cpp.library import binding
from farm_workers.interface import Draw, Prompt, Unsupported

_GREEDY: dict[str, dict[str, float]] = {
    "temperature=0": {"temperature": 0},
    "temperature=0 with cut-offs": {"temperature": 0, "top_k": 20, "top_p": 0.9, "min_p": 0.1},
    "top_k=1": {"top_k": 1},
}


class _Generation(NamedTuple):
    prompt: list[int]
    #: `Llama.generate`, not yet started, with the arguments that the completion call gave it.
    tokens: Iterator[int]


class _Reached(Exception):
    """Leaves a completion call at the point where it starts to generate."""


def _intercept(llama: Any, call: Callable[..., object], *arguments: Any, **options: Any) -> _Generation:
    """Run a completion call up to its generation loop, and take the loop over.

    The call applies its own defaults, template and seed. Left to finish, it would give back text
    in place of ids, stop at an end token, and need a vocabulary.
    """
    generate = llama.generate

    def take_over(tokens: Sequence[int], *rest: Any, **named: Any) -> None:
        raise _Reached(_Generation(list(tokens), generate(tokens, *rest, **named)))

    llama.generate = take_over
    try:
        call(*arguments, **options)
    except _Reached as reached:
        generation: _Generation = reached.args[0]
        return generation
    finally:
        del llama.generate
    raise Unsupported("in this llama-cpp-python, a completion does not go through Llama.generate")


def forced_rows(llama: Any, ids: Sequence[int], options: Mapping[str, Any]) -> Iterator[NDArray[np.float32]]:
    """Generate from the first token, forced along `ids`, and give the logits that the sampler saw."""
    seen: list[NDArray[np.float32]] = []

    def force(so_far: NDArray[np.intc], logits: NDArray[np.float32]) -> NDArray[np.float32]:
        seen.append(logits.copy())
        forced = np.full_like(logits, -np.inf)
        forced[ids[min(len(so_far), len(ids) - 1)]] = 0
        return forced

    processors = binding.LogitsProcessorList([force])
    generation = _intercept(llama, llama.create_completion, [ids[0]], logits_processor=processors, **options)
    for wanted in [*ids[1:], ids[-1]]:
        token = next(generation.tokens)
        if token != wanted or len(seen) != 1:
            raise RuntimeError("generation did not follow the logits processor; check generate_options")
        yield seen.pop()[np.newaxis]


def draw(llama: Any, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
    # The largest 32-bit seed asks llama.cpp for a random one.
    seeds = random.Random(seed).sample(range(2**32 - 1), count)
    return [_first_token(llama, ids, sampler, each) for each in seeds]


def draw_in_turn(llama: Any, ids: Sequence[int], requests: Sequence[Draw]) -> list[int]:
    """`Llama` serves one request at a time. One with no seed takes its own from the seed before."""
    llama.set_seed(0)
    return [_first_token(llama, ids, *request) for request in requests]


def draw_greedily(llama: Any, ids: Sequence[int], count: int) -> dict[str, list[int]]:
    return {way: draw(llama, ids, sampler, count, 0) for way, sampler in _GREEDY.items()}


def _first_token(llama: Any, ids: Sequence[int], sampler: Mapping[str, float], seed: int | None) -> int:
    """Each draw is the first token of a completion of its own, so none is penalised for the last."""
    options = {
        "repeat_penalty" if name == "repetition_penalty" else name: int(value) if name == "top_k" else value
        for name, value in sampler.items()
    }
    return next(_intercept(llama, llama.create_completion, list(ids), seed=seed, **options).tokens)


def has_tokenizer(llama: Any) -> bool:
    return llama.metadata.get("tokenizer.ggml.model") not in ("no_vocab", "none")


def tokenize(llama: Any, prompt: Prompt) -> list[int]:
    """The ids that a completion or a chat completion would start from."""
    if not has_tokenizer(llama):
        raise Unsupported(
            "the GGUF has no tokenizer: the model has none, or one that llama.cpp's converter does not know"
        )
    if prompt.chat is not None:
        chat = partial(llama.create_chat_completion, **prompt.chat_options)
        return _intercept(llama, chat, [dict(turn) for turn in prompt.chat]).prompt
    if prompt.text is None:
        raise Unsupported("a prompt of ids has nothing to tokenise")
    return _intercept(llama, llama.create_completion, prompt.text).prompt
