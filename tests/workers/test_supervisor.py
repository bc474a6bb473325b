"""The supervisor and its protocol, with real engine processes and no Ray or database."""

import json
import subprocess
import sys
import threading
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import farm_workers
from farm_workers.interface import Model, Prompt, Target
from farm_workers.protocol import (
    Begin,
    Failed,
    Failure,
    Order,
    Request,
    Restarted,
    Scored,
    parse_message,
    parse_request,
)
from farm_workers.supervisor import Supervisor

ENGINE = """
import errno, os, subprocess, time
import numpy as np
from farm_workers.interface import Engine, Refused, Rows, Scorer, Unsupported

class Scripted(Engine, Scorer):
    precision, settings = "float32", {}
    def software(self): return {}
    def hardware(self): return "cpu"
    def load(self, model):
        exec(os.environ.get(f"LOAD_{model.name}", ""))
        self.settings = {"pid": os.getpid()} if "PIDS" in os.environ else {}
        return self
    def prefill(self, prompts): return [Rows(0, np.zeros((2, 4), np.float32))]
    def decode(self, prompts):
        exec(os.environ["DECODE"])
        return self.prefill(prompts)
"""
CALLING = """
from farm_workers.calls import Calls
from scripted import Scripted, np, os

class Calling(Scripted):
    def flags(self, prompts):
        plain = lambda ids: np.zeros((2, 4), np.float32)
        said = " ".join([os.environ["S3_ACCESS"], *"x" * 35, os.environ["S3_ACCESS"]])
        return Calls(prompts, plain, {"plain": plain, "denied": lambda ids: {}[said]})
"""


@pytest.fixture
def request_(tmp_path):
    (tmp_path / "scripted.py").write_text(ENGINE)
    return Request(
        Target("scripted:Scripted"),
        (Order(1, "m", "decode", (0,)), Order(2, "m", "prefill", (0,))),
        {"m": Model("m", str(tmp_path), "", 4, 2, str(tmp_path))},
        {"m": (Prompt((1, 2), chat=({"role": "user", "content": "hi"},)),)},
        env={"PYTHONPATH": str(tmp_path)},
    )


@pytest.fixture
def run(request_, tmp_path):
    """Runs `code` on the decode path. Returns the restarts, and the message that ended that order."""

    def run(code, env=None, memory_of=None, **settings):
        (scratch := tmp_path / "scratch").mkdir()
        request = replace(request_, env=request_.env | {"DECODE": code} | (env or {}), **settings)
        messages = list(Supervisor(sys.executable, scratch=scratch, memory_of=memory_of).run(request))
        assert not any(scratch.iterdir())
        first, second = (message for message in messages if isinstance(message, Scored | Failed))
        assert second == Scored(2, "float32", {})
        return sum(isinstance(message, Restarted) for message in messages), first

    return run


@pytest.mark.parametrize(
    ("code", "failure", "restarts"),
    [
        ("raise Unsupported('no')", Failure.UNSUPPORTED, 0),
        ("raise Refused('no')", Failure.REFUSED, 0),
        ("1 / 0", Failure.EXCEPTION, 0),
        ("raise RuntimeError('the prompt was: No space left on device')", Failure.EXCEPTION, 0),
        ("raise MemoryError", Failure.MEMORY, 0),
        ("os.abort()", Failure.CRASH, 0),
        ("os._exit(0)", Failure.CRASH, 0),
        ("os.kill(os.getpid(), 9)", Failure.INFRASTRUCTURE, 2),
        ("raise Refused('no') from OSError(errno.EDQUOT, 'Quota dépassé')", Failure.INFRASTRUCTURE, 2),
    ],
)
def test_each_failure_has_its_type_and_costs_one_order(run, code, failure, restarts):
    restarted, ended = run(code)
    assert (ended.keys, ended.failure, restarted) == ((1,), failure, restarts)


