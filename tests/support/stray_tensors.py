"""Checkpoints with tensors that their config has no place for, and their references."""

from safetensors.torch import load_file, save_file

from farm_workers import canaries
from farm_workers.engines.transformers.loader import load_network
from farm_workers.interface import Model, Target
from tests.support.tiny_models import write_model


def reference(folder, **options):
    model = Model("m", str(folder), "hash", 256, 8, str(folder), for_reference=True)
    return load_network(model, Target("transformers", "float32", options=options))


def add(folder, tensors):
    """A tensor that is None is removed."""
    stored = load_file(folder / "model.safetensors") | tensors
    kept = {name: each.clone() for name, each in stored.items() if each is not None}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})
    return folder


def with_stored_head(folder, factor):
    """Its config ties the head, which is stored too, as a multiple of the embeddings."""
    write_model(canaries.config("llama") | {"tie_word_embeddings": True}, folder)
    embeddings = load_file(folder / "model.safetensors")["model.embed_tokens.weight"]
    return add(folder, {"lm_head.weight": factor * embeddings})
