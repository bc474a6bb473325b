"""Exit 0 means checked: an accepted or known fault excuses itself and nothing else."""

import math
from dataclasses import replace
from functools import cache

import pytest

from farm.cli.changes import contests
from farm.errors import Exit
from farm.plan import KnownFault, Sighting
from farm.store.sweep_history import History
from farm.verdict.faults import allows
from farm.verdict.gaps import Fault
from farm.verdict.rules.symptoms import Kind, Symptom
from tests.verdict.lab import PROMPTS, Bug, Build, noise
from tests.verdict.sequences import BFLOAT16, GOOD, LOG_LEVEL, QUANTISED, ROPE, gate, known_from


def test_a_known_fault_excuses_a_broken_run_only_if_its_versions_leave_the_other_side_out(lab, empty):
    (fault,) = known_from(lab, GOOD.but("1.0", ROPE))
    for versions, status in ((None, 1), (">=2.0", 1), (">=3.0", 0), ("<3", 1)):
        known = (replace(fault, versions=versions),)
        (run,), found = gate(empty, GOOD.but("2.0"), GOOD.but("3.0", ROPE), known=known, trial=True)
        assert (run.change, run.accepted, found) == ("broken", not status, status), versions


def test_no_summary_counts_an_excused_fault_as_new(lab, empty):
    lab.night()
    known = known_from(lab, GOOD.but("2.0", ROPE))
    assert known[0].versions == ">=2.0"
    candidate = GOOD.but("2.0", ROPE, keys={"against": "current"})
    sweep = empty.outcome({"current": GOOD, "next": candidate}, known=known)
    assert (next(contests(sweep)).answer, sweep.status(gate=True)) == (
        "0 new faults (1 more accepted), 0 fixed, 0 on both sides",
        0,
    )


@pytest.mark.parametrize("keys", [{}, LOG_LEVEL])
def test_a_known_fault_that_was_fixed_is_a_regression_when_it_returns(lab, empty, keys):
    known = known_from(lab, GOOD.but("1.0", ROPE))
    nights = [GOOD.but("1.0", ROPE), GOOD.but("2.0"), GOOD.but("3.0", ROPE, keys=keys)]
    runs = [empty.night(build, known=known) for build in nights]
    assert [run.shown for run in runs] == ["accepted", "noise", "regression"]
    assert "was gone with 2.0 (run 2)" in runs[2].reason


@pytest.mark.parametrize("faulty", ["1.0", "3.0"])
def test_another_targets_pass_is_no_fix_for_this_one(lab, empty, faulty):
    known = known_from(lab, GOOD.but(faulty, ROPE))
    for _ in range(2):
        runs = empty.sweep({"bad": GOOD.but(faulty, ROPE), "good": GOOD.but("2.0")}, known=known)
        assert [run.accepted for run in runs] == [True, False]


def test_a_fault_that_is_accepted_in_an_old_release_is_not_in_one_after_its_fix(lab):
    old, returned = GOOD.but("1.0", ROPE), GOOD.but("3.0", ROPE, roll=1)
    lab.sweep({"old": old, "latest": GOOD.but("2.0")})
    lab.accept(1)
    for version in ("3.0", "2.0.dev0", "0.1.dev1"):
        assert gate(lab, GOOD.but("2.0"), replace(returned, version=version), job="ci", trial=True)[1] == 1
    assert [run.shown for run in lab.sweep({"old": old, "latest": returned})] == ["accepted", "regression"]
    lab.accept(2)
    assert lab.outcome({"old": old, "latest": returned}).status() == 0


@pytest.mark.parametrize("second", [Bug("blur", 0.022), Bug("tail", 0.15, prompts=(1, 2))], ids=str)
def test_the_rows_that_an_accepted_fault_spares_are_held_as_closely_as_ever(lab, second):
    accepted = Bug("tail", 0.5, prompts=(0,))
    lab.night(BFLOAT16.but("1.0", accepted))
    lab.accept(1)
    assert lab.night(BFLOAT16.but("2.0", accepted, roll=1)).shown == "accepted"
    assert lab.night(BFLOAT16.but("3.0", accepted, second, roll=2)).shown == "regression"


