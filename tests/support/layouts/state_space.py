"""Architectures that carry a recurrent state in place of attention."""

from __future__ import annotations

from collections.abc import Callable

from farm_workers.canaries.weights import LOG_DECAY, STEP_BIAS, Tensor
from tests.support.layouts.parts import Config, Tensors, embeddings, linear, matrix, norm, vector


def _backbone(c: Config, mixer: Callable[[str], Tensors], projected: int, convolved: int) -> Tensors:
    hidden, bias = c["hidden_size"], c.get("use_bias", False)
    yield from embeddings(c, "backbone.embeddings", hidden)
    yield from norm("backbone.norm_f", hidden)
    for index in range(c["num_hidden_layers"]):
        layer = f"backbone.layers.{index}"
        yield from norm(f"{layer}.norm", hidden)
        yield from linear(f"{layer}.mixer.in_proj", hidden, projected, bias)
        yield from linear(f"{layer}.mixer.out_proj", c["expand"] * hidden, hidden, bias)
        yield matrix(f"{layer}.mixer.conv1d.weight", convolved, 1, c["conv_kernel"])
        if c.get("use_conv_bias", True):
            yield vector(f"{layer}.mixer.conv1d.bias", convolved)
        yield from mixer(f"{layer}.mixer")


def mamba(c: Config) -> Tensors:
    inner, state, rank = c["expand"] * c["hidden_size"], c["state_size"], c["time_step_rank"]

    def mixer(name: str) -> Tensors:
        # The state is a product of three projections of its input, so the usual gain makes it explode.
        yield Tensor(f"{name}.x_proj.weight", (rank + 2 * state, inner), 0.03)
        yield from linear(f"{name}.dt_proj", rank, inner)
        yield vector(f"{name}.dt_proj.bias", inner, STEP_BIAS)
        yield Tensor(f"{name}.A_log", (inner, state), 0.5, LOG_DECAY)
        yield vector(f"{name}.D", inner, 1.0)

    return _backbone(c, mixer, projected=2 * inner, convolved=inner)


def mamba2(c: Config) -> Tensors:
    inner, heads = c["expand"] * c["hidden_size"], c["num_heads"]
    convolved = inner + 2 * c["n_groups"] * c["state_size"]

    def mixer(name: str) -> Tensors:
        yield vector(f"{name}.dt_bias", heads, STEP_BIAS)
        yield vector(f"{name}.A_log", heads, LOG_DECAY)
        yield vector(f"{name}.D", heads, 1.0)
        yield from norm(f"{name}.norm", inner)

    return _backbone(c, mixer, projected=inner + convolved + heads, convolved=convolved)
