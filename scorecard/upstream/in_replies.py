"""Shows the faults that traffic found, with nothing of the farm and no download.

    python in_replies.py FAULT

Each prints what the engine replies, and what it replies once the cause is taken away. They should be equal.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

# vLLM otherwise reports its use to its makers, and listens on a public interface.
os.environ.update(
    VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo"
)
os.environ.update(
    VLLM_ENABLE_V1_MULTIPROCESSING="0", VLLM_CPU_OMP_THREADS_BIND="nobind", TORCHDYNAMO_DISABLE="1"
)

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models

SIZES = {"vocab_size": 32, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
PROMPT = {"prompt_token_ids": list(range(3, 20))}


def tiny() -> Any:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SIZES, num_attention_heads=2, initializer_range=0.2)
    return transformers.LlamaForCausalLM(config).eval()


def stop_string_in_draft(_: Path) -> tuple[Any, Any]:
    """transformers looks for a stop string only at the end of an accepted draft."""
    letters = Tokenizer(models.BPE({chr(ord("^") + token): token for token in range(32)}, []))
    letters.decoder = decoders.Fuse()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=letters)
    ids = tokenizer("xyabcdefxy", return_tensors="pt").input_ids

    def reply(**drafting: int) -> str:
        output = tiny().generate(
            ids,
            max_new_tokens=6,
            stop_strings=["b"],
            tokenizer=tokenizer,
            prefix_allowed_tokens_fn=lambda _, so_far: [int(so_far[-8])],
            **drafting,
        )
        return tokenizer.decode(output[0, ids.shape[1] :])

    return reply(prompt_lookup_num_tokens=5), reply()


def first_listed_stop(folder: Path) -> tuple[Any, Any]:
    """llama-cpp-python cuts at the first stop string in its list, and not at the first in the text."""
    from in_llama_server import PROMPT, TOKENS, model
    from llama_cpp import Llama

    llama = Llama(str(model(folder)), verbose=False)
    forced = {"max_tokens": 1, "logit_bias": {TOKENS.index("xy"): 100.0}}
    replies: Any = (llama.create_completion(PROMPT, stop=list(stop), **forced) for stop in ("yx", "xy"))
    return tuple(reply["choices"][0]["text"] for reply in replies)


def first_scores(folder: Path, neighbour: dict[str, Any], adapter: Any = None) -> tuple[Any, Any]:
    """A plain request's top two in vLLM, beside another request and alone."""
    from vllm import LLM, SamplingParams

    tiny().save_pretrained(folder)
    small = {"max_model_len": 64, "kv_cache_memory_bytes": 1 << 24, "gpu_memory_utilization": 0.2}
    small |= {"enforce_eager": True, "skip_tokenizer_init": True, "enable_prefix_caching": False}
    llm = LLM(str(folder), dtype="bfloat16", enable_lora=bool(adapter), **small)
    plain, other = (
        SamplingParams(max_tokens=1, temperature=0, **each) for each in ({"logprobs": 2}, neighbour)
    )
    beside = llm.generate([PROMPT, PROMPT], [plain, other], lora_request=[None, adapter])
    tops = (output[0].outputs[0].logprobs[0] for output in (beside, llm.generate([PROMPT], plain)))
    return tuple({token: round(entry.logprob, 1) for token, entry in top.items()} for top in tops)


def scores_beside_named_tokens(folder: Path) -> tuple[Any, Any]:
    """One request's `logprob_token_ids` replaces the top tokens of every other request in its batch."""
    return first_scores(folder, {"logprob_token_ids": [5, 6]})


def neighbours_adapter(folder: Path) -> tuple[Any, Any]:
    """On a CPU, a request with no adapter has the index -1, which picks the last adapter that is loaded."""
    from vllm.lora.request import LoRARequest

    (adapter := folder / "adapter").mkdir()
    stem = "base_model.model.model.layers.0.self_attn.o_proj.lora_"
    factors = {f"{stem}A.weight": torch.ones(8, 64) / 8, f"{stem}B.weight": torch.eye(64, 8) * 8}
    save_file(factors, adapter / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["o_proj"]}
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    return first_scores(folder, {}, LoRARequest("adapter", 1, str(adapter)))


FAULTS = {
    each.__name__.replace("_", "-"): each
    for each in (stop_string_in_draft, first_listed_stop, scores_beside_named_tokens, neighbours_adapter)
}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in FAULTS:
        sys.exit(f"name one of: {', '.join(FAULTS)}")
    with tempfile.TemporaryDirectory() as scratch:
        print("{}: {!r}, and without the cause {!r}".format(sys.argv[1], *FAULTS[sys.argv[1]](Path(scratch))))
