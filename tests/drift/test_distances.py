"""`farm drift` and `drift_pairs`, on made-up engines whose rounding is known."""

import math
from functools import partial

import pytest

from farm.drift.distances import record_pairs
from farm.drift.pairs import MOST_RUNS
from farm.sweep.distances import unmeasured
from tests.support.cli import quick_job, quick_target
from tests.verdict.lab import Bug, Build

X86, ARM = Build(), Build(hardware="arm")


def sweep(lab, builds, **job):
    """With the step that a sweep takes after judging."""
    runs = lab.sweep(builds, **job)
    record_pairs(lab.database, lab.database.read(partial(unmeasured, sweep_id=runs[0].sweep_id)))
    return runs


def versions(farm):
    return sorted(
        (row["a_hardware"], row["a_engine_version"], row["b_hardware"], row["b_engine_version"])
        for row in farm.sql("select * from drift_pairs")
    )


def test_independent_rounding_is_as_far_apart_as_predicted_and_as_compare_says(lab, farm):
    half = Build(precision="bfloat16")
    a, b, _ = sweep(lab, {"x86": half, "arm": half.but(hardware="arm"), "exact": X86})
    [pair] = farm.json("drift")["pairs"]
    compared = farm.json("compare", a.id, b.id)["metrics"]
    assert (pair["a_run_id"], pair["b_run_id"], pair["identical"], pair["normal"]) == (
        a.id,
        b.id,
        False,
        True,
    )
    for name in ("position_count", "mean_kl", "rms_error", "max_abs_diff"):
        assert pair[name] == compared[name]
    assert 0 < pair["top1_flips"] == round((1 - compared["top1_agreement"]) * pair["position_count"])
    assert pair["rms_error"] == pytest.approx(pair["predicted_error"], rel=0.03)
    assert pair["mean_kl"] == pytest.approx(pair["predicted_kl"], rel=0.1)
    [row] = farm.sql("select * from drift_pairs")
    assert (row["mean_kl"], row["a_target"], row["b_hardware"]) == (pair["mean_kl"], "x86", "arm")


def test_a_repeated_night_adds_no_pair_and_figures_outlast_pruning(lab, farm):
    for _ in range(3):
        sweep(lab, {"x86": X86, "arm": ARM})
    assert versions(farm) == [("x86", "1.0", "arm", "1.0")]
    sweep(lab, {"x86": X86.but("2.0", roll=1), "arm": ARM.but("2.0")})
    assert versions(farm) == [
        ("arm", "1.0", "arm", "2.0"),
        ("x86", "1.0", "arm", "1.0"),
        ("x86", "1.0", "x86", "2.0"),
        ("x86", "2.0", "arm", "2.0"),
    ]
    before = [farm.json("drift", "--by", by)["pairs"] for by in ("version", "hardware")]
    assert sorted(pair["identical"] for pair in before[0]) == [False, True]
    assert len(before[1]) == 2
    lab.archive.prune()
    assert [farm.json("drift", "--by", by)["pairs"] for by in ("version", "hardware")] == before


def test_pairs_that_were_pruned_unmeasured_or_share_no_prompt_are_counted(lab, farm):
    lab.night(X86, prompts=(0,))
    lab.night(ARM, prompts=(1,))
    assert "Left out: 1 pair with no prompt in common" in farm.run("drift").stdout


def test_the_pairs_are_bounded(lab, farm):
    for version in range(MOST_RUNS + 3):
        sweep(lab, {"t": X86.but(f"1.{version}", roll=version)}, prompts=(0,))
    assert len(versions(farm)) == MOST_RUNS + 2
    assert "Left out: 3 older runs" in farm.run("drift").stdout
    assert len(farm.json("drift")["pairs"]) == math.comb(MOST_RUNS, 2)


@pytest.mark.parametrize("bug", [Bug("rope", 1e-3), Bug("nan", prompts=(1,))])
def test_a_fault_is_not_normal_and_teaches_no_prediction(lab, farm, bug):
    _, bad = sweep(lab, {"x86": X86, "arm": ARM.but(None, bug)})
    [pair] = farm.json("drift")["pairs"]
    assert pair["normal"] is False and pair["predicted_error"] < 1e-5
    assert pair["rms_error"] is None if bug.kind == "nan" else pair["rms_error"] > 1e-4
    assert f"no: see run {bad.id}" in farm.run("drift").stdout


def test_unverified_runs_are_not_called_normal(lab, farm):
    quantised = Build(precision="quantised")
    sweep(lab, {"x86": quantised, "arm": quantised.but(hardware="arm")})
    assert farm.json("drift")["pairs"][0]["normal"] is None


def test_many_models_are_summed_up_and_one_can_be_chosen(lab, farm):
    broken = ARM.but(None, Bug("rope", 1e-3, models=("c",)))
    sweep(lab, {"x86": X86, "arm": broken}, models=tuple("abcd"), paths=("prefill", "decode"), prompts=(0,))
    printed = farm.run("drift").stdout
    assert "medians over 4 models" in printed and "0 of 8" in printed and " c " in printed
    assert len(farm.json("drift", "--model", "a", "--path", "decode")["pairs"]) == 1
    assert "There are runs of a, b, c, d" in farm.run("drift", "--model", "e", status=2).stderr


def test_a_trial_is_seen_only_by_its_number(lab, farm):
    assert "There are no judged runs" in farm.run("drift").stdout
    a, _ = sweep(lab, {"x86": X86, "arm": ARM}, trial=True)
    assert farm.json("drift") == {"runs": [], "pairs": []} and versions(farm) == []
    assert len(farm.json("drift", a.sweep_id)["pairs"]) == 1
    assert "there is no sweep 9" in farm.run("drift", 9, status=2).stderr


def test_a_real_sweep_stores_its_pairs_and_its_baselines_name_their_target(any_farm):
    other = quick_target("other", {"noise": 1e-7}, env={"ATEN_CPU_CAPABILITY": "other"})
    a, b = any_farm.submit(quick_job(quick_target(), other))["runs"]
    [row] = any_farm.sql("select * from drift_pairs")
    compared = any_farm.json("compare", a["run_id"], b["run_id"])["metrics"]
    assert 0 < row["rms_error"] == compared["rms_error"]
    assert any_farm.json("drift")["pairs"][0]["mean_kl"] == row["mean_kl"]
    assert any_farm.sql("select target, dtype, quant from baselines order by target") == [
        {"target": name, "dtype": "float32", "quant": None} for name in ("other", "t")
    ]
