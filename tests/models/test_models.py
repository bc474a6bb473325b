"""Folders, canaries and GGUF files are pinned by hash, and checked again on the node."""

import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from safetensors.numpy import load_file, save_file

from farm.errors import BadInput, Exit, FarmError
from farm.models import fetch, fetch_gguf
from farm.models.canary_cache import canary
from farm.models.folder import file_sha256, inspect

IDS = [{"ids": [3]}]


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))


def flip_last_byte(file):
    status, data = file.stat(), file.read_bytes()
    file.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def shard(folder):
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    files = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file({name: tensors[name] for name in tensors if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return sum(tensor.size for tensor in tensors.values())


def test_the_hash_follows_weights_and_config_and_nothing_else(make_model):
    same, other_config, other_weights = make_model("a"), make_model("b", rms_norm_eps=0.5), make_model("c")
    (same / "README.md").write_text("notes")
    flip_last_byte(other_weights / "model.safetensors")
    hashes = [inspect(f).weights_hash for f in (canary("llama").folder, same, other_config, other_weights)]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3


def test_a_hash_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr("farm.models.folder._SETTLE_NS", -(10**9))
    file = tmp_path / "file"
    file.write_bytes(b"one")
    assert file_sha256(file) == hashlib.sha256(b"one").hexdigest()
    with monkeypatch.context() as unreadable:
        unreadable.delattr(hashlib, "file_digest")
        assert file_sha256(file) == hashlib.sha256(b"one").hexdigest()
    file.write_bytes(b"other")
    assert file_sha256(file) == hashlib.sha256(b"other").hexdigest()


def test_shards(make_model):
    folder = make_model()
    assert shard(folder) == inspect(folder).parameters
    (folder / "part-1.safetensors").unlink()
    with pytest.raises(BadInput, match=r"part-1\.safetensors is missing"):
        inspect(folder)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "pickled"),
        (lambda f: (f / "model.safetensors").unlink(), "no .safetensors"),
        (lambda f: os.truncate(f / "model.safetensors", 50_000), "cut short"),
        (lambda f: (f / "model.safetensors").write_text("version 1\noid sha256:0"), "git lfs pull"),
        (lambda f: (f / "config.json").unlink(), "no config.json"),
        (lambda f: (f / "config.json").write_text("{"), "cannot be read as JSON"),
        (lambda f: (f / "config.json").write_text('{"is_encoder_decoder": true}'), "encoder-decoder"),
        (lambda f: (f / "tokenizer.json").write_text("{}"), "cannot be loaded"),
    ],
)
def test_a_damaged_folder(plan, make_model, damage, words):
    folder = make_model()
    damage(folder)
    with pytest.raises(BadInput, match=rf"^job: (models|prompts)\[0\].*{words}"):
        plan(folder, prompts=IDS)


def test_a_folder_that_is_different_or_missing_on_the_node(plan, make_model):
    folder = make_model()
    source = plan(folder, prompts=IDS).models[0].source
    assert fetch(source) == folder
    flip_last_byte(folder / "model.safetensors")
    with pytest.raises(FarmError, match="different on this node"):
        fetch(source)
    (folder / "model.safetensors").unlink()
    assert fetch(source, weights=False) == folder
    with pytest.raises(FarmError, match="on this node") as raised:
        fetch(source)
    assert raised.value.status == Exit.NO_ANSWER
    shutil.rmtree(folder)
    with pytest.raises(FarmError, match="missing on this node"):
        fetch(source)


def test_a_canary_is_built_on_the_node_and_repaired(plan, tmp_path):
    source = plan("canary:opt").models[0].source
    shutil.rmtree(tmp_path / "cache")
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(fetch, [source] * 4))
    flip_last_byte(folder / "model.safetensors")
    assert plan("canary:opt").models[0].source == source
    flip_last_byte(folder / "model.safetensors")
    assert inspect(fetch(source)).weights_hash == source.weights_hash
    with pytest.raises(FarmError, match="same logit-farm"):
        fetch(replace(source, weights_hash="0" * 64))


def test_a_gguf_file(plan, tmp_path):
    file, entry = tmp_path / "m.gguf", {"source": "canary:llama", "gguf": "m.gguf"}
    file.write_bytes(b"GGUF1")
    gguf = plan(entry).models[0].gguf
    assert (fetch_gguf(gguf), gguf.sha256) == (file, hashlib.sha256(b"GGUF1").hexdigest())
    file.write_bytes(b"<html>")
    with pytest.raises(FarmError, match="different on this node"):
        fetch_gguf(gguf)
    with pytest.raises(BadInput, match="not a GGUF"):
        plan(entry)


def test_a_config_may_leave_the_vocabulary_to_its_default(plan, make_model):
    assert plan(make_model(vocab_size=None), prompts=[{"ids": [3]}]).models[0].vocab_size == 256


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_type": "bert", "architectures": ["BertModel"]}, r"an encoder \(bert\)"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "a LlamaForSequenceClassification"),
    ],
)
def test_a_model_with_no_next_token_is_refused_at_planning(plan, make_model, keys, message):
    with pytest.raises(BadInput, match=f"it is {message}, which gives no logits for the next token"):
        plan(make_model(**keys), prompts=[{"ids": [3]}])


def test_engines_are_shown_only_the_weights_that_were_hashed(plan, make_model):
    folder = make_model()
    own = sorted(file.name for file in folder.iterdir())
    for name in ("consolidated.safetensors", "params.json", "old.safetensors"):
        (folder / name).write_text("another model")
    shown = fetch(plan(folder, prompts=[{"ids": [3]}]).models[0].source)
    assert sorted(file.name for file in shown.iterdir()) == own
    assert (shown / "model.safetensors").samefile(folder / "model.safetensors")
