"""The reference's record of its choices of expert, held against the models' own routers."""

import numpy as np
import pytest
import torch

from farm.verdict.rules.routing import Record
from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import write_recipe
from farm_workers.engines.transformers import reference
from farm_workers.engines.transformers.caller import Caller
from farm_workers.interface import Prompt
from farm_workers.signatures import flips
from tests.support.transformers_paths import load, load_canary

pytestmark = pytest.mark.slow

PROMPT = Prompt(tuple(range(20, 44)))


def caller(scorer):
    return Caller(scorer.network, None, False, 256, {})


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    return caller(load_canary("mixtral", tmp_path_factory.mktemp("mixtral"), dtype="float64"))


def recorded(call, prompt, widths=()):
    return Record({**flips.flips(call, prompt, dict(widths)), "positions": np.array(prompt.positions)})


def router_logits(call):
    return torch.stack(call([PROMPT.ids], output_router_logits=True).router_logits)


def test_margins_are_the_gaps_between_the_routers_choices(mixtral):
    logits, taken = router_logits(mixtral), mixtral.config.num_experts_per_tok
    ranked = logits.sort(descending=True).values
    gaps = (ranked[..., taken - 1] - ranked[..., taken]) / logits.std(-1, correction=0).clamp(min=1)
    assert flips.margins(mixtral, PROMPT)["margins"] == pytest.approx(gaps.amin(0).numpy(), abs=1e-5)


def test_a_flip_is_what_a_router_tipped_by_hand_does(mixtral):
    ranked = router_logits(mixtral).sort(descending=True)
    gaps = ranked.values[..., 1] - ranked.values[..., 2]
    layer, position = map(int, np.unravel_index(int(gaps[:, :20].argmin()), gaps[:, :20].shape))
    gate = mixtral.network.model.layers[layer].mlp.gate
    _, second, third = ranked.indices[layer, position, :3]
    towards = (gate.weight[third] - gate.weight[second]).detach()

    def tip(_, inputs):
        hidden = inputs[0].clone()
        hidden.view(len(PROMPT.ids), -1)[position] += (
            1.01 * gaps[layer, position] * towards / (towards @ towards)
        )
        return (hidden,)

    exact = mixtral([PROMPT.ids]).logits[0]
    with gate.register_forward_pre_hook(tip):
        tipped = mixtral.network(torch.tensor([PROMPT.ids])).logits[0].detach()
    expected = (tipped - exact).std(-1, correction=0).numpy()
    closest = next(recorded(mixtral, PROMPT).ties(position))
    assert expected[position] > 0.05
    assert closest.moved(np.arange(24), listed=False) == pytest.approx(expected, rel=0.1, abs=1e-6)


def test_a_prompt_taken_in_steps_has_the_same_flips_in_its_kept_rows(mixtral, monkeypatch):
    kept, rows = Prompt(PROMPT.ids, kept=(3, 17, 23)), np.array([17, 23])
    whole = next(recorded(mixtral, PROMPT).ties(10))
    monkeypatch.setattr(reference, "ONE_CALL_TOKENS", 16)
    monkeypatch.setattr(flips, "_WORK", 0)
    stepped = recorded(mixtral, kept, {10: whole.gap * 1.01})
    [tie] = stepped.ties(10)
    assert tie.moved(rows, listed=False) == pytest.approx(whole.moved(rows, listed=False), rel=1e-3)
    assert len(stepped.arrays["moved"]) == 1, "an expensive model is asked only for what a run needs"
    assert stepped.measured(11) == 0


def test_the_passes_are_bounded_however_many_ties_are_wanted(mixtral, monkeypatch):
    monkeypatch.setattr(flips, "_WORK", 0)
    arrays = recorded(mixtral, PROMPT, dict.fromkeys(range(24), np.inf)).arrays
    assert len(arrays["moved"]) == 32 < len(arrays["tie_gaps"])


@pytest.mark.parametrize(
    ("kind", "routed"), [("doge", False), ("gpt2", False), ("ergo", True), ("phimoe", True), ("dbrx", True)]
)
def test_a_model_is_routed_if_it_chooses_whatever_its_config_says(kind, routed, tmp_path):
    write_recipe(zoo.shipped().recipes[kind]["plain"], tmp_path)
    call = caller(load(tmp_path, dtype="float64"))
    assert flips.routes(call, [PROMPT]) == routed
    assert (flips.margins(call, PROMPT)["margins"] < np.inf).all() == routed
