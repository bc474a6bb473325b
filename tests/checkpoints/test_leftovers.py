"""A reference uses every tensor that its logits could depend on, or is refused."""

import pytest
import torch

from farm_workers import canaries
from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import write_recipe
from farm_workers.engines.transformers import mapped
from farm_workers.interface import Refused, Unsupported
from tests.support.cli import hf
from tests.support.stray_tensors import add, reference, with_stored_head
from tests.support.tiny_models import write_model
from tests.support.transformers_paths import load

LAYER = "model.layers.1"


def llama_with(folder, *names, **config):
    write_model(canaries.config("llama") | config, folder)
    return add(folder, {name: torch.ones(4) for name in names})


@pytest.fixture(params=["small", "streamed", "loaded as a target is"])
def options(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(mapped, "WHOLE_PARAMETERS", 0)
    return {"subfolder": ""} if request.param == "loaded as a target is" else {}


@pytest.mark.parametrize(
    "name",
    [
        f"{LAYER}.self_attn.q_norm.weight",
        f"{LAYER}.self_attn.q_proj.bias",
        f"{LAYER}.self_attn.sinks",
        f"{LAYER}.mlp.up_proj.weight_gain",
        f"{LAYER}.mlp.e_score_correction_bias",
        "model.layers.2.input_layernorm.weight",
        "model.embedding_norm.weight",
        "lm_head.bias",
    ],
)
def test_a_tensor_that_would_be_ignored_is_refused(tmp_path, options, name):
    with pytest.raises(Unsupported, match=f"leave 1 of the checkpoint's tensors unused.*{name}"):
        reference(llama_with(tmp_path, name), **options)


def test_a_target_may_ignore_a_tensor_so_that_its_runs_show_the_fault(tmp_path):
    assert load(llama_with(tmp_path, f"{LAYER}.self_attn.q_norm.weight"))


def test_a_weight_that_would_be_made_up_is_refused(tmp_path, options):
    with pytest.raises(Refused, match=r"1 missing.*lm_head\.weight"):
        reference(add(llama_with(tmp_path, tie_word_embeddings=False), {"lm_head.weight": None}), **options)


def test_what_the_logits_of_text_cannot_depend_on_may_be_left(tmp_path, options):
    attention = ("rotary_emb.inv_freq", "rotary_emb.cos_cached", "bias", "masked_bias", "k_proj.k_scale")
    names = [f"{LAYER}.self_attn.{name}" for name in attention]
    names += ["mtp.fc.weight", "model.mtp_layers.0.norm.weight", "v_head.summary.weight", "score.weight"]
    names += ["model.vision_tower.norm.weight", "audio_encoder.conv.bias", "model.mm_projector.0.weight"]
    assert reference(llama_with(tmp_path, *names), **options)


def test_only_as_many_further_layers_as_the_config_counts_are_for_drafts(tmp_path):
    drafts = {"num_nextn_predict_layers": 1}
    assert reference(llama_with(tmp_path, "model.layers.2.eh_proj.weight", **drafts))
    with pytest.raises(Unsupported, match=r"model\.layers\.3"):
        reference(llama_with(tmp_path, "model.layers.3.eh_proj.weight", **drafts))


def test_a_bias_may_be_left_only_if_it_is_zero_even_in_a_module_that_is_renamed(tmp_path):
    canaries.build("mixtral", tmp_path)
    name = f"{LAYER}.block_sparse_moe.gate.bias"
    assert reference(add(tmp_path, {name: torch.zeros(4)}))
    with pytest.raises(Unsupported, match=r"mlp\.gate\.bias"):
        reference(add(tmp_path, {name: torch.ones(4)}))


@pytest.mark.parametrize("factor", [1, 2])
def test_a_stored_head_is_used_even_if_the_config_ties_it(tmp_path, options, factor):
    network = reference(with_stored_head(tmp_path, factor), **options)
    assert torch.equal(network.lm_head.weight, factor * network.model.embed_tokens.weight)


@pytest.mark.parametrize("name", ["dots3_note/plain", "llama4/plain", "mllama/plain", "emu3/options"])
def test_a_multimodal_canary_that_is_loaded_for_text_alone_has_a_reference(tmp_path, name):
    """The last ties its head only in its `text_config`."""
    kind, variant = name.split("/")
    write_recipe(zoo.shipped().recipes[kind][variant], tmp_path)
    assert reference(tmp_path)


@pytest.mark.slow
def test_no_logits_are_pinned_and_the_run_says_why(farm):
    model = llama_with(farm.folder / "m", f"{LAYER}.self_attn.q_norm.weight")
    job = {"models": str(model), "targets": [hf("hf")], "prompts": [{"ids": [5, 6, 7]}], "paths": "prefill"}
    [run] = farm.submit(job, status=3)["runs"]
    assert "unused" in run["reason"] and "q_norm" in run["reason"]
    assert not farm.sql("select * from pinned_logits")
