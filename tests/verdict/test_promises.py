"""Sequences of nights in which a real fault could go green."""

from dataclasses import replace

import pytest

from tests.verdict.lab import ROUNDING, Bug, Build

GOOD = Build()
QUANTISED = Build(precision="quantised")
SLIGHT = Bug("scale", 1e-4)
ROPE = Bug("rope", 1e-2)
BLUR = Bug("blur", 15 * ROUNDING["quantised"])


def shown(runs):
    return [run.shown for run in runs]


def against(build, target="prod", **keys):
    return replace(build, keys={"against": target} | keys)


def accepted(lab, build, **job):
    assert lab.night(build, **job).verdict == "regression"
    lab.accept(1)


@pytest.mark.parametrize("bug", [Bug("nan"), Bug("scale", 1e-3), Bug("window", 1e-2), Bug("blur", 1e-4)])
def test_accepting_allows_no_other_fault_on_a_new_prompt(lab, bug):
    accepted(lab, GOOD.but("2.0", SLIGHT), prompts=(0, 1))
    assert lab.night(GOOD.but("2.0", SLIGHT)).shown == "accepted"
    run = lab.night(GOOD.but("3.0", SLIGHT, replace(bug, prompts=(2,))))
    assert (run.verdict, run.finding_id) == ("regression", 2)


@pytest.mark.parametrize(
    "bugs", [(Bug("rope", 2e-2),), (ROPE, SLIGHT), (ROPE, Bug("nan", prompts=(1,))), (Bug("blur", 1e-3),)]
)
def test_accepting_allows_nothing_larger_or_different(lab, bugs):
    accepted(lab, GOOD.but("2.0", ROPE))
    assert lab.night(GOOD.but("2.1", ROPE, roll=1)).shown == "accepted"
    assert lab.night(GOOD.but("2.2", Bug("rope", 5e-3))).shown == "accepted"
    run = lab.night(GOOD.but("3.0", *bugs))
    assert (run.verdict, run.finding_id) == ("regression", 2)


def test_another_fault_in_the_same_version_is_another_finding(lab):
    lab.night()
    assert lab.night(GOOD.but("2.0", SLIGHT)).finding_id == 1
    assert lab.night(GOOD.but("2.0", Bug("nan"))).finding_id == 2
    assert "0.01% too large" in lab.findings()[1].title and "NaN" in lab.findings()[2].title
    lab.accept(1)
    assert lab.night(GOOD.but("2.0", Bug("nan"))).verdict == "regression"


def test_sharing_an_accepted_fault_teaches_nothing(lab, farm):
    prod, following = GOOD.but("1.0", ROPE), against(GOOD.but("2.0", ROPE), threads=2)
    lab.sweep({"prod": prod})
    lab.accept(1)
    assert shown(lab.sweep({"prod": prod, "next": following})) == ["accepted", "accepted"]
    assert farm.sql("SELECT * FROM baselines") == []
    assert shown(lab.sweep({"prod": prod.but("3.0"), "next": following.but("3.0")})) == ["noise", "identical"]
    assert (
        lab.sweep({"next": replace(following, version="4.0", keys={"threads": 2})})[0].verdict == "regression"
    )


def test_a_coarser_target_excuses_no_fault_and_closes_no_finding(lab):
    bad = GOOD.but("2.0", SLIGHT)
    lab.night()
    lab.night(bad)
    runs = lab.sweep({"half": Build(precision="float16"), "t": against(bad, "half")}, job="other")
    assert (runs[1].verdict, runs[1].finding_id) == ("regression", 1)
    assert lab.states() == {1: "open"}


def test_matching_only_a_coarser_target_starts_no_baseline(lab):
    coarse = replace(QUANTISED, keys={"options": {"bits": 2}}, level=8)
    lab.twins = set()
    fine = lab.sweep({"prod": coarse, "next": against(Build(precision="bfloat16"))})[1]
    assert (fine.verdict, fine.baseline_id) == ("improved", None)
    assert "does not become a baseline" in fine.reason


