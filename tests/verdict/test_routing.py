"""What flipped experts excuse and what they do not, on made-up logits."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest

from farm.store.pins import REFERENCE
from farm.store.signatures import store_signatures, unanswered_sweeps
from farm.verdict.faults import allows
from farm.verdict.gaps import Fault
from farm.verdict.rules.pairing import usual_of
from farm.verdict.rules.routing import Record, Routing
from farm.verdict.rules.symptoms import Kind, Symptom
from farm.verdict.rules.tolerances import tolerance_between_like_runs, tolerance_for
from farm.verdict.rules.yardstick import Yardstick, compare
from farm_workers.signatures.arrays import FLIPS, MARGINS, pack
from tests.verdict.lab import PROMPTS, Bug, Build, measured_flips, noise
from tests.verdict.test_rules import ERROR, LENGTHS, Z, errors, judged

PRECISIONS = ["float32", "float16", "bfloat16"]


def effect(rows, position, size=0.5, wake=0.03):
    return np.select([rows == position, rows > position], [size, wake])


def measured(tied, gap=1e-6, lengths=LENGTHS, **sizes):
    """A reference whose every prompt has ties at these positions, and no others."""

    def records(prompt):
        rows = np.arange(lengths[prompt])
        at = np.intersect1d(tied, rows)
        moved = np.array([effect(rows, position, **sizes) for position in at])
        arrays = {"positions": rows, "measured": np.full(len(rows), np.inf), "moved": moved}
        ties = {
            "positions": at,
            "gaps": [gap] * len(at),
            "swaps": [1] * len(at),
            "passes": np.arange(len(at)),
        }
        return [Record(arrays | {f"tie_{name}": values for name, values in ties.items()})]

    return Routing(records)


def flipped(precision, position, prompts=(3,), **sizes):
    return lambda p, at: np.hypot(1, effect(at, position, **sizes) * (p in prompts) / ERROR[precision])


def passes(comparison):
    return not (comparison.symptom or comparison.unproven)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_flip_and_its_wake_are_rounding_only_with_evidence(precision):
    # The flip spoils most of the run, since it comes early in the longest prompt.
    run = partial(judged, precision, louder=flipped(precision, 6, [1]), lengths=(12, 200))
    assert passes(run(routing=measured([6], lengths=(12, 200))))
    assert run().symptom
    unknown = Routing()
    assert run(routing=unknown).unproven
    assert 6 in unknown.lacking[1]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_an_honest_run_asks_for_no_evidence(precision):
    unknown = Routing()
    assert passes(judged(precision, routing=unknown))
    assert not unknown.lacking


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "evidence",
    [{"tied": [21]}, {"tied": [20], "gap": 0.5}, {"tied": [20], "size": 0.2}, {"tied": [20], "size": 2}],
    ids=["another row", "no near tie", "a smaller flip", "a far larger flip"],
)
def test_a_jump_that_the_reference_cannot_make_is_a_fault(precision, evidence):
    assert judged(precision, louder=flipped(precision, 20), routing=measured(**evidence)).symptom


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_fault_cannot_hide_in_a_wake(precision):
    def both(prompt, at):
        return np.where(
            (prompt == 3) & (at == 60), 0.3 / ERROR[precision], flipped(precision, 20)(prompt, at)
        )

    assert judged(precision, louder=both, routing=measured([20])).symptom.position == 60
    assert judged(precision, louder=flipped(precision, 20, wake=0.15), routing=measured([20])).symptom


@pytest.mark.parametrize("precision", PRECISIONS)
def test_beside_a_finer_like_run_a_flip_is_excused_and_no_other_jump(precision):
    """As float16 is beside TF32 on an NVIDIA GPU: every row has nearly four times the error."""
    finer = usual_of(errors(precision, seed=0, louder=lambda _, at: np.full(len(at), 1 / 3.8)))
    like = Yardstick("like run", "its", finer, tolerance_between_like_runs(precision, same_engine=True))
    run = errors(precision, louder=flipped(precision, 20))
    assert passes(compare(run, like, Z, measured([20])))
    for evidence in ({"tied": [21]}, {"tied": [20], "gap": 0.5}, {"tied": [20], "size": 0.2}):
        assert compare(run, like, Z, measured(**evidence)).symptom
    coarse = errors(precision, louder=lambda _, at: np.full(len(at), 3.0))
    assert compare(coarse, like, Z, measured(range(200), size=3 * ERROR[precision])).symptom


def test_one_wild_logit_is_no_flip():
    def spike(prompt, logits):
        if prompt == 3:
            logits[20, 7] += 8

    assert judged("bfloat16", alter=spike, routing=measured([20])).symptom


def test_a_flip_in_the_yardstick_allows_that_flip_and_no_more():
    usual = usual_of(errors("bfloat16", seed=0, louder=flipped("bfloat16", 20)))
    twin = Yardstick("twin", "the twin's", usual, tolerance_for("bfloat16", alike=True, history=False))
    same, gross = (errors("bfloat16", louder=flipped("bfloat16", 20, size=size)) for size in (0.5, 1.5))
    assert passes(compare(same, twin, Z, Routing()))
    assert compare(gross, twin, Z, measured([20])).symptom


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("routing", [Routing, partial(measured, range(0, 75, 5))])
def test_routing_does_not_excuse_a_step(precision, routing):
    size = 0.4 / ERROR[precision]
    symptom = judged(precision, louder=lambda _, at: np.where(at >= 40, size, 1), routing=routing()).symptom
    assert symptom.text.startswith("correct up to position 4")


def test_routing_does_not_excuse_more_flips_than_the_precision_explains():
    everywhere = measured(range(75), size=0.3, wake=0)
    assert (
        judged(louder=lambda _, at: np.where(at % 10 == 9, 3e5, 1), routing=everywhere).symptom.kind == "wild"
    )


def test_only_a_few_flips_may_take_ties_that_are_barely_near():
    def jumps(_, at):
        return np.where(at % 20 == 10, 25, 1)

    assert passes(judged("bfloat16", louder=jumps, routing=measured(range(75), gap=0.02, wake=0)))
    assert judged("bfloat16", louder=jumps, routing=measured(range(75), gap=0.14, wake=0)).symptom


def test_ragged_error_in_every_prompt_is_a_fault_that_needs_no_evidence():
    unknown = Routing()
    assert judged("bfloat16", louder=lambda p, at: np.where(at % 7 == p, 40, 5), routing=unknown).symptom
    assert not unknown.lacking


def test_prompts_that_begin_alike_share_one_flip():
    def flip(_, logits):
        logits[3] += np.linspace(-1, 1, 256)
        logits[4:] += np.linspace(-0.02, 0.02, 256)

    lengths = (20,) * 12
    assert passes(judged(alter=flip, lengths=lengths, routing=measured([3], lengths=lengths)))


def test_a_flip_before_the_rows_that_a_call_has_excuses_only_its_wake():
    def endings(routing, **flip):
        rows = errors("float16", louder=flipped("float16", 2, **flip))
        twin = usual_of(errors("float16", seed=0))
        yardstick = Yardstick("twin", "the twin's", twin, tolerance_for("float16", alike=True, history=False))
        return compare({p: each[-4:] for p, each in rows.items()}, yardstick, Z, routing)

    assert passes(endings(measured([2])))
    assert endings(Routing()).unproven
    assert endings(measured([])).symptom
    assert endings(measured([2]), wake=0.2).symptom


@dataclass(frozen=True)
class Rows(Bug):
    """A fault in a few rows, none of which has a tie."""

    def apply(self, values, model, prompt):
        rows = np.arange(len(values))[:, None]
        return values + self.size * np.isin(rows, (17, 18)) * noise(len(values), "rows", model, prompt)


def nights(lab, build, count, **job):
    return [lab.night(replace(build, roll=roll), models=("moe",), **job) for roll in range(count)]


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_a_gross_second_fault_in_two_rows_does_not_hide_under_an_accepted_one(lab, precision):
    build = Build(precision=precision, bugs=(Bug("window", 0.1),))
    lab.accept(lab.night(build, models=("moe",)).finding_id)
    assert all(run.accepted for run in nights(lab, build, 8)), "though each has other flips"
    # The accepted run did not have prompt 3, so there any model's single rows have more room.
    for prompt, size in ((1, 1.0), (3, 5.0)):
        worse = build.but("2.0", *build.bugs, Rows("rows", size, prompts=(prompt,)))
        assert lab.night(worse, models=("moe",), prompts=(0, 1, 2, 3), trial=True).shown == "regression"


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_beneath_a_gross_fault_scattered_rows_may_be_flips_but_rows_in_a_run_are_not(precision):
    def fault(seed, rows=()):
        def spoil(prompt, logits):
            logits += 0.6 * noise(len(logits), "gross", prompt)
            if prompt in (2, 3):
                logits[list(rows)] += noise(len(rows), "second", prompt)

        honest = usual_of(errors(precision, seed=0))
        found = errors(precision, seed=seed, alter=spoil)
        routing = measured(range(75), gap=0.5, size=1.0, wake=0)
        return Fault(Symptom(Kind.SIZE, ""), precision, found, honest, frozenset(found), routing)

    assert allows(fault(1), fault(2, (10, 20, 30)), None, 1e-3)
    assert not allows(fault(1), fault(2, (45, 46, 47)), None, 1e-3)


def test_honest_flips_pass_night_after_night(lab):
    assert {run.verdict for run in nights(lab, Build(precision="float16"), 8)} == {"noise"}


def test_history_with_only_margins_has_no_answer_until_its_flips_are_measured(lab):
    lab.measures_flips = False
    first = lab.night(Build(), models=("moe",))

    def store(kind, names=None):
        records = {p.index + 1: measured_flips("moe", p) for p in PROMPTS}
        packed = {p: pack({name: each[name] for name in names or each}) for p, each in records.items()}
        lab.database.write(lambda c: store_signatures(c, first.reference_id, REFERENCE, kind, packed))

    store(MARGINS, ("positions", "margins"))
    unanswered = [run for run in nights(lab, Build(precision="float16"), 6) if run.verdict != "noise"]
    assert unanswered
    assert all(run.verdict == "error" and "`farm analyze`" in run.reason for run in unanswered)
    awaited = lab.database.read(partial(unanswered_sweeps, pin_ids=[first.reference_id], most=9))
    assert set(awaited) == {run.sweep_id for run in unanswered}
    firm = lab.night(Build(bugs=(Rows("rows", 1.0, prompts=(1,)),)), models=("moe",), trial=True)
    assert firm.verdict == "regression", "the margins are enough to show that there was no tie"

    store(FLIPS)
    lab.judge_again()
    assert {run.verdict for run in lab.runs() if not run.trial} == {"noise"}


def test_an_accepted_change_of_precision_does_not_pass_rows_that_may_not_be_flips(lab):
    lab.measures_flips, job = False, {"models": ("moe",)}
    dropped = Build(precision="bfloat16", keys={"dtype": "float32"})
    lab.night(Build(keys=dropped.keys), **job)
    assert lab.night(dropped.but("2.0", Bug("row", 1.0)), **job).verdict == "error"
