"""Each shape of error, on seeded random logits and through the real metrics."""

import tracemalloc

import numpy as np
import pytest

from farm.measure.metrics import measure
from farm.verdict.decide import Case, decide
from farm.verdict.faults import same_fault
from farm.verdict.gaps import Fault
from farm.verdict.rules import sanity
from farm.verdict.rules.pairing import Usual, usual_of
from farm.verdict.rules.symptoms import times
from farm.verdict.rules.tolerances import Twin, critical_z, tolerance_for, twin_for
from farm.verdict.rules.yardstick import Yardstick, compare

LENGTHS = (12, 1, 48, 75, 27, 5)
ERROR = {"float32": 1e-6, "float16": 2.5e-3, "bfloat16": 2e-2, "quantised": 5e-2}
Z = critical_z(100)


def errors(precision="float32", *, seed=1, louder=None, alter=None, lengths=LENGTHS):
    """`louder(prompt, positions)` multiplies the rounding; `alter(prompt, logits)` changes them in place."""
    random = np.random.default_rng(seed)
    measured = {}
    for prompt, length in enumerate(lengths):
        exact = np.random.default_rng(100 + prompt).standard_normal((length, 256))
        level = ERROR[precision] * random.lognormal(0, 0.15, length)
        if louder:
            level *= louder(prompt, np.arange(length))
        logits = exact + level[:, None] * random.standard_normal(exact.shape)
        if alter:
            alter(prompt, logits)
        measured[prompt] = measure(logits, exact, np.full(length, -1))
    return measured


def judged(precision="float32", *, seed=1, lengths=LENGTHS, routing=None, **fault):
    usual = usual_of(errors(precision, seed=0, lengths=lengths))
    tolerance = tolerance_for(precision, alike=True, history=True)
    yardstick = Yardstick("baseline", "the usual error", usual, tolerance)
    return compare(errors(precision, seed=seed, lengths=lengths, **fault), yardstick, Z, routing)


def scaled(factor):
    return lambda _, logits: np.multiply(logits, factor, out=logits)


@pytest.mark.parametrize("precision", ERROR)
@pytest.mark.parametrize("lengths", [LENGTHS, (1,), (5,), (3, 3), (300,)])
def test_rounding_rolled_again_is_noise(precision, lengths):
    for seed in range(1, 11):
        comparison = judged(precision, seed=seed, lengths=lengths)
        assert comparison.symptom is None
        assert not comparison.improved


def test_more_error_everywhere():
    symptom = judged(louder=lambda *_: 100).symptom
    assert symptom.kind == "size"
    assert symptom.ratio == pytest.approx(100, rel=0.1)


def test_less_error_is_an_improvement():
    comparison = judged("bfloat16", louder=lambda *_: 0.3)
    assert comparison.improved
    assert comparison.symptom is None


@pytest.mark.parametrize(("precision", "size"), [("float32", 1e5), ("float32", 20), ("bfloat16", 6)])
@pytest.mark.parametrize("onset", [1, 7, 16, 40, 66])
def test_a_step_is_placed_exactly(precision, size, onset):
    symptom = judged(precision, louder=lambda _, at: np.where(at >= onset, size, 1)).symptom
    assert symptom.text.startswith(f"correct up to position {onset}, then ")
    assert symptom.position == onset
    assert symptom.ratio == pytest.approx(size, rel=0.2)


@pytest.mark.parametrize("growth", [lambda at: 1 + at / 3, lambda at: 1.06**at, lambda at: 1 + 50 * at])
def test_growth_is_not_taken_for_a_step(growth):
    assert judged(louder=lambda _, at: growth(at)).symptom.text.startswith("error grows with position")


def test_float32_may_grow_as_rope_does():
    assert judged(louder=lambda _, at: 1 + at / 300, lengths=(1024,)).symptom is None


def test_one_prompt_is_named():
    symptom = judged(louder=lambda prompt, _: 100 if prompt == 4 else 1).symptom
    assert symptom.text.endswith("on 1 of 6 prompts")
    assert symptom.prompt_id == 4


def test_a_wild_position_is_named():
    symptom = judged(louder=lambda prompt, at: np.where((at == 20) & (prompt == 2), 1000, 1)).symptom
    assert symptom.text.startswith("1 of 168 positions wild")
    assert (symptom.prompt_id, symptom.position) == (2, 20)


def test_one_wrong_logit_is_named():
    def raise_one(_, logits):
        logits[:, 77] += 0.5

    assert judged("bfloat16", alter=raise_one).symptom.text.endswith("token 77")


@pytest.mark.parametrize(
    ("precision", "factor", "words"),
    [
        ("float32", 1.0001, "0.01% too large"),
        ("float32", 0.5, "50% too small"),
        ("float32", 2, "100% too large"),
        ("bfloat16", 0.97, "3% too small"),
    ],
)
def test_scale_is_measured(precision, factor, words):
    assert words in judged(precision, alter=scaled(factor)).symptom.text


def test_a_scale_error_far_below_the_noise_is_seen():
    comparison = judged("bfloat16", alter=scaled(1.005))
    assert comparison.symptom.kind == "scale"
    assert comparison.ratio < 1.1


