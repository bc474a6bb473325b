"""The example engine, which starts in a moment, with faults to order.

Faults are JSON in FAULT_PATH (a target's `env`) and NODE_FAULT (a node's environment). A variable
that ends in PATH is not part of a series, so a fault arrives as a real one would: unannounced.
"""

import json
import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import numpy as np
from numpy_llama import NumpyEngine, NumpyScorer

from farm_workers.calls import Calls, ending_start
from farm_workers.hardware import cpu_class
from farm_workers.interface import LOGIT_PATHS, Prompt, Rows, Unsupported

FAULT = json.loads(os.environ.get("FAULT_PATH", "{}")) | json.loads(os.environ.get("NODE_FAULT", "{}"))


class FaultyEngine(NumpyEngine):
    def software(self):
        return {"engine_version": FAULT.get("version", "1.0")}

    def hardware(self):
        return cpu_class(os.environ.get("ATEN_CPU_CAPABILITY", "numpy").upper())

    def load(self, model):
        fault = FAULT if FAULT.get("model", model.name) == model.name else {}
        dtype = self.target.dtype or fault.get("default_dtype", "float32")
        # A reference shares its node's environment, but must not share its fault.
        scorer = NumpyScorer(Path(model.folder), dtype)
        if self.target.options.get("honest"):
            return scorer
        scorer.config |= fault.get("config", {})
        scorer.precision = fault.get("precision", scorer.precision)
        if fault.get("on") == "load":
            misbehave(fault)
        for path in fault.get("paths", LOGIT_PATHS):
            if path != "truncated":
                setattr(scorer, path, spoiled(getattr(scorer, path), fault))
        if "calls" in fault:
            scorer.padded = partial(several_calls, scorer, fault["calls"])
        return scorer


def several_calls(scorer, scales, prompts):
    """`scales` has a factor for each call, or None if it raises. Calls that generate give the ending."""

    def rows(scale, generates, ids):
        values = np.concatenate([part.values for part in scorer.prefill([Prompt(tuple(ids))])]) * scale
        return values[ending_start(len(ids)) if generates else 0 :]

    calls = {name: partial(rows, scale, "generate" in name) for name, scale in scales.items()}
    return Calls(prompts, partial(rows, 1, False), calls)


def spoiled(method, fault):
    def path(prompts):
        # "once" names a file; the fault happens only until that file exists.
        active = fault if "once" not in fault or not Path(fault["once"]).exists() else {}
        if "once" in fault:
            Path(fault["once"]).touch()
        noise = np.random.default_rng(active.get("seed", 0))
        for index, values in method(prompts):
            time.sleep(active.get("pause", 0))
            if index == 2:
                misbehave(active)
            values = values * active.get("scale", 1) + noise.normal(
                0, active.get("noise", 0), values.shape
            ).astype(values.dtype)
            if active.get("nan") and index == 2:
                values[:, 3] = np.nan
            yield Rows(index, values[:, : active.get("vocabulary")])

    return path


def misbehave(fault):
    action = fault.get("do")
    if action is None:
        return
    print(f"about to {action}, with {os.environ.get('HF_TOKEN')}", flush=True)
    if "pids" in fault:
        child = subprocess.Popen(["sleep", "600"])
        Path(fault["pids"]).write_text(f"{os.getpid()} {child.pid} {os.getppid()}")
    if action == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif action == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif action == "hang":
        time.sleep(600)
    elif action == "hog":
        hoard = np.ones(600 << 20, np.uint8)
        time.sleep(600 + len(hoard))
    elif action == "refuse":
        raise Unsupported("this release cannot do that")
    raise RuntimeError("something went wrong inside the engine")
