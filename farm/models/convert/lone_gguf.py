"""The config and tokenizer of a GGUF that comes with no original model, from its own metadata."""

import json
import math
from pathlib import Path
from typing import Any

from gguf import ReaderTensor, TokenType
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from farm import places
from farm.models.convert.vocabulary_check import read_metadata
from farm_workers.converter import Config
from farm_workers.converter.pre_tokenizers import splitting_of
from farm_workers.converter.reading import read_tensors
from farm_workers.file_cache import once
from farm_workers.interface import Refused, Unsupported

_CLASSES = {
    "llama": "LlamaForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "gpt2": "GPT2LMHeadModel",
}


def described(gguf: Path, digest: str) -> tuple[Path, int]:
    """A folder with all that a model has but its weights, and the number of its parameters."""

    def write(folder: Path) -> None:
        metadata, tensors = read_metadata(gguf), read_tensors(gguf)
        folder.mkdir()
        try:
            (folder / "config.json").write_text(json.dumps(_config(metadata, tensors)))
            _write_tokenizer(metadata, folder)
        except KeyError as error:
            raise Refused(f"{gguf} lacks {error}") from error
        (folder / "parameters").write_text(str(sum(tensor.n_elements for tensor in tensors.values())))

    folder = once(places.cache_dir() / "lone-gguf" / f"{digest[:32]}-2", write)
    return folder, int((folder / "parameters").read_text())


def _config(metadata: Config, tensors: dict[str, ReaderTensor]) -> dict[str, Any]:
    kind = metadata["general.architecture"]
    own = {key.removeprefix(f"{kind}."): value for key, value in metadata.items()}
    if kind not in _CLASSES or own.get("expert_count"):
        name = f"a {kind} model{' with experts' * (kind in _CLASSES)}"
        raise Unsupported(f"the farm cannot tell the config of {name}, only of a dense {', '.join(_CLASSES)}")
    config = {
        "model_type": kind,
        "architectures": [_CLASSES[kind]],
        "tie_word_embeddings": "output.weight" not in tensors,
        "vocab_size": int(tensors["token_embd.weight"].shape[1]),
        **{f"{role}_token_id": metadata.get(f"tokenizer.ggml.{role}_token_id") for role in ("bos", "eos")},
    }
    width, heads = own["embedding_length"], own["attention.head_count"]
    if kind == "gpt2":
        return config | {
            "n_embd": width,
            "n_head": heads,
            "n_layer": own["block_count"],
            "n_inner": own["feed_forward_length"],
            "n_positions": own["context_length"],
            "layer_norm_epsilon": own["attention.layer_norm_epsilon"],
        }
    head = own.get("attention.key_length", width // heads)
    if own.get("rope.dimension_count", head) != head:
        raise Unsupported("the farm cannot tell the config of a model that rotates only part of each head")
    return config | {
        "hidden_size": width,
        "intermediate_size": own["feed_forward_length"],
        "num_hidden_layers": own["block_count"],
        "num_attention_heads": heads,
        "num_key_value_heads": own.get("attention.head_count_kv", heads),
        "head_dim": head,
        "max_position_embeddings": own["context_length"],
        "rms_norm_eps": own["attention.layer_norm_rms_epsilon"],
        "rope_theta": own.get("rope.freq_base", 10000.0),
        "rope_scaling": _rope_scaling(own, tensors),
        "attention_bias": "blk.0.attn_output.bias" in tensors,
        "mlp_bias": "blk.0.ffn_up.bias" in tensors,
    }


def _rope_scaling(own: Config, tensors: dict[str, ReaderTensor]) -> dict[str, Any] | None:
    kind, factor = own.get("rope.scaling.type", "linear"), own.get("rope.scaling.factor")
    if "rope_freqs.weight" in tensors and not factor:
        # Of transformers' kinds of RoPE, only this one takes a divisor for each frequency.
        divisors = tensors["rope_freqs.weight"].data.tolist()
        fixed = {"factor": 1.0, "attention_factor": 1.0, "short_factor": divisors, "long_factor": divisors}
        return {"rope_type": "longrope", "original_max_position_embeddings": own["context_length"]} | fixed
    if kind == "none" or not factor:
        return None
    if kind not in ("linear", "yarn") or "rope_freqs.weight" in tensors:
        raise Unsupported(f"the farm cannot tell the config of a model with this {kind} RoPE scaling")
    if kind == "linear":
        return {"rope_type": kind, "factor": factor}
    trained = own.get("rope.scaling.original_context_length", own["context_length"])
    magnitude = own.get("rope.scaling.attn_factor", 1.0) * (1 + 0.1 * math.log(factor))
    return {
        "rope_type": kind,
        "factor": factor,
        "original_max_position_embeddings": trained,
        "attention_factor": magnitude,
    }


def _write_tokenizer(metadata: Config, folder: Path) -> None:
    """Nothing, if the farm does not know this kind. The model then takes its prompts as ids."""
    own = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    make = {"gpt2": _byte_level, "llama": _sentencepiece}.get(own.get("model", ""))
    if (tokenizer := make and make(own)) is None:
        return
    tokens = own["tokens"]
    for token, kind in zip(tokens, own.get("token_type", ()), strict=False):
        if kind in (TokenType.CONTROL, TokenType.USER_DEFINED):
            tokenizer.add_tokens([AddedToken(token, special=kind == TokenType.CONTROL, normalized=False)])
    special = {role: own[f"{role}_token_id"] for role in ("bos", "eos") if f"{role}_token_id" in own}
    # llama.cpp's own defaults.
    adds = {"bos": own["model"] == "llama" or own.get("pre") in ("llama-bpe", "tekken"), "eos": False}
    added = {role: id_ for role, id_ in special.items() if own.get(f"add_{role}_token", adds[role])}
    tokenizer.post_processor = processors.TemplateProcessing(
        single=[part for part in ("bos", "$A", "eos") if part == "$A" or part in added],
        special_tokens=[{"id": role, "ids": [id_], "tokens": [tokens[id_]]} for role, id_ in added.items()],
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {f"{role}_token": tokens[id_] for role, id_ in special.items()}
    settings |= {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "chat_template": own.get("tokenizer.chat_template"),
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def _byte_level(own: Config) -> Tokenizer | None:
    if (splitting := splitting_of(own.get("pre", ""))) is None:
        return None
    patterns, whole_words = splitting
    merges = [tuple(merge.split(" ")) for merge in own["merges"]]
    tokenizer = Tokenizer(models.BPE(_ids(own), merges, ignore_merges=whole_words))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            *(pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentencepiece(own: Config) -> Tokenizer:
    """llama.cpp joins the pair whose result scores highest, so merges go in the order of those scores."""
    ids = _ids(own)
    merges = [
        (token[:cut], token[cut:])
        for token in sorted(ids, key=lambda token: -own["scores"][ids[token]])
        for cut in range(1, len(token))
        if token[:cut] in ids and token[cut:] in ids
    ]
    tokenizer, prefix = (
        Tokenizer(models.BPE(ids, merges, byte_fallback=True)),
        own.get("add_space_prefix", True),
    )
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁")] * prefix + [normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", int(prefix)),
        ]
    )
    return tokenizer


def _ids(own: Config) -> dict[str, int]:
    return {token: index for index, token in enumerate(own["tokens"])}
