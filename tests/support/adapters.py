"""A seeded LoRA adapter for a Llama canary, in the files that peft saves."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file

from farm_workers import canaries

MODULES = ("q_proj", "k_proj", "v_proj", "down_proj")


def write_adapter(folder, base, **config):
    """`base` is the model's folder."""
    if not base.exists():
        canaries.build("llama", base)
    random, tensors = np.random.default_rng(7), {}
    for name, weight in sorted(load_file(base / "model.safetensors").items()):
        if name.split(".")[-2] in MODULES:
            stem = f"base_model.model.{name.removesuffix('.weight')}"
            tensors[f"{stem}.lora_A.weight"] = random.normal(0, 0.1, (8, weight.shape[1])).astype("f4")
            tensors[f"{stem}.lora_B.weight"] = random.normal(0, 0.05, (weight.shape[0], 8)).astype("f4")
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "adapter_model.safetensors")
    plain = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": 8,
        "lora_alpha": 20,
        "target_modules": MODULES,
    }
    settings = plain | {"base_model_name_or_path": str(base)} | config
    (folder / "adapter_config.json").write_text(json.dumps(settings))
    return folder
