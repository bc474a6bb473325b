"""The reference of a quantised checkpoint: its twin, what it refuses, and old pins that are wrong."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from sqlalchemy import select

from farm.errors import FarmError
from farm.store.pins import Pin, request_of
from farm.store.schema import pins
from farm.sweep.references import _refuse_misread
from farm_workers.activations import FLOAT4, FLOAT8, POWER_OF_TWO, Rounding
from farm_workers.engines.transformers import rounded_inputs
from farm_workers.engines.transformers.loader import load_network
from farm_workers.engines.transformers.rounded_inputs import rounded
from farm_workers.interface import Model, Target, Unsupported
from tests.checkpoints.test_reading import UP, change
from tests.support.cli import hf
from tests.support.quantised_models import quantised

IDS = [{"ids": list(range(5, 45))}]


def twin(folder):
    model = Model("m", str(folder), "hash", 256, 8, str(folder), for_reference=True, dequantise=True)
    return load_network(replace(model, rounds_activations=True), Target("transformers", "float32"))


@pytest.mark.parametrize(
    ("canary", "products"),
    # Each of two layers has four for attention. One token takes two experts, whose first two are fused.
    [("llama", 2 * (4 + 3)), ("mixtral", 2 * (4 + 2 * 2))],
)
def test_the_twin_rounds_before_every_quantised_product_and_no_other(tmp_path, monkeypatch, canary, products):
    quantised(tmp_path, "fp8", canary)
    seen = []
    monkeypatch.setattr(rounded_inputs, "rounded", lambda inputs, how: seen.append(how.dtype) or inputs)
    twin(tmp_path)(torch.tensor([[5]]))
    assert seen == [FLOAT8] * products


def test_the_twin_finds_a_module_that_was_renamed():
    network = torch.nn.ModuleDict({"new": torch.nn.Identity(), "other": torch.nn.Linear(2, 1, bias=False)})
    network["other"].weight.data.fill_(1)
    rounded_inputs.round_activations(
        network, {"old": Rounding("int8", scale=1)}, {"other.weight": ["old.weight"]}
    )
    assert network["other"](torch.tensor([[1.4, 2.3]])).item() == 3


@pytest.mark.parametrize(
    ("rounding", "values", "expected"),
    [
        # The block's scale would be 13 / 6, which is 2.25 in 8 bits.
        (Rounding(FLOAT4, 4, 1.0, FLOAT8), [13, -5.625, 1, 0.5], [13.5, -4.5, 1.125, 0]),
        (Rounding(FLOAT4, 2, steps=POWER_OF_TWO), [7.5, 2.6, 0.3, -0.1], [6, 3, 0.25, -0.09375]),
        (Rounding(FLOAT4, 4, 1.0, FLOAT8), [0, 0, 0, 0], [0, 0, 0, 0]),
        (Rounding("int8", spares=200), [300.3, 127, 2.4, -2.6], [300.3, 127, 2, -3]),
    ],
)
def test_inputs_are_rounded_as_their_format_defines(rounding, values, expected):
    assert rounded(torch.tensor([values]).float(), rounding)[0].tolist() == pytest.approx(expected)


def test_the_reference_refuses_a_tensor_that_it_would_leave_unused(tmp_path):
    quantised(tmp_path, "gptq")
    twin(tmp_path)
    change(tmp_path, {f"{UP}.smoothing": torch.ones(256)})
    with pytest.raises(Unsupported, match=f"{UP}.smoothing"):
        twin(tmp_path)


@pytest.mark.parametrize(
    ("kind", "settings", "remedy"),
    [
        ("modelopt-fp8", {}, "farm reference pin 7"),
        ("fp8", {"quant_method": "quark"}, "the model that it was made from"),
        ("w8a8", {"transform_config": {"config_groups": {"v": {}}}}, "the model that it was made from"),
        ("fp8", {}, None),
        ("w8a8", {}, None),
    ],
)
def test_an_old_pin_is_distrusted_if_its_weights_could_be_misread(plan, tmp_path, kind, settings, remedy):
    quantised(tmp_path / "m", kind)
    change(tmp_path / "m", **settings)
    [model] = plan(tmp_path / "m", prompts=IDS).models
    old = Pin(7, 1, "default", 1, "m", replace(model.reference, quantisation=None))
    _refuse_misread(replace(old, recipe=replace(old.recipe, vetted=True)), model)
    with pytest.raises(FarmError, match=f"reference 7 is not trusted.*{remedy}") if remedy else nullcontext():
        _refuse_misread(old, model)


def test_a_chosen_reference_of_a_released_format_keeps_its_name(plan, tmp_path):
    quantised(tmp_path / "m", "awq")
    [model] = plan(tmp_path / "m", prompts=IDS, reference={"dtype": "float32"}).models
    released = replace(
        model.reference.target, packages=("transformers==5.27.1", "compressed-tensors==0.21.0")
    )
    assert request_of(model.reference) == request_of(replace(model.reference, target=released))


@pytest.mark.long
def test_a_distrusted_pin_gives_no_verdict_until_it_is_replaced(farm, database, tmp_path):
    quantised(tmp_path / "m", "modelopt-fp8")
    job = {"models": [str(tmp_path / "m")], "targets": [hf("hf")], "prompts": IDS, "paths": "prefill"}
    job |= {"signatures": False}
    # transformers loads these weights without their scales.
    farm.submit(job, status=1)

    def as_released(connection):
        recipe = connection.scalar(select(pins.c.recipe))
        old = {key: value for key, value in recipe.items() if key not in ("vetted", "quantisation")}
        connection.execute(pins.update().values(recipe=old))

    database.write(as_released)
    [run] = farm.submit(job, status=3)["runs"]
    assert "reference 1 is not trusted" in run["reason"]
    farm.json("reference", "pin", 1, "--reason", "it had no scales")
    assert farm.submit(job, status=1)["runs"][0]["verdict"] == "regression"