@pytest.mark.parametrize(
    ("known", "bug", "version", "prompts", "shown"),
    [
        (Bug("nan"), Bug("void"), "1.0", (0, 1, 2), "regression"),
        (Bug("hole"), Bug("void"), "1.0", (3, 4, 5), "regression"),
        (Bug("hole"), Bug("hole"), "2.0", (3, 4, 5), "accepted"),
        (Bug("window", 0.3), Bug("window", 0.3), "1.0", (3, 4, 5), "accepted"),
        (Bug("window", 0.3), Bug("blur", 0.2), "1.0", (3, 4, 5), "regression"),
        (Bug("blur", 0.3), Bug("rope", 0.3), "2.0", (3, 4, 5), "regression"),
    ],
)
def test_a_known_fault_excuses_no_other_of_its_size(lab, empty, known, bug, version, prompts, shown):
    listed = known_from(lab, GOOD.but("1.0", known))
    assert empty.night(GOOD.but(version, bug), known=listed, prompts=prompts).shown == shown


def test_an_excused_fault_on_the_other_side_hides_no_loss_of_precision(lab, empty):
    current = GOOD.but("1.0", ROPE, keys={"dtype": None})
    candidate = Build("2.0", precision="float16", keys={"dtype": None})
    assert gate(empty, current, candidate, known=known_from(lab, current))[1] == 1


@pytest.mark.parametrize(("changes", "job"), [({}, {"prompts": (3, 4)}), ({"hardware": "arm"}, {})], ids=str)
def test_a_fixed_known_fault_is_not_excused_on_other_prompts_or_hardware(lab, empty, changes, job):
    faulty = GOOD.but("1.0", Bug("scale", 0.05))
    known = known_from(lab, faulty)
    assert [empty.night(build, known=known).shown for build in (faulty, GOOD.but("2.0"))] == [
        "accepted",
        "noise",
    ]
    assert empty.night(replace(faulty, version="3.0", **changes), known=known, **job).shown == "regression"


def test_a_gpu_is_not_assumed_to_change_its_fault_from_run_to_run(lab):
    current = GOOD.but("1.0", Bug("blur", 0.3), keys={"device": "cuda"})
    worse = current.but("2.0", *current.bugs, Bug("window", 0.15))
    assert gate(lab, current, current.but("2.0", *current.bugs, roll=1), trial=True)[1] == Exit.OK
    assert gate(lab, current, worse, trial=True)[1] == Exit.REGRESSION
    lab.accept(lab.night(current).finding_id)
    assert gate(lab, current, worse, trial=True)[1] == Exit.REGRESSION


def test_less_error_than_an_excused_fault_has_is_no_pass(lab):
    current = QUANTISED.but("1.0", Bug("blur", 2.0))
    lab.accept(lab.night(current).finding_id)
    assert gate(lab, current, QUANTISED.but("2.0", Bug("rope", 0.3), roll=1))[1] == Exit.NO_ANSWER


def test_an_accepted_signature_excuses_no_gross_fault_on_a_prompt_that_has_no_signatures(lab):
    signature = Symptom(Kind.SIGNATURE, "slight", cause="as if", signature="epsilon", size=1.0)

    def fault(build, *prompts):
        run = lab.night(build, prompts=prompts, trial=True)
        history = lambda connection: History(connection, run.sweep_id)  # noqa: E731
        errors, honest = lab.database.read(lambda c: (history(c).errors(run.id), history(c).honest(run)))
        return Fault(signature, "bfloat16", errors, honest, frozenset(errors))

    accepted = fault(BFLOAT16, 0, 1)
    assert allows(accepted, fault(BFLOAT16, 0, 1, 2), None, 1e-3)
    gross = BFLOAT16.but("2.0", Bug("window", 3.0, prompts=(2,)))
    assert not allows(accepted, fault(gross, 0, 1, 2), Symptom(Kind.STEP, "gross"), 1e-3)


