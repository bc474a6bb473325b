import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from farm.plan import content_hash
from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import read_recipes, write_recipe
from farm_workers.interface import Refused, Unsupported
from farm_workers.paths import PATH_TABLE
from tests.support.cli import ROOT
from tests.support.transformers_paths import by_call, gap, load, score

ZOO = zoo.read(zoo.FILE)
#: The variants that are added later have their tests in test_switches.py.
GENERATED = {
    kind: {name: recipe for name, recipe in variants.items() if not name.startswith("switches")}
    for kind, variants in ZOO.recipes.items()
}
PAGE = (ROOT / "docs/canaries.md").read_text()
ROUNDING = 2e-4


def text_config(kind, variant="plain"):
    config = ZOO.recipes[kind][variant]["config"]
    return config.get("text_config", config)


def logits(kind, variant, folder, path="prefill"):
    write_recipe(ZOO.recipes[kind][variant], folder / variant)
    return score(load(folder / variant, f"canary:zoo/{kind}/{variant}"), path, zoo.prompts())


def test_published_recipes_never_change():
    lines = Path(__file__).with_name("zoo_hashes.txt").read_text().splitlines()
    assert {kind: content_hash(each)[:16] for kind, each in GENERATED.items()} == dict(map(str.split, lines))


def test_the_variants_like_published_checkpoints_never_change_and_are_all_run_on_llama_cpp():
    found = read_recipes(zoo.PUBLISHED)
    assert content_hash(found)[:16] == "1aaaf7a84b6485c0"
    assert all(zoo.recipe_of(f"zoo/{kind}/published") == recipe for kind, recipe in found.items())
    job, page = (ROOT / "jobs/llama-cpp.yaml").read_text(), (ROOT / "docs/engines.md").read_text()
    assert all(f"canary:zoo/{kind}/published" in job for kind in found)
    assert (
        f"each of {job.count('canary:zoo/')} architectures" in page and f"for {len(found)} of those" in page
    )


def test_a_recipe_gives_the_same_bytes_and_prompts_for_ever(tmp_path):
    digest = hashlib.sha256(repr(zoo.prompts()).encode())
    # Between them they have seeded tensors, tables of floats and tables of integers.
    for kind in ("minimax", "deepseek_v4"):
        write_recipe(ZOO.recipes[kind]["plain"], tmp_path)
        digest.update(b"".join(file.read_bytes() for file in sorted(tmp_path.iterdir())))
    assert digest.hexdigest()[:16] == "d6c32c55453625f3"


def test_every_architecture_of_the_reference_is_in_the_zoo_or_has_its_reason():
    from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL

    from farm_workers.engines.transformers.support import architectures

    assert sorted([*ZOO.recipes, *ZOO.left_out]) == architectures()
    missing = CAUSAL.keys() - ZOO.recipes.keys()
    assert [kind for kind in missing if f"`{kind}`" not in PAGE.partition("## What is left out")[2]] == []
    present = len(CAUSAL) - len(missing)
    assert present >= 180
    canaries = sum(map(len, zoo.shipped().recipes.values()))
    figures = f"{present} of the {len(CAUSAL)}", f"{len(ZOO.recipes) - present} more", f"{canaries} canaries"
    assert all(figure in PAGE for figure in figures)


def test_every_window_is_outgrown_and_no_base_or_epsilon_is_a_usual_one():
    longest = max(map(len, zoo.prompts()))
    for kind in ZOO.recipes:
        config = text_config(kind)
        assert 2 * (config.get("sliding_window") or 0) < longest, kind
        assert config.get("rope_theta", 0) < 10000, kind
        if config.get("kv_lora_rank"):
            assert config.get("qk_rope_head_dim", 0) * config["num_attention_heads"] != config["hidden_size"]
        assert config.get("rms_norm_eps") not in (1e-5, 1e-6), kind


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gemma3_text", "gemma4_text", "qwen3_5_moe_text"])
def test_no_width_equals_another_or_follows_from_the_others(kind):
    config = text_config(kind)
    hidden, heads, head = (config[key] for key in ("hidden_size", "num_attention_heads", "head_dim"))
    groups = config["num_key_value_heads"]
    assert hidden != heads * head
    assert len({1, groups, heads // groups, heads}) == 4
    assert config.get("intermediate_size", 1) % hidden
    assert config.get("query_pre_attn_scalar") != head


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("gemma3_text", "layer_types", ["sliding_attention", "full_attention"]),
        ("qwen3_5", "layer_types", ["linear_attention", "full_attention"]),
        # Its defaults have no attention at all.
        ("granitemoehybrid", "layer_types", ["linear_attention", "full_attention"]),
        ("gemma4_text", "num_kv_shared_layers", 2),
        ("deepseek_v3", "first_k_dense_replace", 1),
    ],
)
def test_an_architecture_keeps_what_makes_it_special(kind, key, value):
    assert text_config(kind)[key] == value


