"""The paths that call transformers in several ways."""

import inspect

import numpy as np
import pytest
import torch
import transformers

from farm_workers import canaries
from farm_workers.interface import Prompt, Unsupported
from farm_workers.paths import PATH_TABLE
from tests.support.transformers_paths import by_call, gap, load_canary, score

PROMPTS = [ids for ids in canaries.prompts("llama") if len(ids) in (1, 12, 27)]
ROUNDING = 2e-4
RIGHT_PADDED = "right padding in generate"


@pytest.fixture
def llama(tmp_path):
    return load_canary("llama", tmp_path)


def spoil(scorer, when):
    """Move the logits of each call to the model whose keyword arguments meet a condition."""

    def hook(_, __, named, output):
        if when(named):
            output.logits[..., 7] += 1

    scorer.network.register_forward_hook(hook, with_kwargs=True)


def gaps(scorer, path, plain):
    """For each call that gave rows, how far they are from the plain ones; and the calls' refusals."""
    rows, refusals = by_call(scorer, path, PROMPTS)
    assert {*rows, *refusals} <= set(PATH_TABLE[path].calls)
    found = {
        name: max(np.abs(own - plain[place][-len(own) :]).max() for place, own in given.items())
        for name, given in rows.items()
    }
    return found, refusals


@pytest.mark.parametrize("name", ["llama", "gemma4", "qwen3.5"])
@pytest.mark.slow
def test_every_call_gives_the_plain_logits_but_one_that_transformers_gets_wrong(name, tmp_path):
    scorer = load_canary(name, tmp_path)
    plain = score(scorer, "prefill", PROMPTS)
    for path in ("flags", "speculative", "resumed", "padded", *["packed"] * (name != "qwen3.5")):
        found, refusals = gaps(scorer, path, plain)
        wrong = {call: size > 1 for call, size in found.items() if not size < ROUNDING}
        assert wrong == ({RIGHT_PADDED: True} if (name, path) == ("llama", "padded") else {}), path
        assert not any("Error" in cause for cause in refusals.values())
        assert not refusals or name != "llama"


def test_flags_tries_every_argument_in_the_signature(llama):
    passed = set()
    llama.network.register_forward_pre_hook(lambda _, __, named: passed.update(named), with_kwargs=True)
    score(llama, "flags", PROMPTS[:1])
    assert set(inspect.signature(llama.network.forward).parameters) - passed == {"kwargs"}


@pytest.mark.parametrize(
    ("path", "when", "call"),
    [
        ("flags", lambda named: "labels" in named, "labels"),
        ("flags", lambda named: named.get("inputs_embeds") is not None, "inputs_embeds"),
        ("packed", lambda named: "cu_seq_lens_q" in named, "the arguments of DataCollatorWithFlattening"),
    ],
)
def test_a_fault_in_one_call_is_kept_whole_and_named(llama, path, when, call):
    plain = score(llama, "prefill", PROMPTS)
    spoil(llama, when)
    found = np.concatenate(score(llama, path, PROMPTS)) - np.concatenate(plain)
    assert found[:, 7] == pytest.approx(1, abs=ROUNDING)
    assert [name for name, size in gaps(llama, path, plain)[0].items() if size > ROUNDING] == [call]


def test_the_fault_in_generate_hides_no_other_fault_of_padding(llama):
    plain = score(llama, "prefill", PROMPTS)
    spoil(llama, lambda named: len(named.get("attention_mask", ())) == 1)
    wrong = {name for name, size in gaps(llama, "padded", plain)[0].items() if size > ROUNDING}
    assert wrong == {RIGHT_PADDED, "left padding in a batch of one", "right padding in a batch of one"}


def test_a_call_that_raises_is_named_and_the_others_go_on(llama):
    spoil(llama, lambda named: "labels" in named and 1 / 0)
    found, refusals = gaps(llama, "flags", score(llama, "prefill", PROMPTS))
    assert max(found.values()) < ROUNDING
    assert refusals == {"labels": "ZeroDivisionError: division by zero"}
    spoil(llama, lambda named: "position_ids" in named and 1 / 0)
    with pytest.raises(ZeroDivisionError):
        score(llama, "packed", PROMPTS)


@pytest.mark.parametrize(
    ("path", "options"), [("speculative", {}), ("generate", {"prompt_lookup_num_tokens": 3})]
)
def test_drafts_are_rejected_so_a_cache_that_keeps_them_shows(path, options, tmp_path, monkeypatch):
    scorer = load_canary("llama", tmp_path, generate_options=options)
    plain, cropped, crop = score(scorer, "prefill", PROMPTS), [], transformers.DynamicCache.crop

    def keep_the_first_rejected(cache, count):
        cropped.append(int(count))
        for layer in cache.layers if count else ():
            layer.values[..., count - 1, :] = layer.values[..., count, :]
        crop(cache, count)

    assert gap(score(scorer, path, PROMPTS), plain) < ROUNDING
    monkeypatch.setattr(transformers.DynamicCache, "crop", keep_the_first_rejected)
    assert gap(score(scorer, path, PROMPTS), plain) > 0.1
    assert set(cropped) == {0, -1, -2, -3}


@pytest.mark.parametrize("path", ["speculative", "resumed"])
def test_a_path_that_no_prompt_was_long_enough_for_is_skipped(llama, path):
    with pytest.raises(Unsupported, match="no prompt"):
        score(llama, path, [[5]])


def test_padding_stops_at_the_models_last_position(tmp_path):
    scorer, ids = load_canary("llama-dynamic-rope", tmp_path), canaries.prompts("llama")[3]
    widths = []
    scorer.network.model.register_forward_hook(lambda _, __, out: widths.append(out[0].shape[1]))
    score(scorer, "padded", [ids[:30]])
    assert max(widths) == 32
    with pytest.raises(Unsupported, match="no prompt"):
        score(scorer, "padded", [ids[:32]])


def test_kept_rows_have_one_type_in_bfloat16(tmp_path):
    scorer, prompt = (
        load_canary("llama", tmp_path, dtype="bfloat16"),
        Prompt(tuple(PROMPTS[2]), kept=(0, 9, 26)),
    )
    rows = [found.values for found in scorer.resumed([prompt])]
    assert [(each.dtype, len(each)) for each in rows] == [("uint16", 2), ("uint16", 1)]
    found = torch.from_numpy(np.concatenate(rows).view("int16")).view(torch.bfloat16)
    with torch.no_grad():
        assert (
            found - scorer.network(torch.tensor([prompt.ids])).logits[0, prompt.kept, :]
        ).abs().max() < 0.5
