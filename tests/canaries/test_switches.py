"""If an engine ignores a key that the maths reads, some canary of the architecture shows it."""

import json
from pathlib import Path

import pytest
import torch

from farm.plan import content_hash
from farm_workers.canaries import zoo
from farm_workers.canaries.zoo import switches
from farm_workers.canaries.zoo.coverage import Effect, measure


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def split(kind):
    """The variants that had gaps, and those that were added to close them."""
    variants = zoo.shipped().recipes[kind]
    added = {name: variants[name] for name in switches.VARIANTS if name in variants}
    return {name: recipe for name, recipe in variants.items() if name not in added}, added


def test_the_added_variants_never_change():
    lines = Path(__file__).with_name("switches_hashes.txt").read_text().splitlines()
    added = {kind: split(kind)[1] for kind in zoo.shipped().recipes}
    hashes = {kind: content_hash(each)[:16] for kind, each in added.items() if each}
    assert hashes == dict(map(str.split, lines))


@pytest.mark.parametrize(
    ("kind", "gaps", "left"),
    [
        ("mpt", {"attn_config.clip_qkv", "attn_config.softmax_scale"}, set()),
        ("llava", {"tie_word_embeddings"}, set()),
        ("gpt_neox", {"rope_parameters.beta_fast", "rope_parameters.partial_rotary_factor"}, set()),
        ("bert", {"type_vocab_size", "add_cross_attention"}, {"add_cross_attention"}),
    ],
)
def test_the_shipped_variants_are_those_that_close_the_gaps(kind, gaps, left):
    earlier, added = split(kind)
    before = measure(earlier)
    assert before.gaps.keys() == gaps
    made, after = switches.recipes(earlier, before)
    assert json.dumps(made, sort_keys=True) == json.dumps(added, sort_keys=True)
    assert after.gaps.keys() == left
    assert after.covered.keys() == before.covered.keys() | (gaps - left)


def test_a_key_is_covered_by_what_leaving_it_out_does_and_an_unread_one_is_not_counted():
    found = measure({"plain": zoo.recipe_of("zoo/helium/plain")})
    assert found.covered["rms_norm_eps"] is Effect.MOVES
    assert found.covered["intermediate_size"] is Effect.BREAKS
    assert "mlp_bias" in found.gaps
    assert "max_position_embeddings" not in found.covered | found.gaps
