"""The sampler audit's greedy, unseeded and mixed requests."""

import json
from dataclasses import asdict, replace

import pytest

from farm.verdict.audits.encoding import decode, encode, received
from farm.verdict.audits.sampler import judge_sampler
from farm.verdict.audits.sampler_change import same_sampler
from farm_workers import canaries
from farm_workers.audits.sampler import audit_sampler
from farm_workers.interface import Prompt
from scorecard.samplers import Simulated, draw
from tests.support.transformers_paths import load_canary

RATE = 1e-3
SAMPLERS = [{"temperature": 0.7, "top_p": 0.9}, {"temperature": 1.3, "top_k": 20}]


class Batching(Simulated):
    """A simulated engine with a seed for each request, and one fault or none."""

    def __init__(self, fault=None, seed=1, **shape):
        super().__init__(seed, **shape)
        self.fault = fault

    def draw_together(self, ids, requests):
        row, mixed = self._rows[len(ids) - 1], any(seed is None for _, seed in requests)
        hot = {"factor": 1.5} if self.fault == "hot" else {}
        shared, drawn = {}, []
        for place, (sampler, seed) in enumerate(requests):
            if seed is not None and not (mixed and self.fault == "dropped seed"):
                drawn += draw(row, ids, sampler, 1, seed, {})
                continue
            sampler = requests[place - 1].sampler if self.fault == "leak" else sampler
            if str(sampler) not in shared:
                shared[str(sampler)] = draw(row, ids, sampler, len(requests), len(shared), hot)
            drawn.append(shared[str(sampler)][place])
        return drawn

    def draw_greedily(self, ids, count):
        second = {"temperature": 1} if self.fault == "samples" else {"top_k": 1}
        return {
            "one way": self.draw(ids, {"temperature": 0}, count, 0),
            "another": self.draw(ids, second, count, 0),
        }


@pytest.fixture
def audit(tmp_path):
    return lambda scorer, seed=0: audit_sampler(scorer, scorer.prompts, SAMPLERS, tmp_path, {}, seed)


def test_a_row_is_fetched_before_any_draw_from_it(audit):
    class Restless(Batching):
        """Its logits change with every prefill, and it draws from the last that it gave."""

        def prefill(self, prompts):
            if len(prompts) == 1:
                last = len(prompts[0].ids) - 1
                self._rows[last] = self._rows[last][::-1].copy()
            return super().prefill(prompts)

    assert "follow this target's logits" in judge_sampler(audit(Restless()), RATE).text


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_honest_engine_passes_and_the_reason_says_what_was_tried(audit, precision):
    assert judge_sampler(audit(Batching(precision=precision)), RATE).text == (
        "6,000 draws with 2 samplers follow this target's logits, with a seed and without; "
        "decoding is greedy in the 3 ways tried"
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("dropped seed", "a seed does not hold beside requests that have none: "),
        ("hot", "the draws with temperature 0.7, top-p 0.9 and no seed do not follow the logits"),
        ("leak", "decoding is not greedy with temperature 0 beside requests that sample: "),
        ("samples", "decoding is not greedy with another: "),
    ],
)
def test_a_fault_is_named_and_accepting_it_allows_no_other(audit, fault, words):
    found = audit(Batching(fault))
    outcome = judge_sampler(found, RATE)
    assert not outcome.passed and words in outcome.text
    assert same_sampler(audit(Batching(fault), seed=10**6), found, RATE)
    assert not same_sampler(audit(Batching("hot" if fault == "samples" else "samples")), found, RATE)


def test_an_audit_from_before_these_draws_reads_back_and_a_damaged_one_is_refused(audit):
    old = json.loads(encode(plain := audit(Simulated(1))))
    del old["greedy"], old["seeds"]["apart"], old["seeds"]["among_unseeded"], old["cases"][0]["seeded"]
    assert decode("sampler", json.dumps(old)) == plain
    found = audit(Batching())
    assert decode("sampler", encode(found)) == found
    for damaged in (
        replace(found, greedy={"one way": replace(found.cases[0], row=9)}),
        replace(found, seeds=replace(found.seeds, apart=(1,))),
    ):
        with pytest.raises(ValueError):
            received("sampler", json.dumps(asdict(damaged)).encode(), {0: 0})


def test_transformers_is_greedy_under_a_default_penalty_until_a_config_is_ignored(tmp_path, monkeypatch):
    defaults = {"do_sample": True, "temperature": 0.8, "repetition_penalty": 0.7}
    (tmp_path / "generation_config.json").write_text(json.dumps(defaults))
    scorer = load_canary("llama", tmp_path)
    prompts = {0: Prompt(tuple(canaries.prompts("llama")[2]))}

    def judged():
        return judge_sampler(audit_sampler(scorer, prompts, SAMPLERS[:1], tmp_path, {}), RATE)

    assert "decoding is greedy in the 5 ways tried" in judged().text
    assert scorer.network.generation_config.do_sample
    generate = type(scorer.network).generate

    def forgetful(network, ids, generation_config=None, **given):
        return generate(network, ids, **given or {"max_new_tokens": 1, "use_cache": False})

    monkeypatch.setattr(type(scorer.network), "generate", forgetful)
    assert judged().text.startswith("decoding is not greedy with GenerationConfig(do_sample=False) over")
