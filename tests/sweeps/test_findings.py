"""One finding for each cause, from its opening to its fix and relapse."""

import pytest

from tests.support.cli import quick_job, quick_target

pytestmark = pytest.mark.slow

ROPE = {"version": "2.0", "config": {"rope_theta": 9000.0}}


def night(fault=None, **keys):
    return quick_job(quick_target(fault=fault), **keys)


def outcomes(sweeps):
    return [(run["verdict"], run["finding_id"]) for sweep in sweeps for run in sweep["runs"]]


def states(farm):
    return {finding["finding_id"]: finding["state"] for finding in farm.json("findings", "--all")}


def test_accept_fix_relapse(any_farm):
    farm = any_farm
    assert outcomes(farm.nights(night(), night(ROPE), status=1)) == [("noise", None), ("regression", 1)]
    farm.run("accept", 1, "--reason", "intended upstream", "--by", "the release team")
    (finding,) = farm.json("findings")
    assert (finding["accepted_by"], finding["accepted_reason"]) == ("the release team", "intended upstream")
    assert "accepted already" in farm.run("accept", 1, "--reason", "again", status=2).stderr

    rolled = ROPE | {"version": "2.1", "noise": 2e-7}
    assert outcomes(farm.nights(night(ROPE), night(rolled), status=0)) == [("noise", 1)] * 2
    assert states(farm) == {1: "accepted"}
    assert outcomes(farm.nights(night({"version": "3.0"}))) == [("identical", None)]
    assert states(farm) == {1: "fixed"}
    assert outcomes(farm.nights(night(ROPE | {"version": "4.0"}), status=1)) == [("regression", 1)]
    assert states(farm) == {1: "open"}


def test_an_allowance_covers_one_pattern_in_its_own_series(farm):
    farm.nights(night(ROPE), status=1)
    farm.run("accept", 1, "--reason", "intended")
    on_top = night(ROPE | {"version": "2.1", "scale": 1.001})
    elsewhere = quick_job(quick_target(fault=ROPE, options={"kernel": "b"}), name="other")
    assert outcomes(farm.nights(on_top, elsewhere, status=1)) == [("regression", 2), ("regression", 1)]


def test_one_cause_is_one_finding_and_two_are_two(farm):
    job = quick_job(
        quick_target("rope", ROPE),
        quick_target("rope-plain", ROPE, env={"ATEN_CPU_CAPABILITY": "default"}),
        quick_target("rope-later", ROPE | {"version": "2.1"}),
        quick_target("scale", {"version": "3.0", "scale": 1.001, "paths": ["decode"]}),
        paths=["prefill", "decode"],
    )
    first, second = farm.nights(job, job, status=1)
    expected = [("regression", 1)] * 6 + [("noise", None), ("regression", 2)]
    assert outcomes([first]) == expected
    assert [finding for _, finding in outcomes([second])] == [finding for _, finding in expected]
    assert first["runs"][0]["reason"].endswith("every hardware class")
    assert {f["reproducibility"] for f in farm.json("findings")} == {"reproducible"}
    assert farm.sql("SELECT DISTINCT sweep_id FROM reruns") == [{"sweep_id": 1}]


def test_a_fault_that_does_not_repeat_is_flaky(farm):
    sweep = farm.submit(night({"scale": 1.01, "once": str(farm.folder / "happened")}), status=1)
    assert "did not happen again" in sweep["runs"][0]["reason"]
    assert farm.json("findings")[0]["reproducibility"] == "flaky"
