"""The two halves: the models and prompts that the rules were tuned on, and those held out."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from farm_workers import canaries
from tests.support.tiny_models import write_model

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TUNING = "tuning:"

#: Wider than a canary's, so that a canary in the same job falls back on its own prompts.
_TUNING_VOCABULARY = 320
#: The canaries of the first release, so that its cases can be counted apart from later ones.
CANARIES = """
    llama llama-bias llama-linear-rope llama-dynamic-rope llama3 llama-yarn mistral mistral-nemo mixtral
    mixtral-window qwen2 qwen2-window qwen2-moe qwen3 qwen3-moe gemma gemma2 gemma2-softcap gemma3 phi phi3
    phi3-longrope olmo2 granite cohere smollm3 deepseek-v3 gpt-oss gpt-oss-swiglu gpt2 gpt2-scaling gpt-neox
    gpt-neox-sequential opt opt-post-norm falcon falcon-grouped falcon-alibi bloom mamba mamba2 mamba2-limits
""".split()  # noqa: SIM905
#: Every second canary's config, with the ones that releases and other engines need.
TUNING_CONFIGS = sorted({*CANARIES[::2], "qwen2", "gemma", "gpt2", "opt", "llama-dynamic-rope"})

TUNING_TEXTS = [
    "It",
    "The ferry left at six, and by the time the lights of the town had gone we were all asleep below deck.",
    "for (int i = 0; i < n; i++) {\n    total += weights[i] * values[i];\n}\nreturn total / n;",
    "12 + 30 = 42, 42 / 7 = 6, 6 * 6 =",
    "Bread needs only flour, water, salt and time. Mix them in the evening, leave the bowl under a cloth, "
    "and in the morning fold the dough over on itself four times. It will be slack and sticky at first. "
    "After an hour it holds its shape, and after two it is ready for a hot oven, where it stays until it "
    "sounds hollow.",
]


def random_prompts(lengths: Iterable[int], vocabulary: int, seed: int) -> list[dict[str, list[int]]]:
    generator = np.random.default_rng(seed)
    return [{"ids": generator.integers(3, vocabulary, length).tolist()} for length in lengths]


def tuning_prompts() -> list[dict[str, list[int]]]:
    return random_prompts((9, 2, 52, 74, 30, 4), _TUNING_VOCABULARY, seed=1)


def canary_prompts() -> list[dict[str, list[int]]]:
    return [{"ids": ids} for ids in canaries.prompts("llama")]


def folder_model(root: Path, name: str, **settings: object) -> dict[str, str]:
    """A job's entry for `llama` or `tuning:llama`. What follows a `+` is only a label: the bytes stay."""
    plain, plus, _ = name.partition("+")
    folder = root / "models" / name.replace(":", "-")
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        if plus and not settings:
            shutil.copytree(folder_model(root, plain)["source"], partial, copy_function=_link)
        else:
            _write(plain, partial, settings)
        partial.rename(folder)
    return {"source": str(folder), "name": name}


def _write(name: str, folder: Path, settings: dict[str, object]) -> None:
    config = canaries.config(name.removeprefix(TUNING)) | settings
    if not name.startswith(TUNING):
        write_model(config, folder)
        return
    write_model(config | {"vocab_size": _TUNING_VOCABULARY}, folder)
    # A tensor's values follow from its name, so without this the halves would share their layers.
    generator = np.random.default_rng(0)
    file = folder / "model.safetensors"
    tensors = {key: generator.permuted(values) for key, values in sorted(load_file(file).items())}
    save_file(tensors, file, metadata={"format": "pt"})


def _link(source: str, destination: str) -> None:
    Path(destination).hardlink_to(source)
