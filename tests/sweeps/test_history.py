"""How verdicts follow from a series' history."""

import json
from xml.etree import ElementTree

import pytest

from farm_workers import canaries
from tests.support.cli import quick_job, quick_target, verdicts
from tests.support.tiny_models import write_model

pytestmark = pytest.mark.slow


def night(**fault):
    return quick_job(quick_target(fault=fault))


def only(sweeps, key="verdict"):
    return [run[key] for sweep in sweeps for run in sweep["runs"]]


def test_regressions_never_train_a_baseline(any_farm):
    bad = night(version="2.0", config={"rms_norm_eps": 1e-3})
    sweeps = any_farm.nights(night(), night(), bad, bad, night(version="3.0", noise=2e-7), status=1)
    assert only(sweeps) == ["noise", "identical", "regression", "regression", "noise"]
    assert "1.0 → 2.0" in only(sweeps, "reason")[2]
    assert only(sweeps, "finding_id") == [None, None, 1, 1, None]
    rows = any_farm.sql("SELECT engine_version, run_count, spread, usual_error FROM baselines ORDER BY 1")
    assert [(r["engine_version"], r["run_count"], r["spread"]) for r in rows] == [
        ("1.0", 2, 0),
        ("3.0", 1, 0),
    ]
    assert rows[0]["usual_error"] == only(sweeps, "rms_error")[0]


def test_small_steps_are_caught_against_the_first_level(farm):
    usual = only(farm.nights(night()), "rms_error")[0]
    sweeps = farm.nights(
        *(night(version=f"{step + 2}.0", noise=usual * 1.5**step) for step in range(5)), status=1
    )
    assert only(sweeps)[0] == "noise"
    assert "the series began with (at 1.0)" in only(sweeps, "reason")[only(sweeps).index("regression")]


def test_less_error_is_an_improvement_and_the_new_level_is_held(farm):
    rough = {"precision": "float16", "noise": 1e-4}
    sweeps = farm.nights(
        night(**rough),
        night(version="2.0", precision="float16"),
        night(version="3.0", **rough, seed=1),
        status=1,
    )
    assert only(sweeps) == ["noise", "improved", "regression"]


def test_a_precision_that_changes_by_itself_is_a_regression(farm):
    jobs = [
        quick_job(quick_target(fault=f, dtype=None))
        for f in ({}, {"version": "2.0", "default_dtype": "float16"})
    ]
    sweeps = farm.nights(*jobs, status=1)
    assert only(sweeps) == ["noise", "regression"]
    assert "changed by itself, from float32 to float16" in only(sweeps, "reason")[1]


def test_what_a_series_could_do_and_cannot_now_is_an_error(farm):
    never_could = quick_job(quick_target("old", {"version": "0.5", "do": "refuse"}))
    sweeps = farm.nights(night(), night(version="2.0", do="refuse"), never_could, status=3)
    assert only(sweeps) == ["noise", "error", "skipped"]


def test_quantised_weights_start_new_but_are_still_checked(farm):
    coarse = {"precision": "quantised", "noise": 0.02}
    job = quick_job(
        quick_target("fine", coarse, options={"kind": 1}),
        quick_target("nan", coarse | {"nan": True}, options={"kind": 2}),
        paths=["prefill", "decode"],
    )
    first, second = farm.nights(job, job, status=1)
    assert verdicts(first) == {"fine": "new", "nan": "regression"}
    assert verdicts(second) == {"fine": "identical", "nan": "regression"}
    assert "unverified" in second["runs"][0]["reason"]
    assert "NaN or infinity at 48 of 168 positions (see prompt 2, position 0" in second["runs"][2]["reason"]
    farm.submit(quick_job(quick_target("other", coarse, options={"kind": 3})), "--strict", status=3)


def test_against_makes_another_target_the_baseline(farm):
    coarse = {"precision": "quantised", "noise": 0.02}
    sweep = farm.submit(
        quick_job(
            quick_target("same", coarse | {"version": "2.0"}, against="prod"),
            quick_target("rolled", coarse | {"version": "3.0", "seed": 1}, against="prod"),
            quick_target("worse", coarse | {"version": "4.0", "noise": 0.1}, against="prod"),
            quick_target("prod", coarse),
        ),
        status=1,
    )
    assert verdicts(sweep) == {"prod": "new", "same": "identical", "rolled": "noise", "worse": "regression"}
    assert "times the error of prod" in sweep["runs"][2]["reason"]


def test_a_changed_setting_or_model_is_named(farm):
    job = quick_job(models=["./model"], prompts=[{"ids": [1, 5, 9, 200, 7]}])
    canaries.build("llama", farm.folder / "model")
    _, second = farm.nights(job, job | {"targets": [quick_target(options={"kernel": "fast"})]})
    assert second["notes"] == ["t: a changed setting starts new series (options.kernel unset → fast)"]
    config = farm.folder / "model" / "config.json"
    config.write_text(config.read_text().replace("10000.0", "500.0"))
    third = farm.submit(job)
    assert third["notes"] == ["./model: the weights or config changed, so its runs start new series"]
    assert only([third]) == ["noise"]


