"""Audits as ordinary runs, on the quick engine."""

import json
import os

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from farm_workers import canaries
from tests.support.cli import ROOT, quick_job, quick_target, verdicts

SEARCH = os.pathsep.join(str(ROOT / part) for part in ("examples", "tests/support", "."))
BOS = canaries.config("llama")["bos_token_id"]


def job(farm, fault=None, *others, paths=("sampler", "tokenizer")):
    folder = farm.folder / "model"
    canaries.build("llama", folder)
    words = {"<s>": BOS} | {word: 20 + place for place, word in enumerate("abcdefgh")}
    tokenizer = Tokenizer(models.WordLevel(words, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "generation_config.json").write_text(json.dumps({"top_k": 4}))
    prompts = [{"text": "a b", "choices": [" c", " d"]}, {"ids": [9, 8]}, "h g f e d c b a"]
    return quick_job(target("t", fault), *others, models=[str(folder)], prompts=prompts, paths=list(paths))


def target(name, fault, **keys):
    return quick_target(name, fault, {"PYTHONPATH": SEARCH}, engine="audited_engine:AuditedEngine", **keys)


def test_audits_are_stored_and_judged_without_a_reference(any_farm):
    first, second = any_farm.nights(job(any_farm), job(any_farm))
    assert verdicts(first, "path") == {"sampler": "noise", "tokenizer": "noise"}
    assert verdicts(second, "path") == {"sampler": "identical", "tokenizer": "identical"}
    counts = any_farm.sql(
        "SELECT c.settings, sum(c.draws) AS draws, sum(c.expected) AS expected, count(*) AS tokens,"
        " (SELECT count(*) FROM pinned_logits) AS reference, (SELECT count(*) FROM audit_records) AS records"
        " FROM sampler_counts c JOIN drift d USING (run_id) WHERE d.sweep_id = 2 AND NOT d.logits_available"
        " GROUP BY c.sampler, c.settings ORDER BY c.sampler"
    )
    assert [row["draws"] for row in counts] == [2000] * 6
    assert all(1950 < row["expected"] < 2000.01 for row in counts)
    assert (counts[2]["settings"], counts[2]["tokens"]) == ("temperature 1.3, top-k 20", 20)
    assert (counts[0]["reference"], counts[0]["records"]) == (0, 2)


@pytest.mark.slow
def test_a_difference_is_found_accepted_watched_and_fixed(farm):
    known = {"version": "2.0", "temperature_last": True, "prefix": [BOS]}
    _, bad = farm.nights(job(farm), job(farm, known), status=1)
    sampler, tokenizer = bad["runs"]
    assert "1.0 → 2.0; temperature applied after top-p" in sampler["reason"]
    assert "doubled BOS in prompt 0" in tokenizer["reason"]
    findings = [sampler["finding_id"], tokenizer["finding_id"]]
    assert findings == [1, 2]
    assert "temperature 0.7, top-p 0.9" in farm.run("show", sampler["run_id"]).stdout
    shown = farm.json("show", tokenizer["run_id"])
    assert [each["prompt"] for each in shown["audit"]["differences"]] == [0, 2]
    assert [again["verdict"] for again in shown["reruns"]] == ["regression"]
    for finding in findings:
        farm.run("accept", finding, "--reason", "known")

    # Other logits give other draws, from a sampler that is the same.
    same = known | {"version": "2.1", "scale": 1.01}
    changed = known | {"version": "2.2", "defaults": {"top_k": 10}, "prefix": [], "dropped": 1}
    nights = farm.nights(job(farm, same), job(farm, changed), job(farm, {"version": "3.0"}), status=1)
    assert [[(run["verdict"], run["finding_id"]) for run in night["runs"]] for night in nights] == [
        [("noise", 1), ("noise", 2)],
        [("regression", 3), ("regression", 4)],
        [("identical", None), ("identical", None)],
    ]
    assert "a hidden default top-k of 10" in nights[1]["runs"][0]["reason"]
    assert "missing BOS" in nights[1]["runs"][1]["reason"]

    farm.run("analyze", nights[1]["sweep_id"], status=1)
    judged = farm.sql(f"SELECT verdict FROM verdicts WHERE run_id = {nights[1]['runs'][0]['run_id']}")
    assert judged == [{"verdict": "regression"}] * 2
    assert farm.sql("SELECT DISTINCT state FROM findings") == [{"state": "fixed"}]


def test_a_change_in_which_defaults_apply_is_a_regression(farm):
    reads = {"version": "2.0", "reads_generation_config": True}
    _, night = farm.nights(job(farm, paths=["sampler"]), job(farm, reads, paths=["sampler"]), status=1)
    (run,) = night["runs"]
    assert run["verdict"] == "regression"
    assert "now comes from the model's generation_config.json, and came from no default" in run["reason"]


@pytest.mark.slow
def test_faults_in_the_maths_and_the_sampler_are_apart(farm):
    others = target("maths", {"scale": 1.01, "version": "2"}), quick_target("plain")
    fault = {"scale": 1.01, "power": 2}
    sweep = farm.submit(job(farm, fault, *others, paths=["prefill", "sampler"]), status=1)
    assert verdicts(sweep, "target", "path") == {
        ("t", "prefill"): "regression",
        ("t", "sampler"): "regression",
        ("maths", "prefill"): "regression",
        ("maths", "sampler"): "noise",
        ("plain", "prefill"): "noise",
        ("plain", "sampler"): "skipped",
    }
    assert len({run["finding_id"] for run in sweep["runs"] if run["target"] == "t"}) == 2