def test_a_fault_that_has_shrunk_hides_no_second_one(lab, empty):
    current = GOOD.but("1.0", Bug("rope", 0.3))
    known = known_from(lab, current)
    shrunk = GOOD.but("2.0", Bug("rope", 0.24))
    for build, status in (
        (shrunk, Exit.OK),
        (shrunk.but("2.0", *shrunk.bugs, Bug("window", 0.03)), Exit.REGRESSION),
    ):
        assert lab.outcome({"t": build}, trial=True).status() == status
        assert empty.outcome({"t": build}, known=known, trial=True).status() == status
        assert gate(empty, current, build, trial=True)[1] == status


@pytest.mark.parametrize(
    ("nights", "good", "bug"),
    [
        ([Build(keys={"dtype": None}), BFLOAT16.but("2.0", keys={"dtype": None})], GOOD, Bug("blur", 5e-3)),
        ([QUANTISED, QUANTISED.but("2.0", Bug("blur", 0.2))], GOOD, Bug("scale", 0.15)),
        ([GOOD, GOOD.but("2.0", Bug("window", 0.5))], QUANTISED, Bug("blur", 0.25)),
    ],
)
def test_a_known_fault_excuses_no_smaller_one_at_another_precision(lab, empty, nights, good, bug):
    for build in nights:
        lab.night(build)
    assert gate(empty, good, good.but("3.0", bug), known=lab.export(1))[1] == Exit.REGRESSION


@pytest.mark.parametrize(
    "other", [Bug("tail", 1.0), Bug("rope", 0.2), Bug("window", 0.5), Bug("scale", 0.5)], ids=str
)
def test_an_excused_fault_of_quantised_weights_excuses_no_other_of_its_size(lab, empty, other):
    blur = Bug("blur", 0.5)
    lab.night(QUANTISED)
    known = known_from(lab, QUANTISED.but("2.0", blur))
    on_one = (replace(blur, prompts=(0, 1)), replace(other, prompts=(2,)))
    for bugs, status in (((blur,), Exit.OK), ((other,), Exit.REGRESSION)):
        assert (
            gate(empty, QUANTISED, QUANTISED.but("3.0", *bugs, roll=1), known=known, trial=True)[1] == status
        )
    assert lab.outcome({"t": QUANTISED.but("3.0", *on_one, roll=1)}).status() == Exit.REGRESSION


@pytest.mark.parametrize(("more", "status"), [((), 0), ((Bug("tail", 1.2),), 1)])
def test_a_known_fault_hides_no_wild_rows_on_other_prompts(lab, empty, more, status):
    scaled = Bug("scale", 0.3)
    lab.outcome({"t": BFLOAT16.but("1.0", scaled)}, prompts=(0, 2))
    sweep = empty.outcome({"t": BFLOAT16.but("1.0", scaled, *more)}, prompts=(1,), known=lab.export(1))
    assert sweep.status() == status


def test_a_finding_that_a_job_lists_as_known_excuses_nothing_by_itself(lab, empty):
    bad = GOOD.but("2.0", ROPE)
    known = tuple(replace(each, versions="<3") for each in known_from(lab, bad))
    empty.night(bad)
    assert empty.night(bad, known=known).accepted and empty.states() == {1: "accepted"}
    run = empty.night(replace(bad, version="3.0"), known=known)
    assert (run.shown, run.finding_id, empty.states()) == ("regression", 1, {1: "open"})


