"""A GGUF's weights are traced back through llama.cpp's converter, to their places in the checkpoint."""

from itertools import count

import numpy as np
import pytest
import safetensors.torch
import torch
from gguf import GGUFReader, GGUFValueType, GGUFWriter
from safetensors.numpy import load_file, save_file

from farm.models.convert import dequantised_folder, gguf_for, trace_of
from farm.models.convert.lone_gguf import described
from farm_workers.file_cache import sha256
from farm_workers.interface import Refused, Unsupported
from farm_workers.traced_gguf import open_traced
from tests.support.gguf_models import converter, gguf_of, largest_difference, reference, tiny

pytestmark = pytest.mark.slow

DIGESTS = count()
YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 32}


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "farm-cache"))


def rewritten(folder, change):
    """The model's GGUF, with `change` made to its tensors."""
    reader, file = GGUFReader(gguf_of(folder)), folder.with_suffix(".gguf")
    writer = GGUFWriter(file, reader.fields["general.architecture"].contents())
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            inner = field.types[-1] if field.types[0] == GGUFValueType.ARRAY else None
            writer.add_key_value(name, field.contents(), field.types[0], inner)
    for name, values in change({tensor.name: tensor.data for tensor in reader.tensors}).items():
        writer.add_tensor(name, np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def in_float16(tensors):
    return {name: each.astype("f2") if is_matrix(name, each) else each for name, each in tensors.items()}


def is_matrix(name, values):
    return values.ndim > 1 and name.endswith(".weight") and "conv1d" not in name and "norm" not in name


def weights_in(folder):
    return {name: each for file in folder.glob("*.safetensors") for name, each in load_file(file).items()}


def turned_back(folder, change=in_float16):
    gguf = rewritten(folder, change)
    return open_traced(folder, gguf, trace_of(converter(), gguf, str(next(DIGESTS)), folder, "hash"))


def values_of(checkpoint):
    return {name: each.read().numpy() for name, each in checkpoint.items()}


# Between them the converter reorders rows, transposes, stacks experts, splits a matrix and regroups heads.
@pytest.mark.parametrize("name", ["llama3", "gpt2", "mixtral", "deepseek-v3-mla", "qwen3.5-moe", "gemma4"])
def test_every_rounded_weight_goes_back_to_its_place_and_no_other_changes(name, tmp_path):
    folder = tiny(tmp_path / "model", name)
    back, original = turned_back(folder), weights_in(folder)
    found = values_of(back)
    assert found.keys() == original.keys()
    for key, values in original.items():
        rounded = is_matrix(key, values) or (values.ndim == 3 and "experts" in key)
        assert np.array_equal(found[key], values.astype("f2") if rounded else values), key
        for rows in (0, slice(1, 3), [len(values) - 1, 0]):
            assert np.array_equal(back[key].read(rows), found[key][rows]), key


def test_weights_that_are_no_rounding_of_the_models_are_not_given_to_the_reference(tmp_path):
    def spoilt(tensors):
        rounded = in_float16(tensors)
        wrong = {"blk.0.attn_q.weight": rounded["blk.0.attn_q.weight"][::-1]}
        return rounded | wrong | {"output_norm.weight": rounded["output_norm.weight"] * 1.1}

    folder = tiny(tmp_path / "model")
    found, original = values_of(turned_back(folder, spoilt)), weights_in(folder)
    kept = [name for name in original if np.array_equal(found[name], original[name])]
    assert "model.norm.weight" in kept
    assert [name for name in kept if "proj" in name] == ["model.layers.0.self_attn.q_proj.weight"]


def test_a_tied_output_layer_follows_the_gguf(tmp_path):
    def with_output(tensors):
        return in_float16(tensors) | {"output.weight": (tensors["token_embd.weight"] * 1.01).astype("f2")}

    folder = tiny(tmp_path / "apart", tie_word_embeddings=True)
    back = turned_back(folder, with_output)
    embeddings = weights_in(folder)["model.embed_tokens.weight"]
    assert np.array_equal(back["lm_head.weight"].read(), (embeddings * 1.01).astype("f2"))
    assert not back.config["tie_word_embeddings"]

    save_file(weights_in(folder) | {"lm_head.weight": embeddings.copy()}, folder / "model.safetensors")
    back = turned_back(
        folder, lambda all_: {n: t for n, t in in_float16(all_).items() if n != "output.weight"}
    )
    assert np.array_equal(back["lm_head.weight"].read(), embeddings.astype("f2"))


def test_a_rounded_tensor_that_the_model_has_no_place_for_is_not_passed_over(tmp_path):
    folder = tiny(tmp_path / "model")
    with pytest.raises(Unsupported, match=r"cannot trace to the model's: blk\.0\.extra\.weight"):
        turned_back(folder, lambda tensors: tensors | {"blk.0.extra.weight": np.ones((4, 4), "f2")})
    with pytest.raises(Refused, match=r"output\.weight has the shape \(4, 4\)"):
        turned_back(folder, lambda tensors: tensors | {"output.weight": np.ones((4, 4), "f2")})


def alone(gguf):
    return dequantised_folder(converter(), gguf, "digest", described(gguf, "digest")[0])


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llama3", {}),
        ("llama-linear-rope", {}),
        ("llama", {"rope_scaling": YARN, "attention_bias": True, "tie_word_embeddings": True}),
        ("qwen2", {}),
        ("qwen3", {"attention_bias": False}),
        ("gpt2", {}),
    ],
)
def test_a_gguf_alone_turns_back_into_its_model(name, changes, tmp_path):
    folder = tiny(tmp_path / "model", name, **changes)
    assert largest_difference(reference(alone(gguf_of(folder))), reference(folder)) < 1e-4


def test_a_gguf_alone_must_have_every_tensor(tmp_path):
    folder = tiny(tmp_path / "model")
    with pytest.raises(Refused, match=r"lacks output_norm\.weight"):
        alone(rewritten(folder, lambda all_: {n: t for n, t in all_.items() if n != "output_norm.weight"}))


@pytest.mark.tools
@pytest.mark.parametrize(
    ("name", "exact"), [("mixtral", "bfloat16"), ("deepseek-v3-mla", "float16"), ("llama", "float32")]
)
def test_a_16_bit_model_is_quantised_to_the_same_bytes_without_a_float32_copy(name, exact, tmp_path):
    from farm_workers.engines.llama_cpp.weights import quantised

    # The last has a config that claims 16 bits, and weights that need more.
    folder = tiny(tmp_path / "model", name, torch_dtype=exact.replace("float32", "bfloat16"))
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    changed = {key: (each * 1.001).to(getattr(torch, exact)) for key, each in tensors.items()}
    safetensors.torch.save_file(changed, folder / "model.safetensors")
    narrow = gguf_for(converter(), folder, "hash", to_quantise=True)
    wide = gguf_for(converter(), folder, "hash")
    assert gguf_for(converter(), folder, "hash", to_quantise=True) == narrow != wide
    assert (narrow.stat().st_size < 0.6 * wide.stat().st_size) == (exact != "float32")
    for quant in ("q4_k_m", "f16"):
        assert len({sha256(quantised(each, quant, tmp_path, 1)) for each in (narrow, wide)}) == 1
