"""The vLLM engine's judgements about what it is given, which need no vLLM."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from farm_workers.engines.vllm import kernels
from farm_workers.engines.vllm.arguments import precision
from farm_workers.engines.vllm.failures import explaining, load_failure
from farm_workers.engines.vllm.start_check import check_rows
from farm_workers.engines.vllm.stepper import Stepper, keeping_rows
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


def test_a_layer_that_asserts_on_the_config_is_an_error():
    class Layer:
        def __init__(self, config):
            assert not config.scale_by_layer

    with pytest.raises(AssertionError) as caught:
        Layer(SimpleNamespace(scale_by_layer=True))
    assert isinstance(load_failure(caught.value), Refused)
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


@pytest.mark.parametrize(
    "error",
    [
        KeyError("gate.bias"),
        ValueError("There is no module named 'cls'"),
        ValueError("Unsupported activation: gelu. Only silu is supported for now."),
        NotImplementedError(),
    ],
)
def test_an_architecture_that_it_lists_and_cannot_load_is_an_error(error, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(__version__="0.32.0"))
    with pytest.raises((type(error), Refused)) as caught, explaining(loading=True):
        raise error
    assert not isinstance(caught.value, Unsupported)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(28, "No space left on device"),
        RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"),
        RuntimeError("CUDA error: an illegal memory access was encountered"),
        ValueError("Free memory on device (1/80 GiB) on startup is less than desired"),
        TypeError("EngineArgs.__init__() got an unexpected keyword argument 'eager'"),
    ],
)
def test_a_fault_of_the_node_or_the_job_is_not_skipped(error):
    assert not isinstance(load_failure(error), Unsupported)


@pytest.mark.parametrize(
    "words",
    [
        "CUDA error: the provided PTX was compiled with an unsupported toolchain.",
        "the provided PTX was compiled with an unsupported toolchain",
        "Error 803: system has unsupported display driver / cuda driver combination",
        "CUDA error: CUBLAS_STATUS_NOT_SUPPORTED when calling `cublasGemmEx`",
        "Ninja build failed. nvcc fatal : Unsupported gpu architecture 'compute_120a'",
        "Triton Error [CUDA]: operation not supported",
    ],
)
def test_a_broken_gpu_stack_is_never_skipped(words):
    assert load_failure(RuntimeError(words)) is load_failure(ValueError(words)) is None


@pytest.mark.parametrize(
    "error",
    [
        ValueError(
            "No valid attention backend found for cuda. Reasons: {FLASHINFER: [head_size not supported]}."
        ),
        ValueError(
            "No valid MLA prefill backend found with MLAPrefillSelectorConfig(). Reasons: {FLASH_ATTN: "
            "[Model does not have supported MLA dimensions (got 16, 16, 16)]}."
        ),
        ValueError("No valid CPU MLA prefill backend found."),
        AssertionError("CPU GDN attention requires BF16."),
        NotImplementedError("Sliding window is not supported on CPU."),
        RuntimeError("Unsupported CPU attention configuration: head_dim=8 isa=1"),
        RuntimeError("head_size should be a multiple of 8"),
        RuntimeError("out of resource: shared memory, Required: 196608, Hardware limit: 101376."),
    ],
)
def test_a_shape_that_no_kernel_takes_is_skipped(error):
    assert isinstance(load_failure(error), Unsupported)


def test_a_missing_compiler_says_what_flashinfer_needs():
    explained = load_failure(FileNotFoundError(2, "No such file or directory", "ninja"))
    assert isinstance(explained, Refused) and "Put `nvcc` and `ninja` on the node's PATH" in str(explained)


@pytest.mark.parametrize(("version", "outside"), [("0.11.0", True), ("0.35.1.dev3", False), ("1.0.0", True)])
def test_a_rename_and_a_release_outside_the_range_are_said_plainly(version, outside, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(__version__=version))
    with (
        pytest.raises(Refused, match=f"vLLM {version} has renamed or removed.*llm_engine") as caught,
        explaining(),
    ):
        Stepper(SimpleNamespace())
    assert (f"works with vLLM 0.30 to 0.36, and this is {version}" in str(caught.value)) == outside
    # The same exception from any other code is a crash.
    with pytest.raises(RuntimeError if outside else AttributeError, match="llm_engine"), explaining():
        _ = SimpleNamespace().llm_engine


@pytest.fixture
def unprobed(monkeypatch):
    """There is no GPU to give matrices to, so only the switches tell."""
    monkeypatch.setattr("farm_workers.torch_facts.probe", lambda *_: "plain")


def gpu_worker(attention, experts=None, dtype=torch.float32, sampler=None):
    backend = SimpleNamespace(get_name=lambda: attention)
    layer = SimpleNamespace(quant_method=SimpleNamespace(experts_cls=experts and type(experts, (), {})))
    runner = SimpleNamespace(
        get_model=lambda: SimpleNamespace(modules=lambda: [layer]),
        attn_groups=[[SimpleNamespace(backend=backend)]],
        model_config=SimpleNamespace(dtype=dtype),
        device=torch.device("cuda"),
        sampler=sampler,
    )
    return SimpleNamespace(model_runner=runner)


@pytest.mark.parametrize(
    ("capability", "attention", "experts", "matmul", "triton", "expected"),
    [
        ((8, 0), "TRITON_ATTN", None, "highest", "", "float16"),
        ((7, 5), "TRITON_ATTN", "TritonExperts", "high", "", "float32"),
        ((9, 0), "TRITON_ATTN", "TritonExperts", "highest", "ieee", "float32"),
        ((9, 0), "TRITON_ATTN", None, "high", "ieee", "float16"),
        ((9, 0), "FLEX_ATTENTION", None, "highest", "", "float32"),
        ((9, 0), "FLEX_ATTENTION", None, "medium", "", "float16"),
        ((9, 0), "FLEX_ATTENTION", "TritonExperts", "highest", "", "float16"),
    ],
)
def test_float32_on_a_gpu_is_judged_by_the_kernels_in_use(
    capability, attention, experts, matmul, triton, expected, monkeypatch, torch_switches, unprobed
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setenv("TRITON_F32_DEFAULT", triton)
    # As vLLM's worker does with VLLM_FLOAT32_MATMUL_PRECISION.
    torch.set_float32_matmul_precision(matmul)
    facts = kernels.facts(gpu_worker(attention, experts))
    assert precision({"dtype": "float32", "quantization": "none"} | facts) == expected


def test_flashinfer_is_recorded_only_where_it_is_used(unprobed):
    def forward_cuda():
        pass

    def used(*arguments, sampler):
        facts = kernels.facts(gpu_worker(*arguments, dtype=torch.bfloat16, sampler=sampler))
        return facts["flashinfer"], facts["flashinfer_sampler"]

    first_runner = SimpleNamespace(topk_topp_sampler=SimpleNamespace(forward=forward_cuda))
    assert used("FLASH_ATTN", "TritonExperts", sampler=first_runner) == ("none", "true")
    assert used("FLASHINFER", sampler=SimpleNamespace(use_flashinfer=False)) == ("attention", "false")
    assert used("FLASH_ATTN", "TrtLlmBf16Experts", sampler=None) == ("experts", "false")


def test_asking_for_a_prompts_rows_leaves_its_cached_start_to_the_cache():
    older, newer = type("Older", (), {}), type("Newer", (), {"prompt_logprob_start": None})
    asked = {"prompt_logprobs": 0, "skip_reading_prefix_cache": False}
    assert keeping_rows(older, 16, 40) == asked
    assert keeping_rows(newer, 16, 40) == asked | {"prompt_logprob_start": 16}
    # The last row goes to the sampler anyway, and vLLM refuses to start there.
    assert keeping_rows(newer, 16, 17) == keeping_rows(newer, 0, 1) == {}
