"""An architecture that only a target's transformers knows is reported, adopted, and then judged."""

from pathlib import Path

import pytest

from tests.support.cli import hf, verdicts

pytestmark = pytest.mark.long

_REGISTER = """
import sys
if sys.argv[0] == "-m":
    import transformers
    from novel.modeling_novel import NovelConfig, NovelForCausalLM

    transformers.AutoConfig.register("novel", NovelConfig)
    transformers.AutoModelForCausalLM.register(NovelConfig, NovelForCausalLM)
"""


@pytest.fixture
def newer(tmp_path):
    """A target whose transformers has one more architecture: Llama's code under another name."""
    from transformers.models import llama

    package = tmp_path / "site" / "novel"
    package.mkdir(parents=True)
    for part in ("configuration", "modeling"):
        source = Path(llama.__file__).with_name(f"{part}_llama.py").read_text()
        source = source.replace("from ...", "from transformers.").replace("Llama", "Novel")
        source = source.replace('"llama"', '"novel"').replace("_llama import", "_novel import")
        (package / f"{part}_novel.py").write_text(source)
    (package.parent / "sitecustomize.py").write_text(_REGISTER)
    return hf("newer", env={"PYTHONPATH": str(package.parent)})


def test_a_new_architecture_is_reported_and_adopted(farm, newer):
    job = {"models": ["canary:zoo/llama/plain"], "paths": ["chunked"], "targets": [newer]}
    (note,) = farm.submit(job)["notes"]
    assert "no canaries for them: novel. To add them: farm reference adopt --like 1 --reason TEXT" in note
    job = job | {"models": ["canary:zoo/novel"], "targets": [newer, hf("pinned")]}
    assert "farm reference adopt" in farm.run("submit", farm.write(job), status=2).stderr

    assert "Adopted novel" in farm.run("reference", "adopt", "--like", 1, "--reason", "it is new").stdout
    again = farm.run("reference", "adopt", "novel", "--like", 1, "--reason", "it is new", status=2)
    assert "in the zoo already" in again.stderr
    sweep = farm.submit(job)
    assert sweep["notes"] == []
    assert verdicts(sweep, "model", "target") == {
        (f"canary:zoo/novel/{variant}", target): verdict
        for variant in ("plain", "options", "rope", "rope-parameters")
        for target, verdict in (("newer", "noise"), ("pinned", "skipped"))
    }


def test_software_that_failed_is_not_adopted_as_a_reference(farm):
    wrong = hf("wrong", options={"rms_norm_eps": 0.1})
    job = {"models": ["canary:llama"], "paths": ["prefill"], "targets": [wrong], "signatures": False}
    farm.submit(job, "--trial", status=1)
    refusal = farm.run("reference", "adopt", "novel", "--like", 1, "--reason", "it is new", status=2)
    assert "run 1 is a regression" in refusal.stderr
