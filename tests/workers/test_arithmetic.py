"""The probe names each known arithmetic and no broken one, and imitations err as the real thing does."""

import numpy as np
import pytest
import torch

from farm_workers.arithmetic import ARITHMETICS, STEPS, UNKNOWN
from farm_workers.arithmetic_probe import probe, rounded
from farm_workers.engines.transformers.imitation import Imitation
from farm_workers.torch_facts import arithmetic_of


def in_steps(step, kind="float16"):
    """As a shader or a tensor core sums."""

    def multiply(inputs, weights):
        total = np.zeros((len(inputs), len(weights)), "f4")
        for start in range(0, inputs.shape[1], step):
            total = rounded(
                total + inputs[:, start : start + step] @ weights[:, start : start + step].T, kind
            )
        return total

    return multiply


def in_lanes(inputs, weights):
    """As NEON does, in eight sums side by side."""
    return sum(in_steps(1)(inputs[:, lane::8], weights[:, lane::8]) for lane in range(8))


def relative_error(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("step", STEPS)
def test_sums_in_float16_are_named_by_their_step(step):
    assert probe(in_steps(step), "float16") == f"float16-sums-{step}"


def test_sums_in_lanes_count_as_steps():
    assert probe(in_lanes, "float16") == "float16-sums-8"


@pytest.mark.parametrize("name", ["plain", "tf32", "tf32-cut", "float16-products", "bfloat16-products"])
def test_rounded_factors_are_named(name):
    how = ARITHMETICS[name]

    def multiply(inputs, weights):
        return rounded(inputs, how.products, cuts=how.cuts) @ rounded(weights, how.products, cuts=how.cuts).T

    assert probe(multiply, "float32") == name


def test_the_coarser_of_two_kernels_counts():
    assert probe(lambda a, b: in_steps(2)(a, b) if len(a) > 1 else a @ b.T, "float16") == "float16-sums-2"


@pytest.mark.parametrize(
    "broken",
    [
        lambda a, b: a @ b.T * 1.002,
        lambda a, b: a @ b.T + np.random.default_rng(0).normal(0, 0.003, (len(a), len(b))),
        lambda a, b: a[:, :-1] @ b[:, :-1].T,
        lambda a, b: a @ b.T * np.nan,
        lambda a, b: np.round(a * 16) / 16 @ b.T,
        lambda a, b: np.round(a @ b.T * 32) / 32,
        lambda a, b: rounded(a @ b.T, "bfloat16"),
        in_steps(1, "bfloat16"),
    ],
    ids=[
        "scaled",
        "noisy",
        "a term lost",
        "NaN",
        "5-bit factors",
        "coarse results",
        "8-bit results",
        "bfloat16 sums",
    ],
)
def test_a_broken_kernel_has_no_known_arithmetic(broken):
    assert probe(broken, "float16") == UNKNOWN


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torch_is_plain_unless_it_is_told_otherwise(dtype):
    assert arithmetic_of(torch.device("cpu"), dtype) == "plain"


@pytest.mark.parametrize("name", ["tf32", "tf32-cut", "bfloat16-products", "float16-products"])
def test_the_probe_takes_an_imitation_for_the_real_thing(name):
    with Imitation(ARITHMETICS[name]):
        assert arithmetic_of(torch.device("cpu"), torch.float32) == name


@pytest.mark.parametrize(("step", "terms"), [(1, 64), (2, 4096), (16, 256), (16, 4096)])
def test_imitated_sums_have_the_error_of_real_ones(step, terms):
    inputs, weights = np.random.default_rng(1).normal(size=(2, 48, terms)).astype("f4")
    with Imitation(ARITHMETICS[f"float16-sums-{step}"]):
        imitated = torch.nn.functional.linear(*map(torch.from_numpy, (inputs, weights))).numpy()
    mine, real = (
        relative_error(each, inputs @ weights.T) for each in (imitated, in_steps(step)(inputs, weights))
    )
    assert 0.85 < mine / real < 1.2


def test_cut_values_are_never_larger():
    values = torch.randn(1000, generator=torch.Generator().manual_seed(0))
    with Imitation(ARITHMETICS["bfloat16-cut"]):
        cut = values.to(torch.bfloat16)
    assert (cut.float().abs() <= values.abs()).all() and (cut != values.bfloat16()).any()