def test_the_variants_turn_on_optional_maths_in_both_spellings(tmp_path):
    variants = {variant: logits("gemma3_text", variant, tmp_path) for variant in ZOO.recipes["gemma3_text"]}
    assert gap(variants["rope"], variants["rope-parameters"]) == 0
    assert gap(variants["rope"], variants["plain"]) > 0.1 < gap(variants["options"], variants["plain"])
    assert text_config("gemma3_text", "rope").keys() >= {"rope_theta", "rope_local_base_freq", "rope_scaling"}
    assert "rope_theta" not in text_config("gemma3_text", "rope-parameters")
    options = text_config("gemma2", "options")
    assert options["attention_bias"] and options["attn_logit_softcapping"] < 5


@pytest.mark.parametrize("kind", ["mistral3", "qwen3_vl", "qwen3_5"])
def test_the_text_tower_of_a_model_for_images_is_scored(kind, tmp_path):
    whole = logits(kind, "plain", tmp_path)
    assert whole[0].std() > 0.3
    assert gap(logits(kind, "plain", tmp_path, "chunked"), whole) < ROUNDING


def test_only_a_changed_key_that_a_release_lacks_skips_a_canary(tmp_path):
    recipe = ZOO.recipes["llama"]["plain"]
    config = recipe["config"] | {"new_scale": 2.0}
    write_recipe({**recipe, "config": config}, tmp_path)
    assert load(tmp_path, "canary:zoo/llama/plain").precision == "float32"
    write_recipe({**recipe, "config": config | {zoo.SWITCHES: ["new_scale"]}}, tmp_path)
    with pytest.raises(Unsupported, match="does not know new_scale"):
        load(tmp_path, "canary:zoo/llama/plain")


def test_a_release_that_has_the_architecture_and_cannot_load_it_does_not_skip_it(tmp_path):
    recipe = ZOO.recipes["llama"]["plain"]
    config = recipe["config"] | {"transformers_version": "99.0.0"}
    write_recipe({"config": config, "tensors": recipe["tensors"][1:]}, tmp_path)
    with pytest.raises(Refused, match="weights do not fit"):
        load(tmp_path, "canary:zoo/llama/plain")


@pytest.mark.long
def test_the_generator_gives_the_shipped_recipes_and_reasons(tmp_path):
    file = tmp_path / "recipes.json.xz"
    kinds = ["gemma3_text", "mistral3", "mamba2"]
    subprocess.run([sys.executable, "-m", zoo.__name__, "--to", file, *kinds, "cpmant"], check=True)
    made = zoo.read(file)
    assert json.dumps(made.recipes) == json.dumps({kind: GENERATED[kind] for kind in sorted(kinds)})
    assert made.left_out == {"cpmant": ZOO.left_out["cpmant"]}


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("bart", "batched"),
        ("rwkv", "padded"),
        ("glm4v", "packed"),
        ("cohere_compass_text", "packed"),
        ("gemma3n_text", "flags"),
    ],
)
def test_an_unusual_architecture_is_called_as_its_manual_says(kind, path, tmp_path):
    write_recipe(ZOO.recipes[kind]["plain"], tmp_path)
    scorer, prompts = load(tmp_path), zoo.prompts()[:2]
    assert gap(score(scorer, path, prompts), score(scorer, "prefill", prompts)) < ROUNDING
    if PATH_TABLE[path].calls:
        assert not any("Error" in cause for cause in by_call(scorer, path, prompts)[1].values())


@pytest.mark.parametrize(("kind", "path"), [("prophetnet", "chunked"), ("openai-gpt", "speculative")])
def test_a_call_that_an_architecture_declines_is_skipped(kind, path, tmp_path):
    with pytest.raises(Unsupported, match="cache"):
        logits(kind, "plain", tmp_path, path)


def test_a_model_whose_defaults_ban_its_prompts_words_can_be_sampled(tmp_path):
    write_recipe(ZOO.recipes["blenderbot"]["plain"], tmp_path)
    assert len(set(load(tmp_path).draw(zoo.prompts()[0], {"temperature": 1.0}, 50, 0))) > 1
