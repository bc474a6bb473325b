"""Tiny models in llama.cpp, and the logits that they should give."""

import atexit
import hashlib
import json
import os
from contextlib import closing
from functools import cache
from unittest import mock

import numpy as np

from farm.models.convert import Converter, gguf_for
from farm.places import cache_dir
from farm_workers import canaries, engines
from farm_workers.interface import LOGIT_PATHS, Model, Prompt, Target
from tests.support.tiny_models import write_model

#: The paths that call an engine in one way, which transformers and llama.cpp both have.
LIBRARY_PATHS = list(LOGIT_PATHS[: LOGIT_PATHS.index("padded")])
#: Read before any test chooses a cache of its own.
_SHARED_CACHE = str(cache_dir())
F32_CACHE = {"type_k": 0, "type_v": 0}
PROMPTS = [Prompt(tuple(ids)) for ids in canaries.prompts("llama")]


def tiny(folder, canary="llama", **changes):
    write_model(canaries.config(canary) | changes, folder)
    return folder


def weights_hash(folder):
    files = sorted(folder.glob("*.safetensors"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def converter():
    """One for all of a process's tests, since it takes seconds to start."""
    made = Converter()
    with mock.patch.dict(os.environ, FARM_CACHE=_SHARED_CACHE):
        made._start()
    atexit.register(made.__exit__)
    return made


def gguf_of(folder):
    return gguf_for(converter(), folder, weights_hash(folder))


def model_in(folder, gguf=None, longest=75):
    """The folder's model, converted unless a user's `gguf` is given, or False for none."""
    return Model(
        name=folder.name,
        folder=str(folder),
        weights_hash=weights_hash(folder),
        vocab_size=json.loads((folder / "config.json").read_text())["vocab_size"],
        longest_prompt=longest,
        cache=str(folder / "cache"),
        gguf=None if gguf is False else str(gguf or gguf_of(folder)),
        gguf_converted=gguf is None,
    )


def loaded(model, **target):
    return closing(engines.start(Target("llama.cpp", **target)).load(model))


def gather(rows):
    blocks = {}
    for prompt, values in rows:
        blocks.setdefault(prompt, []).append(values.copy())
    return [np.concatenate(blocks[prompt]) for prompt in range(len(blocks))]


def reference(folder, prompts=PROMPTS):
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float64, attn_implementation="eager", experts_implementation="eager"
    )
    with torch.no_grad():
        return [model(torch.tensor([prompt.ids])).logits[0].numpy() for prompt in prompts]


def largest_difference(left, right):
    assert [values.shape for values in left] == [values.shape for values in right]
    return np.max([np.abs(a - b).max() for a, b in zip(left, right, strict=True)])
