"""llama.cpp's converter, as the farm runs it: on any model's files, and on none of its code."""

import io
import json
import shutil
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from farm.errors import FarmError
from farm.models.canary_cache import canary
from farm.models.convert import Converter, adapter_gguf, gguf_for, release_for
from farm.models.convert.lone_gguf import described
from farm.models.convert.releases import PINNED, Release
from farm.models.convert.vocabulary_check import check_vocabulary, read_metadata
from farm_workers.converter import OUR_TOKENIZER
from farm_workers.converter.pre_tokenizers import _NAMES
from farm_workers.interface import Prompt, Refused, Unsupported
from tests.support.gguf_models import (
    F32_CACHE,
    PROMPTS,
    converter,
    gather,
    gguf_of,
    largest_difference,
    loaded,
    model_in,
    reference,
    tiny,
)

pytestmark = pytest.mark.slow

TEXTS = [
    "The quick brown fox doesn't jump; THEY'LL see it in 2024 or 1234567.",
    "a  1",
    "def f(x):\n\n    return x/2  # half\n",
    "naïve 東京 🙂 camelCaseWords",
]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "farm-cache"))


def assert_agrees_with_transformers(folder, model=None):
    with loaded(model or model_in(folder), options=F32_CACHE) as scorer:
        difference = largest_difference(gather(scorer.prefill(PROMPTS)), reference(folder))
        assert difference < {"float32": 1e-3, "float16": 5e-2}[scorer.precision]


@pytest.mark.parametrize(
    "name", ["llama3", "gpt2", "mixtral", "gemma", "mamba", "qwen3.5-moe", "deepseek-v3-mla"]
)
@pytest.mark.tools
def test_a_model_with_no_tokenizer_agrees_with_transformers(name, tmp_path):
    assert_agrees_with_transformers(tiny(tmp_path, name))


