"""`keep`, and prompts that the farm makes."""

import numpy as np
import pytest
import yaml

import farm as api
from farm.job.estimate import estimate
from farm.job.long_prompts import kept_positions
from farm.measure.positions import blank
from farm.plan import content_hash
from farm.verdict.rules.pairing import usual_of
from farm.verdict.rules.tolerances import tolerance_for
from farm.verdict.rules.yardstick import Basis, Yardstick, compare
from tests.support.cli import ROOT, hf, quick_job, quick_target, verdicts
from tests.support.worded_model import worded_model, words


def test_kept_rows_crowd_around_windows_and_powers_of_two_and_never_change():
    kept = kept_positions(32000, 256, [1000])
    assert len(kept) == 256 and {0, 31999, *range(996, 1004), *range(16380, 16388), *range(12, 20)} <= set(
        kept
    )
    assert np.diff(kept).max() < 300
    assert content_hash(kept)[:8] == "83427ead"
    assert kept_positions(256, 256, ()) is None
    for length, keep in [(3, 2), (17, 16), (5000, 3)]:
        assert len(found := kept_positions(length, keep, ())) == keep and found[-1] == length - 1


def test_made_prompts_have_their_length_and_never_change(plan, smollm_folder):
    for model, expected in [("canary:llama-long", "63d08987"), (smollm_folder, "7bb9c01c")]:
        [prompt] = plan(model, prompts=[{"length": 5000}]).models[0].prompts
        assert (len(prompt.ids), content_hash(prompt.ids)[:8]) == (5000, expected)


def test_a_long_references_memory_grows_linearly(plan):
    sizes = [estimate(plan("canary:llama-long", prompts=[{"length": n}], keep=8)) for n in (32000, 64000)]
    assert max(size.reference_memory["canary:llama-long"] for size in sizes) < 4e9
    assert sizes[0].stored_bytes == sizes[1].stored_bytes


def test_every_command_knows_which_rows_were_kept(farm, tmp_path):
    model = worded_model(tmp_path / "model")
    prompts = [{"text": words(3, 90), "choices": [" w5 w6", " w7"]}]
    job = quick_job(models=[model], prompts=prompts, paths=["prefill", "decode", "truncated"])
    whole, kept = farm.nights(job, job | {"keep": 24})
    assert set(verdicts(kept, "path").values()) == {"noise"}
    everything, some = (api.load_logits(sweep["runs"][0]["run_id"], db=farm.db) for sweep in (whole, kept))
    assert len(some["0"]) == 24 and np.array_equal(some["0"], everything["0"][some["0.positions"]])
    scores = farm.sql("select logprob from choice_scores where run_id in (1, 4) order by choice, run_id")
    assert scores[0] == scores[1] != scores[2] == scores[3]
    farm.run("logits", 4, "--out", "kept.npz")
    for side in (4, "kept.npz"):
        assert farm.json("compare", 1, side)["verdict"] == "identical"

    faulty = quick_target(fault={"version": "2.0", "config": {"rope_theta": 9000.0}})
    run = farm.submit(job | {"keep": 24, "targets": [faulty]}, status=1)["runs"][0]
    explained = farm.json("explain", run["run_id"])
    assert explained["worst_position"] in [each["position"] for each in explained["positions"]]
    assert explained["positions"][-1]["position"] >= 89
    assert farm.json("compare", 4, run["run_id"], status=1)["verdict"] == "regression"
    farm.run("report", "--out", "report.html")
    farm.run("reference", "pin", 1, "--reason", "again")
    assert verdicts(farm.submit(job | {"keep": 24}), "path")["prefill"] == "identical"


@pytest.mark.slow
def test_a_reference_takes_a_long_prompt_in_steps_unless_its_cache_is_wrong(make_model, tmp_path):
    from farm_workers import canaries, engines
    from farm_workers.interface import Prompt, Target
    from tests.support.gguf_models import gather, model_in

    ids = tuple(np.random.default_rng(0).integers(3, 256, 2100).tolist())
    for name, steps in [("llama-long", 2), ("mamba", 1)]:
        canaries.build(name, tmp_path / name)
        model, engine = (
            model_in(tmp_path / name, gguf=False),
            engines.start(Target("transformers", "float64")),
        )
        whole = gather(engine.load(model).prefill([Prompt(ids)]))
        rows = list(engine.load(type(model)(**vars(model) | {"for_reference": True})).prefill([Prompt(ids)]))
        assert len(rows) == steps and np.abs(gather(rows)[0] - whole[0]).max() < 1e-5


LATE = """
from farm_workers.engines.transformers import TransformersEngine

class Engine(TransformersEngine):
    def load(self, model):
        scorer = super().load(model)
        rotary = scorer.network.model.rotary_emb
        forward = rotary.forward
        rotary.forward = lambda values, position_ids: forward(values, position_ids % 16384)
        scorer._call._state = type(scorer._call._state)(scorer.network, quantised=False)
        return scorer
"""


@pytest.mark.long
def test_32000_tokens_fit_in_2_gb_and_5_mb_and_a_late_fault_is_placed(farm):
    (farm.folder / "late.py").write_text(LATE)
    job = yaml.safe_load((ROOT / "jobs" / "long-context.yaml").read_text()) | {"reference": {"memory": "2GB"}}
    late = hf("late", memory="2GB") | {"engine": "late:Engine", "env": {"PYTHONPATH": str(farm.folder)}}
    honest, faulty = farm.submit(job | {"targets": [hf("honest", memory="2GB"), late]}, "--trial", status=1)[
        "runs"
    ]
    assert honest["verdict"] == "noise"
    assert "correct up to position 16384, then" in faulty["reason"]
    assert (farm.folder / "farm.db").stat().st_size < 5e6


def test_float32_may_grow_far_less_beside_the_same_engine_than_beside_another():
    usual = blank(range(60_000, 64_000, 20))
    usual["rms_error"], usual["peak_error"], usual["reference_spread"] = 1e-6, 3e-6, 1
    grown = usual.copy()
    grown["rms_error"], grown["peak_error"] = 5e-4, 1.5e-3
    for alike in (True, False):
        tolerance = tolerance_for("float32", alike=alike, history=False)
        found = compare({1: grown}, Yardstick(Basis.TWIN, "", usual_of({1: usual}), tolerance), 5.0)
        assert bool(found.symptom) == alike
