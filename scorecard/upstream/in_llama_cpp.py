"""Shows the faults that were found in llama.cpp and its converter, with nothing of the farm.

    python in_llama_cpp.py LLAMA_CPP_FOLDER [FAULT ...]

The folder is `vendor/llama.cpp` in the source of the installed llama-cpp-python. Each fault saves a tiny
random model with transformers, converts it, and prints the largest difference between its logits there and in
llama.cpp. It then prints that of a control, in which the cause is taken away. Rounding gives under 0.0002.
"""

import json
import logging
import sys
import tempfile
from collections.abc import Callable
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
import torch
import transformers

IDS = torch.randint(3, 200, (40,), generator=torch.Generator().manual_seed(0))
SIZES = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 96, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 448}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
#: The fault's gap, and the control's.
Gaps = tuple[float, float]


def tiny(kind: str, auto: Any = transformers.AutoModelForCausalLM, **settings: Any) -> Any:
    """The usual weights of 0.02 would hide most of these."""
    torch.manual_seed(0)
    settings = settings if "text_config" in settings else SIZES | settings
    config = transformers.AutoConfig.for_model(kind, **deepcopy(settings))
    model = auto.from_config(config, attn_implementation="eager").float().eval()
    for weight in model.parameters():
        if weight.ndim > 1:
            weight.normal_(0, 1.5 / weight.shape[-1] ** 0.5)
    return model


def gap(model: Any, saved: Any = None, config: dict[str, Any] | None = None) -> float:
    """llama.cpp is given `saved` in place of the model, and `config` in place of its config."""
    with tempfile.TemporaryDirectory() as folder:
        (saved or model).save_pretrained(folder)
        if config:
            Path(folder, "config.json").write_text(json.dumps(config))
        sys.argv = ["convert", folder, "--outtype", "f32", "--outfile", file := f"{folder}/model.gguf"]
        import_module("convert_hf_to_gguf").main()
        llama = llama_cpp.Llama(file, type_k=0, type_v=0, logits_all=True, verbose=False)
        llama.eval(IDS.tolist())
        return float(np.abs(llama.scores[: len(IDS)] - model(IDS[None]).logits[0].numpy()).max())


def without_tokenizers() -> None:
    base = import_module("convert_hf_to_gguf").ModelBase
    write = base.write

    def write_no_vocabulary(converter: Any) -> None:
        converter.set_vocab = converter._set_vocab_none
        converter.gguf_writer.add_vocab_size(SIZES["vocab_size"])
        write(converter)

    base.write = write_no_vocabulary


def ignored_window() -> Gaps:
    return gap(tiny("mistral", sliding_window=16)), gap(tiny("mistral", sliding_window=None))


def yarn_truncate() -> Gaps:
    def model(truncate: bool) -> Any:
        rope = {
            "rope_type": "yarn",
            "factor": 16.0,
            "original_max_position_embeddings": 28,
            "truncate": truncate,
        }
        experts = {"num_local_experts": 4, "num_experts_per_tok": 2}
        return tiny("gpt_oss", head_dim=32, rope_parameters=rope | {"rope_theta": 3000.0}, **experts)

    return gap(model(False)), gap(model(True))


def qwen2_vl_epsilon() -> Gaps:
    def model(epsilon: float) -> Any:
        rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [6, 5, 5]}
        text = SIZES | {"rms_norm_eps": epsilon, "rope_parameters": rope}
        vision = {"depth": 1, "embed_dim": 32, "num_heads": 2, "hidden_size": 128}
        made = tiny(
            "qwen2_vl", transformers.AutoModelForImageTextToText, text_config=text, vision_config=vision
        )
        # A trained model's embeddings are about this small.
        made.get_input_embeddings().weight.normal_(0, 0.015)
        return made

    return gap(model(1e-6)), gap(model(0.0))


def bamba_rope() -> Gaps:
    """The converter interleaves the halves of a whole head, and only half of a head is rotated."""
    mamba = {"mamba_n_heads": 4, "mamba_d_head": 64, "mamba_d_state": 16, "mamba_chunk_size": 16}
    model = tiny("bamba", attn_layer_indices=[1], attn_rotary_emb=16, **mamba)
    wanted = torch.cat([torch.arange(16).view(2, 8).T.flatten(), torch.arange(16, 32)])
    undone = wanted[torch.arange(32).view(2, 16).T.flatten().argsort()]
    reordered = deepcopy(model)
    attention = reordered.model.layers[1].self_attn
    for weight in (attention.q_proj.weight, attention.k_proj.weight):
        weight.copy_(weight.view(-1, 32, 128)[:, undone].flatten(0, 1))
    return gap(model), gap(model, reordered)


def longrope_context() -> Gaps:
    """The prompt is shorter than the trained length. In the control, so is llama.cpp's context."""

    def model(trained: int) -> Any:
        rope = {
            "rope_type": "longrope",
            "rope_theta": 1e4,
            "short_factor": [1.0] * 16,
            "long_factor": [4.0] * 16,
        }
        lengths = {"original_max_position_embeddings": trained, "max_position_embeddings": 4 * trained}
        return tiny("phi3", rope_parameters=rope, **lengths)

    return gap(model(128)), gap(model(512))


def mimo_window() -> Gaps:
    """transformers adds 1 to the published `sliding_window_size`, as SGLang does."""

    published = SIZES | {"sliding_window": 16, "sliding_window_size": 16, "partial_rotary_factor": 0.334}
    published |= {"head_dim": 48, "swa_head_dim": 48, "v_head_dim": 32, "swa_v_head_dim": 32}
    published |= {"swa_num_attention_heads": 4, "swa_num_key_value_heads": 4, "attention_value_scale": 0.707}
    published |= {"hybrid_layer_pattern": [0, 1], "moe_layer_freq": [0, 1], "layernorm_epsilon": 1e-5}
    published |= {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    published |= {
        "topk_method": "noaux_tc",
        "scoring_func": "sigmoid",
        "rope_theta": 5e6,
        "swa_rope_theta": 1e4,
    }
    model = tiny("mimo_v2_flash", **published)
    published["architectures"] = [type(model).__name__]
    return gap(model, config=published), gap(model, config=published | {"sliding_window": 17})


def yarn_attention_factor() -> Gaps:
    rope = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 28, "rope_theta": 1e4}
    given = rope | {"attention_factor": 1.1}
    return gap(tiny("llama", rope_parameters=given)), gap(tiny("llama", rope_parameters=rope))


FAULTS: dict[str, Callable[[], Gaps]] = {
    "ignored-window": ignored_window,
    "yarn-truncate": yarn_truncate,
    "qwen2-vl-epsilon": qwen2_vl_epsilon,
    "bamba-rope": bamba_rope,
    "longrope-context": longrope_context,
    "mimo-window": mimo_window,
    "yarn-attention-factor": yarn_attention_factor,
}


def main(folder: str, *names: str) -> None:
    sys.path[:0] = [folder, str(Path(folder, "gguf-py"))]
    logging.disable()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    without_tokenizers()
    for name in names or FAULTS:
        fault, control = FAULTS[name]()
        print(f"{name}: {fault:.2g}, control {control:.2g}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= FAULTS.keys():
        sys.exit(f"{__doc__}\nThe faults are: {', '.join(FAULTS)}")
    main(*sys.argv[1:])
