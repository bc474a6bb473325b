"""Tries a config out: whether it makes a small, causal model, and which tensors its checkpoint has."""

from __future__ import annotations

import copy
import gc
import math
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import Recipe, write_recipe
from farm_workers.canaries.weights import GAIN, LOG_DECAY, STEP_BIAS, Tensor, values_of
from farm_workers.canaries.zoo.shrinking import Settings
from farm_workers.engines.transformers.loader import load_network
from farm_workers.engines.transformers.support import auto_classes
from farm_workers.interface import Model, Target, Unsupported

_MOST_PARAMETERS = 3_000_000
#: As a share of the logits' spread. Rounding in float32 stays under a tenth of this.
_NOTICEABLE = 1e-3
_MEANS = {r"A_log$": LOG_DECAY, r"dt_(proj[._])?bias$": STEP_BIAS}


class UnfitConfig(Exception):
    """The config makes no canary."""


def quieten() -> None:
    """For a process that only tries configs out."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    gc.freeze()


def reason(error: Exception) -> str:
    """Why a config makes no model."""
    said = error if isinstance(error, UnfitConfig | Unsupported) else f"once shrunk it fails: {error}"
    return " ".join(str(said).split())[:200]


def configured(kind: str, settings: Settings) -> Any:
    return transformers.CONFIG_MAPPING[kind].from_dict(copy.deepcopy(settings))


def require_small(auto: Any, config: Any, most: int = _MOST_PARAMETERS) -> None:
    with torch.device("meta"):
        parameters = auto.from_config(copy.deepcopy(config)).num_parameters()
    if parameters > most:
        raise UnfitConfig(f"it shrinks only to {parameters:,} parameters")


def fresh(auto: Any, config: Any) -> Any:
    """The model as transformers initialises it."""
    torch.manual_seed(0)
    return auto.from_config(config, attn_implementation="eager").float().eval()


def seeded(network: Any) -> Any:
    """With a canary's kind of weights, but without the trip through a checkpoint."""
    buffers = _buffers(network)
    for name, values in network.state_dict().items():
        values.copy_(torch.from_numpy(values_of(_tensor(name, values, buffers))))
    return network


def logits_of(network: Any, vocabulary: int = zoo.VOCABULARY) -> Any:
    """For the longest prompt, once they are known to be fit for a canary."""
    ids = torch.tensor([max(zoo.prompts(), key=len)])
    whole = network(ids).logits
    if whole.shape != (*ids.shape, vocabulary):
        raise UnfitConfig("it does not give one row of logits for each token")
    if not (whole.isfinite().all() and whole.std(-1).min() > 1e-3):
        raise UnfitConfig("its logits are constant or not finite")
    # The same length, since a model that depends on the length alone is a fault for the paths to show.
    half = ids.shape[1] // 2
    other = network(torch.cat([ids[:, :half], ids[:, half:].flip(1)], 1)).logits
    if differ(whole[:, :half], other[:, :half]):
        raise UnfitConfig("it is not causal: later tokens change the logits of earlier ones")
    return whole


def differ(logits: Any, others: Any) -> bool:
    return bool((logits - others).abs().max() > _NOTICEABLE * logits.std())


def checkpoint(network: Any) -> list[list[Any]]:
    """The tensors under the names that a released checkpoint has, which `save_pretrained` restores."""
    with tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder)
        saved = load_file(Path(folder, "model.safetensors"))
        buffers = _buffers(network)
        tensors = [_tensor(name, values, buffers) for name, values in sorted(saved.items())]
    return [[t.name, list(t.shape), t.spread, t.mean, *([t.table] if t.table else [])] for t in tensors]


@contextmanager
def loaded(recipe: Recipe, dtype: str, vocabulary: int = zoo.VOCABULARY) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        write_recipe(recipe, Path(folder))
        target = Target("transformers", dtype, options={"attn_implementation": "eager"})
        name = "canary:" if zoo.SWITCHES in recipe["config"] else "mini:"
        yield load_network(Model(name, folder, "", vocabulary, 0, ""), target)


def network_for(config: Settings) -> Any:
    """A fresh one, of the class that a whole config.json names."""
    kind = config["model_type"]
    networks = (fresh(auto, configured(kind, config)) for auto in reversed(auto_classes(kind)))
    return next(each for each in networks if [type(each).__name__] == config["architectures"])


def recipe_for(config: Settings) -> Recipe:
    """For a whole config.json. Raises if it makes no canary."""
    made = {"config": config, "tensors": checkpoint(network_for(config))}
    verify(made)
    return made


def verify(recipe: Recipe, vocabulary: int = zoo.VOCABULARY) -> None:
    """Load it and score with it as the reference will."""
    with loaded(recipe, "float64", vocabulary) as network:
        try:
            logits_of(network, vocabulary)
        except RuntimeError as error:
            logits_of(network.float(), vocabulary)
            raise UnfitConfig(f"it does not run in float64, as a reference must: {error}") from error
        for ids in sorted(zoo.prompts(), key=len)[:-1]:
            network(torch.tensor([ids]))


def _buffers(network: Any) -> set[str]:
    """The last parts of their names, which saving leaves alone."""
    return {name.rpartition(".")[2] for name, _ in network.named_buffers()} - {"weight", "bias"}


def _tensor(name: str, values: Any, buffers: set[str]) -> Tensor:
    """What transformers initialises a tensor to says what kind it is: a norm's weight starts at 1."""
    shape = tuple(values.shape)
    if not values.is_floating_point():
        # A table of zeros is waiting for a checkpoint, and would send every token to one expert.
        table = values.long().flatten() if values.any() else torch.arange(7)
        return Tensor(name, shape, 0.0, table=table.tolist())
    for pattern, mean in _MEANS.items():
        if re.search(pattern, name):
            return Tensor(name, shape, 0.2, mean)
    first = float(values.flatten()[0]) if values.numel() else 0.0
    if name.rpartition(".")[2] in buffers and (values != first).any():
        return Tensor(name, shape, 0.0, table=values.flatten().tolist())
    constant = float(f"{first:.3g}") if (values == first).all() and math.isfinite(first) else 0.0
    if constant or len(shape) < 2 or name.endswith("bias"):
        return Tensor(name, shape, float(f"{0.2 * (abs(constant) or 1):.3g}"), constant)
    return Tensor(name, shape, float(f"{GAIN / math.sqrt(max(shape[-1], 1)):.3g}"))
