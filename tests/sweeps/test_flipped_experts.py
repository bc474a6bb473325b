"""Routed models through the commands, on transformers: honest flips pass, and faults like them do not."""

import pytest
import torch
from sqlalchemy import select

from farm.store.schema import signature_data
from farm_workers.signatures.arrays import FLIPS, pack, unpack
from tests.support.cli import hf, verdicts
from tests.support.gguf_models import tiny
from tests.support.model_server import ModelServer
from tests.support.transformers_paths import load
from tests.support.worded_model import worded_model, words

pytestmark = pytest.mark.slow

HONEST = hf("hf", "bfloat16", threads=1)
#: Enough tokens that some are sure to flip in bfloat16, on any CPU.
PROMPTS = [{"ids": [(start + 7 * n * n) % 251 for n in range(60)]} for start in range(5, 11)]
LAST_ROWS = """
import functools
from transformers import MixtralForCausalLM

forward = MixtralForCausalLM.forward

@functools.wraps(forward)
def spoilt(*args, **kwargs):
    output = forward(*args, **kwargs)
    if output.logits.shape[1] in (48, 75):
        output.logits[:, -3:] += output.logits[:, -3:].roll(1, -1)
    return output

MixtralForCausalLM.forward = spoilt
"""


def job(*targets, model="canary:mixtral", **keys):
    return {"models": [model], "paths": "prefill", "targets": list(targets), "signatures": False} | keys


def flip_records(database):
    query = select(signature_data).where(signature_data.c.kind.startswith(FLIPS))
    return database.read(lambda connection: connection.execute(query).all())


@pytest.fixture
def spoilt(tmp_path):
    (tmp_path / "patch").mkdir()
    (tmp_path / "patch" / "sitecustomize.py").write_text(LAST_ROWS)
    return HONEST | {"name": "spoilt", "env": {"PYTHONPATH": str(tmp_path / "patch")}}


@pytest.mark.long
def test_a_config_that_counts_experts_excuses_nothing_in_a_dense_model(farm, database):
    # In 5.17.0 Doge sees later tokens under sdpa.
    targets = hf("bad", version="5.17.0"), hf("good")
    sweep = farm.submit(job(*targets, model="canary:zoo/doge/plain"), "--trial", status=1)
    assert verdicts(sweep) == {"bad": "regression", "good": "noise"}
    assert not flip_records(database)


def test_the_last_rows_of_two_prompts_are_no_flips(farm, spoilt):
    sweep = farm.submit(job(HONEST, spoilt), "--trial", status=1)
    assert verdicts(sweep) == {"hf": "noise", "spoilt": "regression"}
    assert "positions wild" in sweep["runs"][1]["reason"]


@pytest.mark.long
def test_with_a_reference_that_cannot_be_watched_a_jump_is_no_pass(farm, spoilt):
    sweep = farm.submit(
        job(spoilt, hf("fine", "float16"), reference={"dtype": "float16"}), "--trial", status=3
    )
    assert verdicts(sweep)["spoilt"] == "error"
    assert "if the reference is transformers in float64 or float32" in sweep["runs"][0]["reason"]


def test_a_run_with_no_jump_costs_no_flips(farm, database):
    assert verdicts(farm.submit(job(hf("hf")))) == {"hf": "noise"}
    assert not flip_records(database)


@pytest.mark.long
def test_history_with_only_margins_gets_its_flips_from_the_next_sweep(farm, database):
    night = job(HONEST, prompts=PROMPTS, paths=["decode", "batched"])
    assert set(verdicts(farm.submit(night), "path").values()) == {"noise"}
    assert flip_records(database)

    def as_first_released(connection):
        connection.execute(signature_data.delete().where(signature_data.c.kind.startswith(FLIPS)))
        for row in connection.execute(select(signature_data)).all():
            data = pack({name: unpack(row.data)[name] for name in ("positions", "margins")})
            connection.execute(signature_data.update().filter_by(prompt_id=row.prompt_id).values(data=data))

    database.write(as_first_released)
    assert "then run `farm analyze`" in " ".join(farm.run("analyze", 1, status=3).stdout.split())
    farm.submit(job(hf("other"), name="other"))
    assert set(verdicts(farm.json("analyze", 1), "path").values()) == {"noise"}

    farm.run("reference", "pin", 1, "--dtype", "float32", "--reason", "a test")
    assert set(verdicts(farm.json("status", 1), "path").values()) == {"noise"}


@pytest.mark.long
def test_a_long_prompt_has_its_evidence(farm, database, spoilt, tmp_path):
    model = str(tiny(tmp_path / "long", "mixtral", max_position_embeddings=4096))
    keys = {"prompts": [{"length": 2100}], "keep": 48, "reference": {"threads": 1}}
    sweep = farm.submit(job(spoilt, model=model, **keys), "--trial", status=1)
    assert verdicts(sweep) == {"spoilt": "regression"}
    assert {len(unpack(row.data)["margins"]) for row in flip_records(database)} == {2100}


@pytest.mark.long
def test_text_that_a_server_generated_has_its_evidence(farm, database, tmp_path):
    model = worded_model(tmp_path / "model", name="mixtral")
    (tmp_path / "model" / "chat_template.jinja").write_text("{{ messages[0].content }}")
    with ModelServer(worded_model(tmp_path / "dense")) as server:
        server.offers = "chat"
        server.scorer = load(model, threads=1)
        # Rounded as much as bfloat16 but not in the same way, or it would have the twin's own flips.
        chance = torch.Generator().manual_seed(1)
        for weights in server.scorer.network.parameters():
            weights.data *= 1 + 2**-8 * torch.randn(weights.shape, generator=chance)
        target = {"name": "live", "engine": "openai", "url": server.url, "hardware": "a CPU"}
        target |= {"dtype": "bfloat16", "options": {"concurrency": 1}, "generate_options": {"max_tokens": 48}}
        chats = [{"chat": [{"role": "user", "content": words(start, 14)}]} for start in range(8)]
        sweep = farm.submit(
            job(target, model=model, prompts=chats, paths="generate", reference={"threads": 1}), "--trial"
        )
    assert verdicts(sweep) == {"live": "noise"}
    assert {len(unpack(row.data)["margins"]) for row in flip_records(database)} == {14 + 48}