def test_any_failure_on_a_full_disk_is_put_down_to_it(run, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    restarted, ended = run("os.abort()")
    assert (ended.failure, restarted) == (Failure.INFRASTRUCTURE, 2)
    assert "is full (the engine crashed (SIGABRT))" in ended.reason


def test_an_engine_over_its_memory_is_stopped(run, tmp_path):
    flag = tmp_path / "large"

    def memory_of(pid):
        return 3 << 30 if flag.exists() and flag.read_text() == str(pid) else 0

    code = f"open({str(flag)!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    assert run(code, memory_of=memory_of, memory=2 << 30)[1].failure is Failure.MEMORY


def test_secrets_are_scrubbed_before_the_log_is_cut(run):
    code = "print(os.environ['PLAIN'] + '.' * 3990, end='', flush=True); raise Refused(os.environ['PLAIN'])"
    _, ended = run(code, env={"PLAIN": "open-sesame-open-sesame"}, secrets=("PLAIN",))
    assert (ended.reason, ended.log.rstrip(".")) == ("***", "***")


def test_a_child_that_left_the_process_group_is_killed_too(run):
    _, ended = run("raise Refused(str(subprocess.Popen(['sleep', '600'], start_new_session=True).pid))")
    pid = int(ended.reason)
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_an_interpreter_that_cannot_start_fails_every_order_at_once(request_, tmp_path):
    (failed,) = Supervisor(str(tmp_path / "absent")).run(request_)
    assert (failed.keys, failed.failure) == ((1, 2), Failure.CRASH)


def test_a_request_survives_json(request_):
    assert parse_request(json.loads(json.dumps(asdict(request_)))) == request_


def test_a_message_may_gain_a_field():
    assert parse_message(Begin(1).header() | {"positions": [0, 7]}) == Begin(1)


def test_the_supervisor_needs_only_the_standard_library():
    command = [sys.executable, "-S", "-c", "import farm_workers.supervisor"]
    subprocess.run(command, cwd=Path(farm_workers.__file__).parents[1], check=True)


def test_an_engine_finds_the_programs_beside_its_interpreter(request_, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name, text in (("python", f'exec {sys.executable} "$@"'), ("ninja", "echo its own ninja")):
        (programs / name).write_text(f"#!/bin/sh\n{text}\n")
        (programs / name).chmod(0o755)
    code = "raise Refused(subprocess.check_output(['ninja'], text=True).strip())"
    messages = Supervisor(str(programs / "python")).run(
        replace(request_, env=request_.env | {"DECODE": code})
    )
    assert [message.reason for message in messages if isinstance(message, Failed)] == ["its own ninja"]


PTX = "raise RuntimeError('the provided PTX was compiled with an unsupported toolchain')"
GPU = Target("scripted:Scripted", device="cuda", gpus=1)


@pytest.mark.parametrize(
    ("device", "variable", "code", "failure", "processes"),
    [
        ("cuda", "DECODE", PTX, Failure.EXCEPTION, 2),
        ("cuda", "DECODE", "raise Unsupported('no such path')", Failure.UNSUPPORTED, 1),
        ("cuda", "LOAD_bad", PTX, Failure.EXCEPTION, 2),
        ("cuda", "LOAD_bad", "raise Unsupported('no kernel')", Failure.UNSUPPORTED, 2),
        ("cpu", "LOAD_bad", "1 / 0", Failure.EXCEPTION, 2),
        ("cpu", "LOAD_bad", "raise Unsupported('no kernel')", Failure.UNSUPPORTED, 1),
    ],
)
def test_what_follows_a_failure_that_may_last_gets_a_new_process(
    request_, device, variable, code, failure, processes
):
    paths = {"first": "prefill", "bad": "decode", "last": "prefill"}
    request = replace(
        request_,
        target=GPU if device == "cuda" else request_.target,
        orders=tuple(Order(key, name, path, (0,)) for key, (name, path) in enumerate(paths.items())),
        models={name: replace(request_.models["m"], name=name) for name in paths},
        prompts=dict.fromkeys(paths, request_.prompts["m"]),
        env=request_.env | {variable: code, "PIDS": ""},
    )
    first, bad, last = (m for m in Supervisor(sys.executable).run(request) if isinstance(m, Scored | Failed))
    assert (bad.keys, bad.failure) == ((1,), failure)
    assert len({first.settings["pid"], last.settings["pid"]}) == processes


class CountedGpus:
    def __init__(self):
        self.taken, self.free = 0, threading.Event()

    def take(self, env):
        self.taken += 1
        self.free.clear()
        return env | {"CUDA_VISIBLE_DEVICES": str(self.taken)}

    def give_back(self):
        self.free.set()


def test_gpus_are_given_back_before_any_logits_are_taken_and_taken_again_after_a_crash(request_, monkeypatch):
    # An engine that had to wait for room in the spool would never end.
    monkeypatch.setattr("farm_workers.supervisor._SPOOL_BYTES", 1)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1 << 20, used=0))
    code = "print('on GPU', os.environ['CUDA_VISIBLE_DEVICES']); os._exit(1)"
    orders = (*request_.orders, Order(3, "m", "prefill", (0,)))
    request = replace(request_, target=GPU, orders=orders, env=request_.env | {"DECODE": code})
    gpus, ends = CountedGpus(), []
    for message in Supervisor(sys.executable, gpus=gpus).run(request):
        assert gpus.free.wait(60)
        ends += [message] if isinstance(message, Scored | Failed) else []
    assert (ends[0].log, ends[-1].key, gpus.taken) == ("on GPU 1", 3, 2)


def test_what_a_call_raised_holds_no_value_that_is_not_stored(request_, tmp_path):
    (tmp_path / "calling.py").write_text(CALLING)
    request = replace(
        request_,
        target=Target("calling:Calling"),
        orders=(Order(1, "m", "flags", (0,)),),
        env=request_.env | {"S3_ACCESS": "Zq7K9xWv2Lr8Tn5Bc3Yh6"},
    )
    (scored,) = (each for each in Supervisor(sys.executable).run(request) if isinstance(each, Scored))
    assert scored.refusals == {"denied": f"KeyError: '*** {'x ' * 35}..."}
