"""Exit 0 means checked: no call, excuse, skip or changed setting hides a fault."""

from dataclasses import dataclass, replace
from functools import partial

import pytest

from farm.cli.changes import contests
from farm.errors import Exit
from farm.plan import KnownFault, Sighting
from farm.store.catalogue import store_facts
from farm.store.migrate import open_database
from farm.store.pins import pin_logits
from farm.store.sweep_history import History
from farm.verdict.faults import allows
from farm.verdict.gaps import Fault
from farm.verdict.rules.symptoms import Kind, Symptom
from tests.verdict.lab import ALONE, LEFT, PROMPTS, RIGHT, Bug, Build, Lab

GOOD = Build()
BFLOAT16 = Build(precision="bfloat16")
QUANTISED = Build(precision="quantised")
PADDED = {"paths": ("padded",)}
RIGHT_PADDING = Bug("blur", 0.4, calls=(RIGHT,))
LEFT_PADDING = Bug("rope", 0.01, calls=(LEFT,))
ROPE = Bug("rope", 0.1)
LOG_LEVEL = {"env": {"LOG_LEVEL": "debug"}}
SERVER = {"url": "http://127.0.0.1:1", "dtype": None, "quant": None}


@pytest.fixture
def empty(tmp_path):
    """Another archive, such as a CI run has."""
    return Lab(open_database(str(tmp_path / "empty.db"), create=True))


def gate(lab, current, candidate, **job):
    """The candidate's runs, and the gate's status."""
    candidate = replace(candidate, keys=candidate.keys | {"against": "current"})
    sweep = lab.outcome({"current": current, "next": candidate}, **job)
    return [run for run in sweep.runs if run.against], sweep.status(gate=True)


def by_call(run, field):
    return {call.name: getattr(call, field) for call in run.calls}


def known_from(lab, build, **job):
    lab.night(build, **job)
    return lab.export(1)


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


@pytest.mark.parametrize("level", [1.7, 3])
@pytest.mark.parametrize(
    ("changes", "job"),
    [({}, {"keep": True}), ({"keys": LOG_LEVEL}, {}), ({"top_k": 20}, {}), ({"hardware": "arm"}, {})],
    ids=["keep", "variable", "top-k", "hardware"],
)
def test_an_open_finding_follows_its_target_into_a_new_series(lab, level, changes, job):
    lab.night(QUANTISED)
    faulty = QUANTISED.but("2.0", level=level)
    assert lab.night(faulty).verdict == "regression"
    for roll in (1, 1):
        assert lab.night(replace(faulty, roll=roll, **changes), **job).verdict == "regression"
    assert not lab.night(replace(QUANTISED, version="3.0", roll=2, **changes), **job).symptoms


def test_a_target_keeps_its_level_under_another_reference(lab):
    lab.night(QUANTISED)
    lab.ask_for_another_reference()
    assert lab.night(QUANTISED.but("2.0", level=2)).verdict == "regression"
    assert lab.night(QUANTISED.but("3.0", roll=1)).verdict == "noise"


def test_a_target_is_held_to_its_level_in_a_series_that_a_worse_one_began(lab):
    lab.night(QUANTISED)
    worse = replace(QUANTISED, level=1.9, roll=1, keys=LOG_LEVEL)
    assert lab.night(worse, job="other").verdict == "new"
    assert lab.night(worse).verdict == "regression"


@pytest.mark.parametrize(("level", "verdict"), [(1, "noise"), (3, "regression"), (7, "regression")])
def test_a_server_that_writes_other_text_is_held_to_its_level(lab, level, verdict):
    server = replace(QUANTISED, keys=SERVER, top_k=20, writes=(0, 1, 2))
    assert lab.night(server, paths=("generate",)).verdict == "new"
    assert lab.night(replace(server, level=level, writes=(3, 4, 5)), paths=("generate",)).verdict == verdict


@pytest.mark.parametrize(
    ("bug", "status"),
    [(Bug("tail", 1.0, prompts=(3,)), 1), (Bug("edges", 0.07), 3), (Bug("tail", 0.1), 3)],
    ids=str,
)
def test_a_minority_of_the_rows_does_not_hide_in_a_servers_level(lab, bug, status):
    server = replace(QUANTISED, keys=SERVER, writes=(0, 1, 2))
    lab.night(server, paths=("generate",))
    assert (
        lab.outcome({"t": replace(server, bugs=(bug,), writes=(3, 4, 5))}, paths=("generate",)).status()
        == status
    )


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        (LOG_LEVEL, 1),
        ({"env": {"RABBIT_HOST": "2"}}, 1),
        ({"env": {"BITSANDBYTES_NOWELCOME": "1"}}, 1),
        ({"options": {"cache_implementation": "static"}}, 1),
        ({"options": {"kv_cache_dtype": "torch.float32", "quantize": "off", "type_k": 0}}, 1),
        ({"env": {"ENGINE_DISABLE_FP8": "1"}}, 1),
        ({"options": {"type_k": 1}}, 0),
        ({"dtype": "float16"}, 0),
        ({"options": {"kv_cache_dtype": "float16"}}, 0),
    ],
)
def test_only_a_precision_that_the_job_declares_starts_afresh(lab, keys, status):
    lab.night(replace(GOOD, keys={"dtype": None}))
    for _ in range(2):
        assert (
            lab.outcome({"t": Build("2.0", precision="float16", keys={"dtype": None} | keys)}).status()
            == status
        )


