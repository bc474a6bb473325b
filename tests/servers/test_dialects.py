"""Servers as targets, on a stand-in whose replies can be spoiled."""

import itertools
import json
import signal
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import farm as api
from farm.measure.listed import log_softmax, measure_listed
from farm_workers.blocks import listed_row
from farm_workers.engines.server import precision
from tests.support.cli import ROOT, quick_job, verdicts
from tests.support.model_server import ModelServer
from tests.support.worded_model import worded_model, words

PROMPTS = [words(3, 24), {"chat": [{"role": "user", "content": words(40, 14)}]}, "w9"]


@pytest.fixture
def model(tmp_path):
    folder = worded_model(tmp_path / "model")
    (tmp_path / "model" / "chat_template.jinja").write_text("{{ messages[0].content }}")
    return str(folder)


@pytest.fixture
def server(model):
    with ModelServer(model) as started:
        yield started


@pytest.fixture
def job(model, server):
    def job(engine="vllm", paths=("prefill",), **keys):
        target = {
            "name": "live",
            "engine": engine,
            "url": server.url,
            "hardware": "a CPU",
            "dtype": "float32",
        }
        made = quick_job(target | keys, models=[model], prompts=PROMPTS, paths=list(paths or ()))
        return {key: value for key, value in made.items() if value}

    return job


@pytest.mark.parametrize(
    ("engine", "most", "rows"), [("vllm", 256, "whole"), ("vllm", 20, "top 20"), ("sglang", 20, "top 20")]
)
def test_an_honest_server_passes_and_an_upgrade_with_a_fault_opens_a_finding(
    farm, server, job, engine, most, rows
):
    server.most_logprobs = most
    paths = ["prefill", "crowded", *["decode", "tokenizer"] * (engine == "vllm")]
    sweep = farm.submit(job(engine, paths, options={"concurrency": 2}))
    assert set(verdicts(sweep, "path").values()) == {"noise"}
    first = sweep["runs"][0]
    assert (first["hardware"], first["engine_version"]) == ("a CPU", "1.0") and first["max_abs_diff"] < 1e-4
    assert first["detectable_ratio"] > 1 and (first["detectable_scale"] is None) == (rows != "whole")
    assert {row["value"] for row in farm.sql("select value from run_facts where key = 'setting.rows'")} == {
        rows
    }
    assert server.most_in_flight <= 2

    server.version, server.scorer.config["rope_theta"] = "2.0", 9990.0
    run = farm.submit(job(engine), status=1)["runs"][0]
    assert f"{engine} 1.0 → 2.0" in run["reason"] and run["finding_id"] == 1
    assert ("only the top 20 tokens" in run["reason"]) == (rows != "whole")

    # Every way of looking at a run works on it.
    assert farm.json("compare", first["run_id"], run["run_id"], status=1)["verdict"] == "regression"
    assert farm.json("drift")["pairs"][0]["normal"] is False
    assert farm.json("explain", run["run_id"])["top_tokens"]
    assert "crowded" in farm.run("show", first["run_id"]).stdout
    farm.run("report", "--out", "report.html")
    farm.run("db", "verify")
    stored = api.load_logits(run["run_id"], db=farm.db)
    assert stored.keys() == ({"0", "1", "2"} if rows == "whole" else {"0.top", "1.top", "2.top"})


@pytest.mark.parametrize("offers", ["echo", "ids", "chat"])
def test_any_openai_server_is_scored_in_the_best_way_that_it_offers(farm, server, job, offers):
    server.offers = offers
    ours = job("openai", None, generate_options={"max_tokens": 12} if offers == "chat" else {})
    found = verdicts(farm.submit(ours), "path")
    assert (found["prefill"], found["generate"]) == ("skipped" if offers == "chat" else "noise", "noise")
    [counted] = farm.sql("select position_count from drift where path = 'generate'")
    assert counted["position_count"] == (12 if offers == "chat" else 3 * 32)
    server.scorer.config["rope_theta"] = 9000.0
    assert verdicts(farm.submit(ours | {"paths": ["generate"]}, status=1)) == {"live": "regression"}


def test_an_endpoint_of_unknown_precision_is_new_and_then_held_to_itself(farm, server, job):
    server.noise = 0.1
    unknown = job(dtype=None)
    [run] = farm.submit(unknown, status=3)["runs"]
    assert run["verdict"] == "new" and "give the target a `dtype`" in run["reason"]
    server.noise = 0.4
    farm.submit(unknown, status=1)