@pytest.mark.parametrize("precision", ERROR)
@pytest.mark.parametrize("lengths", [LENGTHS, (9,)])
def test_a_run_says_truly_what_it_could_detect(precision, lengths):
    def caught(**fault):
        return judged(precision, lengths=lengths, **fault).symptom is not None

    clean = judged(precision, lengths=lengths)
    needed = clean.detectable_ratio / clean.ratio
    assert caught(louder=lambda *_: needed * 1.05)
    assert not caught(louder=lambda *_: needed * 0.9)
    either_way = (1, -1)
    assert all(caught(alter=scaled(1 + sign * 1.1 * clean.detectable_scale)) for sign in either_way)
    assert not all(caught(alter=scaled(1 + sign * 0.5 * clean.detectable_scale)) for sign in either_way)


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "nonfinite"), (np.inf, "nonfinite"), (0, "constant")])
def test_broken_rows_need_no_yardstick(value, kind):
    def spoil(prompt, logits):
        if prompt == 3:
            logits[9] = value

    symptom = sanity.broken_rows(errors(alter=spoil))
    assert (symptom.kind, symptom.prompt_id, symptom.position) == (kind, 3, 9)
    assert sanity.broken_rows(errors()) is None


def test_quantised_weights_are_checked_for_steps_and_nonsense_without_a_yardstick():
    honest = errors("quantised")
    assert sanity.step(honest, Z) is None
    assert sanity.unrelated(honest) is None
    stepped = errors("quantised", louder=lambda _, at: np.where(at >= 16, 12, 1))
    assert sanity.step(stepped, Z).text.startswith("correct up to position 16")
    assert sanity.unrelated(errors("quantised", louder=lambda *_: 30)).kind == "unrelated"


def test_an_exact_yardstick_does_not_make_rounding_infinite():
    exact = usual_of(errors(louder=lambda *_: 0))
    yardstick = Yardstick("baseline", "", exact, tolerance_for("float64", alike=True, history=True))
    assert compare(errors(louder=lambda *_: 0.1), yardstick, Z).symptom is None


def test_a_yardstick_of_other_prompts_says_nothing():
    usual = {99: Usual.of([errors()[0]])}
    yardstick = Yardstick("baseline", "", usual, tolerance_for("float32", alike=True, history=True))
    assert compare(errors(), yardstick, Z) is None


def test_noise_that_is_rolled_again_is_the_same_fault_and_another_onset_is_not():
    honest = usual_of(errors(seed=0))

    def window(onset, seed):
        fault = {"seed": seed, "louder": lambda _, at: np.where(at >= onset, 1e4, 1)}
        return Fault(judged(**fault).symptom, "float32", errors(**fault), honest, frozenset((2, 3)))

    assert same_fault(window(16, 1), window(16, 2), 1e-3)
    assert not same_fault(window(16, 1), window(32, 2), 1e-3)


def test_judging_takes_memory_in_step_with_the_number_of_prompts():
    good, bad = (
        errors(seed=seed, lengths=(8,), louder=lambda *_, k=k: k)[0] for seed, k in ((0, 1), (1, 100))
    )

    def peak(count):
        usual = dict.fromkeys(range(count), Usual.of([good]))
        yardstick = Yardstick("baseline", "", usual, tolerance_for("float32", alike=True, history=True))
        tracemalloc.start()
        try:
            decision = decide(Case(dict.fromkeys(range(count), good) | {7: bad}, [yardstick]))
            assert decision.failed == {7}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) < 4.5 * peak(250)


def test_a_larger_sweep_asks_more_of_each_test():
    assert critical_z(1) < critical_z(100) < critical_z(100_000)


def test_a_twin_is_never_the_reference_itself():
    assert twin_for("bfloat16", "float64") == Twin("bfloat16")
    assert twin_for("quantised", "float64") is None
    for dtype in ("float64", "float32", "float16", "bfloat16"):
        assert twin_for(dtype, dtype).dtype != dtype


def test_ratios_are_written_to_two_figures():
    assert [times(r) for r in (1.234, 3.14, 58.2, 1234, 3.1e6)] == ["1.23", "3.1", "58", "1,200", "3.1e6"]


@pytest.mark.parametrize(
    ("rounding", "engine", "verdict"), [(1, 1, "noise"), (1, 5, "regression"), (30, 30, "regression")]
)
def test_coarse_weights_excuse_unrelated_logits_only_if_the_engine_is_right_on_them(
    rounding, engine, verdict
):
    twin = usual_of(errors("quantised", seed=0, louder=lambda *_: rounding))
    own = errors("quantised", louder=lambda *_: engine)
    limit = tolerance_for("quantised", alike=True, history=True)
    dequantised = Yardstick("dequantised", "the twin's error", twin, limit, errors=own)
    far = errors("quantised", louder=lambda *_: 30)
    assert decide(Case(far, [dequantised], precision="quantised")).verdict == verdict


@pytest.mark.parametrize(
    ("lengths", "wrong"),
    [
        ((40,) * 12, lambda _, at: at == 39),
        ((1000,), lambda _, at: at % 64 == 63),
        ((500, 500, 500), lambda prompt, at: (prompt == 1) & (at >= 440)),
    ],
)
def test_a_moderate_fault_in_a_small_share_of_the_rows(lengths, wrong):
    assert judged("bfloat16", lengths=lengths, louder=lambda *where: np.where(wrong(*where), 6, 1)).symptom