def test_new_is_no_answer_and_strict_refuses_a_pass_that_rests_on_it(lab):
    first, second, moved = (lab.outcome({"t": replace(QUANTISED, keys=keys)}) for keys in ({}, {}, LOG_LEVEL))
    assert (first.status(), first.checked) == (Exit.NO_ANSWER, 0)
    for sweep in (second, moved):
        assert (sweep.status(), sweep.status(strict=True)) == (Exit.OK, Exit.NO_ANSWER)
    assert lab.outcome({"u": GOOD}).status(strict=True) == Exit.OK


@pytest.mark.parametrize("build", [GOOD, BFLOAT16, QUANTISED], ids=lambda build: build.precision)
def test_uneven_nights_do_not_widen_the_limit_without_end(lab, build):
    """One software, as a server is whose version never changes."""
    levels = (1, 1.45, 2, 2.8, 3.9, 5.5)
    runs = [lab.night(replace(build, level=level, roll=roll)) for roll, level in enumerate(levels)]
    assert not runs[1].symptoms
    assert [run.verdict for run in runs[-2:]] == ["regression"] * 2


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


@pytest.mark.parametrize("bug", [Bug("edges", 0.05), Bug("tail", 0.06)], ids=str)
def test_a_fault_in_a_minority_of_the_rows_is_seen(lab, bug):
    job = {"prompts": tuple(range(6))}
    lab.night(BFLOAT16, **job)
    assert lab.night(BFLOAT16.but("2.0", bug, roll=1), **job).verdict == "regression"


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


@pytest.mark.parametrize("keys", [{"quant": "q8"}, {"options": {"quantization": "int8"}}], ids=str)
def test_being_no_worse_than_another_quantisation_is_no_check(lab, keys):
    assert gate(lab, replace(QUANTISED, level=10), QUANTISED.but("2.0", ROPE, keys=keys))[1] == 3


@pytest.mark.parametrize("bug", [Bug("hole", prompts=(0,)), Bug("nan", prompts=(0,))], ids=str)
def test_broken_rows_that_do_not_repeat_may_move_but_not_spread(lab, bug):
    current = GOOD.but("1.0", bug, keys={"device": "cuda"})
    assert gate(lab, current, replace(current, roll=1), trial=True)[1] == 0
    assert gate(lab, current, replace(current, bugs=(Bug("void"),)), trial=True)[1] == 1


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


def test_a_target_loses_a_path_whatever_version_it_reports(lab):
    lab.night()
    assert lab.night(GOOD.but("0.1.dev1", drops=("prefill",))).verdict == "error"
    assert lab.sweep({"older": GOOD.but("0.5", drops=("prefill",))})[0].verdict == "skipped"


def test_a_gpu_is_not_assumed_to_change_its_fault_from_run_to_run(lab):
    current = GOOD.but("1.0", Bug("blur", 0.3), keys={"device": "cuda"})
    worse = current.but("2.0", *current.bugs, Bug("window", 0.15))
    assert gate(lab, current, current.but("2.0", *current.bugs, roll=1), trial=True)[1] == Exit.OK
    assert gate(lab, current, worse, trial=True)[1] == Exit.REGRESSION
    lab.accept(lab.night(current).finding_id)
    assert gate(lab, current, worse, trial=True)[1] == Exit.REGRESSION


@pytest.mark.parametrize(("bugs", "status"), [((), Exit.OK), ((Bug("blur", 0.3),), Exit.REGRESSION)])
def test_a_twin_that_comes_late_checks_the_baseline(lab, bugs, status):
    lab.twins = set()
    build = GOOD.but("1.0", *bugs)
    assert lab.outcome({"t": build}).status() == Exit.NO_ANSWER
    reference, twin = lab.archive._pins["a"], partial(Build(roll=-1).logits, "a", "prefill")
    logits = [lab.archive._measure(reference.of(p), p, twin(p), p.kept) for p in PROMPTS]
    lab.database.write(
        lambda c: pin_logits(c, reference.pin_id, "float32", logits, store_facts(c, {}), "CPU")
    )
    assert lab.outcome({"t": build}).status(strict=True) == status


def test_less_error_than_an_excused_fault_has_is_no_pass(lab):
    current = QUANTISED.but("1.0", Bug("blur", 2.0))
    lab.accept(lab.night(current).finding_id)
    assert gate(lab, current, QUANTISED.but("2.0", Bug("rope", 0.3), roll=1))[1] == Exit.NO_ANSWER


