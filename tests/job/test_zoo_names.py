"""The names that stand for several canaries."""

from pathlib import Path

import pytest

from farm.errors import BadInput
from farm.job import job_from_dict
from farm.plan import Adoption, PlannedTarget
from farm_workers import canaries
from farm_workers.canaries import zoo


def job(models, /, adopted=(), **target):
    keys = {"models": models, "targets": [{"engine": "transformers", **target}]}
    return job_from_dict(keys, Path.cwd(), "job", lambda: adopted)


def names(models, **keys):
    return [model.name.removeprefix("canary:") for model in job(models, **keys).models]


def test_an_architecture_brings_its_variants_and_those_of_its_text_tower():
    variants = ("plain", "options", "published", "rope", "rope-parameters")
    tower = [f"zoo/gemma3_text/{variant}" for variant in variants]
    own = [f"zoo/gemma3/{variant}" for variant in ("plain", "published", "switches")]
    assert names(["canary:zoo/gemma3"]) == [*own, *tower]
    assert names(["canary:zoo/gemma3_text/rope"]) == ["zoo/gemma3_text/rope"]


def test_all_leaves_out_the_zoo_in_a_job_and_in_a_target():
    assert names(["canary:all"]) == canaries.names()
    picked = job(["canary:all", "canary:zoo"], models=["canary:all", "canary:zoo/mamba"]).target_models
    assert {name for name in picked["transformers"] if "zoo" in name} == {
        "canary:zoo/mamba/plain",
        "canary:zoo/mamba/options",
        "canary:zoo/mamba/switches",
    }


def test_a_canary_takes_the_entry_that_names_it_most_closely():
    models = job(["canary:zoo", {"source": "canary:zoo/olmo3", "reference": {"dtype": "float32"}}]).models
    assert len(models) == sum(map(len, zoo.shipped().recipes.values()))
    assert {model.name.split("/")[1] for model in models if model.reference.chosen} == {"olmo3"}


def test_an_adopted_architecture_keeps_its_canaries_when_a_later_farm_ships_others():
    reference = PlannedTarget("reference", "transformers", packages=("transformers==5.0.0",))
    adopted = [Adoption("llama", {"plain": zoo.recipe_of("zoo/mistral/plain")}, reference)]
    (model,) = job(["canary:zoo/llama"], adopted).models
    assert "MistralForCausalLM" in model.source.recipe
    assert model.reference.target == reference


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("canary:zoo/gema3", "Did you mean 'gemma3'"),
        ("canary:zoo/", "no architecture ''"),
        ("canary:zoo/qqqq", "farm reference adopt"),
        ("canary:zoo/cpmant", "it is not causal"),
        ("canary:zoo/mamba/rope", "has the variants plain, options"),
        ("canary:zoo/llama5", "farm reference adopt"),
        ("canary:zoo/gemma3/rope", "Its text tower is zoo/gemma3_text"),
        ("canary:zoo/gemma3n", "timm library.* Its text tower is zoo/gemma3n_text"),
        ("canary:zo", "Did you mean 'zoo'"),
        ({"source": "canary:zoo/llama", "reference": {"source": "canary:llama"}}, "is several models"),
    ],
)
def test_a_wrong_name_says_what_to_write(entry, said):
    with pytest.raises(BadInput, match=said):
        job([entry])
