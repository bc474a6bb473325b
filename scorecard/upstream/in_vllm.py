"""Shows the faults that the zoo found in vLLM on a CPU, with nothing of the farm and no download.

    python in_vllm.py [FAULT ...]

Each saves a tiny random model with transformers, and prints the largest difference between its
log-probabilities there and in vLLM. It then prints that of a control, in which transformers is made to do as
vLLM does, or the cause is taken away. Rounding gives under 0.0001.
"""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from typing import Any

# vLLM otherwise reports its use to its makers, and listens on a public interface.
os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", VLLM_HOST_IP="127.0.0.1")
os.environ.update(GLOO_SOCKET_IFNAME="lo", VLLM_ENABLE_V1_MULTIPROCESSING="0")
os.environ.update(VLLM_CPU_OMP_THREADS_BIND="nobind", VLLM_LOGGING_LEVEL="CRITICAL")

import torch
import transformers
import vllm

IDS = torch.randint(3, 200, (40,), generator=torch.Generator().manual_seed(0))
SIZES = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 96, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32, "max_position_embeddings": 448}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
ENGINE = {"dtype": "float32", "enforce_eager": True, "skip_tokenizer_init": True, "language_model_only": True}
ENGINE |= {"max_model_len": 128, "block_size": 32, "kv_cache_memory_bytes": 1 << 26, "max_logprobs": 256}
ENGINE |= {"enable_prefix_caching": False}
IMAGE_TEXT = transformers.AutoModelForImageTextToText
#: The fault's gap, and the control's.
Gaps = tuple[float, float]
#: Changes a model of transformers in place.
Change = Callable[[Any], object]


def tiny(kind: str, auto: Any = transformers.AutoModelForCausalLM, **settings: Any) -> Any:
    """The usual weights of 0.02, and biases of 0, would hide most of these."""
    torch.manual_seed(0)
    settings = settings if "text_config" in settings else SIZES | settings
    model = auto.from_config(transformers.AutoConfig.for_model(kind, **deepcopy(settings))).float().eval()
    for name, weight in model.state_dict().items():
        if name.endswith("bias") or not weight.any():
            weight.normal_(0, 0.3)
        elif weight.ndim > 1:
            weight.normal_(0, 1.5 / weight.shape[-1] ** 0.5)
    return model


@contextmanager
def served(model: Any, **options: Any) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        llm = vllm.LLM(folder, **ENGINE | options)
        try:
            yield llm
        finally:
            llm.llm_engine.engine_core.shutdown()


def answer(llm: Any, ids: Any, **settings: Any) -> Any:
    params = vllm.SamplingParams(**{"temperature": 0} | settings, detokenize=False, ignore_eos=True)
    return llm.generate({"prompt_token_ids": ids.tolist()}, params, use_tqdm=False)[0]


def table(rows: Any) -> Any:
    return torch.tensor([[row[token].logprob for token in range(256)] for row in rows])


def in_vllm(model: Any, **options: Any) -> Any:
    with served(model, **options) as llm:
        return table(answer(llm, IDS, max_tokens=1, prompt_logprobs=256).prompt_logprobs[1:])


def in_transformers(model: Any, ids: Any = IDS) -> Any:
    """Call this first: vLLM alters the classes that it runs through its transformers back end."""
    return model(ids[None]).logits[0, :-1].log_softmax(-1)


def gap(ours: Any, theirs: Any) -> float:
    return float((ours[-len(theirs) :] - theirs).abs().nan_to_num(torch.inf, torch.inf).max())


def imitated(kind: str, change: Change, **settings: Any) -> Gaps:
    model, changed = tiny(kind, **settings), tiny(kind, **settings)
    change(changed)
    right, imitation, theirs = in_transformers(model), in_transformers(changed), in_vllm(model)
    return gap(right, theirs), gap(imitation, theirs)


def without(kind: str, cause: dict[str, Any], control: dict[str, Any], **settings: Any) -> Gaps:
    faulty, sound = (tiny(kind, **settings | each) for each in (cause, control))
    first, second = in_transformers(faulty), in_transformers(sound)
    return gap(first, in_vllm(faulty)), gap(second, in_vllm(sound))


def generating(model: Any, prompt: Any, sampling: dict[str, Any], **options: Any) -> float:
    with served(model, **options) as llm:
        output = answer(llm, prompt, logprobs=256, **sampling).outputs[0]
    ids = torch.cat([prompt, torch.tensor(output.token_ids)])
    return gap(in_transformers(model, ids), table(output.logprobs))


