"""The sampler audit on simulated draws."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from farm.verdict.audits.encoding import decode, encode, received
from farm.verdict.audits.sampler import judge_sampler
from farm.verdict.audits.sampler_change import same_sampler
from farm_workers.audits.positions import pool
from farm_workers.audits.sampler import audit_sampler
from farm_workers.audits.steps import Steps, expected
from farm_workers.interface import Refused, Unsupported
from scorecard.audits import SIMULATED_FAULTS, simulated_honest
from scorecard.samplers import Simulated

RATE = 1e-3
LLAMA_CPP = {
    "temperature_last": True,
    "defaults": {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
}
LARGE = {"vocabulary": 4000, "spread": 2.0, "precision": "bfloat16"}


@pytest.fixture
def audit(tmp_path):
    def run(fault=None, samplers=(), options=None, seed=0, scorer=None, **shape):
        scorer = scorer or Simulated(1, fault, **shape)
        return audit_sampler(scorer, scorer.prompts, samplers, tmp_path, options or {}, seed * 10**6)

    return run


def test_honest_audits_raise_no_alarm():
    assert [outcome.text for outcome in simulated_honest(120) if not outcome.passed] == []


@pytest.mark.parametrize("shape", [{}, LARGE], ids=["small", "large with ties"])
@pytest.mark.parametrize(("fault", "words"), SIMULATED_FAULTS, ids=str)
def test_a_fault_is_named_and_no_other_is(audit, fault, words, shape):
    outcome = judge_sampler(audit(fault, **shape), RATE)
    named = [part for part in outcome.text.split("; ") if "deterministic" not in part]
    assert not outcome.passed
    assert len(named) == 1 and named[0].startswith(words), outcome.text


@pytest.mark.parametrize(
    ("fault", "sampler", "words"),
    [
        ({"forced": {"top_k": 5}}, {"top_k": 30}, "a hidden top-k of 5, which no setting lifts; with"),
        ({"forced": {"top_k": 0}}, {"top_k": 5}, "top-k has no effect; with"),
        ({"min_p_first": True}, {"top_p": 0.7, "min_p": 0.1}, "min-p applied before top-p; with"),
        ({"top_p_first": True}, {"top_p": 0.7, "top_k": 15}, "top-p applied before top-k; with"),
        ({"factor": 0}, {}, "an effective temperature of 0, whatever is asked for; with"),
        ({"defaults": {"repetition_penalty": 2}}, {}, "a hidden default repetition penalty of 2; with"),
        ({"favoured": 40}, {}, "the draws with no settings do not follow the logits, in a way that no known"),
        (
            LLAMA_CPP,
            {"temperature": 0.7, "top_p": 0.9},
            "temperature applied after top-p and min-p; a hidden default temperature of 0.8; a hidden "
            "default top-k of 40; a hidden default top-p of 0.95; a hidden default min-p of 0.05; with",
        ),
    ],
)
def test_one_sampler_is_enough_to_name_a_fault(audit, fault, sampler, words):
    assert judge_sampler(audit(fault, [sampler]), RATE).text.startswith(words)


def test_it_says_which_way_determinism_moved(audit):
    cold, hot = (judge_sampler(audit({"factor": f}, [{}]), RATE).text for f in (0.6, 1.5))
    assert "times more deterministic" in cold and "times less deterministic" in hot


def test_it_gives_no_direction_that_chance_could_explain(audit):
    found = audit({"factor": 0.6}, [{}])
    (row,), case = found.rows[:1], found.cases[0]
    # Renaming the tokens of honest draws makes them wrong, and leaves them agreeing just as often.
    honest = audit({}, [{}]).cases[0].draws
    renamed = replace(case, draws=tuple((token + 1) % len(row.tokens) for token in honest))
    text = judge_sampler(replace(found, cases=(renamed,)), RATE).text
    assert "it is about as deterministic as its logits imply" in text


def test_what_it_says_it_could_detect_it_does(audit):
    error = judge_sampler(audit(), RATE).detectable
    assert error <= 0.2
    for factor in (1 + 1.3 * error, 1 / (1 + 1.3 * error)):
        assert not judge_sampler(audit({"factor": factor}), RATE).passed


@pytest.mark.parametrize(
    "sampler",
    [
        *({"temperature": value} for value in (0, 1e-4, 100)),
        *({"top_k": value} for value in (1, 900, 10**6)),
        *({"top_p": value} for value in (1e-9, 0.999999)),
        {"min_p": 1},
        {"repetition_penalty": 0.2},
        {"temperature": 0.8, "top_k": 30, "top_p": 0.8, "min_p": 0.1, "repetition_penalty": 1.3},
    ],
    ids=str,
)
def test_extreme_settings_are_no_false_alarm(audit, sampler):
    for shape in ({}, LARGE):
        outcome = judge_sampler(audit(None, [sampler], **shape), RATE)
        assert outcome.passed, outcome.text


def test_a_tie_at_a_cut_off_may_fall_either_way():
    row, _ = pool(0, (0,), np.array([3.0, 2.0, 1.0, 1.0, 1.0, 0.0]))
    for steps in (Steps(top_k=3), Steps(top_p=0.8), Steps(min_p=np.exp(-2))):
        implied = expected(row, steps, 0.002)
        assert implied.sure.tolist() == [True] * 2 + [False] * 4
        assert implied.possible.tolist() == [True] * 5 + [False]


def test_a_large_vocabulary_is_kept_in_few_levels():
    logits = np.random.default_rng(0).normal(0, 3, 150_000)
    logits[:9] = -np.inf
    row, levels = pool(0, (20, 30), logits)
    chances = np.exp(logits) / np.exp(logits).sum()
    assert len(row.logits) < 1500 and {20, 30} < set(row.tokens)
    assert np.abs(expected(row, Steps()).probabilities - np.bincount(levels, chances)).sum() < 1e-4


def test_the_models_own_defaults_are_named_but_pass(audit, tmp_path):
    declared = {"temperature": 0.6, "top_k": 8}
    assert not judge_sampler(audit({"defaults": declared}), RATE).passed
    (tmp_path / "generation_config.json").write_text(json.dumps(declared | {"do_sample": True}))
    followed, ignored = judge_sampler(audit({"defaults": declared}), RATE), judge_sampler(audit(), RATE)
    assert followed.passed and "generation_config.json applies (temperature 0.6, top-k 8)" in followed.text
    assert ignored.passed and "generation_config" not in ignored.text


def test_generate_options_can_lift_a_default(audit):
    found = audit({"defaults": {"top_k": 10}}, options={"top_k": 0, "max_new_tokens": 5})
    assert judge_sampler(found, RATE).passed and found.cases[0].sampler == {"top_k": 0}


def test_a_setting_that_is_not_modelled_is_pointed_out(audit):
    outcome = judge_sampler(audit({"favoured": 40}, options={"logit_bias": {"3": 2}}), RATE)
    assert "takes no account of logit_bias" in outcome.text


@pytest.mark.parametrize("fault", [LLAMA_CPP, {"favoured": 40}, {"batch": 32}, {"unseeded": True}], ids=str)
def test_a_known_difference_is_recognised_in_fresh_draws_and_a_change_is_not(audit, fault):
    before = audit(fault)
    assert same_sampler(audit(fault, seed=1), before, RATE)
    change = {"seed": 7, "batch": 1} if "batch" in fault else {"factor": 1.4}
    assert not same_sampler(audit(fault | change, seed=1), before, RATE)


def test_a_model_that_is_always_certain_is_skipped(audit):
    scorer = Simulated(1)
    scorer._rows[:, 9] = 50
    with pytest.raises(Unsupported, match="all but certain"):
        audit(scorer=scorer)


def test_broken_logits_and_draws_are_refused(audit):
    scorer = Simulated(1)
    for draws, words in (([256] * 2000, "outside its vocabulary"), ([1], "made 1 draws")):
        scorer.draw = lambda *_, draws=draws: draws
        with pytest.raises(Refused, match=words):
            audit(scorer=scorer)
    scorer._rows[1, 9] = np.nan
    with pytest.raises(Refused, match="NaN"):
        audit(scorer=scorer)


def test_a_setting_that_the_engine_lacks_costs_only_its_sampler(audit):
    class Old(Simulated):
        def draw(self, ids, sampler, count, seed):
            if "min_p" in sampler:
                raise Unsupported("it has no min_p")
            return super().draw(ids, sampler, count, seed)

    assert "4 samplers follow this target's logits; a sampler was left out: it has no min_p" in (
        judge_sampler(audit(scorer=Old(1)), RATE).text
    )
    assert judge_sampler(audit(scorer=Old(1, {"power": 2})), RATE).text.startswith(
        "temperature applied twice"
    )


def test_a_stored_audit_reads_back_and_a_damaged_one_is_refused(audit):
    found = audit(LLAMA_CPP, **LARGE)
    assert decode("sampler", encode(found)) == found
    assert {row.prompt for row in received("sampler", encode(found).encode(), {0: 5}).rows} == {5}
    case = found.cases[0]
    for damaged in (
        replace(found, cases=(replace(case, row=9),)),
        replace(found, cases=(replace(case, draws=(10**6,)),)),
        replace(found, cases=(replace(case, sampler={"typical_p": 1}),)),
        replace(found, rows=(replace(found.rows[0], sizes=()), *found.rows[1:])),
        replace(found, probes={"plain": case}),
        found.seeds,
    ):
        with pytest.raises(ValueError):
            received("sampler", json.dumps(asdict(damaged)).encode(), {0: 0})
