"""Puts a model's modules back as they were loaded, because a call can leave state in them."""

from __future__ import annotations

from typing import Any

import torch


class LoadedState:
    """The attributes and buffers of every module, such as RoPE's frequencies and cached lengths."""

    def __init__(self, network: Any, quantised: bool) -> None:
        # Quantised layers may repack their weights on first use, and must remember that they did.
        modules = [each for each in network.modules() if not (quantised and _holds_weights(each))]
        tables = [table for module in modules for table in (vars(module), module._buffers)]
        self._tables = [(table, dict(table)) for table in tables]
        tensors = {id(value): value for table in tables for value in table.values() if torch.is_tensor(value)}
        self._tensors = [(each, each.to("cpu", copy=True)) for each in tensors.values() if not each.is_meta]
        self._versions = [tensor._version for tensor, _ in self._tensors]

    def restore(self) -> None:
        for table, loaded in self._tables:
            table.clear()
            table.update(loaded)
        for place, (tensor, loaded) in enumerate(self._tensors):
            # torch counts writes in place, which saves copying large masks that never change.
            if tensor._version != self._versions[place]:
                tensor.detach().copy_(loaded)
                self._versions[place] = tensor._version


def _holds_weights(module: Any) -> bool:
    return bool(module._parameters or set(module._buffers) - module._non_persistent_buffers_set)
