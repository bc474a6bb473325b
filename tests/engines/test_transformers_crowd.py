"""The crowded path, through transformers' continuous batching."""

import re
from dataclasses import replace

import numpy as np
import pytest
from transformers.generation.continuous_batching import cache, input_outputs, requests, scheduler

from farm_workers import canaries
from farm_workers.interface import Prompt, Unsupported
from tests.support.transformers_paths import gap, load_canary, score

[IDS] = (ids for ids in canaries.prompts("llama") if len(ids) == 27)
ROUNDING = 2e-4


@pytest.fixture
def llama(tmp_path):
    return load_canary("llama", tmp_path)


def wrong_rows(scorer):
    [crowded], [plain] = score(scorer, "crowded", [IDS]), score(scorer, "prefill", [IDS])
    return np.flatnonzero(np.abs(crowded - plain).max(axis=1) > ROUNDING).tolist()


@pytest.mark.parametrize(
    ("name", "preemptions", "cached"),
    [("llama", "1", "8"), ("qwen2-window", "1", "0"), ("mistral", "0", "0")],
)
def test_a_crowded_prompt_gives_its_plain_logits(name, preemptions, cached, tmp_path):
    scorer = load_canary(name, tmp_path)
    plain = score(scorer, "prefill", [IDS])
    assert gap(score(scorer, "crowded", [IDS]), plain) < ROUNDING
    assert scorer.settings["preemptions"] == preemptions
    assert scorer.settings["prefix_cache_hit_tokens"] == cached


def test_short_prompts_are_scored_whole(llama):
    prompts = [IDS[:length] for length in range(1, 14)]
    assert gap(score(llama, "crowded", prompts), score(llama, "prefill", prompts)) < ROUNDING


@pytest.mark.parametrize("length", [9, 27])
def test_no_request_outgrows_the_prompt(llama, length):
    positions = []
    llama.network.model.register_forward_pre_hook(
        lambda _, __, named: positions.append(named["position_ids"].max()) if "read_index" in named else None,
        with_kwargs=True,
    )
    score(llama, "crowded", [IDS[:length]])
    assert max(positions) == length - 1


def test_a_prompts_bits_do_not_depend_on_the_other_prompts(llama):
    [alone], [_, among] = score(llama, "crowded", [IDS]), score(llama, "crowded", [IDS[:20], IDS])
    assert np.array_equal(alone, among)


def test_a_fault_in_preempting_shows_from_the_step_after_it(llama, monkeypatch):
    restart = requests.RequestState.create_equivalent_initial_request

    def forgetful(state):
        restarted = restart(state)
        restarted.remaining_prefill_tokens[-len(state.generated_tokens)] += 1
        return restarted

    monkeypatch.setattr(requests.RequestState, "create_equivalent_initial_request", forgetful)
    assert wrong_rows(llama) == list(range(20, 27))


def test_a_result_that_lacks_the_tokens_from_before_a_preemption_is_an_error(llama, monkeypatch):
    output = requests.RequestState.to_generation_output

    def forgetful(state):
        return replace(output(state), generated_tokens=state.generated_tokens)

    monkeypatch.setattr(requests.RequestState, "to_generation_output", forgetful)
    with pytest.raises(RuntimeError, match=re.escape(f"but returned {[*IDS[21:], IDS[-1]]} after 17")):
        score(llama, "crowded", [IDS])


def test_a_fault_in_sharing_shows_from_the_end_of_the_shared_pages(llama, monkeypatch):
    match = cache.PagedAttentionCache.search_prefix_match

    def mistaken(paged, name, ids):
        if length := match(paged, name, ids):
            table = paged.cache_allocators["full_attention"].block_table[name]
            paged.cache_allocators["full_attention"].ledger.acquire(table[0])
            table[1] = table[0]
        return length

    monkeypatch.setattr(cache.PagedAttentionCache, "search_prefix_match", mistaken)
    assert wrong_rows(llama)[0] == 8


def test_a_token_that_is_drawn_from_another_requests_row_shows(llama, monkeypatch):
    prepare = input_outputs.ContinuousBatchingIOs.prepare_batch_tensors

    def swapped(inputs, *given, **named):
        prepare(inputs, *given, **named)
        if inputs.logits_indices[:2].tolist() == [0, 1]:
            inputs.logits_indices[:2] = inputs.logits_indices[:2].flip(0)

    monkeypatch.setattr(input_outputs.ContinuousBatchingIOs, "prepare_batch_tensors", swapped)
    assert {17, 18, 19} <= set(wrong_rows(llama))


def test_a_scheduler_that_never_takes_the_prompt_back_is_an_error_and_no_hang(llama, monkeypatch):
    waiting = scheduler.Scheduler._get_waiting_candidates
    monkeypatch.setattr(
        scheduler.Scheduler,
        "_get_waiting_candidates",
        lambda self: [state for state in waiting(self) if not state._true_initial_tokens],
    )
    with pytest.raises(RuntimeError, match="schedules none"):
        score(llama, "crowded", [IDS])


def test_the_model_is_as_it_was_after_a_path_that_was_given_up(tmp_path):
    scorer = load_canary("llama", tmp_path, options={"attn_implementation": "eager"})
    plain, rows = score(scorer, "prefill", [IDS]), scorer.crowded([Prompt(tuple(IDS))])
    next(rows)
    rows.close()
    assert scorer.network.config._attn_implementation == "eager"
    assert gap(score(scorer, "prefill", [IDS]), plain) == 0


def test_what_cannot_be_batched_is_skipped_with_the_cause(llama, tmp_path):
    with pytest.raises(Unsupported, match="no prompt"):
        score(llama, "crowded", [IDS[:1], IDS[:7]])
    with pytest.raises(Unsupported, match=r"failed on a trial request: .*linear_attention"):
        score(load_canary("mamba", tmp_path / "mamba"), "crowded", [IDS])
