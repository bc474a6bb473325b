"""`--gate` and `--markdown`, from an empty database as in a pull request."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support.cli import quick_job, quick_target
from tests.verdict.lab import Bug, Build

SHARED = {"scale": 1.01, "paths": ["decode"]}


def contest(main, candidate, **keys):
    targets = quick_target("main", main), quick_target("pr", {"version": "2.0"} | candidate, against="main")
    return quick_job(*targets, paths=["prefill", "decode"], **keys)


def changes(sweep):
    return {run["path"]: run["change"] for run in sweep["runs"] if run["against"]}


def test_a_fault_that_main_has_too_passes_the_gate_and_nothing_else(farm):
    job = contest(SHARED, SHARED)
    sweep = farm.submit(job, "--gate", "--trial", "--strict", "--junit", "out.xml")
    assert changes(sweep) == {"prefill": "same", "decode": "both"}
    assert ElementTree.parse(farm.folder / "out.xml").find("testsuite").get("failures") == "0"
    printed = farm.run("submit", farm.write(job), status=1).stdout
    assert "0 new faults, 0 fixed, 1 on both sides" in printed.splitlines()[2]
    assert (
        farm.sql("select change from drift where path = 'decode' and target = 'pr'")
        == [{"change": "both"}] * 2
    )


def test_a_further_fault_on_a_failing_model_fails_the_gate(farm):
    job = contest(SHARED, SHARED | {"nan": True})
    sweep = farm.submit(job, "--gate", "--markdown", "out.md", status=1)
    assert changes(sweep) == {"prefill": "same", "decode": "broken"}
    summary = (farm.folder / "out.md").read_text()
    assert "**The gate fails" in summary and "- **broken**, 1 run: `canary:llama; decode`" in summary
    farm.run("status", sweep["sweep_id"], "--markdown", "again.md")
    assert "**1 new fault, 0 fixed, 0 on both sides.**" in (farm.folder / "again.md").read_text()


def test_a_fix_passes_the_gate(farm):
    assert changes(farm.submit(contest(SHARED, {}), "--gate")) == {"prefill": "same", "decode": "fixed"}


def test_a_candidates_error_has_no_answer(farm):
    printed = farm.run("submit", farm.write(contest(None, {"do": "raise"})), "--gate", status=3).stdout
    assert "The gate has no answer" in printed


def test_a_job_with_no_candidate_is_refused_before_any_work(farm):
    for extra in ([], ["--dry-run"]):
        assert (
            "has `against`" in farm.run("submit", farm.write(quick_job()), "--gate", *extra, status=2).stderr
        )
    assert not (farm.folder / "farm.db").exists()


def test_names_stay_text_in_markdown(farm):
    name = "`` @team [x](http://127.0.0.1/) <img src=x> **b** | #1"
    target = quick_target("pr", {"version": name, "scale": 1.1}, against="main")
    farm.submit(quick_job(quick_target("main"), target, name=name), "--markdown", "out.md", status=1)
    blocks = MarkdownIt().parse((farm.folder / "out.md").read_text())
    pieces = [piece for block in blocks for piece in block.children or ()]
    assert {piece.type for piece in pieces} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not any("@team" in piece.content for piece in pieces if piece.type == "text")
    assert name in [piece.content for piece in pieces if piece.type == "code_inline"]


@pytest.mark.parametrize("shared", [{"scale": 1.0001}, {"config": {"rope_theta": 100.0}}])
def test_a_loss_of_precision_is_not_hidden_by_a_fault_of_main(farm, shared):
    job = contest(shared, shared | {"precision": "float16", "noise": 1e-3})
    assert set(changes(farm.submit(job, "--gate", status=1)).values()) == {"broken"}


def test_a_shared_nan_hides_no_other_fault_in_its_rows(lab):
    nan, rope = Bug("nan"), Bug("rope", 1e-3)
    candidate = Build("2.0", (nan,), roll=1, keys={"against": "main"})
    for bugs, change in [((nan,), "both"), ((nan, rope), "broken")]:
        assert lab.sweep({"main": Build(bugs=(nan,)), "pr": candidate.but(None, *bugs)})[1].change == change
    lab.accept(1)
    assert lab.night(Build("3.0", (nan,), roll=2)).shown == "accepted"
    assert lab.night(Build("4.0", (nan, Bug("window", 1e-3)), roll=3)).shown == "regression"