def raising(kind: type[Exception], run: Callable[..., float], **cause: Any) -> Gaps:
    """The exception is printed as a gap of infinity."""
    control = run()
    try:
        return run(**cause), control
    except kind:
        return float("inf"), control


def zeroed(pattern: str) -> Change:
    return lambda model: [w.zero_() for name, w in model.state_dict().items() if re.search(pattern, name)]


def setting(**values: Any) -> Change:
    """In the config, and in each module that has copied the value from it."""

    def change(model: Any) -> None:
        for holder in (model.config.get_text_config(), *model.modules()):
            for name, value in values.items():
                if getattr(holder, name, None) is not None:
                    setattr(holder, name, value)

    return change


def tie(model: Any) -> None:
    model.lm_head.weight = model.get_input_embeddings().weight


def exact_gelu(model: Any) -> None:
    for block in model.transformer.h:
        block.mlp.gelu_impl = torch.nn.GELU()


def coarse_xielu(model: Any) -> None:
    for layer in model.model.layers:
        layer.mlp.act_fn.bfloat16()


def no_query_scale(model: Any) -> None:
    model.config.rope_parameters["llama_4_scaling_beta"] = 0.0


def no_layer_embeddings(model: Any) -> None:
    model.model.embed_tokens_per_layer.weight.zero_()
    model.model.per_layer_input_scale.fill_(1)


def cohere_vision_scale() -> Gaps:
    scaled, plain = (
        {"text_config": SIZES | {"model_type": "cohere2", "logit_scale": by}} for by in (0.25, 1.0)
    )
    return without("cohere2_vision", scaled, plain, auto=IMAGE_TEXT, vision_config=TOWER)


def mrope_yarn() -> Gaps:
    def trained_to(length: int) -> Any:
        rope = YARN | {"mrope_section": [6, 5, 5], "original_max_position_embeddings": length}
        text = SIZES | {"rope_parameters": rope}
        return tiny("qwen2_vl", IMAGE_TEXT, text_config=text, vision_config={"depth": 1, "embed_dim": 64})

    right, imitation = in_transformers(trained_to(28)), in_transformers(trained_to(4 * 28))
    theirs = in_vllm(trained_to(28))
    return gap(right, theirs), gap(imitation, theirs)


def zaya_state() -> Gaps:
    """The second new token's step, against the first's, which is part of the prompt's call."""
    model = tiny("zaya", num_experts=4, moe_intermediate_size=32)
    ids = model.generate(IDS[None], do_sample=False, min_new_tokens=2, max_new_tokens=2)[0]
    first, second = in_transformers(model, ids)[-2:].split(1)
    with served(model) as llm:
        theirs = table(answer(llm, IDS, max_tokens=2, logprobs=256).outputs[0].logprobs)
    return gap(second, theirs[1:]), gap(first, theirs[:1])


def lfm2_rope() -> Gaps:
    experts = {"num_dense_layers": 1, "num_experts": 8, "moe_intermediate_size": 32}
    model = tiny("lfm2_moe", layer_types=["conv", "full_attention"], **experts)
    right, no_kernel = in_transformers(model), {"custom_ops": ["all", "-rotary_embedding"]}
    return gap(right, in_vllm(model)), gap(right, in_vllm(model, compilation_config=no_kernel))


def mamba2_drafts() -> Gaps:
    """The prompt has many different tokens, so that the n-gram drafter has something to offer."""
    run = partial(generating, tiny("mamba2", **MAMBA2), torch.arange(3, 100), {"max_tokens": 24})
    drafter = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 3}
    control = run()
    return run(speculative_config=drafter), control


def mamba2_checkpoints() -> Gaps:
    run = partial(generating, tiny("falcon_h1", **FALCON_H1), IDS.repeat(2)[:70], {"max_tokens": 1})
    return raising(IndexError, run, enable_prefix_caching=True)


def seeded_chunks() -> Gaps:
    run = partial(generating, tiny("llama"), IDS, {"max_tokens": 1, "temperature": 1, "seed": 1})
    return raising(RuntimeError, partial(run, max_num_seqs=1), max_num_batched_tokens=16)


TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
MAMBA2 = {"num_heads": 8, "n_groups": 1, "state_size": 8, "chunk_size": 16, "intermediate_size": 256}
FALCON_H1 = {"mamba_d_ssm": 128, "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 16}
GPT_OSS = {"num_local_experts": 4, "num_experts_per_tok": 2, "intermediate_size": 128}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2}
QWEN2_MOE = EXPERTS | {"moe_intermediate_size": 32, "shared_expert_intermediate_size": 32}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 16.0, "original_max_position_embeddings": 28}

FAULTS: dict[str, Callable[[], Gaps]] = {
    "cohere-window": partial(imitated, "cohere2", setting(sliding_window=25), sliding_window=24),
    "cohere-vision-scale": cohere_vision_scale,
    "ministral-query-scale": partial(
        imitated, "ministral3", no_query_scale, rope_parameters=YARN | {"llama_4_scaling_beta": 0.1}
    ),
    "gemma3n-layer-embeddings": partial(
        imitated,
        "gemma3n_text",
        no_layer_embeddings,
        vocab_size_per_layer_input=256,
        hidden_size_per_layer_input=32,
        num_kv_shared_layers=0,
        layer_types=["sliding_attention", "full_attention"],
    ),
    "router-bias": partial(
        imitated, "ernie4_5_moe", zeroed("correction_bias"), moe_num_experts=8, moe_intermediate_size=32
    ),
    "dropped-biases": partial(imitated, "gemma", zeroed(r"attn.*bias"), attention_bias=True),
    "dropped-head": partial(imitated, "cohere", tie, tie_word_embeddings=False),
    "unfilled-head": partial(without, "olmoe", {"tie_word_embeddings": True}, {}, **EXPERTS),
    "mrope-yarn": mrope_yarn,
    "qwen2-moe-window": partial(
        imitated,
        "qwen2_moe",
        setting(sliding_window=400),
        use_sliding_window=True,
        sliding_window=24,
        **QWEN2_MOE,
    ),
    "lfm2-rope": lfm2_rope,
    "olmoe-epsilon": partial(imitated, "olmoe", setting(variance_epsilon=1e-5), rms_norm_eps=1e-3, **EXPERTS),
    "bloom-gelu": partial(imitated, "bloom", exact_gelu),
    "xielu-bfloat16": partial(imitated, "apertus", coarse_xielu),
    "gpt-oss-constants": partial(
        imitated,
        "gpt_oss",
        setting(variance_epsilon=1e-5, limit=7.0),
        rms_norm_eps=1e-3,
        swiglu_limit=3.0,
        **GPT_OSS,
    ),
    "gpt-oss-biases": partial(without, "gpt_oss", {"attention_bias": False}, {}, **GPT_OSS),
    "mamba2-limit": partial(
        imitated, "mamba2", setting(time_step_limit=(0.0, 1e9)), time_step_limit=(0.05, 0.5), **MAMBA2
    ),
    "falcon-h1-gate": partial(
        imitated, "falcon_h1", setting(norm_before_gate=False), mamba_rms_norm=True, **FALCON_H1
    ),
    "mamba2-checkpoints": mamba2_checkpoints,
    "seeded-chunks": seeded_chunks,
    "doge-mask": partial(imitated, "doge", zeroed(r"attn\.A$")),
    "zaya-state": zaya_state,
    "jetmoe-heads": partial(
        without,
        "jetmoe",
        {"num_experts_per_tok": 2},
        {"num_experts_per_tok": 1, "num_attention_heads": 2},
        kv_channels=32,
    ),
    # Last, since vLLM cannot start again in a process that has used its n-gram drafter.
    "mamba2-drafts": mamba2_drafts,
}
#: vLLM imports it for any model that takes images.
NEED_TORCHVISION = {"cohere-vision-scale", "mrope-yarn"}


def main(names: Collection[str]) -> None:
    if unknown := set(names) - FAULTS.keys():
        sys.exit(f"There is no fault named {min(unknown)}. There are: {', '.join(FAULTS)}")
    torch.set_grad_enabled(False)
    torch.compiler.set_stance("force_eager")
    transformers.logging.set_verbosity(transformers.logging.ERROR)
    for name in (name for name in FAULTS if name in names):
        if name in NEED_TORCHVISION and not find_spec("torchvision"):
            print(f"{name} needs torchvision", flush=True)
        else:
            print("{}: {:.2g}, control {:.2g}".format(name, *FAULTS[name]()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or FAULTS)
