"""Miniatures of configs that are spelt as makers publish them."""

import json
import math

import pytest
from tokenizers import Tokenizer

from farm.errors import BadInput
from farm.job import job_from_dict
from farm.job.footprint import cache_files
from farm.job.planner import plan_job
from farm.models import fetch
from farm.models.folder import read_config, tensor_shapes
from farm_workers.canaries import tokenizer
from farm_workers.canaries.mini import layouts

pytestmark = pytest.mark.slow

LARGE = {"vocab_size": 150_000, "bos_token_id": 149_000, "eos_token_id": [149_001, 149_002]}
LARGE |= {"hidden_size": 4096, "intermediate_size": 12_288, "torch_dtype": "bfloat16"}
HEADS = {"num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131_072}
YARN = {"type": "yarn", "factor": 32, "original_max_position_embeddings": 4096}
SLIDING = ["sliding_attention", "sliding_attention", "full_attention"]
CONFIGS = {
    "dense": LARGE
    | HEADS
    | {"model_type": "llama", "num_hidden_layers": 80, "rope_theta": 5e5, "makers_own": {"depth": "kept"}}
    | {"quantization_config": {"quant_method": "fp8"}},
    "latent": LARGE
    | HEADS
    | {"model_type": "deepseek_v3", "num_hidden_layers": 61, "num_key_value_heads": 32}
    | {"first_k_dense_replace": 3, "n_routed_experts": 256, "n_group": 8, "topk_group": 4}
    | {"num_experts_per_tok": 8, "moe_intermediate_size": 2048, "kv_lora_rank": 512, "rope_scaling": YARN}
    | {"num_nextn_predict_layers": 1, "auto_map": {"AutoModelForCausalLM": "modeling_own.Own"}},
    "hybrid": LARGE
    | HEADS
    | {"model_type": "nemotron_h", "num_hidden_layers": 12, "hybrid_override_pattern": "M-M-*-M-M-*-"}
    | {"mamba_num_heads": 128, "mamba_head_dim": 64, "expand": 2, "n_groups": 8, "head_dim": 128},
    "tower": {
        "model_type": "gemma3",
        "image_token_index": 149_500,
        "text_config": LARGE
        | {"model_type": "gemma3_text", "num_hidden_layers": 30, "layer_types": SLIDING * 10}
        | {"sliding_window": 1024},
        "vision_config": {"hidden_size": 1152, "num_attention_heads": 16, "num_hidden_layers": 27},
    },
    "partial": LARGE
    | HEADS
    | {"model_type": "minimax_m2", "num_hidden_layers": 62, "head_dim": 128, "rotary_dim": 64}
    | {"num_local_experts": 256, "num_experts_per_tok": 8},
}
#: Users' history is kept under these, so they must never change.
HASHES = {
    "dense": "ff6da3862abd7c1c",
    "hybrid": "3b0e01a29355ac29",
    "latent": "a924d509a4435fa2",
    "partial": "edfa17ecb549d0d8",
    "tower": "7e6e126e25e238bb",
}


def plan_of(folder, *names, peek=False, **keys):
    job = {"models": [f"mini:./{name}" for name in names], "targets": [{"engine": "transformers"}]} | keys
    return plan_job(job_from_dict(job, folder, "job"), peek=peek)


def publish(folder, config):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    for name, config in CONFIGS.items():
        publish(root / name, config)
    (root / "latent" / "modeling_own.py").write_text("raise SystemExit('ran')")
    return root


@pytest.fixture(scope="module")
def models(published):
    return dict(zip(CONFIGS, plan_of(published, *CONFIGS).models, strict=True))


def test_the_same_config_always_gives_the_same_bytes(models):
    assert {name: model.source.weights_hash[:16] for name, model in models.items()} == HASHES


def test_only_sizes_change(models):
    small = read_config(fetch(models["dense"].source))
    sizes = {"hidden_size": 512, "intermediate_size": 768, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2}
    ids = {"vocab_size": 256, "bos_token_id": 1, "eos_token_id": [2]}
    assert small | {"quantization_config": {"quant_method": "fp8"}} == CONFIGS["dense"] | sizes | ids
    assert "quantization_config" not in small


def test_every_kind_of_layer_and_the_shapes_of_kernels_stay(models):
    latent, hybrid, tower = (read_config(fetch(models[n].source)) for n in ("latent", "hybrid", "tower"))
    assert (latent["num_hidden_layers"], latent["n_routed_experts"]) == (4, 32)
    for key in ("first_k_dense_replace", "n_group", "num_experts_per_tok", "kv_lora_rank", "rope_scaling"):
        assert latent[key] == CONFIGS["latent"][key]
    assert (hybrid["hybrid_override_pattern"], hybrid["mamba_head_dim"]) == ("M-M-*", 64)
    assert hybrid["mamba_num_heads"] * 64 == 2 * hybrid["hidden_size"]
    assert (tower["text_config"]["layer_types"], tower["text_config"]["sliding_window"]) == (SLIDING, 32)
    assert tower["vision_config"]["hidden_size"] == 72 * tower["vision_config"]["num_attention_heads"]
    assert max(len(prompt.ids) for prompt in models["tower"].prompts) > 32


def test_tensors_have_the_published_names_and_no_code_is_copied(models):
    folder = fetch(models["latent"].source)
    shapes = tensor_shapes(folder / "model.safetensors")
    assert shapes["model.layers.3.mlp.experts.31.up_proj.weight"] == [128, 256]
    assert 2 * sum(map(math.prod, shapes.values())) / (folder / "model.safetensors").stat().st_size > 0.99
    assert not list(folder.glob("*.py"))


def test_what_transformers_saves_otherwise_is_as_its_maker_published_it():
    saved = ["model.embed_tokens.weight", "model.hc_head.hc_fn", "model.layers.2.attn.norm.weight"]
    renamed = layouts.as_published("deepseek_v4", [[name, [1]] for name in saved])
    assert [name for name, _ in renamed] == ["embed.weight", "hc_head_fn", "layers.2.attn.kv_norm.weight"]
    square = {"text_config": {"hidden_size": 256, "moe_intermediate_size": 128}}
    assert layouts.unambiguous("qwen3_vl_moe", square)["text_config"]["moe_intermediate_size"] == 384
    [[_, shape]] = layouts.as_published("qwen3_vl_moe", [["mlp.experts.down_proj", [16, 256, 384]]])
    assert shape == [16, 384, 256]


def test_a_published_tokenizer_stays_with_its_vocabulary_and_defaults(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))
    folder = publish(tmp_path / "own", CONFIGS["dense"] | {"vocab_size": 999, "bos_token_id": 900})
    theirs = tokenizer.files() | {"generation_config.json": b'{"top_k": 20}', "chat_template.jinja": b"hi"}
    for name, data in (theirs | {"hf_quant_config.json": b"{}"}).items():
        (folder / name).write_bytes(data)
    [outline] = (dry := plan_of(tmp_path, "own", peek=True)).models
    [counted] = cache_files(dry, ())
    [model] = (plan := plan_of(tmp_path, "own", prompts=["the"])).models
    made = fetch(model.source)
    assert counted.bytes == pytest.approx((made / "model.safetensors").stat().st_size, rel=0.01)
    assert not cache_files(plan, ())
    assert {name: (made / name).read_bytes() for name in theirs} == theirs
    assert not (made / "hf_quant_config.json").exists()
    assert (model.vocab_size, read_config(made)["bos_token_id"]) == (999, 900)
    assert outline.parameters == model.parameters
    assert model.prompts[0].tokens == ("<s>", "t", "he")
    assert "leaves out the checkpoint's quantisation" in caplog.text and "own small" not in caplog.text


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"model_type": "unheard_of", "vocab_size": 9}, "runs none of the model's own code"),
        ({"model_type": "t5", "is_encoder_decoder": True}, "encoder-decoder"),
        (None, "is not a folder"),
    ],
)
def test_what_makes_no_miniature_says_why(tmp_path, config, complaint):
    if config:
        publish(tmp_path / "odd", config)
    with pytest.raises(BadInput, match=complaint):
        plan_of(tmp_path, "odd")