@pytest.mark.parametrize("exported", [False, True])
def test_an_excused_fault_hides_no_ruined_row_on_a_new_prompt(lab, empty, exported):
    bad = QUANTISED.but("1.0", Bug("blur", 0.3))
    for each in (lab, empty):
        each.night(QUANTISED, prompts=(0, 1, 2))
    known = known_from(lab, bad)
    lab, job = (empty, {"known": known}) if exported else (lab, {})
    assert lab.night(bad, prompts=(0, 3), trial=True, **job).accepted
    worse = bad.but("1.0", *bad.bugs, Bug("row", 3.0, prompts=(3,)))
    assert lab.night(worse, prompts=(0, 3), trial=True, **job).shown == "regression"


@pytest.fixture
def large_vocabulary(lab, empty, monkeypatch):
    monkeypatch.setattr("tests.verdict.lab.VOCABULARY", 16384)
    monkeypatch.setattr("tests.verdict.lab.noise", cache(noise.__wrapped__))
    lab.twins = empty.twins = {"bfloat16"}


@pytest.mark.parametrize("second", [Bug("bias on first", 5), Bug("bias on first", -5, prompts=(0,))])
def test_one_wrong_logit_hides_no_other(lab, large_vocabulary, second):
    bad = BFLOAT16.but("1.0", Bug("bias on last", 10))
    known_from(lab, bad)
    assert lab.night(bad.but("2.0", *bad.bugs, roll=1)).accepted
    assert lab.night(bad.but("3.0", *bad.bugs, second, roll=2)).shown == "regression"


def test_a_known_nan_excuses_none_in_another_row(lab, empty):
    (fault,) = known_from(lab, GOOD.but("1.0", Bug("hole")))
    elsewhere = tuple(replace(s, broken_at=dict.fromkeys(s.broken_at, (0, 0))) for s in fault.shows)
    for known, shown in ((fault, "accepted"), (replace(fault, shows=elsewhere), "regression")):
        assert empty.night(GOOD.but("1.0", Bug("hole")), known=(known,), trial=True).shown == shown


def test_a_known_fault_hides_no_ruined_row_in_a_long_prompt(lab, empty, monkeypatch):
    monkeypatch.setattr("tests.verdict.lab.PROMPTS", (replace(PROMPTS[0], ids=(1,) * 2048),))
    lab.twins = empty.twins = {"bfloat16"}
    bad, job = BFLOAT16.but("1.0", Bug("blur", 0.05)), {"prompts": (0,)}
    job["known"] = known_from(lab, bad, **job)
    assert empty.night(bad.but("2.0", *bad.bugs, roll=1), trial=True, **job).accepted
    assert empty.night(bad.but("2.0", *bad.bugs, Bug("row", 1.0), roll=1), **job).shown == "regression"


@pytest.mark.parametrize("prompts", [(0, 1, 2), (1, 3)])
def test_a_known_fault_hides_no_wrong_logit_that_hardly_adds_to_the_error(
    lab, empty, prompts, large_vocabulary
):
    bad = BFLOAT16.but("1.0", Bug("blur", 0.3))
    known = known_from(lab, bad)
    assert empty.night(bad, known=known, prompts=prompts, trial=True).accepted
    worse = bad.but("1.0", *bad.bugs, Bug("token at edges", 8))
    assert empty.night(worse, known=known, prompts=prompts, trial=True).shown == "regression"


