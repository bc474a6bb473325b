"""Feeds tokens to a llama.cpp context and reads its logits in place.

`Llama.eval` makes the same calls, but holds one sequence only, and gives every position's logits
only by copying them to an array of context x vocabulary.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm_workers.engines.llama_cpp import library
from farm_workers.engines.llama_cpp.library import binding


class Span(NamedTuple):
    """Consecutive tokens of one sequence."""

    ids: Sequence[int]
    start: int = 0
    sequence: int = 0


class Context:
    def __init__(self, pointer: Any, vocab_size: int) -> None:
        self._pointer = pointer
        self._memory = binding.llama_get_memory(pointer)
        self._vocab_size = vocab_size
        self.batch_size: int = binding.llama_n_batch(pointer)

    def clear(self) -> None:
        binding.llama_memory_clear(self._memory, True)

    def rewind(self, length: int) -> bool:
        """Forget all but the first tokens, without wiping. True if just those are now cached."""
        removed = binding.llama_memory_seq_rm(self._memory, 0, length, -1)
        return bool(removed and binding.llama_memory_seq_pos_max(self._memory, 0) == length - 1)

    def remove(self, sequence: int) -> None:
        binding.llama_memory_seq_rm(self._memory, sequence, -1, -1)

    def share(self, source: int, copy: int) -> None:
        binding.llama_memory_seq_cp(self._memory, source, copy, -1, -1)

    def save(self, sequence: int) -> Any:
        state = (ctypes.c_uint8 * binding.llama_state_seq_get_size(self._pointer, sequence))()
        binding.llama_state_seq_get_data(self._pointer, state, len(state), sequence)
        return state

    def restore(self, state: Any, sequence: int) -> None:
        with library.listening() as log:
            if not binding.llama_state_seq_set_data(self._pointer, state, len(state), sequence):
                raise RuntimeError(
                    f"llama.cpp did not restore a sequence that it saved: {library.complaints(log)}"
                )

    def decode(self, *spans: Span, silent: int = 0, placed: bool = True) -> NDArray[np.float32]:
        """One `llama_decode`: a row for each token, in order, valid until the next call.

        The first `silent` tokens get no row. Unless they are `placed`, llama.cpp works out their positions.
        """
        tokens = [
            (token, span.start + offset, span.sequence)
            for span in spans
            for offset, token in enumerate(span.ids)
        ]
        batch = binding.llama_batch_init(len(tokens), 0, 1)
        try:
            batch.n_tokens = len(tokens)
            for i, (token, position, sequence) in enumerate(tokens):
                batch.token[i], batch.pos[i], batch.logits[i] = token, position, i >= silent
                batch.n_seq_id[i], batch.seq_id[i][0] = 1, sequence
            given = type(batch).from_buffer_copy(batch)
            if not placed:
                given.pos = given.n_seq_id = given.seq_id = None
            with library.listening() as log:
                if status := binding.llama_decode(self._pointer, given):
                    raise RuntimeError(f"llama_decode returned {status}: {library.complaints(log)}")
        finally:
            binding.llama_batch_free(batch)
        return self.logits(len(tokens) - silent)

    def logits(self, rows: int) -> NDArray[np.float32]:
        """Those of the latest call."""
        if rows <= 0:
            return np.empty((0, self._vocab_size), np.float32)
        return np.ctypeslib.as_array(binding.llama_get_logits(self._pointer), shape=(rows, self._vocab_size))

    def feed(
        self, ids: Sequence[int], start: int = 0, step: int | None = None
    ) -> Iterator[NDArray[np.float32]]:
        """Decode in steps of at most `step` tokens, and never more than the context's batch size."""
        step = min(step or self.batch_size, self.batch_size)
        for offset in range(0, len(ids), step):
            yield self.decode(Span(ids[offset : offset + step], start + offset))


@contextmanager
def another_context(llama: Any, **changes: Any) -> Iterator[Context]:
    """A second context on the same weights, with the first one's settings but for `changes`."""
    parameters = type(llama.context_params).from_buffer_copy(llama.context_params)
    for name, value in changes.items():
        setattr(parameters, name, value)
    with library.listening() as log:
        pointer = binding.llama_init_from_model(llama.model, parameters)
    if not pointer:
        raise RuntimeError(f"llama.cpp could not make a second context: {library.complaints(log)}")
    try:
        if (adapter := getattr(llama, "_lora_adapter", None)) is not None:
            apply_adapter(pointer, adapter, llama.lora_scale)
        yield Context(pointer, llama.n_vocab())
    finally:
        binding.llama_free(pointer)


def apply_adapter(pointer: Any, adapter: Any, scale: float = 1.0) -> None:
    """An adapter belongs to a context, and to every sequence in it. None takes it off."""
    count = int(adapter is not None)
    if hasattr(binding, "llama_set_adapters_lora"):
        adapters = (binding.llama_adapter_lora_p_ctypes * count)(*[adapter] * count)
        binding.llama_set_adapters_lora(pointer, adapters, count, (ctypes.c_float * count)(*[scale] * count))
    else:
        binding.llama_clear_adapter_lora(pointer)
        if count:
            binding.llama_set_adapter_lora(pointer, adapter, scale)
