"""Exit 0 means checked: no changed setting, new series or shared fault hides an error."""

from dataclasses import replace

import pytest

from farm.errors import Exit
from farm.store.sweep_history import History
from farm.verdict.faults import same_fault
from tests.verdict.lab import Bug, Build
from tests.verdict.sequences import BFLOAT16, GOOD, LOG_LEVEL, QUANTISED, ROPE, SERVER, gate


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


@pytest.mark.parametrize("bug", [Bug("edges", 0.05), Bug("tail", 0.06)], ids=str)
def test_a_fault_in_a_minority_of_the_rows_is_seen(lab, bug):
    job = {"prompts": tuple(range(6))}
    lab.night(BFLOAT16, **job)
    assert lab.night(BFLOAT16.but("2.0", bug, roll=1), **job).verdict == "regression"


@pytest.mark.parametrize("keys", [{"quant": "q8"}, {"options": {"quantization": "int8"}}], ids=str)
def test_being_no_worse_than_another_quantisation_is_no_check(lab, keys):
    assert gate(lab, replace(QUANTISED, level=10), QUANTISED.but("2.0", ROPE, keys=keys))[1] == 3


@pytest.mark.parametrize("bug", [Bug("hole", prompts=(0,)), Bug("nan", prompts=(0,))], ids=str)
def test_broken_rows_that_do_not_repeat_may_move_but_not_spread(lab, bug):
    current = GOOD.but("1.0", bug, keys={"device": "cuda"})
    assert gate(lab, current, replace(current, roll=1), trial=True)[1] == 0
    assert gate(lab, current, replace(current, bugs=(Bug("void"),)), trial=True)[1] == 1


@pytest.mark.parametrize(("bugs", "status"), [((), Exit.OK), ((Bug("blur", 0.3),), Exit.REGRESSION)])
def test_a_twin_that_comes_late_checks_the_baseline(lab, bugs, status):
    lab.twins = set()
    build = GOOD.but("1.0", *bugs)
    assert lab.outcome({"t": build}).status() == Exit.NO_ANSWER
    lab.add_twin("float32", prompts=(0, 1, 2))
    assert lab.outcome({"t": build}).status(strict=True) == status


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


@pytest.mark.parametrize("where", ["edges", "late"])
def test_a_few_wrong_logits_in_a_minority_of_the_rows_are_seen(lab, where):
    assert lab.night(BFLOAT16.but("1.0", Bug(f"token at {where}", 0.25))).verdict == "regression"


def test_a_prompt_that_nothing_checked_does_not_count_as_verified(lab):
    lab.twins.clear()
    bad = GOOD.but("1.0", Bug("blur", 0.02, prompts=(3,)))
    lab.add_twin("float32", prompts=(0, 1, 2))
    assert lab.outcome({"t": bad}).status(strict=True) == 0
    assert lab.night(bad, prompts=(0, 3)).verdict == "new"
    assert lab.outcome({"t": bad}).status(strict=True) == 0
    assert lab.outcome({"t": bad}, prompts=(0, 3)).status(strict=True) == 3
    lab.add_twin("float32", prompts=(3,))
    assert lab.night(bad, prompts=(0, 3)).verdict == "regression"


def test_experts_do_not_explain_rows_of_garbage_in_a_run_that_has_no_twin(lab):
    assert lab.night(QUANTISED, models=("moe",), trial=True).verdict == "new"
    assert lab.night(QUANTISED.but("2.0", Bug("edges", 3)), models=("moe",)).verdict == "regression"


@pytest.mark.parametrize(
    ("current", "kind", "change", "status"),
    [(BFLOAT16, "blur", "both", 0), (BFLOAT16, "haze", "broken", 1), (QUANTISED, "haze", None, 3)],
)
def test_the_gate_does_not_take_another_fault_of_one_size_for_the_old_one(lab, current, kind, change, status):
    lab.sweep({"current": current})
    (run,), found = gate(lab, current.but("2.0", Bug("blur", 0.3)), GOOD.but("3.0", Bug(kind, 0.3)))
    assert (run.change, found) == (change, status)


@pytest.mark.parametrize("sizes", [(0, 0.04, 0.25), (0.04, 0.25)])
def test_a_wild_row_cannot_grow_in_steps_that_each_pass(lab, sizes):
    builds = [BFLOAT16.but(f"{min(n, 1)}.0", Bug("row", size), roll=n) for n, size in enumerate(sizes)]
    assert [lab.outcome({"t": build}).status() for build in builds] == [0] * len(builds[1:]) + [1]


def test_other_prompts_start_no_baseline_while_a_finding_is_open(lab):
    bad, job = QUANTISED.but("2.0", Bug("scale", 0.03), roll=1), {"prompts": (3, 4, 5)}
    assert [lab.night(build).verdict for build in (QUANTISED, bad)] == ["new", "regression"]
    assert [lab.night(bad, **job).verdict for _ in range(2)] == ["new", "new"]
    lab.close(1)
    assert [lab.night(QUANTISED, **job).verdict for _ in range(2)] == ["new", "identical"]


def test_a_few_wrong_logits_show_beside_other_prompts(lab):
    lab.night(QUANTISED)
    assert lab.night(QUANTISED.but("2.0", Bug("token at edges", 0.5)), prompts=(3, 4)).verdict == "regression"


def test_a_fault_that_never_repeats_is_no_excuse_for_a_larger_one_at_another_precision(lab):
    runs = [lab.night(build) for build in (BFLOAT16.but("1.0", Bug("hole")), GOOD.but("1.0", Bug("void")))]
    racy, void = (lab.database.read(lambda c, run=run: History(c, run.sweep_id).fault(run)) for run in runs)
    assert not same_fault(replace(racy, repeats=False), void, 1e-3, excuses=True)


def test_a_rollback_to_an_unverified_version_is_held_to_the_fix(lab):
    bad = QUANTISED.but("1.0", Bug("blur", 0.3))
    nights = [lab.night(build).verdict for build in (bad, QUANTISED.but("2.0"), bad)]
    assert nights == ["new", "improved", "regression"]


@pytest.mark.parametrize("bug", [Bug("row", 3.0), Bug("bias on top", 10), Bug("scale", 0.8)])
def test_what_no_quantisation_does_starts_no_baseline(lab, bug):
    assert lab.night(QUANTISED.but("1.0", bug)).verdict == "regression"


def test_a_servers_level_does_not_vouch_for_ruined_rows(lab):
    server, job = replace(QUANTISED, keys=SERVER, level=7, top_k=20), {"paths": ("generate",)}
    lab.night(replace(server, writes=(0, 1, 2)), **job)
    other = replace(server, writes=(3, 4, 5))
    assert lab.outcome({"t": other}, **job).status() == 0
    assert lab.outcome({"t": other.but("2.0", Bug("row", 3.0))}, **job).status() != 0