def test_the_level_only_improves(lab):
    buggy = QUANTISED.but("1.0", BLUR)
    runs = [
        lab.night(build)
        for build in (buggy, QUANTISED.but("2.0"), buggy.but("3.0", BLUR), buggy.but("1.5", BLUR, roll=1))
    ]
    assert shown(runs) == ["new", "improved", "regression", "regression"]


def test_an_older_release_keeps_its_own_baseline_after_an_improvement(lab):
    rough = replace(QUANTISED, level=1.8)
    assert shown(lab.night(build) for build in (rough, QUANTISED.but("2.0"), rough)) == [
        "new",
        "improved",
        "identical",
    ]


def test_other_prompts_or_settings_do_not_hide_a_quantised_fault(lab):
    bad = QUANTISED.but("2.0", BLUR)
    lab.night(QUANTISED)
    assert lab.night(bad).finding_id == 1
    assert lab.night(bad, prompts=(3, 4)).verdict == "regression"
    threaded = replace(bad, keys={"threads": 1})
    assert shown(lab.night(threaded) for _ in range(2)) == ["regression"] * 2
    assert lab.states() == {1: "open"}


def test_a_new_run_closes_nothing_but_a_pass_against_it_does(lab):
    assert lab.night(QUANTISED.but("1.0", Bug("nan"))).finding_id == 1
    assert lab.night(QUANTISED.but("2.0")).verdict == "new"
    assert lab.states() == {1: "open"}
    assert lab.night(QUANTISED.but("2.0")).verdict == "identical"
    assert lab.states() == {1: "fixed"}


def test_wrong_bits_stay_wrong_until_the_reference_is_replaced(lab):
    mild = replace(QUANTISED, version="2.0", level=1.9)
    assert shown(map(lab.night, (QUANTISED, mild))) == ["new", "regression"]
    elsewhere = lab.night(replace(mild, keys={"threads": 1}), job="other")
    assert (elsewhere.verdict, elsewhere.compared_with) == ("regression", "wrong bits")
    assert "the same bits as run 2, which failed" in elsewhere.reason
    assert lab.night(replace(mild, keys={"threads": 2}, roll=1), job="third").verdict == "new"


@pytest.mark.parametrize("keys", [{}, {"options": {"rope_freq_base": 100}}])
def test_like_runs_on_their_first_night_are_evidence_about_each_other(lab, keys):
    runs = lab.sweep({"one": QUANTISED, "other": replace(QUANTISED, version="2.0", level=6, keys=keys)})
    assert shown(runs) == ["new", "regression"]
    assert "times the error of one" in runs[1].reason


def test_other_quantisation_settings_are_no_like_runs(lab):
    coarse = replace(QUANTISED, level=6, keys={"options": {"type_k": 2}})
    assert shown(lab.sweep({"one": QUANTISED, "other": coarse})) == ["new", "new"]


def test_a_job_that_lacks_the_failing_prompt_closes_nothing(lab):
    bad = GOOD.but("2.0", Bug("nan", prompts=(2,)))
    lab.night()
    lab.night(bad)
    assert shown(lab.night(bad, job=job, prompts=(0, 1)) for job in ("smoke", "nightly")) == [
        "noise",
        "identical",
    ]
    assert lab.states() == {1: "open"}
    lab.night(GOOD.but("3.0"), prompts=(2,))
    assert lab.states() == {1: "fixed"}


def test_an_older_sweep_that_is_resumed_late_closes_nothing_and_reopens_nothing(lab):
    lab.night()
    good = lab.start({"t": GOOD})
    bad = lab.start({"t": GOOD.but("2.0", ROPE)})
    lab.night(GOOD.but("2.0", ROPE))
    assert shown(lab.archive.judge(good)) == ["identical"]
    assert lab.states() == {1: "open"}
    lab.night(GOOD.but("3.0"))
    assert shown(lab.archive.judge(bad)) == ["regression"]
    assert lab.states() == {1: "fixed"}