@pytest.mark.parametrize("version", ["1.0", "3.0"])
def test_a_target_that_returns_to_a_series_is_held_to_a_fix_made_in_between(lab, version):
    faulty = QUANTISED.but("1.0", Bug("blur", 0.1))
    lab.night(faulty)
    lab.night(QUANTISED.but("2.0", keys=LOG_LEVEL, roll=1))
    assert lab.outcome({"t": replace(faulty, version=version)}).status() == Exit.REGRESSION
    assert lab.outcome({"t": QUANTISED.but("4.0", roll=2)}).status() == Exit.OK


def test_in_16_bits_a_second_fault_in_a_few_rows_is_seen_behind_the_first(lab):
    current = BFLOAT16.but("1.0", ROPE)
    assert gate(lab, current, current.but("2.0", ROPE, roll=1))[1] == Exit.OK
    assert gate(lab, current, current.but("3.0", ROPE, Bug("tail", 0.2), roll=1))[1] == Exit.REGRESSION


def test_naming_the_usual_cache_type_keeps_a_quantised_targets_history(lab):
    lab.night(QUANTISED)
    faulty = QUANTISED.but("2.0", Bug("blur", 0.1), keys={"options": {"type_k": "f16"}})
    assert lab.outcome({"t": faulty}).status() == Exit.REGRESSION


def test_flips_in_a_baseline_do_not_widen_the_limits_of_its_other_prompts(lab):
    flipping = Build(precision="float16", roll=43)
    lab.night(flipping, models=("moe",))
    for bug in (Bug("tail", 0.07, prompts=(2,)), Bug("window", 0.008), Bug("tail", 0.015)):
        faulty = flipping.but("2.0", bug, roll=0)
        assert lab.outcome({"t": faulty}, models=("moe",), trial=True).status() == Exit.REGRESSION, bug


@pytest.mark.parametrize("prompts", [None, (0, 1)])
def test_a_wrong_temperature_is_no_wake_of_an_unseen_flip(lab, prompts):
    good, job = Build(precision="float16"), PADDED | {"models": ("moe",)}
    assert lab.outcome({"t": good}, **job).status() == Exit.OK
    faulty = good.but("2.0", Bug("scale", 0.025, prompts, calls=(RIGHT,)))
    assert lab.outcome({"t": faulty}, **job).status() == Exit.REGRESSION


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


@dataclass(frozen=True)
class Raising(Build):
    """Its left padding raises on some prompts."""

    on: tuple[int, ...] = ()

    def calling(self, model, path, call, prompt):
        if call == LEFT and prompt.index in self.on:
            raise RuntimeError("the shapes differ")
        return super().calling(model, path, call, prompt)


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


def test_a_second_fault_in_a_few_rows_is_seen_behind_a_gross_one(lab):
    current = BFLOAT16.but("1.0", Bug("blur", 0.6))
    assert (
        gate(lab, current, current.but("2.0", *current.bugs, Bug("tail", 0.25), roll=1))[1] == Exit.REGRESSION
    )


def test_a_twin_does_not_vouch_for_a_gross_fault_that_it_shares(lab):
    lab.twin_bugs = (Bug("window", 0.7),)
    sweep = lab.outcome({"t": BFLOAT16.but("1.0", *lab.twin_bugs)})
    assert sweep.status() == 1 and "correct up to position 16" in sweep.runs[0].reason


def test_a_run_with_many_rows_of_garbage_starts_no_baseline(lab):
    garbled = QUANTISED.but("1.0", Bug("edges", 5.0))
    assert [lab.outcome({"t": garbled}).status() for _ in range(2)] == [1, 1]


def test_weights_so_coarse_that_many_rows_are_unrelated_are_still_only_new(lab):
    assert lab.outcome({"t": QUANTISED.but("1.0", Bug("blur", 0.7))}).status() == 3


@pytest.mark.parametrize(("more", "status"), [((), 0), ((Bug("tail", 1.2),), 1)])
def test_a_known_fault_hides_no_wild_rows_on_other_prompts(lab, empty, more, status):
    scaled = Bug("scale", 0.3)
    lab.outcome({"t": BFLOAT16.but("1.0", scaled)}, prompts=(0, 2))
    sweep = empty.outcome({"t": BFLOAT16.but("1.0", scaled, *more)}, prompts=(1,), known=lab.export(1))
    assert sweep.status() == status


def test_a_call_is_held_to_the_other_calls_and_not_to_the_run_that_has_its_own_rows(lab):
    (run,) = lab.outcome({"t": QUANTISED.but("1.0", Bug("blur", 0.3, calls=(ALONE,)))}, **PADDED).runs
    assert by_call(run, "verdict")[ALONE] == "regression"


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


@pytest.mark.parametrize("where", ["edges", "late"])
def test_a_few_wrong_logits_in_a_minority_of_the_rows_are_seen(lab, where):
    assert lab.night(BFLOAT16.but("1.0", Bug(f"token at {where}", 0.25))).verdict == "regression"
