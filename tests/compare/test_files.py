"""`farm compare` on files of whole logits."""

import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import log_softmax, softmax

from farm import BadInput, compare_logits
from tests.support.cli import Farm

LOGITS = np.random.default_rng(0).normal(0, 3, (40, 300)).astype(np.float32)


def noisy(size, values=LOGITS):
    return (values + np.random.default_rng(1).normal(0, size, values.shape)).astype(np.float32)


def changed(where, value):
    values = noisy(4e-6)
    values[where] = value
    return values


def test_the_command_needs_no_database_and_gives_each_exit_status(tmp_path):
    farm = Farm(tmp_path, tmp_path / "farm.db", {})
    np.save(tmp_path / "a.npy", LOGITS)
    np.savez(tmp_path / "b.npz", logits=noisy(0.05))

    passed = farm.json("compare", "a.npy", "b.npz", "--precision", "BF16")
    assert passed["verdict"] == "noise"
    assert passed["metrics"]["rms_error"] == pytest.approx(0.05, rel=0.03)
    failed = farm.run("compare", "a.npy", "b.npz", "--precision", "float32", status=1).stdout
    assert "times the limit for float32" in failed
    assert "would be noise for bfloat16" in failed
    assert "Give --precision" in farm.run("compare", "a.npy", "b.npz", status=3).stdout
    assert "Did you mean 'b.npz'" in farm.run("compare", "a.npy", "b.np", status=2).stderr
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a.npy", "b.npz"]


def test_importing_loads_nothing_until_it_is_used():
    code = """
import sys, farm, farm.pytest_plugin
assert "numpy" not in sys.modules
farm.compare_logits({"a": 0.5}, {"a": 0.5})
assert not {"ray", "torch", "sqlalchemy", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("values", "precision", "verdict", "words"),
    [
        (LOGITS, None, "identical", "same numbers"),
        (noisy(4e-6), None, "noise", "float32"),
        (log_softmax(LOGITS, axis=1), "float32", "noise", "float32"),
        (noisy(0.13), "q5_k_m", "noise", "quantised"),
        (noisy(0.5), "q5_k_m", "regression", "quantised"),
        (noisy(0.5), "f16,Q5_K_M", "noise", "f16 against q5_k_m"),
        (noisy(0.21), "bfloat16", "inconclusive", "too close to call"),
        (noisy(0.05) * 1.02, "bfloat16", "regression", "2% too large"),
        (changed(np.s_[16:], noisy(0.01)[16:]), "float32", "regression", "up to position 16"),
        (changed((7, 3), np.nan), "q8_0", "regression", "prompt 0, position 7"),
        (changed(np.s_[:, 5], -np.inf), None, "regression", "NaN or infinity"),
        (noisy(5), None, "regression", "times the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_verdicts(values, precision, verdict, words):
    result = compare_logits(LOGITS, values, precision=precision)
    assert (result.verdict, words in result.reason) == (verdict, True), result.reason


def test_two_unwritten_buffers_are_no_pass():
    assert "constant logits" in compare_logits(LOGITS * 0, LOGITS * 0).reason


def test_a_flipped_expert_has_no_answer_without_a_reference():
    values = noisy(0.004)
    values[9] = noisy(1)[9]
    result = compare_logits(LOGITS, values, precision="float16")
    assert result.verdict == "regression"
    assert "--routed" in result.notes[0]
    assert compare_logits(LOGITS, values, precision="float16", routed=True).verdict == "inconclusive"


def test_every_layout_of_one_batch_is_identical(tmp_path):
    batch = LOGITS.reshape(2, 20, 300)
    np.save(tmp_path / "big-endian.npy", np.asfortranarray(batch.astype(">f8")))
    np.savez_compressed(tmp_path / "unnamed.npz", *batch)
    np.savez(tmp_path / "reversed.npz", **{"1": batch[1], "0": batch[0]})
    save_file({"logits": batch, "attention_mask": np.ones((2, 20), np.int64)}, tmp_path / "no-suffix")
    for file in tmp_path.iterdir():
        assert compare_logits(list(batch), file).verdict == "identical", file


def test_bfloat16_safetensors_state_their_own_precision(tmp_path):
    for name, values in (("a", LOGITS), ("b", noisy(0.03))):
        bits = (values.view("<u4") >> 16).astype("<u2").tobytes()
        header = json.dumps({"x": {"dtype": "BF16", "shape": [40, 300], "data_offsets": [0, len(bits)]}})
        (tmp_path / name).write_bytes(len(header).to_bytes(8, "little") + header.encode() + bits)
    cut = (LOGITS.view("<u4") & 0xFFFF0000).view("<f4")
    assert compare_logits(tmp_path / "a", cut).verdict == "identical"
    result = compare_logits(tmp_path / "a", tmp_path / "b")
    assert (result.verdict, result.compared_with) == ("noise", "the limit for bfloat16")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (LOGITS[:, :290], "300 tokens in A, but 290 in B"),
        (LOGITS[1:], "40 positions in A, but 39 in B"),
        (LOGITS.T, "Transpose"),
        ([LOGITS, LOGITS], "A has 1 prompt, but B has 2 prompts"),
        (LOGITS[None, None], "has shape"),
        (LOGITS[:0], "has shape"),
        (LOGITS.astype(int), "int64, not logits"),
        (softmax(LOGITS, axis=1), "holds probabilities"),
        ({"logits": LOGITS, "input_ids": np.r_[0:5, 9, 6:40]}, "token 5 is 5 in A, but 9 in B"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mismatch_gets_a_message(other, message):
    with pytest.raises(BadInput, match=message):
        compare_logits({"logits": LOGITS, "input_ids": np.arange(40)}, other)


@pytest.mark.parametrize("precision", ["float33", "f32,f16,q8_0", "f16,q2_k", "f16,awq", ""])
def test_a_precision_with_no_known_limit_is_refused(precision):
    with pytest.raises(BadInput, match=r"precision|no limit"):
        compare_logits(LOGITS, LOGITS, precision=precision)


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", logits=LOGITS, extra=np.array([Trap()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(BadInput, match="pickled"):
            compare_logits(LOGITS, tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_file_cut_short_gets_a_message(tmp_path):
    np.save(tmp_path / "a.npy", LOGITS)
    np.savez(tmp_path / "a.npz", LOGITS)
    save_file({"0": LOGITS}, tmp_path / "a.safetensors")
    for file in list(tmp_path.iterdir()):
        whole = file.read_bytes()
        for size in (0, 7, 30, len(whole) - 30):
            file.write_bytes(whole[:size])
            with pytest.raises(BadInput, match=file.name):
                compare_logits(LOGITS, file)