def test_judging_again_keeps_accepted_nights_and_ignores_trials(lab, farm):
    bad = GOOD.but("2.0", ROPE)
    accepted(lab, bad)
    lab.night(bad)
    lab.night(GOOD.but("3.0"))
    lab.night(GOOD.but("4.0", SLIGHT), trial=True)
    assert farm.run("analyze").stdout.count("; 0 changed") == 4
    assert shown(lab.runs()) == ["regression", "accepted", "noise", "regression"]
    assert lab.states() == {1: "fixed"}
    farm.run("analyze", 4, status=1)


def test_comparing_a_faulty_run_with_its_fix_is_an_improvement(lab, farm):
    for build in (GOOD.but("1.0", ROPE), GOOD.but("2.0"), GOOD.but("3.0", SLIGHT)):
        lab.night(build)
    assert farm.json("compare", 1, 2)["verdict"] == "improved"
    assert farm.json("compare", 2, 1, status=1)["verdict"] == "regression"
    assert farm.json("compare", 1, 3, status=1)["verdict"] == "regression"
    farm.run("logits", 2, "--out", "fixed.npz")
    assert farm.json("compare", 1, "fixed.npz")["verdict"] == "improved"


def test_a_small_fault_does_not_hide_under_a_large_accepted_one(lab):
    bad = Build("2.0", (Bug("rope", 0.45),), "bfloat16")
    accepted(lab, bad)
    assert lab.night(replace(bad, version="3.0", roll=1)).shown == "accepted"
    assert lab.night(bad.but("4.0", *bad.bugs, Bug("window", 0.15))).finding_id == 2


def test_accepting_nan_allows_no_finite_error_in_its_place(lab):
    lab.night(QUANTISED)
    accepted(lab, QUANTISED.but("2.0", Bug("nan")))
    assert lab.night(QUANTISED.but("2.0", Bug("nan")), prompts=(0, 3)).shown == "accepted"
    assert lab.night(QUANTISED.but("3.0", BLUR)).verdict == "regression"


@pytest.mark.parametrize("bug", [Bug("nan"), Bug("blur", 1e-3)])
def test_a_second_fault_on_a_new_prompt_does_not_join_an_open_finding(lab, bug):
    lab.night(GOOD.but("1.0", SLIGHT), prompts=(0, 1))
    both = GOOD.but("2.0", SLIGHT, replace(bug, prompts=(2,)))
    assert lab.night(both).finding_id == 2
    assert "unlike finding 1" in lab.findings()[2].title
    lab.accept(1)
    assert lab.night(both).verdict == "regression"


def test_wrong_bits_stay_wrong_under_a_quantisation_setting_that_changes_nothing(lab):
    bad = QUANTISED.but("2.0", BLUR)
    assert shown(map(lab.night, (QUANTISED, bad))) == ["new", "regression"]
    assert lab.night(replace(bad, keys={"options": {"kv_cache_dtype": "auto"}})).verdict == "regression"


def test_other_software_on_other_prompts_is_not_taken_for_the_accepted_fault(lab):
    accepted(lab, GOOD.but("2.0", ROPE))
    assert lab.night(GOOD.but("2.0", ROPE), prompts=(4, 5)).shown == "accepted"
    assert lab.night(GOOD.but("3.0", Bug("blur", 2e-3)), prompts=(4, 5)).verdict == "regression"


def test_a_series_that_has_only_failed_does_not_start_its_baseline_on_as_much_error(lab):
    window = Bug("window", BLUR.size)
    assert lab.night(QUANTISED.but("1.0", window)).verdict == "regression"
    # The second fault hides the step that gave the first away.
    run = lab.night(QUANTISED.but("2.0", window, BLUR, roll=1))
    assert "as far from the reference as run 1, which failed" in run.reason
    assert shown([run, lab.night(QUANTISED.but("3.0", roll=2))]) == ["regression", "new"]
