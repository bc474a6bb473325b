"""The vLLM engine's judgements about what it is given, which need no vLLM."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from farm_workers.engines.vllm.arguments import precision
from farm_workers.engines.vllm.engine import load_failure
from farm_workers.engines.vllm.start_check import check_rows
from farm_workers.interface import Refused, Unsupported

ROWS = np.random.default_rng(0).normal(0, 2, (6, 256))


def top_five(rows):
    return [{int(token): row[token] for token in np.argsort(row)[-5:]} for row in rows]


def test_log_softmax_is_refused_whichever_form_vllm_reports():
    for reported in (top_five(ROWS), top_five(log_softmax(ROWS, axis=1))):
        check_rows(ROWS, reported)
        with pytest.raises(Refused, match="log-softmax"):
            check_rows(log_softmax(ROWS, axis=1), reported)


def test_rows_from_the_wrong_positions_are_refused():
    with pytest.raises(Refused, match="disagree"):
        check_rows(np.roll(ROWS, 1, axis=0), top_five(ROWS))


def test_nan_is_left_for_the_verdict():
    assert check_rows(np.full_like(ROWS, np.nan), top_five(ROWS)) is None


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "float32"),
        ({"kv_cache_dtype": "bfloat16"}, "bfloat16"),
        ({"mamba_cache_dtype": "float16"}, "float16"),
        ({"kv_cache_dtype": "fp8_e4m3"}, "quantised"),
        ({"quantization": "awq"}, "quantised"),
    ],
)
def test_precision_is_the_coarsest_in_use(changes, expected):
    assert (
        precision({"dtype": "float32", "kv_cache_dtype": "float32", "quantization": "none"} | changes)
        == expected
    )


def test_an_unknown_architecture_is_skipped_without_the_list_of_all_others():
    error = ValueError("Model architectures ['X'] are not supported for now. Supported architectures: [...]")
    explained = load_failure(error)
    assert isinstance(explained, Unsupported)
    assert str(explained).endswith("['X'] are not supported for now.")


def test_a_missing_kernel_is_skipped():
    with pytest.raises(AttributeError) as caught:
        torch.ops._C.no_such_scan()
    assert isinstance(load_failure(caught.value), Unsupported)
    assert "`no_such_scan` kernel" in str(load_failure(caught.value))


def test_a_layer_that_asserts_on_the_config_is_skipped():
    class Layer:
        def __init__(self, config):
            assert not config.scale_by_layer

    with pytest.raises(AssertionError) as caught:
        Layer(SimpleNamespace(scale_by_layer=True))
    assert isinstance(load_failure(caught.value), Unsupported)
    assert "scale_by_layer" in str(load_failure(caught.value))


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("mat1 and mat2 shapes cannot be multiplied"),
        TypeError("unsupported operand type(s) for *: 'NoneType' and 'int'"),
        TypeError("forward() got an unexpected keyword argument 'positions'"),
        KeyError("beta_fast"),
    ],
)
def test_a_crash_stays_a_crash(error):
    assert load_failure(error) is None