def test_a_release_that_ignores_a_makers_key_is_caught(farm, published):
    """transformers 5.17.0 did not read MiniMax-M2's `rotary_dim`."""
    targets = [
        {"name": name, "engine": "transformers", "dtype": "float32", "packages": [f"transformers=={name}"]}
        for name in ("5.17.0", "5.27.1")
    ]
    job = {"models": [f"mini:{published / 'partial'}"], "paths": ["prefill", "tokenizer"], "targets": targets}
    runs = farm.submit(job | {"signatures": False}, status=1)["runs"]
    failed = [(run["target"], run["path"]) for run in runs if run["verdict"] != "noise"]
    assert failed == [("5.17.0", "prefill")]


def test_the_farms_tokenizer_spells_any_text_in_256_ids():
    ours = Tokenizer.from_str(tokenizer.files()["tokenizer.json"].decode())
    text = "".join(map(chr, [*range(0x900), *range(0x900, 0xD800, 97), *range(0xE000, 0x110000, 997)]))
    assert ours.get_vocab_size() == 256
    assert ours.decode(ours.encode(text).ids) == text


def test_a_canary_scores_a_jobs_texts_unless_they_are_for_a_real_model(published):
    def planned(*models, **keys):
        job = {"models": ["canary:llama", *models], "targets": [{"engine": "transformers"}]} | keys
        plan = plan_job(job_from_dict(job | {"paths": ["prefill", "tokenizer"]}, published, "job"))
        prompts = plan.models[0].prompts
        return [[prompts[slot] for slot in cell.slots] for cell in plan.cells[:2]]

    scored, tokenised = planned(prompts=["Hello"])
    assert [prompt.text for prompt in scored] == ["Hello"] and tokenised == scored
    own, hard = planned()
    assert not any(prompt.text or prompt.chat for prompt in own) and any(prompt.tools for prompt in hard)
    scored, tokenised = planned("mini:./dense", prompts=["Hello"])
    assert scored == own and [(prompt.text, prompt.scored) for prompt in tokenised] == [("Hello", False)]
