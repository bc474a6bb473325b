"""Exit 0 means checked: no call hides another's fault, and no skip hides one."""

from dataclasses import dataclass, replace

import pytest

from farm.cli.changes import contests
from farm.errors import Exit
from farm.plan import KnownFault, Sighting
from tests.verdict.lab import ALONE, LEFT, RIGHT, Bug, Build
from tests.verdict.sequences import (
    GOOD,
    LEFT_PADDING,
    LOG_LEVEL,
    PADDED,
    QUANTISED,
    RIGHT_PADDING,
    ROPE,
    gate,
    known_from,
)


def by_call(run, field):
    return {call.name: getattr(call, field) for call in run.calls}


@dataclass(frozen=True)
class Raising(Build):
    """Its left padding raises on some prompts."""

    on: tuple[int, ...] = ()

    def calling(self, model, path, call, prompt):
        if call == LEFT and prompt.index in self.on:
            raise RuntimeError("the shapes differ")
        return super().calling(model, path, call, prompt)


def test_each_call_has_a_verdict_and_the_run_has_the_worst(lab, farm):
    (run,) = lab.outcome({"t": GOOD.but("2.0", RIGHT_PADDING)}, **PADDED).runs
    assert by_call(run, "verdict") == {ALONE: "noise", LEFT: "noise", RIGHT: "regression"}
    assert (run.verdict, run.finding_id) == ("regression", 1)
    assert run.reason.startswith(f"with {RIGHT}: ")
    finding = lab.findings()[1]
    assert (finding.calls, finding.run_id) == ((RIGHT,), run.run_id) and RIGHT in finding.title
    rows = farm.sql("SELECT run_id, name, verdict, accepted FROM drift_calls ORDER BY call_id")
    assert [tuple(row.values()) for row in rows] == [(1, c.name, c.verdict, False) for c in run.calls]
    assert farm.sql("SELECT run_id FROM drift") == [{"run_id": 1}]


@pytest.mark.parametrize("bug", [LEFT_PADDING, Bug("scale", 0.01, calls=(RIGHT,)), Bug("scale", 0.01)])
def test_one_calls_fault_hides_no_other(lab, empty, bug):
    current = GOOD.but("1.0", RIGHT_PADDING)
    candidate, known = current.but("2.0", RIGHT_PADDING, bug), known_from(lab, current, **PADDED)
    assert lab.night(current, **PADDED).shown == "accepted"
    assert lab.night(candidate, **PADDED).shown == "regression"
    assert gate(empty, current, current.but("1.1", RIGHT_PADDING, roll=1), **PADDED, trial=True)[1] == 0
    for listed in ((), known):
        (run,), status = gate(empty, current, candidate, **PADDED, trial=True, known=listed)
        assert (run.change, status) == ("broken", 1)
    assert empty.night(candidate, **PADDED, known=known).shown == "regression"


def test_the_gate_names_the_call_that_broke(lab):
    current = GOOD.but("1.0", RIGHT_PADDING)
    candidate = replace(current.but("2.0", RIGHT_PADDING, LEFT_PADDING), keys={"against": "current"})
    (contest,) = contests(lab.outcome({"current": current, "next": candidate}, **PADDED))
    assert contest.answer == "1 new fault, 0 fixed, 1 on both sides"
    assert [(each.change, each.where) for each in contest.entries] == [
        ("broken", f"a; padded ({LEFT})"),
        ("both", f"a; padded ({RIGHT})"),
    ]


def test_a_call_that_starts_to_raise_is_dropped(lab):
    raising = GOOD.but("2.0", drops=(LEFT,))
    assert lab.outcome({"t": raising}, **PADDED, trial=True).status() == 0
    (run,), status = gate(lab, GOOD, raising, **PADDED, trial=True)
    assert (by_call(run, "change")[LEFT], run.verdict, status) == ("broken", "error", 3)
    assert "but now: TypeError: it takes no such argument" in run.reason
    lab.night(**PADDED)
    assert lab.night(replace(raising, keys=LOG_LEVEL), **PADDED).verdict == "error"
    lab.accept(1)
    run = lab.night(replace(raising, keys=LOG_LEVEL), **PADDED)
    assert (run.verdict, run.accepted) == ("noise", True)
    assert lab.night(replace(raising, keys=LOG_LEVEL, drops=(LEFT, RIGHT)), **PADDED).verdict == "error"