def test_unseen_prompts_fall_back_on_the_twin(farm):
    old, new = [{"ids": list(range(3, 40))}], [{"ids": list(range(50, 90))}]
    sweeps = farm.nights(
        night() | {"prompts": old},
        night(scale=1.01) | {"prompts": new},
        night() | {"prompts": old + new},
        status=1,
    )
    assert only(sweeps) == ["noise", "regression", "noise"]


def test_a_trial_is_judged_but_leaves_no_mark(farm):
    job = quick_job(quick_target("good"), quick_target("<bad>", {"scale": 1.01}))
    assert verdicts(farm.submit(job, "--trial", "--junit", "out/junit.xml", status=1)) == {
        "good": "noise",
        "<bad>": "regression",
    }
    assert (
        farm.sql("SELECT 1 FROM baselines UNION ALL SELECT 1 FROM findings UNION ALL SELECT 1 FROM reruns")
        == []
    )
    suite = ElementTree.parse(farm.folder / "out/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("2", "1", "0")
    assert "1% too large" in suite.find("testcase/failure").get("message")


def test_analyze_appends_the_same_verdicts(any_farm):
    sweeps = any_farm.nights(night(), night(scale=1.01), night(), status=1)
    state = "SELECT finding_id, state FROM findings", "SELECT run_count, usual_error FROM baselines"
    before = [any_farm.sql(query) for query in state]
    assert any_farm.run("analyze").stdout.count("0 changed") == 3
    rows = any_farm.sql("SELECT verdict, latest FROM verdicts ORDER BY judgement_id")
    assert [row["verdict"] for row in rows] == only(sweeps) * 2
    assert [bool(row["latest"]) for row in rows] == [False] * 3 + [True] * 3
    assert [any_farm.sql(query) for query in state] == before


def test_a_wrong_reference_is_doubted_and_can_be_replaced(farm):
    job = quick_job(
        quick_target("a", {"version": "2.0"}), quick_target("b", {"version": "3.0", "noise": 2e-7})
    )
    job["reference"] = quick_target(fault={"config": {"rope_theta": 9000.0}}, dtype="float64")
    del job["reference"]["name"]
    # The twin shares the reference's fault, so it vouches for neither target.
    first = farm.submit(job, status=1)
    assert all("may be the odd one out" in reason for reason in only([first], "reason"))

    farm.run("reference", "pin", 1, "--like", 1, "--dtype", "float64", "--reason", "RoPE was wrong")
    assert [(r["in_force"], r["engine_version"]) for r in farm.json("reference")] == [
        (False, "1.0"),
        (True, "2.0"),
    ]
    history = farm.sql("SELECT verdict, reference_id FROM verdicts WHERE run_id = 1 ORDER BY judgement_id")
    assert [tuple(row.values()) for row in history] == [("regression", 1), ("noise", 2)]
    assert farm.json("findings") == []
    assert only([farm.submit(job)]) == ["identical"] * 2


def test_a_quantised_run_cannot_become_the_reference_that_clears_it(farm):
    nights = (night(precision="quantised", noise=noise) for noise in (0.02, 0.1))
    (run,) = farm.nights(*nights, status=1)[1]["runs"]
    assert "the wrong one" not in run["reason"]
    refusal = farm.run("reference", "pin", 1, "--like", run["run_id"], "--reason", "a guess", status=2)
    assert "is quantised" in refusal.stderr
    assert [finding["state"] for finding in farm.json("findings")] == ["open"]


def test_no_reference_is_replaced_by_a_coarser_one(farm):
    # Its settings keep it at float16, whatever dtype it is asked for.
    farm.submit(night(precision="float16", noise=0.1), status=1)
    pin = ("reference", "pin", 1, "--reason", "a guess")
    assert "its precision is float16" in farm.run(*pin, "--like", 1, status=3).stderr
    assert "would pass faults" in farm.run(*pin, "--dtype", "bfloat16", status=2).stderr
    assert [each["in_force"] for each in farm.json("reference")] == [True]
    assert [finding["state"] for finding in farm.json("findings")] == ["open"]


def test_a_run_with_nan_cannot_become_the_reference(farm):
    farm.submit(night(nan=True), status=1)
    refusal = farm.run("reference", "pin", 1, "--like", 1, "--reason", "a guess", status=2)
    assert "is wrong whatever the reference says" in refusal.stderr


def test_a_repeat_of_a_new_run_says_what_it_could_detect(farm):
    coarse = night(precision="quantised", noise=0.02)
    sweeps = farm.nights(coarse, coarse, status=3)
    assert only(sweeps) == ["new", "identical"]
    assert 1.25 < only(sweeps, "detectable_ratio")[1] < 2


def test_many_tiny_models_share_the_cpus_and_lose_no_run(farm):
    names = [f"./m{number}" for number in range(16)]
    for number, name in enumerate(names):
        write_model(canaries.config("llama") | {"rope_theta": 100.0 + number}, farm.folder / name)
    target = quick_target(fault={"model": "./m5", "scale": 1.01})
    job = farm.write(quick_job(target, models=names, prompts=[{"ids": list(range(3, 30))}]))
    done = farm.run("submit", job, "--json", "--trial", status=1)
    assert "t on head (2 of 2): done" in done.stderr
    assert verdicts(json.loads(done.stdout), "model") == dict.fromkeys(names, "noise") | {
        "./m5": "regression"
    }
