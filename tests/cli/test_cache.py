"""`farm cache` and `farm cache prune`."""

import os
import sys
import time

import pytest

from farm.fleet.provision import model_files


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def convert(cache, plan, shared_converter):
    made = plan("canary:llama", "canary:qwen2", targets="llama.cpp")
    return lambda name: model_files({name: made.model(name)}, made.targets[0], sys.executable)[name].gguf


def grow_old(folder):
    long_ago = time.time() - 40 * 86400
    for file in folder.rglob("*"):
        os.utime(file, (long_ago, long_ago), follow_symlinks=False)


def listed(entries):
    return sorted((entry["kind"], entry["name"]) for entry in entries)


def test_entries_have_their_models_names_and_only_unused_ones_are_pruned(farm, cache, convert):
    unused, used = convert("canary:llama"), convert("canary:qwen2")
    entries = farm.json("cache")["entries"]
    assert {e["name"]: e["bytes"] for e in entries}["canary:llama"] == os.path.getsize(unused)
    assert "canary:qwen2" in farm.run("cache").stdout
    grow_old(cache)
    convert("canary:qwen2")

    assert "Add --yes" in farm.run("cache", "prune").stdout and os.path.exists(unused)
    pruned = farm.json("cache", "prune", "--yes")
    assert listed(pruned["entries"]) == [("converted GGUF", "canary:llama")]
    assert (os.path.exists(unused), os.path.exists(used)) == (False, True)
    assert farm.json("cache")["bytes"] == pruned["kept_bytes"]

    farm.run("cache", "prune", "--older-than", "0", "--yes")
    assert farm.json("cache")["entries"] == []
    assert os.path.exists(convert("canary:llama"))


def test_shared_files_count_once_and_other_peoples_files_are_left_alone(farm, cache, tmp_path):
    theirs = [tmp_path / "torch" / "lib.so", cache / "notes" / "mine.txt"]
    for file in (*theirs, cache / "uv" / "wheel"):
        file.parent.mkdir(parents=True)
        file.write_bytes(bytes(1000))
    (home := cache / "environments" / "abc-wheels").mkdir(parents=True)
    os.link(cache / "uv" / "wheel", home / "module.py")
    (home / "torch").symlink_to(tmp_path / "torch")
    assert farm.json("cache")["bytes"] == 1000
    farm.run("cache", "prune", "--older-than", "0", "--yes")
    assert not home.exists() and not (cache / "uv").exists()
    assert all(file.exists() for file in theirs)


def test_a_cache_that_does_not_exist_is_empty(farm, cache):
    assert "Nothing to prune" in farm.run("cache", "prune", "--yes").stdout
    assert not cache.exists()
