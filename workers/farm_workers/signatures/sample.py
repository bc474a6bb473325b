"""Runs a network on a prompt, for a sample of the vocabulary."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from farm_workers.engines.transformers.company import side_by_side
from farm_workers.engines.transformers.loader import LoadedState
from farm_workers.interface import Prompt, Unsupported

#: 256 tokens of a row show a signature as well as 4,096 do. A vocabulary up to twice that is taken whole.
_SAMPLE = 256
#: The sample includes each row's likeliest tokens, since a server may list no others.
_LIKELIEST = 16

#: Alters a network for one call. What it returns, if anything, is entered around the call.
Change = Callable[[Any], "AbstractContextManager[Any] | None"]


class Pass(NamedTuple):
    prompt: Prompt
    #: For each kept position, the tokens to look at.
    tokens: NDArray[np.int64]
    change: Change | None = None
    copies: int = 1


class Sampled:
    def __init__(self, network: Any) -> None:
        self.network = network
        self._state = LoadedState(network, quantised=False)

    def tokens(self, prompts: Sequence[Prompt], within: Any = None) -> list[NDArray[np.int64]]:
        """`within` is entered around each call."""
        works = [partial(self._tokens, prompt, within) for prompt in prompts]
        return list(side_by_side(self.network, works, [len(prompt.ids) for prompt in prompts]))

    def rows(self, passes: Sequence[Pass], within: Any = None) -> list[NDArray[np.float64]]:
        """For each, (copies, positions, tokens). The network is left as it was."""
        works = [partial(self._rows, each, within) for each in passes]
        return list(
            side_by_side(self.network, works, [each.copies * len(each.prompt.ids) for each in passes])
        )

    def _tokens(self, prompt: Prompt, within: Any, network: Any) -> NDArray[np.int64]:
        with within or nullcontext():
            logits = self._call(network, prompt, 1)[0]
        rows, vocabulary = logits.shape
        if vocabulary <= 2 * _SAMPLE:
            return np.tile(np.arange(vocabulary), (rows, 1))
        chosen = _drawn(vocabulary)
        logits[:, chosen] = -torch.inf
        return np.hstack([logits.topk(_LIKELIEST).indices.cpu().numpy(), np.tile(chosen, (rows, 1))])

    def _rows(self, one: Pass, within: Any, network: Any) -> NDArray[np.float64]:
        wanted, places = np.unique(one.tokens, return_inverse=True)
        head = network.get_output_embeddings()
        # On a small model, the other tokens would take as long as all the layers do.
        if narrowed := type(head) is torch.nn.Linear and len(wanted) < head.out_features:
            weight = torch.nn.functional.embedding(torch.tensor(wanted, device=network.device), head.weight)
            bias = None if head.bias is None else head.bias[wanted]
            head.forward = lambda hidden: torch.nn.functional.linear(hidden, weight, bias)
        with within or nullcontext():
            logits = self._call(network, one.prompt, one.copies, one.change)
        if narrowed and logits.shape[-1] != len(wanted):
            raise Unsupported("this model's logits do not come from one linear layer")
        columns = places.reshape(one.tokens.shape) if narrowed else one.tokens
        return np.take_along_axis(logits.cpu().double().numpy(), columns[None], axis=-1)

    def _call(self, network: Any, prompt: Prompt, copies: int, change: Change | None = None) -> Any:
        try:
            with (change and change(network)) or nullcontext(), torch.no_grad():
                ids = torch.tensor([prompt.ids] * copies, device=network.device)
                return network(ids).logits[:, list(prompt.positions)]
        finally:
            self._state.restore()


@cache
def _drawn(vocabulary: int) -> NDArray[np.int64]:
    draws = np.frombuffer(hashlib.shake_128(b"sample").digest(4 * vocabulary), "<u4")
    return np.argsort(draws, kind="stable")[: _SAMPLE - _LIKELIEST]


def after(module: Any, alter: Callable[..., Any]) -> None:
    """Passes a module's output and inputs to `alter`. Unlike a hook, `Sampled.rows` undoes this."""
    forward = module.forward
    module.forward = lambda *args, **kwargs: alter(forward(*args, **kwargs), *args)
