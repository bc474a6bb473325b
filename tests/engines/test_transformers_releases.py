"""The engine in an old release, whose interfaces and faults are its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from farm.environments import cache as environments

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]

SURVEY = """
import json, pathlib, sys
from farm_workers import canaries
from farm_workers.interface import Unsupported
from tests.support.transformers_paths import gap, load_canary, score

found = {}
for name in sys.argv[2:]:
    prompts = canaries.prompts(name)
    try:
        scorer = load_canary(name, pathlib.Path(sys.argv[1], name))
    except Unsupported as reason:
        found[name] = str(reason)
        continue
    found[name] = {}
    assert len(scorer.draw(prompts[0], {"top_k": 5}, 10, seed=0)) == 10
    for path in ("decode", "chunked", "batched", "generate", "repeat"):
        some = prompts if path == "repeat" else prompts[:2]
        try:
            if not gap(score(scorer, path, some), score(scorer, "prefill", some)) < 2e-4:
                found[name][path] = "wrong"
        except Unsupported:
            found[name][path] = "skipped"
print(json.dumps(found))
"""


def in_release(version, script, names, folder):
    python = environments.build(environments.resolve([f"transformers=={version}"])).python
    env = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'workers'}", "HF_HOME": str(folder)}
    done = subprocess.run([python, "-c", script, folder, *names], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_an_old_release_shows_its_faults_and_skips_what_it_does_not_know(tmp_path):
    names = ["llama", "gpt2", "llama-dynamic-rope", "mamba", "qwen3", "llama-bias", "llama3"]
    found = in_release("4.42.4", SURVEY, names, tmp_path)
    assert found["llama"] == {}
    assert found["gpt2"] == {"chunked": "wrong"}
    assert found["llama-dynamic-rope"] == {"repeat": "wrong"}
    assert found["mamba"] == {"chunked": "skipped", "batched": "skipped"}
    assert "no causal language model of type 'qwen3'" in found["qwen3"]
    assert found["llama-bias"].endswith("does not know head_dim")
    assert found["llama3"].endswith("does not know the RoPE type 'llama3'")


CROWDS = """
import json, pathlib, sys
from farm_workers import canaries
from tests.support.transformers_paths import gap, load_canary, score

found = {}
for name in sys.argv[2:]:
    scorer, prompts = load_canary(name, pathlib.Path(sys.argv[1], name)), canaries.prompts(name)[2:3]
    plain, crowded = score(scorer, "prefill", prompts), score(scorer, "crowded", prompts)
    found[name] = [bool(gap(crowded, plain) < 2e-4), scorer.settings["preemptions"]]
print(json.dumps(found))
"""


def test_the_earlier_cache_of_continuous_batching_preempts_too_and_shows_its_fault_with_windows(tmp_path):
    found = in_release("5.12.0", CROWDS, ["llama", "qwen2-window"], tmp_path)
    assert found == {"llama": [True, "1"], "qwen2-window": [False, "1"]}


HEADS = """
import json, pathlib, sys
from farm_workers.interface import Unsupported
from tests.support.stray_tensors import reference, with_stored_head

found = {}
for factor in sys.argv[2:]:
    try:
        found[factor] = bool(reference(with_stored_head(pathlib.Path(sys.argv[1], factor), int(factor))))
    except Unsupported as reason:
        found[factor] = str(reason)
print(json.dumps(found))
"""


def test_an_old_release_is_no_reference_if_it_ties_away_a_head_that_differs(tmp_path):
    found = in_release("4.57.6", HEADS, ["1", "2"], tmp_path)
    assert found["1"] is True and "their values differ" in found["2"]