@pytest.mark.parametrize("engine", ["llama.cpp", "openai"])
def test_a_server_that_says_what_its_weights_are_is_judged_on_its_first_night(farm, server, job, engine):
    server.meta = {"n_params": 1000, "size": 4000, "ftype": "all F32"}
    undeclared = job(engine, dtype=None, options={"top_k": 20})
    assert verdicts(farm.submit(undeclared, "--trial")) == {"live": "noise"}
    server.noise = 1.0
    [run] = farm.submit(undeclared, status=1)["runs"]
    assert "float16 rounding" in run["reason"]


def test_a_server_that_the_node_starts_has_the_precision_of_its_command(farm, job, tmp_path):
    noisy = started(job, tmp_path, "--dtype float32 noisy")
    del noisy["targets"][0]["dtype"]
    [run] = farm.submit(noisy, status=1)["runs"]
    assert "float32 rounding" in run["reason"]


@pytest.mark.parametrize(
    ("size", "named", "command", "expected"),
    [
        (4000, None, None, "float16"),
        (2010, "F16", None, "float16"),
        (2010, "(guessed) BF16", None, "bfloat16"),
        (2010, None, None, "bfloat16"),
        (2010, "Q4_K - Medium", None, "quantised"),
        (1070, None, None, "quantised"),
        (4000, "all F32", "llama-server -ctk q8_0", "quantised"),
    ],
)
def test_llama_servers_precision_is_the_coarser_of_its_weights_and_cache(size, named, command, expected):
    weights = precision.of_gguf({"meta": {"n_params": 1000, "size": size, "ftype": named}})
    assert precision.of_llama_server(weights, command) == expected


@pytest.mark.parametrize(
    ("flags", "config", "defaults", "expected"),
    [
        ("--dtype=half", {}, False, "float16"),
        ("", {}, False, None),
        ("--dtype auto", {"dtype": "float16"}, True, "float16"),
        ("--kv-cache-dtype auto", {"torch_dtype": "float32"}, True, "bfloat16"),
        ("--dtype float32 --kv-cache-dtype fp8", {}, True, "quantised"),
        ("--dtype float32 -q awq", {}, True, "quantised"),
        ("--dtype float32", {"quantization_config": {"bits": 4}}, True, "quantised"),
    ],
)
def test_a_commands_precision_is_the_coarsest_that_it_or_the_checkpoint_names(
    tmp_path, flags, config, defaults, expected
):
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert precision.of_command(f"serve {flags}", str(tmp_path), defaults=defaults) == expected


KEY = "Zq7/m4deup+K9xWv2Lr8Tn5Bc3Yh6"


@pytest.mark.parametrize(
    "echo",
    [
        lambda reply: (401, f"no such key: {KEY}".encode()),
        lambda reply: (401, f"{'x ' * 194}{KEY}".encode()),
        lambda reply: (401, json.dumps({"key": KEY}).replace("/", "\\/").encode()),
        lambda reply: {"error": f"{'x ' * 139}{KEY} {'x ' * 35}{KEY}"},
        lambda reply: reply | {"model": KEY},
        lambda reply: reply | {"choices": [{"logprobs": {"content": [f"{KEY} is {KEY}"]}}]},
    ],
    ids=["whole", "across the cut", "escaped", "in a reply of 200", "as the model", "unreadable"],
)
def test_a_key_that_the_server_echoes_is_stored_and_shown_nowhere(farm, server, job, echo):
    farm.env["LICENCE"] = f"{KEY}\n"
    server.spoil, server.version = echo, f"1.0 for {KEY}"
    file = farm.write(job(options={"key_variable": "LICENCE", "top_k": 20}))
    done = [
        farm.run("submit", file, status=3),
        farm.run("show", 1),
        farm.run("report", "--out", "report.html"),
    ]
    assert server.keys == {f"Bearer {KEY}"}
    assert "***" in farm.sql("SELECT cause FROM runs")[0]["cause"]
    written = [file.read_bytes() for file in (*farm.folder.glob("farm.db*"), farm.folder / "report.html")]
    assert b"m4deup" not in b"".join(written) + "".join(one.stdout + one.stderr for one in done).encode()