def test_a_line_with_no_numbers_is_held_to_what_it_first_excused_on_other_prompts_too(lab):
    known = (KnownFault("we know", "made-up", (Sighting("a", ("prefill",)),)),)
    bad, job = GOOD.but("1.0", Bug("rope", 1e-3)), {"known": known, "prompts": (3, 4, 5), "trial": True}
    assert lab.night(bad, known=known).accepted and lab.night(bad, **job).accepted
    assert lab.night(GOOD.but("1.0", Bug("void")), **job).shown == "regression"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([Bug("bias on last", 8)], [Bug("bias on top", 8)]),
        ([Bug("bias on last", math.inf)], [Bug("bias on top", math.inf)]),
        ([Bug("mask", 0), Bug("mask", 255)], [Bug("mask", 0), Bug("mask", 2)]),
        ([Bug("mask", 3)], [Bug("mask", 3), Bug("nan", prompts=(2,))]),
        ([Bug("top", 50)], [Bug("blur", 0.2), Bug("top", 50)]),
        ([Bug("top", 5)], [Bug("top", 5), Bug("scale", 1.0)]),
    ],
)
def test_wrong_tokens_excuse_no_other_tokens(lab, empty, first, second):
    old = BFLOAT16.but("1.0", *first)
    known = known_from(lab, old)
    for bugs, status in ((first, 0), (second, 1)):
        new = old.but("2.0", *bugs, roll=1)
        assert lab.outcome({"t": new}, trial=True).status() == status
        assert empty.outcome({"t": new}, trial=True, known=known).status() == status
        assert gate(empty, old, new, trial=True)[1] == status


def test_an_excused_quantised_run_is_no_yardstick_for_other_errors(lab, empty):
    old = QUANTISED.but("1.0", Bug("window", 0.3))
    job = {"known": known_from(lab, old), "trial": True}
    assert gate(empty, old, old.but("2.0", *old.bugs, roll=1), **job)[1] == 0
    assert gate(empty, old, old.but("2.0", Bug("tail", 0.75), roll=1), **job)[1] != 0


@pytest.mark.parametrize(("more", "status"), [((), 0), ((Bug("window", 0.3, prompts=(3,)),), 1)])
def test_one_excused_row_in_each_prompt_excuses_no_more_in_a_new_prompt(lab, empty, more, status):
    lab.night()
    row = Bug("row", 1.0)
    known = known_from(lab, GOOD.but("2.0", row))
    build, job = GOOD.but("2.0", row, *more), {"prompts": (0, 3)}
    assert lab.outcome({"t": build}, **job).status() == status
    assert empty.outcome({"t": build}, known=known, **job).status() == status


@pytest.mark.parametrize("old", [[Bug("void")], [Bug("void", prompts=(0,)), Bug("blur", 0.1)]])
def test_rows_that_were_nan_excuse_no_garbage(lab, empty, old):
    lab.night(QUANTISED)
    current = QUANTISED.but("2.0", *old)
    known_from(lab, current)
    candidate = current.but("3.0", *old[1:], Bug("blur", 1.0, prompts=(0,)), Bug("hole", prompts=(0,)))
    assert lab.night(candidate).shown == "regression"
    assert gate(empty, current, candidate)[1] == 1


@pytest.mark.parametrize("accepted", [Bug("blur", 0.05), Bug("hole")])
def test_an_accepted_fault_hides_no_scattered_rows_on_a_new_prompt(lab, accepted):
    bad, job = BFLOAT16.but("1.0", accepted), {"prompts": (0, 4), "trial": True}
    known_from(lab, bad)
    assert lab.night(bad, **job).accepted
    assert lab.night(bad.but("1.0", accepted, Bug("edges", 0.3, prompts=(4,))), **job).shown == "regression"


def test_a_known_cost_is_no_check_of_the_logits(lab):
    known = (KnownFault("it costs more", "made-up", (Sighting("a", ("prefill",), also=("budget",)),)),)
    build = replace(QUANTISED, keys={"budget": {"mean_kl": 1e-9}})
    assert lab.night(build, known=known).verdict == "new"
    assert lab.night(build, known=known_from(lab, build)).accepted


@pytest.mark.parametrize("build", [GOOD, BFLOAT16])
def test_an_accepted_bias_does_not_excuse_its_opposite_in_one_row(lab, build):
    bad = build.but("1.0", Bug("bias on last", 8))
    known_from(lab, bad)
    assert lab.night(bad.but("2.0", *bad.bugs, Bug("spike", 16, prompts=(0,)))).shown == "regression"
