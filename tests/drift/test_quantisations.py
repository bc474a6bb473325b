"""`farm drift --by quant`, and the intervals that it gives."""

import numpy as np
import pytest

from farm.measure.positions import blank
from farm.measure.quality import contrast, quality
from tests.verdict.lab import Build

PROMPTS = tuple(range(6))


def quantised(level, roll):
    return Build(precision="quantised", level=level, roll=roll, keys={"options": {"bits": roll}})


def test_quantisations_are_ranked_and_close_ones_are_not_told_apart(lab, farm):
    builds = {"q4": quantised(4, 4), "q8": quantised(1, 8), "twin": quantised(4.01, 5), "f32": Build()}
    runs = {run.target: run for run in lab.sweep(builds, prompts=PROMPTS, paths=("prefill",))}
    [model] = farm.json("drift", "--by", "quant")["models"]
    rows = {row["target"]: row for row in model["quantisations"]}
    assert list(rows)[:2] == ["f32", "q8"] and model["position_count"] == 208
    kl = rows["q4"]["mean_kl"]
    assert kl["low"] < kl["value"] == pytest.approx(runs["q4"].mean_kl) and kl["value"] < kl["high"]
    unsure = [note for note in model["notes"] if "apart by KL" in note]
    assert len(unsure) == 1 and "twin" in unsure[0] and "q4" in unsure[0]
    assert unsure[0] in farm.run("drift", "--by", "quant").stdout

    [late] = farm.json("drift", "--by", "quant", "--from-position", 32)["models"]
    assert late["position_count"] == 8 + 16 + 4
    assert "reaches position 99" in farm.run("drift", "--by", "quant", "--from-position", 99, status=2).stderr
    assert "only with" in farm.run("drift", "--from-position", 1, status=2).stderr


def test_runs_on_other_prompts_are_left_out_by_name(lab, farm):
    lab.sweep({"old": quantised(1, 8)}, prompts=(0,))
    lab.sweep({"new": quantised(4, 4)}, prompts=(0, 1))
    [model] = farm.json("drift", "--by", "quant")["models"]
    assert [row["target"] for row in model["quantisations"]] == ["new"]
    assert model["notes"] == ["Left out, having been run on other prompts: old."]


def made_up(random, prompts, length):
    """Prompts that differ in how hard they are, with a long tail of KL, as real ones have."""
    found = []
    for _ in range(prompts):
        rows, hardness = blank(range(length)), random.normal(0, 0.3)
        rows["kl"] = np.exp(hardness + random.normal(0, 1, length))
        rows["top_token"] = random.random(length) < 0.1 * np.exp(hardness)
        rows["reference_next_logprob"] = random.normal(0.05 + 0.05 * hardness, 0.4, length)
        found.append(rows)
    return found


def test_the_intervals_hold_the_truth_about_nineteen_times_in_twenty():
    random = np.random.default_rng(1)
    truth = {
        "mean_kl": np.exp(1.09 / 2),
        "p99_kl": np.exp(2.326 * 1.09**0.5),
        "top1_agreement": 1 - 0.1 * np.exp(0.09 / 2),
        "perplexity_ratio": np.exp(0.05),
    }
    samples = [quality(made_up(random, 14, 130)) for _ in range(300)]
    for name, value in truth.items():
        estimates = [getattr(sample, name) for sample in samples]
        held = np.mean([each.low <= value <= (each.high or np.inf) for each in estimates])
        assert 0.91 <= held <= 0.995, (name, held)


def test_equal_quantisations_are_seldom_told_apart():
    random = np.random.default_rng(2)
    found = [contrast(made_up(random, 14, 60), made_up(random, 14, 60)) for _ in range(200)]
    assert np.mean([each.first_is_better is not None for figures in found for each in figures]) < 0.08


def test_a_few_tokens_give_no_interval():
    estimate = quality(made_up(np.random.default_rng(3), 1, 20)).mean_kl
    assert (estimate.low, estimate.high) == (None, None)
