"""The metric kernel, against the definitions written plainly in extended precision."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

from farm.logits import DTYPES, as_floats
from farm.measure.metrics import measure
from farm.measure.position_metrics import NEAR_TIE, WIDEST_TIE
from farm.measure.positions import POSITION, TOP_K, as_shown

ERRORS = ("kl", "rms_error", "max_abs_diff", "peak_error", "scale_error", "next_logprob")


def cast(values, dtype):
    if dtype == "bfloat16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(DTYPES[dtype])


def log_softmax(row):
    shifted = row - row.max()
    return shifted - np.log(np.exp(shifted).sum())


def plainly(row, reference, next_id):
    row, reference = (as_floats(side).astype(np.longdouble) for side in (row, reference))
    error = row - reference
    centred, spread = error - error.mean(), reference - reference.mean()
    rms = np.sqrt((centred**2).mean())
    log_q, log_p = log_softmax(row), log_softmax(reference)
    top, best = (list(np.argsort(-side, kind="stable")[:TOP_K]) for side in (row, reference))
    dropped = sorted(reference[token] for token in best if token not in top)
    entered = sorted(reference[token] for token in top if token not in best)
    reach = min(NEAR_TIE * rms, WIDEST_TIE)
    return {
        "kl": (np.exp(log_p) * (log_p - log_q)).sum(),
        "rms_error": rms,
        "max_abs_diff": np.abs(error).max(),
        "peak_error": np.abs(centred).max(),
        "scale_error": (centred * spread).sum() / (spread**2).sum() if spread.any() else 0,
        "reference_spread": reference.std(),
        "next_logprob": log_q[next_id] if next_id >= 0 else np.nan,
        "reference_next_logprob": log_p[next_id] if next_id >= 0 else np.nan,
        "top_token": top[0],
        "reference_top_token": best[0],
        "peak_token": np.abs(centred).argmax(),
        "nonfinite": 0,
        "top1_near_tie": top[0] != best[0] and reference[best[0]] - reference[top[0]] <= reach,
        "topk_shared": len(set(top) & set(best)),
        "topk_near_ties": sum(a - b <= reach for a, b in zip(dropped, entered, strict=True)),
        "constant": (row == row[0]).all() and spread.any(),
    }


def check(values, reference, next_ids=None, ignore=()):
    if next_ids is None:
        next_ids = np.array([*range(len(values) - 1), -1]) % values.shape[1]
        next_ids[-1] = -1
    positions = measure(values, reference, next_ids)
    assert positions.dtype == POSITION
    assert (positions["kl"] >= 0).all()
    for position, *row in zip(positions, values, reference, next_ids, strict=True):
        for name, expected in plainly(*row).items():
            if name in ignore:
                continue
            if POSITION[name].kind != "f":
                assert position[name] == expected, name
                continue
            rel, floor = (5e-3, 1e-17) if name == "kl" else (1e-6, 1e-6 if "logprob" in name else 1e-14)
            assert position[name] == pytest.approx(float(expected), rel=rel, abs=floor, nan_ok=True), name
    return positions


def logits(rows=4, vocabulary=3000, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(0, 3, (rows, vocabulary)), random.normal(size=(rows, vocabulary))


@pytest.mark.parametrize(("dtype", "reference_dtype"), list(itertools.product(DTYPES, repeat=2)))
def test_every_pair_of_dtypes(dtype, reference_dtype):
    reference, noise = logits()
    check(cast(reference + 0.05 * noise, dtype), cast(reference, reference_dtype))


@pytest.mark.parametrize("vocabulary", [1, 3, 10, 11, 64, 1023, 1024, 1025, 10_240, 50_257])
def test_vocabulary_sizes(vocabulary):
    reference, noise = logits(3, vocabulary)
    check((reference + 0.3 * noise).astype(np.float32), reference)


@pytest.mark.parametrize("size", [1e-7, 1e-6, 1e-4, 4e-4, 1e-2, 1, 3, 10, 1e3])
@pytest.mark.parametrize("sharpness", [0.01, 1, 10])
def test_errors_of_every_size(size, sharpness):
    reference, noise = logits()
    check(sharpness * reference + size * noise, sharpness * reference)


@pytest.mark.parametrize(("offset", "reference_offset"), [(1e4, 0), (-1e6, 0), (1e5, 1e5)])
def test_an_offset_does_not_hide_a_kl_of_1e_minus_12(offset, reference_offset):
    reference, noise = logits()
    values = reference + 1.5e-6 * noise + offset
    kl = check(values, reference + reference_offset, ignore=("rms_error", "peak_error", "scale_error"))["kl"]
    assert ((kl > 1e-13) & (kl < 1e-11)).all()


@pytest.mark.parametrize("size", [1e-3, 2.5, 5, -5, 25, -25, 80, -5e3, 1e20])
@pytest.mark.parametrize("sharpness", [0.001, 1, 8])
def test_one_wild_token(size, sharpness):
    reference, noise = logits()
    reference *= sharpness
    values = reference + 1e-6 * noise
    tokens = [0, reference[1].argmax(), reference[2].argmin(), 1024 + reference[3, 1024:2048].argmax()]
    values[range(4), tokens] += size
    assert list(check(values, reference)["peak_token"]) == tokens


def test_identical_logits_have_no_error_at_all():
    values = cast(logits()[0], "bfloat16")
    positions = check(values, values)
    for name in ("kl", "rms_error", "max_abs_diff", "peak_error", "scale_error"):
        assert not positions[name].any()
    np.testing.assert_array_equal(positions["next_logprob"], positions["reference_next_logprob"])


def test_the_difference_of_log_probabilities_is_finer_than_either():
    reference, noise = logits()
    values, next_ids = reference + 1e-8 * noise, np.arange(4)
    positions = measure(values, reference, next_ids)
    rows = [plainly(*row) for row in zip(values, reference, next_ids, strict=True)]
    expected = [float(row["next_logprob"] - row["reference_next_logprob"]) for row in rows]
    assert positions["next_logprob"] - positions["reference_next_logprob"] == pytest.approx(
        expected, abs=1e-13
    )


def test_a_scale_fault_is_the_slope():
    reference, _ = logits()
    assert check(1.01 * reference + 7, reference)["scale_error"] == pytest.approx(0.01)


def test_near_ties_are_told_from_real_flips():
    reference, noise = logits(2)
    reference[:, :11] = np.arange(40, 29, -1)
    reference[0, 1], reference[0, 10] = 39.99, 30.99
    values = reference + 0.01 * noise
    values[:, [0, 1, 9, 10]] = reference[:, [1, 0, 10, 9]]
    positions = check(values, reference)
    assert list(positions["top1_near_tie"]) == [True, False]
    assert list(positions["topk_shared"]) == [9, 9]
    assert list(positions["topk_near_ties"]) == [1, 0]


def test_a_gross_error_does_not_pass_its_own_flips_off_as_near_ties():
    reference, noise = logits(2)
    reference[:, :11] = np.arange(40, 29, -1)
    reference[0, 1], reference[0, 10] = 39.99, 30.99
    values = reference + noise
    values[:, :11] = reference[:, [1, 0, *range(2, 9), 10, 9]]
    positions = check(values, reference)
    assert list(positions["top1_near_tie"]) == [True, False]
    assert list(positions["topk_near_ties"]) == [1, 0]


def test_constant_rows():
    reference, _ = logits(3)
    values = np.zeros_like(reference, np.float32)
    values[1, -1], reference[2] = -1, 0.1
    assert list(check(values, reference, ignore=("reference_spread", "scale_error"))["constant"]) == [1, 0, 0]


@pytest.mark.parametrize("dtype", DTYPES)
def test_tokens_masked_on_both_sides_are_left_out(dtype):
    reference, noise = logits()
    values = reference + 0.1 * noise
    expected = measure(cast(values[:, 5:], dtype), reference[:, 5:], np.array([2, 3, -1, -1]))
    values[:, :5] = reference[:, :5] = -np.inf
    positions = measure(cast(values, dtype), reference, np.array([7, 8, 0, -1]))
    for name in ("top_token", "reference_top_token", "peak_token"):
        expected[name] += 5
    expected["next_logprob"][2] = expected["reference_next_logprob"][2] = -np.inf
    assert positions.tobytes() == expected.tobytes()


def test_rows_with_few_or_no_tokens_left():
    reference = np.full((2, 50), -np.inf)
    reference[0, [7, 9]] = 1, 2
    positions = measure(reference.astype(np.float32), reference, np.array([9, -1]))
    assert positions[0]["top_token"] == 9
    assert positions[0]["next_logprob"] == pytest.approx(-np.log1p(np.exp(-1)))
    assert list(positions["topk_shared"]) == [TOP_K, TOP_K]
    assert not positions["nonfinite"].any() and not positions["kl"].any()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(-9984, -1e4), (-1e9, -1e9), (np.finfo("f4").min, np.finfo("f8").min), (-np.inf, -1e9), (-1e9, 1)],
)
def test_a_finite_mask_is_measured_as_minus_infinity(ours, theirs):
    reference, noise = logits()
    values, next_ids = (reference + 0.01 * noise).astype(np.float32), np.full(4, -1)
    values[:, 0], reference[:, 0] = -np.inf, theirs if theirs > 0 else -np.inf
    expected = measure(values, reference, next_ids)
    values[:, 0], reference[:, 0] = ours, theirs
    assert measure(values, reference, next_ids).tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("value", "expected"),
    [(np.nan, 1), (np.nan, np.nan), (np.inf, 1), (np.inf, np.inf), (-np.inf, 1), (1, -np.inf), (1, np.nan)],
)
def test_nonfinite_logits_are_counted_and_spoil_only_their_row(dtype, value, expected):
    reference, noise = logits()
    values, next_ids = reference + 0.1 * noise, np.arange(5, 9)
    reference[1, [0, 2999]] = 1
    clean = measure(cast(values, dtype), reference, next_ids)
    values[1, [0, 2999]], reference[1, [0, 2999]] = value, expected
    positions = measure(cast(values, dtype), reference, next_ids)
    assert list(positions["nonfinite"]) == [0, 2, 0, 0]
    assert all(np.isnan(as_shown(positions)[name][1]) for name in ERRORS)
    assert np.isfinite(positions["rms_error"][1])
    assert positions[[0, 2, 3]].tobytes() == clean[[0, 2, 3]].tobytes()
    if expected == 1:
        for name in ("reference_next_logprob", "reference_spread", "reference_top_token"):
            assert positions[name][1] == pytest.approx(clean[name][1])


def test_views_read_only_arrays_and_empty_blocks():
    reference, noise = logits()
    values = reference + noise
    values.flags.writeable = False
    check(values[::2, ::3], np.asfortranarray(reference)[::2, ::3])
    assert len(measure(values[:0], reference[:0], np.zeros(0, np.int64))) == 0
    assert reference.flags.writeable


@pytest.mark.parametrize(("columns", "next_ids"), [(9, [0, 0]), (8, [0]), (8, [0, 8])])
def test_arguments_that_do_not_fit_are_refused(columns, next_ids):
    with pytest.raises(ValueError, match=r"match|vocabulary"):
        measure(np.zeros((2, 8)), np.zeros((2, columns)), np.array(next_ids))


def test_compiles_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "loop.py").write_text("from farm.jit import compiled\nprint(compiled()(lambda x: x + 1)(41))")
    nowhere = str(tmp_path / "__pycache__")
    variables = {**os.environ, "HOME": nowhere, "XDG_CACHE_HOME": nowhere, "NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output([sys.executable, tmp_path / "loop.py"], env=variables, text=True)
    assert printed == "42\n"
