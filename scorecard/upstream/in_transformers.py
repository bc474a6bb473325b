"""Shows the faults that the zoo found in transformers, with nothing of the farm and no download.

    python in_transformers.py [FAULT ...]

Each compares two calls that should agree on a tiny random model, and prints the largest difference in logits.
It then prints that of a control, in which the cause is taken away. Rounding gives under 0.0001.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers

IDS = torch.randint(3, 200, (1, 40), generator=torch.Generator().manual_seed(0))
SIZES = {"vocab_size": 256, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "pad_token_id": 0}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
INKLING: dict[str, Any] = {"layer_types": ["hybrid"] * 2, "moe_intermediate_size": 32}
INKLING |= {"n_routed_experts": 8, "num_experts_per_tok": 2}
#: The fault's gap, and the control's.
Gaps = tuple[float, float]


def tiny(kind: str, auto: Any = transformers.AutoModelForCausalLM, **settings: Any) -> Any:
    """The usual weights of 0.02 would hide most of these."""
    torch.manual_seed(0)
    settings = settings if "text_config" in settings else SIZES | settings
    model = auto.from_config(transformers.AutoConfig.for_model(kind, **settings)).eval()
    for name, weight in model.named_parameters():
        if weight.ndim > 1 and "A_log" not in name:
            weight.normal_(0, 1.5 / weight.shape[-1] ** 0.5)
    return model


def gap(ours: Any, theirs: Any) -> float:
    return float((ours - theirs).abs().max())


def in_steps(model: Any, cut: int, end: int = 40, **arguments: Any) -> float:
    """The tokens from `cut` to `end` on top of a cache, against one call."""
    first = model(IDS[:, :cut], use_cache=True)
    name = next(key for key in ("cache", "past_key_values", "cache_params") if key in first)
    rest = model(IDS[:, cut:end], use_cache=True, **{name: first[name]}, **arguments)
    return gap(rest.logits, model(IDS[:, :end]).logits[:, cut:])


def padded(left: int, right: int) -> tuple[Any, Any]:
    pad = partial(torch.nn.functional.pad, pad=(left, right))
    return pad(IDS), pad(torch.ones_like(IDS))


def with_padding(model: Any, left: int, right: int = 0) -> float:
    ids, mask = padded(left, right)
    logits = model(ids, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits
    return gap(logits[:, left : left + 40], model(IDS).logits)


def generating(model: Any, left: int = 0, right: int = 0, **arguments: Any) -> float:
    """The step after the first new token, against one call with no padding."""
    ids, mask = padded(left, right)
    settings = {"min_new_tokens": 2, "max_new_tokens": 2, "do_sample": False, "suppress_tokens": [0]}
    out = model.generate(
        ids, attention_mask=mask, output_logits=True, return_dict_in_generate=True, **settings | arguments
    )
    return gap(out.logits[1], model(torch.cat([IDS, out.sequences[:1, -2:-1]], 1)).logits[:, -1])


def right_padding() -> Gaps:
    model = tiny("llama")
    return generating(model, right=5), generating(model, left=5)


def scan_from_zeros(kind: str, **settings: Any) -> Gaps:
    model = tiny(kind, **settings)
    return in_steps(model, 20), in_steps(model, 20, 21)


def bamba_positions() -> Gaps:
    model = tiny("bamba", attn_layer_indices=[1], mamba_n_heads=4, mamba_d_state=8, mamba_chunk_size=16)
    return in_steps(model, 39), in_steps(model, 39, position_ids=torch.tensor([[39]]))


def roberta_generate() -> Gaps:
    model = tiny("roberta", is_decoder=True)
    return generating(model), generating(model, position_ids=torch.arange(1, 41)[None])


def window_in_cache_alone() -> Gaps:
    model = tiny("moshi", ffn_dim=96, sliding_window=24)
    return in_steps(model, 39), in_steps(model, 20, 21)


def llama4_temperature() -> Gaps:
    sizes = {"intermediate_size_mlp": 96, "num_local_experts": 2, "no_rope_layers": [1, 0], "floor_scale": 16}
    on, off = (tiny("llama4_text", attn_temperature_tuning=tuned, **sizes) for tuned in (True, False))
    return with_padding(on, 5), with_padding(off, 5)


def inkling_log_scaling() -> Gaps:
    on, off = (tiny("inkling_text", log_scaling_n_floor=floor, **INKLING) for floor in (4, None))
    return with_padding(on, 20), with_padding(off, 20)


def recurrent_gemma_padding() -> Gaps:
    model = tiny("recurrent_gemma", num_hidden_layers=3, lru_width=64)
    shown = with_padding(model, 5)
    model.get_input_embeddings().weight[0] = 0
    return shown, with_padding(model, 5)


def mamba_bias_padding() -> Gaps:
    model = tiny("mamba", use_bias=True)
    biases = [weight for name, weight in model.named_parameters() if name.endswith("in_proj.bias")]
    for bias in biases:
        bias.normal_()
    shown = with_padding(model, 5)
    for bias in biases:
        bias.zero_()
    return shown, with_padding(model, 5)


def kolibri_right_padding() -> Gaps:
    layers = {"layer_types": ["indexed_attention"] * 2, "index_layers": [0], "kv_source_layers": [0, 0]}
    index = {"index_topk": 8, "index_num_local_tokens": 4, "index_num_sink_tokens": 4, "index_num_heads": 2}
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "mlp_only_layers": []}
    model = tiny("kolibri1_1", **layers | index | experts)
    return with_padding(model, 0, 5), with_padding(model, 5)


def static_cache(kind: str, **settings: Any) -> Gaps:
    model = tiny(kind, **settings)
    return generating(model, cache_implementation="static", max_cache_len=60), generating(model)


def falcon_h1_embeddings() -> Gaps:
    mamba = {"mamba_d_ssm": 64, "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 16}
    model = tiny("falcon_h1", embedding_multiplier=0.7, **mamba)
    embedded, right = model.get_input_embeddings()(IDS), model(IDS).logits
    fault, control = (gap(model(inputs_embeds=embedded * by).logits, right) for by in (1, 0.7))
    return fault, control


def rwkv_batch() -> Gaps:
    model = tiny("rwkv")
    return generating(model, do_sample=True, top_k=1, num_return_sequences=2), generating(model)


def time_step_limit() -> Gaps:
    sizes = {"num_heads": 4, "head_dim": 32, "n_groups": 1, "state_size": 8, "chunk_size": 16}
    limited, free = (tiny("mamba2", time_step_limit=(least, 1e9), **sizes) for least in (0.5, 0.0))
    return in_steps(limited, 39), in_steps(free, 39)


def xlm_padding() -> Gaps:
    model = tiny("xlm", causal=True, pad_index=0)
    return with_padding(model, 5), with_padding(model, 0, 5)


def xlm_generate() -> Gaps:
    model = tiny("xlm", causal=True, pad_index=1)
    shown = generating(model)
    model.prepare_inputs_for_generation = lambda ids, attention_mask=None, **_: {"input_ids": ids}
    return shown, generating(model, use_cache=False)


def zamba_drafts() -> Gaps:
    """This one raises, which is printed as a gap of infinity."""
    layers = {"num_hidden_layers": 3, "layers_block_type": ["hybrid", "mamba", "hybrid"]}
    model = tiny("zamba", use_mamba_kernels=False, attention_head_dim=32, tie_word_embeddings=False, **layers)
    try:
        model.generate(IDS.repeat(1, 2)[:, :60], max_new_tokens=8, prompt_lookup_num_tokens=3)
    except IndexError:
        return float("inf"), generating(model)
    return 0.0, generating(model)


def paligemma_sdpa() -> Gaps:
    text, auto = SIZES | {"model_type": "gemma"}, transformers.AutoModelForImageTextToText
    model = tiny("paligemma", auto, text_config=text, vision_config=TOWER, projection_dim=64)
    shown = gap(model(IDS).logits[:, :20], model(IDS[:, :20]).logits)
    model.set_attn_implementation("eager")
    return shown, gap(model(IDS).logits[:, :20], model(IDS[:, :20]).logits)


def paged_softcap() -> Gaps:
    """`generate_batch` gives no logits, so this compares the log-probability of its first token."""

    def batched(cap: float | None) -> float:
        model = tiny(
            "gemma2", attn_logit_softcapping=cap, query_pre_attn_scalar=16, final_logit_softcapping=None
        )
        model.set_attn_implementation("eager")
        greedy = transformers.GenerationConfig(do_sample=False, max_new_tokens=1, eos_token_id=-1)
        small = transformers.ContinuousBatchingConfig(num_blocks=4, max_batch_tokens=64, return_logprobs=True)
        [out] = model.generate_batch(IDS.tolist(), greedy, small).values()
        return gap(out.logprobs[0], model(IDS).logits[0, -1].log_softmax(0)[out.generated_tokens[0]])

    return batched(1.0), batched(None)


def prophetnet(**settings: Any) -> Any:
    sizes = {"hidden_size": 64, "vocab_size": 256, "num_decoder_layers": 2, "decoder_ffn_dim": 96}
    torch.manual_seed(0)
    config = transformers.ProphetNetConfig(init_std=0.2, **sizes | settings)
    return transformers.ProphetNetForCausalLM(config).eval()


def prophetnet_padding_id() -> Gaps:
    """This one raises, which is printed as a gap of infinity. A step that does not raise is printed as 0."""

    def step(padding: int) -> float:
        try:
            in_steps(prophetnet(pad_token_id=padding), 39)
        except ValueError:
            return float("inf")
        return 0.0

    return step(1), step(0)


def prophetnet_length() -> Gaps:
    model = prophetnet()
    shown = gap(model(IDS).logits[:, :20], model(IDS[:, :20]).logits)
    for layer in model.get_decoder().layers:
        layer.self_attn.relative_pos_embeddings.weight.zero_()
    return shown, gap(model(IDS).logits[:, :20], model(IDS[:, :20]).logits)


def git_mask() -> Gaps:
    model = tiny("git", vision_config=TOWER)
    return generating(model, left=5), generating(model, left=5, use_cache=False)


def kosmos() -> Any:
    text = {"vocab_size": 256, "embed_dim": 64, "ffn_dim": 96, "layers": 2, "attention_heads": 4}
    auto, tower = transformers.AutoModelForImageTextToText, TOWER | {"head_dim": 16}
    return tiny("kosmos-2.5", auto, text_config=text | {"pad_token_id": 0}, vision_config=tower)


def kosmos_padding() -> Gaps:
    model = kosmos()
    return generating(model, left=5), generating(model, left=5, use_cache=False)


def kosmos_packing() -> Gaps:
    model, positions = kosmos(), torch.arange(1, 21).repeat(2)[None]
    call = partial(model, IDS, position_ids=positions, use_cache=False)
    blocks = torch.block_diag(*[torch.ones(20, 20).tril()] * 2).log()[None, None]
    alone = model(IDS[:, 20:]).logits
    return gap(call().logits[:, 20:], alone), gap(call(attention_mask=blocks).logits[:, 20:], alone)


FAULTS: dict[str, Callable[[], Gaps]] = {
    "right-padding": right_padding,
    "mamba-scan": partial(scan_from_zeros, "mamba"),
    "jamba-scan": partial(scan_from_zeros, "jamba", attn_layer_period=2, attn_layer_offset=1, num_experts=2),
    "mamba-bias-padding": mamba_bias_padding,
    "bamba-positions": bamba_positions,
    "roberta-generate": roberta_generate,
    "moshi-window": window_in_cache_alone,
    "llama4-temperature": llama4_temperature,
    "recurrent-gemma-padding": recurrent_gemma_padding,
    "kolibri-right-padding": kolibri_right_padding,
    "gpt-neo-static": partial(static_cache, "gpt_neo", attention_types=[[["local"], 2]], window_size=24),
    "inkling-static": partial(static_cache, "inkling_text", **INKLING),
    "inkling-log-scaling": inkling_log_scaling,
    "falcon-h1-embeddings": falcon_h1_embeddings,
    "rwkv-batch": rwkv_batch,
    "time-step-limit": time_step_limit,
    "xlm-padding": xlm_padding,
    "xlm-generate": xlm_generate,
    "zamba-drafts": zamba_drafts,
    "paligemma-sdpa": paligemma_sdpa,
    "prophetnet-length": prophetnet_length,
    "prophetnet-padding-id": prophetnet_padding_id,
    "paged-softcap": paged_softcap,
    "git-mask": git_mask,
    "kosmos-padding": kosmos_padding,
    "kosmos-packing": kosmos_packing,
}


def main() -> None:
    if unknown := set(sys.argv[1:]) - FAULTS.keys():
        sys.exit(f"There is no fault named {min(unknown)}. There are: {', '.join(FAULTS)}")
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity(transformers.logging.ERROR)
    for name in sys.argv[1:] or FAULTS:
        print("{}: {:.2g}, control {:.2g}".format(name, *FAULTS[name]()))


if __name__ == "__main__":
    main()
