"""Drives the `farm` command, and writes the jobs that tests give it."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest
import yaml
from sqlalchemy import Engine, event
from typer.core import TyperGroup

from farm.cli.app import build
from farm.cli.main import main
from tests.support.ray_stand_in import replace_ray

ROOT = Path(__file__).parents[2]
#: As a Farm's `env`: each command is a real process, which starts its own Ray if it needs one.
PRIVATE_RAY = {"RAY_ADDRESS": "local"}
_QUICK = {"engine": "faulty_engine:FaultyEngine"}
_SEARCH = {"PYTHONPATH": f"{ROOT / 'examples'}{os.pathsep}{ROOT / 'tests' / 'support'}"}


def quick_target(name="t", fault=None, env=None, **keys):
    """A target on the numpy engine. `faulty_engine.py` shows what `fault` may hold."""
    env = _SEARCH | (env or {}) | ({"FAULT_PATH": json.dumps(fault)} if fault else {})
    # The farm would keep only a fingerprint of what it is to do, or of a version with markup in it.
    is_odd = "do" in (fault or {}) or "<" in (fault or {}).get("version", "")
    listed = {"harmless": ["FAULT_PATH"]} if is_odd else {}
    return {"name": name, **_QUICK, "dtype": "float32", "env": env} | listed | keys


def quick_job(*targets, **keys):
    """A job that imports no torch, for tests of the farm's machinery and not of an engine."""
    reference = _QUICK | {"dtype": "float64", "env": _SEARCH, "options": {"honest": True}}
    job = {"name": "quick", "models": ["canary:llama"], "paths": ["prefill"], "reference": reference}
    return job | {"targets": list(targets) or [quick_target()]} | keys


def hf(name, dtype="float32", version=None, **keys):
    """A transformers target."""
    packages = {"packages": [f"transformers=={version}"]} if version else {}
    return {"name": name, "engine": "transformers"} | ({"dtype": dtype} if dtype else {}) | packages | keys


def verdicts(sweep, *keys):
    """A sweep's verdicts, by target or by the given keys of its runs."""
    keys = keys or ("target",)
    return {
        run[keys[0]] if len(keys) == 1 else tuple(run[k] for k in keys): run["verdict"]
        for run in sweep["runs"]
    }


def parse(words):
    """The context of the command that these words would run. Raises typer's error if they are wrong."""
    context = build().make_context("farm", list(words))
    while isinstance(context.command, TyperGroup) and (rest := [*context._protected_args, *context.args]):
        name, command, rest = context.command.resolve_command(context, rest)
        context = command.make_context(name, rest, parent=context)
    return context


class Farm:
    """The command, in a folder and with a database. Every method checks the exit status.

    It runs in this process, with a stand-in for Ray, unless `env` has a RAY_ADDRESS. Then it runs in a
    process of its own and uses real Ray: that cluster, or with PRIVATE_RAY one that it starts.
    """

    def __init__(self, folder, db, env=()):
        self.folder, self.db, self.env = Path(folder), str(db), dict(env)

    def start(self, *words):
        """Always in a process of its own, for a test to signal or watch."""
        return subprocess.Popen(
            [sys.executable, "-m", "farm", *map(str, words)],
            cwd=self.folder,
            env=os.environ | {"FARM_DB": self.db} | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *words, status=0):
        return _checked(self._spawn(words) if "RAY_ADDRESS" in self.env else self._call(words), status)

    def json(self, *words, status=0):
        return json.loads(self.run(*words, "--json", status=status).stdout)

    def sql(self, query):
        """Always in this process, since it is how tests look at the archive."""
        return json.loads(_checked(self._call(["sql", query, "--format", "json"]), 0).stdout)

    def write(self, job, name="job.yaml"):
        (self.folder / name).write_text(yaml.safe_dump(job, sort_keys=False))
        return name

    def submit(self, job, *flags, status=0):
        return self.json("submit", self.write(job), *flags, status=status)

    def nights(self, *jobs, status=0):
        """Several sweeps in order from one command, whose status is the worst of theirs."""
        files = [self.write(job, f"night{index}.yaml") for index, job in enumerate(jobs)]
        printed = self.run("submit", *files, "--json", status=status).stdout
        return [json.loads(line) for line in printed.splitlines()]

    def _spawn(self, words):
        process = self.start(*words)
        stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def _call(self, words):
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            mock.patch.dict(os.environ, {"FARM_DB": self.db} | self.env),
            pytest.MonkeyPatch.context() as patch,
            _as_if_exiting(),
            chdir(self.folder),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
        ):
            replace_ray(patch)
            status = main(list(map(str, words)))
        printed = (stream.buffer.getvalue().decode() for stream in (stdout, stderr))
        return subprocess.CompletedProcess(words, status, *printed)


def _checked(done, status):
    assert done.returncode == status, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "a fault in the farm itself" not in done.stderr, done.stderr
    return done


@contextmanager
def _as_if_exiting():
    """Undoes what a command leaves to the end of its process: signal handlers and open connections."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    engines = set()

    def note(connection):
        engines.add(connection.engine)

    event.listen(Engine, "engine_connect", note)
    try:
        yield
    finally:
        event.remove(Engine, "engine_connect", note)
        for engine in engines:
            engine.dispose()
        for number, handler in handlers.items():
            signal.signal(number, handler)
