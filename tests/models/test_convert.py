"""Converted models give transformers' logits and tokenizer.json's ids in llama.cpp, or are declined."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from farm.models.convert.pre_tokenizers import _NAMES
from safetensors.numpy import load_file, save_file
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from farm.models.convert import check_vocabulary, dequantised_folder, gguf_for
from farm.models.convert.lone_gguf import described
from farm_workers import canaries
from farm_workers.interface import Prompt, Refused, Unsupported
from tests.support.gguf_models import (
    F32_CACHE,
    PROMPTS,
    gather,
    largest_difference,
    loaded,
    model_in,
    reference,
    tiny,
    weights_hash,
)

YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 32}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
CONVERTED = {"llama", "mistral", "qwen2", "qwen3", "gpt2"}
TEXTS = [
    "The quick brown fox doesn't jump; THEY'LL see it in 2024 or 1234567.",
    "a  1",
    "def f(x):\n\n    return x/2  # half\n",
    "naïve 東京 🙂 camelCaseWords",
]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "farm-cache"))


def assert_agrees_with_transformers(folder, prompts=PROMPTS, gguf=None):
    model = model_in(folder, gguf, longest=max(len(prompt.ids) for prompt in prompts))
    with loaded(model, options=F32_CACHE) as scorer:
        difference = largest_difference(gather(scorer.prefill(prompts)), reference(folder, prompts))
        assert difference < {"float32": 3e-4, "float16": 2e-2}[scorer.precision]


@pytest.mark.parametrize("name", canaries.names())
@pytest.mark.tools
def test_every_canary_agrees_with_transformers_or_is_declined(name, tmp_path):
    canaries.build(name, tmp_path)
    try:
        # float32's error grows along a prompt, and the limit here is a fixed one.
        short = [Prompt(tuple(ids)) for ids in canaries.prompts(name) if len(ids) < 100]
        assert_agrees_with_transformers(tmp_path, short)
    except Unsupported as reason:
        assert "Supply a GGUF" in str(reason)
        if canaries.config(name)["model_type"] in CONVERTED:
            assert "the architecture" not in str(reason)


@pytest.mark.parametrize(
    ("canary", "changes"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 16, "tie_word_embeddings": True}),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
        ("llama", {"rope_scaling": LLAMA3}),
        ("llama", {"rope_scaling": YARN | {"attention_factor": 0.8}}),
        ("llama", {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 0.5}}),
        ("llama", {"rope_parameters": YARN | {"rope_theta": 500.0}}),
        ("mistral", {"sliding_window": None}),
        ("qwen2", {"rope_scaling": YARN, "use_sliding_window": False, "sliding_window": 16}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 99}),
        ("qwen3", {"use_sliding_window": False, "attention_bias": False}),
        ("gpt2", {"tie_word_embeddings": False}),
    ],
)
@pytest.mark.tools
def test_switches_that_convert(canary, changes, tmp_path):
    assert_agrees_with_transformers(tiny(tmp_path, canary, **changes))


@pytest.mark.parametrize(
    ("canary", "changes", "named"),
    [
        ("opt", {}, "architecture 'opt'"),
        ("mistral", {"sliding_window": 16}, "sliding window of 16"),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 1}, "window"),
        ("qwen2", {"head_dim": 8}, "head_dim"),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("qwen2", {"rope_scaling": LLAMA3}, "llama3 RoPE"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "dynamic RoPE"),
        ("llama", {"rope_scaling": YARN | {"beta_fast": 4}}, "beta_fast"),
        ("llama", {"rope_scaling": YARN | {"truncate": False}}, "truncate"),
        ("llama", {"hidden_act": "gelu"}, "hidden_act"),
        ("llama", {"quantization_config": {"quant_method": "fp8"}}, "already quantised"),
        ("gpt2", {"activation_function": "gelu"}, "activation_function"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "inverse_layer"),
    ],
)
def test_what_llama_cpp_would_ignore_is_declined(canary, changes, named, tmp_path):
    with pytest.raises(Unsupported, match=f"{named}.*Supply a GGUF"):
        gguf_for(tiny(tmp_path, canary, **changes), "hash")


@pytest.mark.tools
def test_a_window_that_no_prompt_outgrows_is_no_obstacle(tmp_path):
    folder = tiny(tmp_path, "mistral", sliding_window=75)
    assert_agrees_with_transformers(folder, gguf=gguf_for(folder, "hash", longest_prompt=75))
    with pytest.raises(Unsupported, match="window"):
        gguf_for(folder, "hash", longest_prompt=76)


@pytest.mark.tools
def test_sharded_bfloat16_weights(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(tiny(tmp_path / "whole"), dtype=torch.bfloat16)
    model.save_pretrained(tmp_path / "shards", max_shard_size="200KB")
    assert len(list((tmp_path / "shards").glob("*.safetensors"))) > 1
    assert_agrees_with_transformers(tmp_path / "shards")


@pytest.mark.tools
def test_a_head_in_the_checkpoint_wins_over_a_config_that_ties(tmp_path):
    folder = tiny(tmp_path, tie_word_embeddings=False)
    (folder / "config.json").write_text(json.dumps(canaries.config("llama") | {"tie_word_embeddings": True}))
    assert_agrees_with_transformers(folder)


@pytest.mark.parametrize(
    ("canary", "changes"),
    [
        ("llama3", {}),
        ("llama-linear-rope", {}),
        ("llama", {"rope_scaling": YARN, "attention_bias": True, "tie_word_embeddings": True}),
        ("qwen2", {}),
        ("qwen3", {"attention_bias": False}),
        ("gpt2", {}),
    ],
)
def test_a_gguf_turns_back_into_its_model_with_the_config_or_without(canary, changes, tmp_path):
    folder = tiny(tmp_path / "model", canary, **changes)
    gguf, expected = gguf_for(folder, weights_hash(folder)), reference(folder)
    assert largest_difference(reference(dequantised_folder(gguf, "digest", folder)), expected) == 0
    alone = dequantised_folder(gguf, "digest", described(gguf, "digest")[0])
    assert largest_difference(reference(alone), expected) < 1e-4


def test_a_model_is_converted_once_for_its_weights_and_tokenizer(tmp_path):
    folder = tiny(tmp_path / "model", vocab_size=640)
    with ThreadPoolExecutor(3) as pool:
        (file,) = set(pool.map(gguf_for, [folder] * 3, ["hash"] * 3))
    written = file.stat().st_mtime_ns
    assert gguf_for(shutil.copytree(folder, tmp_path / "copy"), "hash").stat().st_mtime_ns == written
    other = gguf_for(folder, "other hash")
    assert other != file and other.read_bytes() == file.read_bytes()
    sentencepiece(folder)
    assert gguf_for(folder, "hash") != file


def test_broken_weights_are_refused_and_leave_no_file(tmp_path):
    file = tiny(tmp_path / "model") / "model.safetensors"
    tensors = load_file(file)
    save_file(tensors | {"model.norm.weight": np.ones(3, np.float32)}, file)
    with pytest.raises(Refused, match=r"norm\.weight .* has the shape \(3,\)"):
        gguf_for(file.parent, "hash")
    del tensors["lm_head.weight"]
    save_file(tensors, file)
    with pytest.raises(Refused, match="lack lm_head"):
        gguf_for(file.parent, "hash")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(Refused, match="cannot read"):
        gguf_for(file.parent, "hash")
    assert {left.suffix for left in (tmp_path / "farm-cache" / "gguf").iterdir()} <= {".lock"}


def byte_level(folder, patterns, ignore_merges=False):
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    # Trained without splitting, so that its merges cross every boundary that the patterns draw.
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = to_bytes
    trainer = trainers.BpeTrainer(vocab_size=340, initial_alphabet=to_bytes.alphabet(), show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def sentencepiece(folder):
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=340, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(TEXTS[:3], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    description = json.loads(tokenizer.to_str())
    del description["added_tokens"][3:]
    (folder / "tokenizer.json").write_text(json.dumps(description))
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def assert_tokenises_alike(folder, tokenizer):
    """In llama.cpp, and in the tokenizer that the GGUF alone describes."""
    model = model_in(folder)
    alone = Tokenizer.from_file(str(described(Path(model.gguf), "digest")[0] / "tokenizer.json"))
    with loaded(model) as scorer:
        for text in [*TEXTS, "the return of the fox<s>again"]:
            ids = tokenizer.encode(text).ids
            assert scorer.tokenize(Prompt((), text)) == ids == alone.encode(text).ids, text


@pytest.mark.parametrize(("patterns", "ignore_merges"), _NAMES, ids=_NAMES.values())
@pytest.mark.tools
def test_byte_level_tokenizers(patterns, ignore_merges, tmp_path):
    assert_tokenises_alike(tiny(tmp_path, vocab_size=640), byte_level(tmp_path, patterns, ignore_merges))


@pytest.mark.tools
def test_sentencepiece_style_tokenizer(tmp_path):
    assert_tokenises_alike(tiny(tmp_path, vocab_size=640), sentencepiece(tmp_path))


@pytest.mark.tools
def test_an_unknown_tokenizer_costs_only_the_tokenizer_path(tmp_path):
    byte_level(tiny(tmp_path, vocab_size=640), [r"\w{1,2}"])
    with loaded(model_in(tmp_path)) as scorer:
        assert gather(scorer.prefill(PROMPTS[:1]))[0].shape == (len(PROMPTS[0].ids), 640)
        with pytest.raises(Unsupported, match="no tokenizer"):
            scorer.tokenize(Prompt((), "text"))


@pytest.mark.tools
def test_smollm_tokenizer_and_chat_template(smollm_folder, tmp_path):
    from transformers.utils.chat_template_utils import render_jinja_template

    folder = tiny(tmp_path, vocab_size=49152, hidden_size=32)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(smollm_folder / name, folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    template = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    chat = [{"role": "user", "content": "Name a river."}]
    (rendered,), _ = render_jinja_template([chat], chat_template=template, add_generation_prompt=True)
    with loaded(model_in(folder)) as scorer:
        assert scorer.tokenize(Prompt((), "a  1")) == [81, 256, 33]
        assert scorer.detokenize(tokenizer.encode(" a  1 , 雨").ids) == " a  1 , 雨"
        assert scorer.tokenize(Prompt((), chat=tuple(chat))) == tokenizer.encode(rendered).ids
    assert_tokenises_alike(folder, tokenizer)


def test_a_gguf_must_have_the_models_vocabulary(tmp_path):
    own, other, bare = (tiny(tmp_path / name, vocab_size=640) for name in ("own", "other", "bare"))
    sentencepiece(own)
    byte_level(other, [])
    file = gguf_for(own, weights_hash(own))
    check_vocabulary(file, own)
    check_vocabulary(file, bare)
    check_vocabulary(gguf_for(bare, weights_hash(bare)), own)
    with pytest.raises(Refused, match="its token 0 is '<unk>', and the model's is '!'"):
        check_vocabulary(file, other)
    with pytest.raises(Refused, match="it has 640 tokens, and the model 256"):
        check_vocabulary(file, tiny(tmp_path / "small", vocab_size=256))


def test_a_file_that_is_not_a_gguf_is_refused(tmp_path):
    folder, file = tiny(tmp_path), tmp_path / "model.gguf"
    with pytest.raises(Refused, match="cannot read"):
        check_vocabulary(file, folder)
    for content in (
        b"",
        b"<html>Not found, and some more words</html>",
        gguf_for(folder, "h").read_bytes()[:200],
    ):
        file.write_bytes(content)
        with pytest.raises(Refused, match="not a GGUF"):
            check_vocabulary(file, folder)
