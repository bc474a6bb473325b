"""What a target with `against` broke and fixed, the gate, and budgets."""

from functools import partial

import pytest

from farm.store.outcomes import sweep_result
from tests.verdict.lab import Bug, Build

ROPE, SCALE, WINDOW = Bug("rope", 0.05), Bug("scale", 1e-3), Bug("window", 0.3)


def contest(lab, main, candidate, **job):
    """The candidate's change, and the gate's exit status."""
    keys = candidate.keys | {"against": "main"}
    runs = lab.sweep({"main": main, "next": candidate.but("2.0", *candidate.bugs, keys=keys)}, **job)
    result = lab.database.read(partial(sweep_result, sweep_id=runs[0].sweep_id))
    assert result.runs[0].change is None
    return result.runs[-1].change, result.status(gate=True)


@pytest.mark.parametrize("roll", [0, 1], ids=["rounding alike", "rounding anew"])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((), (), ("same", 0)),
        ((), (ROPE,), ("broken", 1)),
        ((ROPE,), (), ("fixed", 0)),
        ((ROPE,), (ROPE,), ("both", 0)),
        ((Bug("nan"),), (Bug("nan"),), ("both", 0)),
        ((ROPE,), (Bug("rope", 0.02),), ("both", 0)),
        ((ROPE,), (Bug("rope", 0.07),), ("broken", 1)),
        ((ROPE,), (ROPE, SCALE), ("broken", 1)),
        ((WINDOW,), (WINDOW, Bug("blur", 1e-4)), ("broken", 1)),
        ((ROPE,), (ROPE, Bug("nan", prompts=(1,))), ("broken", 1)),
        ((Bug("rope", 0.05, prompts=(0,)),), (ROPE,), ("broken", 1)),
        ((ROPE,), (SCALE,), ("broken", 1)),
    ],
)
def test_only_what_the_candidate_adds_fails_the_gate(lab, before, after, expected, roll):
    assert contest(lab, Build(bugs=before), Build(bugs=after, roll=roll)) == expected


def test_a_fault_added_to_an_accepted_one_fails_the_gate(lab):
    lab.accept(lab.night(Build(bugs=(ROPE,))).finding_id)
    assert contest(lab, Build(bugs=(ROPE,)), Build(bugs=(ROPE,), roll=1)) == ("both", 0)
    assert contest(lab, Build(bugs=(ROPE,)), Build(bugs=(ROPE, SCALE))) == ("broken", 1)


def test_a_coarser_candidate_is_broken_whatever_fault_the_other_has(lab):
    slight = (Bug("blur", 1e-4),)
    assert contest(lab, Build(bugs=slight), Build(bugs=slight, precision="bfloat16")) == ("broken", 1)
    assert contest(lab, Build(bugs=(WINDOW,)), Build(bugs=(WINDOW,), precision="bfloat16")) == ("broken", 1)


def test_quantised_candidates_need_no_history(lab):
    quantised = partial(Build, precision="quantised")
    assert contest(lab, quantised(), quantised(roll=1), trial=True) == ("same", 0)
    assert contest(lab, quantised(), quantised(roll=1, level=1.8), trial=True) == ("broken", 1)
    assert contest(lab, quantised(level=4), quantised(roll=1), trial=True) == ("fixed", 3)


def test_a_path_that_the_candidate_lost_is_an_error_and_a_fault_in_a_new_one_is_its_own(lab):
    assert contest(lab, Build(), Build(drops=("prefill",)), trial=True) == ("broken", 3)
    assert contest(lab, Build(drops=("prefill",)), Build(bugs=(ROPE,)), trial=True) == ("broken", 1)
    assert contest(lab, Build(drops=("prefill",)), Build(), trial=True) == (None, 0)


def quantised(budget, **changes):
    return Build(precision="quantised", keys={"budget": budget}, **changes)


def test_a_budget_is_a_verdict_from_the_first_night_and_condemns_no_bits(lab):
    cost = lab.night(quantised({}), trial=True).mean_kl
    over = lab.night(quantised({"mean_kl": cost * 0.9, "top1_agreement": 0.5}))
    assert over.verdict == "regression"
    assert f"outside its budget: mean_kl is {cost:.4g} (at most {cost * 0.9:g})" in over.reason
    assert "top1" not in over.reason

    for _ in range(2):
        assert not lab.night(quantised({}), job="no budget").symptoms
    assert lab.states() == {1: "open"}
    assert lab.night(quantised({"mean_kl": cost * 0.9})).finding_id == 1

    within = lab.night(quantised({"mean_kl": cost * 1.1}))
    assert (within.verdict, within.series_id) == ("identical", over.series_id)
    assert "within its budget: mean_kl is" in within.reason
    assert lab.states() == {1: "fixed"}


@pytest.mark.parametrize(
    ("name", "kept", "broken"),
    [("p99_kl", 0.1, 1e-5), ("top1_agreement", 0.5, 1.0), ("perplexity_ratio", 1.5, 1.0)],
)
def test_each_limit_has_its_direction(lab, name, kept, broken):
    flattened = {"bugs": (Bug("scale", 0.1),), "level": 4}
    assert lab.night(quantised({name: kept}, **flattened), trial=True).verdict == "new"
    assert lab.night(quantised({name: broken}, **flattened), trial=True).verdict == "regression"


def test_accepting_an_overspent_budget_accepts_no_fault(lab):
    tight = {"mean_kl": 1e-9}
    lab.accept(lab.night(quantised(tight)).finding_id)
    assert lab.night(quantised(tight, version="1.1", roll=1)).accepted
    for bug in (WINDOW, Bug("blur", 0.03), Bug("nan", prompts=(2,))):
        assert lab.night(quantised(tight, version="1.2", bugs=(bug,)), trial=True).verdict == "regression"


def test_a_target_over_its_budget_is_still_the_yardstick(lab):
    tight = {"mean_kl": 1e-9}
    assert contest(lab, quantised(tight), quantised({}, roll=1), trial=True) == ("same", 0)
    assert contest(lab, quantised(tight), quantised(tight, roll=1), trial=True) == ("both", 0)
    assert contest(lab, quantised(tight), quantised(tight, roll=1, level=1.8), trial=True) == ("broken", 1)
    assert contest(lab, quantised({}), quantised(tight), trial=True) == ("broken", 1)
