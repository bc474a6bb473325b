"""Drives the real `farm` command, and writes the jobs that tests give it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
_QUICK = {"engine": "faulty_engine:FaultyEngine"}
_SEARCH = {"PYTHONPATH": f"{ROOT / 'examples'}{os.pathsep}{ROOT / 'tests' / 'support'}"}


def quick_target(name="t", fault=None, env=None, **keys):
    """A target on the numpy engine. `faulty_engine.py` shows what `fault` may hold."""
    env = _SEARCH | (env or {}) | ({"FAULT_PATH": json.dumps(fault)} if fault else {})
    return {"name": name, **_QUICK, "dtype": "float32", "env": env} | keys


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


class Farm:
    def __init__(self, folder, db, env):
        self.folder, self.db, self.env = Path(folder), str(db), dict(env)

    def start(self, *words):
        return subprocess.Popen(
            [sys.executable, "-m", "farm", *map(str, words)],
            cwd=self.folder,
            env=os.environ | {"FARM_DB": self.db} | self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *words, status=0):
        """Checks the exit status, unless `status` is None."""
        process = self.start(*words)
        stdout, stderr = process.communicate()
        assert status in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        assert "a fault in the farm itself" not in stderr, stderr
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def json(self, *words, status=0):
        return json.loads(self.run(*words, "--json", status=status).stdout)

    def sql(self, query):
        return json.loads(self.run("sql", query, "--format", "json").stdout)

    def write(self, job, name="job.yaml"):
        (self.folder / name).write_text(yaml.safe_dump(job, sort_keys=False))
        return name

    def submit(self, job, *flags, status=0):
        return self.json("submit", self.write(job), *flags, status=status)

    def nights(self, *jobs, status=None):
        """Several sweeps in order from one process, which is quicker than one process each."""
        files = [self.write(job, f"night{index}.yaml") for index, job in enumerate(jobs)]
        return [
            json.loads(line)
            for line in self.run("submit", *files, "--json", status=status).stdout.splitlines()
        ]