@pytest.mark.parametrize(
    "candidate", [GOOD.but("1.0", keys=LOG_LEVEL), GOOD.but("1.0.dev0"), GOOD.but("0.5")]
)
def test_a_candidate_that_skips_what_the_other_side_ran_is_broken(lab, candidate):
    runs, status = gate(lab, GOOD, replace(candidate, drops=("decode",)), paths=("prefill", "decode"))
    assert ([run.change for run in runs], status) == (["same", "broken"], 3)


def test_a_skip_does_not_end_a_fault(lab):
    lab.night(GOOD.but("1.0", ROPE))
    assert lab.night(GOOD.but("2.0", drops=("prefill",))).verdict == "error"


def test_a_line_with_no_numbers_is_held_to_what_it_first_excused(lab):
    known = (KnownFault("we know", "made-up", (Sighting("a", ("padded",), calls=(RIGHT,)),)),)
    builds = [
        GOOD.but("1.0", RIGHT_PADDING),
        GOOD.but("2.0", RIGHT_PADDING, roll=1),
        GOOD.but("3.0", RIGHT_PADDING, LEFT_PADDING),
        GOOD.but("4.0", RIGHT_PADDING, Bug("scale", 0.01, calls=(RIGHT,)), keys=LOG_LEVEL),
    ]
    found = [lab.night(build, known=known, **PADDED).shown for build in builds]
    assert found == ["accepted", "accepted", "regression", "regression"]


def test_a_line_of_the_first_format_excuses_only_the_calls_that_it_was_measured_on(lab):
    """It has one number for each prompt, of the rows that lay furthest from a plain call."""
    whole = lab.night(GOOD.but("1.0", RIGHT_PADDING), prompts=(0, 1), **PADDED, trial=True)
    errors = lab.first_format(whole)
    known = (KnownFault("we know", "made-up", (Sighting("a", ("padded",), "float32", "size", errors),)),)
    for bugs, status in (((RIGHT_PADDING,), 0), ((RIGHT_PADDING, LEFT_PADDING), 1)):
        sweep = lab.outcome({"t": GOOD.but("1.0", *bugs)}, prompts=(0, 1), **PADDED, known=known, trial=True)
        assert (by_call(sweep.runs[0], "accepted")[RIGHT], sweep.status()) == (True, status)


def test_a_target_loses_a_path_whatever_version_it_reports(lab):
    lab.night()
    assert lab.night(GOOD.but("0.1.dev1", drops=("prefill",))).verdict == "error"
    assert lab.sweep({"older": GOOD.but("0.5", drops=("prefill",))})[0].verdict == "skipped"


@pytest.mark.parametrize("prompts", [None, (0, 1)])
def test_a_wrong_temperature_is_no_wake_of_an_unseen_flip(lab, prompts):
    good, job = Build(precision="float16"), PADDED | {"models": ("moe",)}
    assert lab.outcome({"t": good}, **job).status() == Exit.OK
    faulty = good.but("2.0", Bug("scale", 0.025, prompts, calls=(RIGHT,)))
    assert lab.outcome({"t": faulty}, **job).status() == Exit.REGRESSION


@pytest.mark.parametrize("between", [{}, {"job": "smoke", "prompts": (0,)}], ids=str)
def test_a_call_that_raises_on_some_prompts_stays_red_under_the_same_version(lab, between):
    lab.night(GOOD, **PADDED)
    lab.night(GOOD, **PADDED, **between)
    for job in ({}, {}, {"keep": True}):
        assert lab.outcome({"t": Raising(on=(1, 2))}, **PADDED, **job).status() != Exit.OK
    assert "fixed" not in lab.states().values()


def test_accepting_that_a_call_raises_on_one_prompt_accepts_no_more(lab):
    lab.night(GOOD, **PADDED)
    known = known_from(lab, Raising("2.0", on=(2,)), **PADDED)
    for on, green in (((2,), True), ((1, 2), False), ((0, 1, 2), False)):
        for listed in ((), known):
            sweep = lab.outcome({"t": Raising("3.0", on=on)}, known=listed, trial=True, **PADDED)
            assert (sweep.status() == Exit.OK) == green


def test_a_call_is_held_to_the_other_calls_and_not_to_the_run_that_has_its_own_rows(lab):
    (run,) = lab.outcome({"t": QUANTISED.but("1.0", Bug("blur", 0.3, calls=(ALONE,)))}, **PADDED).runs
    assert by_call(run, "verdict")[ALONE] == "regression"


def test_a_call_with_few_rows_does_not_inherit_another_fault_of_its_size(lab):
    current = QUANTISED.but("1.0", RIGHT_PADDING)
    candidate = current.but("2.0", replace(RIGHT_PADDING, kind="haze"), roll=1)
    assert gate(lab, current, candidate, **PADDED)[1] == 1
