"""Runs a network on a prompt, for a sample of the vocabulary."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from farm_workers.engines.transformers.loader import LoadedState
from farm_workers.interface import Prompt, Unsupported

#: 256 tokens of a row show a signature as well as 4,096 do. A vocabulary up to twice that is taken whole.
_SAMPLE = 256
#: The sample includes each row's likeliest tokens, since a server may list no others.
_LIKELIEST = 16

#: Alters a network for one call. What it returns, if anything, is entered around the call.
Change = Callable[[Any], "AbstractContextManager[Any] | None"]


class Sampled:
    def __init__(self, network: Any) -> None:
        self.network = network
        self._state = LoadedState(network, quantised=False)

    def tokens(self, prompt: Prompt) -> NDArray[np.int64]:
        """For each kept position, the tokens to look at."""
        self._state.restore()
        logits = self._call(prompt, 1)[0]
        rows, vocabulary = logits.shape
        if vocabulary <= 2 * _SAMPLE:
            return np.tile(np.arange(vocabulary), (rows, 1))
        draws = np.frombuffer(hashlib.shake_128(b"sample").digest(4 * vocabulary), "<u4")
        chosen = np.argsort(draws, kind="stable")[: _SAMPLE - _LIKELIEST]
        logits[:, chosen] = -torch.inf
        return np.hstack([logits.topk(_LIKELIEST).indices.cpu().numpy(), np.tile(chosen, (rows, 1))])

    def rows(
        self, prompt: Prompt, tokens: NDArray[np.int64], change: Change | None = None, copies: int = 1
    ) -> NDArray[np.float64]:
        """(copies, positions, tokens). The network is left as it was."""
        wanted, places = np.unique(tokens, return_inverse=True)
        head = self.network.get_output_embeddings()
        self._state.restore()
        try:
            # On a small model, the other tokens would take as long as all the layers do.
            if narrowed := type(head) is torch.nn.Linear and len(wanted) < head.out_features:
                parts = head.weight[wanted], None if head.bias is None else head.bias[wanted]
                head.forward = lambda hidden: torch.nn.functional.linear(hidden, *parts)
            with (change and change(self.network)) or nullcontext():
                logits = self._call(prompt, copies)
        finally:
            self._state.restore()
        if narrowed and logits.shape[-1] != len(wanted):
            raise Unsupported("this model's logits do not come from one linear layer")
        columns = places.reshape(tokens.shape) if narrowed else tokens
        return np.take_along_axis(logits.double().cpu().numpy(), columns[None], axis=-1)

    def _call(self, prompt: Prompt, copies: int) -> Any:
        with torch.no_grad():
            ids = torch.tensor([prompt.ids] * copies, device=self.network.device)
            return self.network(ids).logits[:, list(prompt.positions)]


def after(module: Any, alter: Callable[..., Any]) -> None:
    """Passes a module's output and inputs to `alter`. Unlike a hook, `Sampled.rows` undoes this."""
    forward = module.forward
    module.forward = lambda *args, **kwargs: alter(forward(*args, **kwargs), *args)