def test_a_key_in_the_command_or_the_variables_of_a_server_is_stored_nowhere(farm, job, tmp_path):
    def keyed(issue, *more):
        made = started(
            job, tmp_path, f'--admin-api-key "admin-m4deup-{issue}" --licence walrus-m4deup', *more
        )
        made["targets"][0] |= {
            "env": {"PERMIT": f"key-m4deup-{issue}"},
            "options": {"key_variable": "PERMIT"},
        }
        return made

    # The server repeats its flags, and the farm cuts that in the middle of the last.
    refusing = keyed(2, "-v refuse", "1 " * 160, "--permit m4deup-across-the-cut")
    sweeps = farm.nights(keyed(1), keyed(2), refusing, status=3)
    assert [verdicts(sweep)["live"] for sweep in sweeps] == ["noise", "identical", "error"]
    [failed] = farm.sql("SELECT cause, log FROM runs WHERE state = 'error'")
    assert all("--admin-api-key *** --licence ***" in text for text in failed.values())
    assert failed["cause"].endswith("--permit ...")
    assert not any(b"m4deup" in file.read_bytes() for file in farm.folder.glob("farm.db*"))


def test_crowded_requests_are_in_flight_together(farm, server, job):
    meeting = threading.Barrier(2, timeout=60)
    server.spoil = lambda reply: (meeting.wait(), reply)[1]
    crowded = job(paths=["crowded"], options={"top_k": 20, "concurrency": 2})
    assert verdicts(farm.submit(crowded)) == {"live": "noise"}


def shifted(reply):
    for choice in reply["choices"]:
        if listed := choice.get("prompt_logprobs"):
            choice |= {"prompt_logprobs": [None, *listed[2:], *listed[1:2]], "prompt_token_ids": None}
    return reply


def cut(reply):
    choice = reply["choices"][0]
    return reply | {
        "choices": [choice | {"prompt_logprobs": choice["prompt_logprobs"][:-1], "prompt_token_ids": None}]
    }


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda reply: b"", "is empty"),
        (lambda reply: json.dumps(reply).encode()[:200], "cut short"),
        (lambda reply: reply | {"choices": []}, "choices is empty"),
        (lambda reply: reply | {"model": "another"}, "answered as the model 'another'"),
        (lambda reply: reply | {"usage": {"prompt_tokens": 8}}, "tokens as 8"),
        (shifted, "reply is shifted"),
        (cut, "scores for 23 positions, not 24"),
        (lambda reply: 307, "HTTP 307"),
        (lambda reply: 429, "HTTP 429"),
        (lambda reply: time.sleep(1) or reply, "silent for 0.5 s"),
    ],
)
def test_a_spoiled_reply_is_an_error_with_its_cause(farm, server, job, spoil, cause):
    server.spoil = spoil
    options = {"top_k": 20, "request_timeout": 0.5 if "silent" in cause else 60}
    [run] = farm.submit(job(options=options), status=3)["runs"]
    assert run["verdict"] == "error" and cause in run["reason"]


@pytest.mark.parametrize(
    ("top_k", "shift", "total"), [(20, 5, "more"), ("all", 5, "more"), ("all", -0.05, "less")]
)
def test_probabilities_that_do_not_add_up_to_one_do_not_pass(farm, server, job, top_k, shift, total):
    honest, server.most_logprobs = server.scores, 256
    server.scores = lambda *asked: [
        {token: each + shift for token, each in row.items()} for row in honest(*asked)
    ]
    [run] = farm.submit(job(options={"top_k": top_k}), status=3)["runs"]
    assert run["verdict"] == "error" and f"add up to {total} than 1" in run["reason"]


def test_a_busy_server_is_asked_again_and_its_key_is_stored_nowhere(farm, server, job):
    turns = itertools.cycle([429, 503, None])
    server.spoil = lambda reply: next(turns) or reply
    farm.env["VLLM_API_KEY"] = "a-key-of-the-server"
    assert verdicts(farm.submit(job())) == {"live": "noise"}
    assert server.keys == {"Bearer a-key-of-the-server"}
    assert not any(b"a-key-of" in file.read_bytes() for file in farm.folder.glob("farm.db*"))


def test_a_server_of_another_name_must_be_named(farm, server, job):
    server.name = "prod-7"
    assert "serves 'prod-7'" in farm.submit(job(), status=3)["runs"][0]["reason"]
    farm.submit(job(options={"model": "prod-7"}))


def started(job, tmp_path, *more):
    script = ROOT / "tests" / "support" / "model_server.py"
    command = f"{sys.executable} {script} {{model}} 127.0.0.1 {{port}} {tmp_path / 'pid'} {' '.join(more)}"
    return job(url=None, hardware=None, serve=command)


def is_gone(pid_file):
    for _ in range(300):
        try:
            if psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.1)
    return False