@pytest.mark.tools
def test_sharded_bfloat16_weights_whose_config_names_no_class(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(tiny(tmp_path / "whole"), dtype=torch.bfloat16)
    model.save_pretrained(folder := tmp_path / "shards", max_shard_size="200KB")
    assert len(list(folder.glob("*.safetensors"))) > 1
    config = json.dumps(json.loads((folder / "config.json").read_text()) | {"architectures": None})
    (folder / "config.json").write_text(config)
    assert_agrees_with_transformers(folder)
    assert (folder / "config.json").read_text() == config


def test_a_stored_causal_mask_is_no_obstacle(tmp_path):
    plain, file = gguf_of(tiny(tmp_path, "gpt2")), tmp_path / "model.safetensors"
    save_file(load_file(file) | {"transformer.h.0.attn.bias": np.tri(8, dtype="f4")[None, None]}, file)
    assert gguf_of(tmp_path) != plain and gguf_of(tmp_path).read_bytes() == plain.read_bytes()


def test_a_model_is_converted_once_and_to_the_same_bytes_wherever_it_lies(tmp_path):
    folder = tiny(tmp_path / "model", vocab_size=640)
    file, copy = gguf_for(converter(), folder, "hash"), shutil.copytree(folder, tmp_path / "Other-7B")
    (copy / "README.md").write_text("---\nlicense: mit\n---\n")
    assert gguf_for(unusable(tmp_path), copy, "hash") == file
    other = gguf_for(converter(), copy, "other hash")
    assert other != file and other.read_bytes() == file.read_bytes()
    sentencepiece(folder)
    assert gguf_for(converter(), folder, "hash") != file


def unusable(empty):
    """It passes for the pinned one, and cannot start."""
    return Converter(Release(PINNED.version, checkout=empty))


def test_an_architecture_that_the_converter_lacks_is_declined_in_its_words_and_not_asked_again(tmp_path):
    for asked in (converter(), unusable(tmp_path)):
        with pytest.raises(Unsupported, match="Model OPTForCausalLM is not supported"):
            gguf_for(asked, tiny(tmp_path, "opt"), "hash")


def test_a_setting_that_the_converter_says_it_lacks_skips_only_a_canary(tmp_path):
    folder = tiny(tmp_path, "llama", scoring_func="unheard of")
    with pytest.raises(Refused, match="Unsupported expert score"):
        gguf_for(converter(), folder, "hash")
    with pytest.raises(Unsupported, match="Unsupported expert score"):
        gguf_for(converter(), folder, "hash", canary=True)
    with pytest.raises(Refused):
        gguf_for(converter(), folder, "hash")


def test_a_model_that_the_converter_lists_and_fails_on_is_refused_and_leaves_no_file(tmp_path):
    file = tiny(tmp_path / "model") / "model.safetensors"
    save_file(load_file(file) | {"model.extra.weight": np.ones(3, np.float32)}, file)
    with pytest.raises(Refused, match=r"converter failed in .*Can not map tensor 'model\.extra\.weight'"):
        gguf_of(file.parent)
    assert {left.suffix for left in (tmp_path / "farm-cache" / "gguf").iterdir()} == {".lock"}
    assert gguf_of(tiny(tmp_path / "next")).exists()


def test_a_tokenizers_own_code_is_not_run_though_the_converter_trusts_it(tmp_path):
    folder = shutil.copytree(canary("zoo/glm4/plain").folder, tmp_path / "model")
    byte_level(folder, [], size=200)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: pass\n")
    shutil.copy(tmp_path / "own.py", folder)
    for number, where in enumerate(("own.Own", f"{tmp_path}--own.Own")):
        settings = {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": [where, where]}}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        assert gguf_for(converter(), folder, str(number)).exists()
    assert not (tmp_path / "ran").exists()


def test_a_source_package_with_another_hash_is_not_opened(tmp_path, monkeypatch):
    script = f"open({str(tmp_path / 'ran')!r}, 'w')".encode()
    with tarfile.open(tmp_path / f"llama_cpp_python-{PINNED.version}.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("source/setup.py")
        member.size = len(script)
        archive.addfile(member, io.BytesIO(script))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(FarmError, match="DO NOT MATCH THE HASHES"), Converter() as fresh:
        gguf_for(fresh, tiny(tmp_path / "model"), "hash")
    assert not (tmp_path / "ran").exists() and not PINNED.place.exists()


def test_a_targets_own_converter_is_that_of_its_release(tmp_path, monkeypatch):
    (info := tmp_path / "llama_cpp_python-0.3.16.dist-info").mkdir()
    (info / "METADATA").write_text("Name: llama-cpp-python\nVersion: 0.3.16\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert release_for("own", sys.executable) == Release("0.3.16")
    assert release_for(None, sys.executable) == PINNED
    (info / "direct_url.json").write_text('{"url": "file:///fork"}')
    with pytest.raises(Refused, match="name the folder"):
        release_for("own", sys.executable)


@pytest.mark.tools
def test_an_adapter_of_matrices_that_lie_inputs_first(tmp_path):
    base, random = tiny(tmp_path / "base", "gpt2"), np.random.default_rng(0)
    weights, factors = load_file(base / "model.safetensors"), {}
    for name in [name for name in weights if name.endswith(("c_attn.weight", "attn.c_proj.weight"))]:
        a, b = (random.normal(0, 0.1, (4, size)).astype("f4") for size in weights[name].shape)
        stem = f"base_model.model.{name.removesuffix('.weight')}"
        factors |= {f"{stem}.lora_A.weight": a, f"{stem}.lora_B.weight": b.T.copy()}
        weights[name] += 3 * a.T @ b
    (adapter := tmp_path / "lora").mkdir()
    save_file(factors, adapter / "adapter_model.safetensors")
    config = {"lora_alpha": 6, "use_rslora": True, "fan_in_fan_out": True}
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    merged = shutil.copytree(base, tmp_path / "merged")
    save_file(weights, merged / "model.safetensors", {"format": "pt"})
    file = adapter_gguf(converter(), adapter, base, "hash")
    assert_agrees_with_transformers(merged, replace(model_in(base), adapter=str(file)))


def byte_level(folder, patterns, ignore_merges=False, size=340):
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    # Trained without splitting, so that its merges cross every boundary that the patterns draw.
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = to_bytes
    letters = to_bytes.alphabet() if size > 256 else []
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=letters, show_progress=False)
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
def test_byte_level_tokenizers_that_the_converter_does_not_know(patterns, ignore_merges, tmp_path):
    assert_tokenises_alike(tiny(tmp_path, vocab_size=640), byte_level(tmp_path, patterns, ignore_merges))
    assert read_metadata(gguf_of(tmp_path))[OUR_TOKENIZER]


@pytest.mark.parametrize("name", ["qwen2", "phi3", "gemma4"])
@pytest.mark.tools
def test_a_canarys_tokenizer_is_not_taken_for_that_of_its_architecture(name):
    folder = canary(name).folder
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert read_metadata(gguf_of(folder))[OUR_TOKENIZER]
    with loaded(model_in(folder)) as scorer:
        assert [scorer.tokenize(Prompt((), text)) for text in TEXTS] == [
            tokenizer.encode(t).ids for t in TEXTS
        ]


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
    assert OUR_TOKENIZER not in read_metadata(gguf_of(folder)), "the converter knows this one"


def test_only_a_published_sentencepiece_is_given_its_familys_name(tmp_path):
    folder = tiny(tmp_path, vocab_size=340)
    tokenizer = sentencepiece(folder)
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback()])
    tokenizer.save(str(folder / "tokenizer.json"))
    assert read_metadata(gguf_of(folder))["general.name"] == "llama"
    byte_level(folder, [], size=300)
    assert read_metadata(gguf_of(folder))["general.name"] == "model"


def test_a_gguf_must_have_the_models_vocabulary(tmp_path):
    own, other, bare = (tiny(tmp_path / name, vocab_size=640) for name in ("own", "other", "bare"))
    sentencepiece(own)
    byte_level(other, [])
    file = gguf_of(own)
    check_vocabulary(file, own)
    check_vocabulary(file, bare)
    check_vocabulary(gguf_of(bare), own)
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
        gguf_of(folder).read_bytes()[:200],
    ):
        file.write_bytes(content)
        with pytest.raises(Refused, match="not a GGUF"):
            check_vocabulary(file, folder)
