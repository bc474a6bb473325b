"""Runs in vLLM's own environment: `python layer_driver.py MODEL FOLDER PATH...`.

It captures each path into FOLDER/PATH-LAYER, with that layer's attention output a hundredth too large.
"""

import json
import os
import shutil
import sys
from collections import deque
from functools import partial
from pathlib import Path

from farm_workers import canaries, capture
from farm_workers.capture.vllm import CapturingEngine
from farm_workers.interface import Model, Prompt, Target


def spoil(network, layer):
    for number, each in enumerate(network.model.layers):
        each.self_attn.factor = 1.01 if number == layer else 1
        if not each.self_attn._forward_hooks:
            each.self_attn.register_forward_hook(lambda module, _, output: output * module.factor)


if __name__ == "__main__":
    model, folder, *paths = sys.argv[1:]
    os.environ[capture.FOLDER_VARIABLE] = folder
    prompts = [Prompt(tuple(ids)) for ids in canaries.prompts("llama")[:2]]
    Path(folder, capture.POSITIONS).write_text(json.dumps(list(range(len(prompts[0].ids)))))
    files = Model("llama", model, "", canaries.config("llama")["vocab_size"], 75, folder)
    scorer = CapturingEngine(Target("vllm", "float32")).load(files)
    for path in paths:
        for layer in (None, 1):
            scorer._llm.apply_model(partial(spoil, layer=layer))
            deque(getattr(scorer, path)(prompts), maxlen=0)
            shutil.copytree(Path(folder, "float32"), Path(folder, f"{path}-{layer}"))
    scorer.close()