def test_a_server_that_the_node_starts_is_stopped_and_its_command_is_a_setting(farm, job, tmp_path):
    assert verdicts(farm.submit(started(job, tmp_path))) == {"live": "noise"}
    assert is_gone(tmp_path / "pid")
    hanging = started(job, tmp_path, "hang")
    hanging["targets"][0]["timeout"] = 5
    assert "hung" in farm.submit(hanging, status=3)["runs"][0]["reason"]
    assert is_gone(tmp_path / "pid")
    assert len(farm.sql("select distinct series_id from drift")) == 2
    failing = job(url=None, hardware=None, serve="false {model} 127.0.0.1 {port}")
    assert "ended with status 1" in farm.submit(failing, status=3)["runs"][0]["reason"]


def mortal(job, tmp_path, *fates):
    """Each server that starts meets the next of these fates."""
    (tmp_path / "fates").write_text("\n".join(fates))
    return started(job, tmp_path, "mortal") | {"paths": ["prefill", "decode"]}


def test_a_server_that_is_killed_is_started_again(farm, job, tmp_path):
    done = farm.run(
        "submit", farm.write(mortal(job, tmp_path, "loading SIGKILL", "scoring SIGTERM")), "--json"
    )
    assert "the server was killed (SIGKILL)" in done.stderr and "the server was stopped" in done.stderr
    assert verdicts(json.loads(done.stdout), "path") == {"prefill": "noise", "decode": "noise"}


def test_a_server_that_is_killed_three_times_costs_one_run_until_the_sweep_is_resumed(farm, job, tmp_path):
    lost, other = farm.submit(mortal(job, tmp_path, *3 * ["scoring SIGKILL"]), status=3)["runs"]
    assert "failed 3 times: the server was killed" in lost["reason"] and other["verdict"] == "noise"
    assert verdicts(farm.json("resume", 1), "path") == {"prefill": "noise", "decode": "noise"}


def test_a_server_that_crashes_costs_only_the_run_in_hand(farm, job, tmp_path):
    lost, other = farm.submit(mortal(job, tmp_path, "scoring SIGSEGV"), status=3)["runs"]
    assert "the server crashed (SIGSEGV)" in lost["reason"] and other["verdict"] == "noise"
    farm.run("resume", 1, status=2)


@pytest.mark.parametrize("how", ["ctrl-c", "crash"])
def test_no_server_outlives_its_sweep(farm, job, tmp_path, ray_env, how):
    farm.env |= ray_env
    # A shell has its background jobs ignore Ctrl-C, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with farm.start("submit", farm.write(started(job, tmp_path, "hang"))) as command:
        while not ((tmp_path / "pid").exists() and (tmp_path / "pid").read_text()):
            assert command.poll() is None, command.stderr.read()
            time.sleep(0.1)
        if how == "crash":
            psutil.Process(int((tmp_path / "pid").read_text())).parent().send_signal(signal.SIGSEGV)
        else:
            command.send_signal(signal.SIGINT)
        command.communicate()
    assert command.returncode == (3 if how == "crash" else 130) and is_gone(tmp_path / "pid")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"engine": "sglang", "url": None, "hardware": None}, "Give the target a `url`"),
        ({"engine": "transformers"}, "has no server"),
        ({"url": "http://me:secret@127.0.0.1"}, "A key goes in the node's environment"),
        ({"serve": "x"}, "Keep one of them"),
        ({"gpus": 1}, "running already"),
        ({"options": {"top_k": 1}}, "at least 5"),
        ({"options": {"enforce_eager": True}}, "A server's own go in its command"),
        ({"url": None, "hardware": None, "serve": "vllm serve {model} --port {port}"}, "--host 127.0.0.1"),
        ({"url": None, "hardware": None, "serve": "x {model} 127.0.0.1 {prot}"}, "Did you mean 'port'"),
        (
            {"url": None, "hardware": None, "serve": "x {model} 127.0.0.1 {port} --api-key k"},
            "put its secret",
        ),
    ],
)
def test_a_bad_server_target_is_refused(farm, job, keys, message):
    assert message in farm.run("submit", farm.write(job(**keys)), status=2).stderr


def test_a_listed_row_is_as_far_off_as_its_tokens_show():
    random = np.random.default_rng(0)
    exact = random.normal(0, 3, (200, 1000))

    def errors(logits):
        tops = [(row, np.argsort(-row)[:20]) for row in log_softmax(logits)]
        rows = np.stack(
            [listed_row(dict(zip(top, row[top], strict=True)), row[top[-1]], 20) for row, top in tops]
        )
        return measure_listed(rows, exact, np.full(200, -1), np.arange(200))["rms_error"]

    assert np.median(errors(exact + random.normal(0, 0.01, exact.shape))) == pytest.approx(0.01, rel=0.1)
    # Only the likeliest token is wrong, and it is no longer listed.
    assert errors(np.where(exact == exact.max(axis=1, keepdims=True), -20, exact)).min() > 0.2
