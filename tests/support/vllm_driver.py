"""Runs in vLLM's own environment: `python vllm_driver.py FOLDER`.

It serves the cases in FOLDER/cases.json one after another from one process, as a node does, and leaves
what it saw in FOLDER/seen.json and the logits in .npy files beside it.
"""

import gc
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch

from farm_workers import engines
from farm_workers.interface import Draw, Model, Prompt, Refused, Target, Unsupported


def attempt(action, expected=(Refused, Unsupported)):
    try:
        return action()
    except expected as error:
        return f"{type(error).__name__}: {error}"


def watch():
    """Log each step's token counts at the scheduler, independently of what the engine claims."""
    from vllm.v1.core.sched.scheduler import Scheduler

    steps, schedule = [], Scheduler.schedule

    def logged(*args, **kwargs):
        scheduled = schedule(*args, **kwargs)
        if scheduled.num_scheduled_tokens:
            steps.append(sorted(scheduled.num_scheduled_tokens.values()))
        return scheduled

    Scheduler.schedule = logged
    return steps


def score(scorer, path, prompts, stem, steps):
    if path != "speculative":
        scorer.start()
    steps.clear()
    parts = {}
    for rows in (stream := getattr(scorer, path)(prompts)):
        parts.setdefault(rows.prompt, []).append(rows.values.copy())
    if path == "flags":
        scorer.settings = scorer.settings | {"calls": list(stream.sources), "refusals": stream.refusals}
    for index, values in parts.items():
        np.save(f"{stem}-{index}.npy", np.concatenate(values))
    return list(steps)


def stray(scorer, prompts):
    """Decode while the tap's steering has no effect, as in a release whose sampler reads other logits."""
    (tap,) = scorer._llm.collective_rpc(lambda worker: worker.model_runner.farm_tap)
    record = tap.record
    tap.record = lambda requests, hidden, logits: record(requests, hidden, logits.clone())
    try:
        return len(list(scorer.decode(prompts)))
    finally:
        del tap.record


def restless(scorer, prompts):
    """Each prompt's top token as fetched, and as drawn afterwards, while every call gives new logits."""
    (tap,) = scorer._llm.collective_rpc(lambda worker: worker.model_runner.farm_tap)
    compute, noise = tap._compute_logits, torch.Generator().manual_seed(0)
    tap._compute_logits = lambda hidden: torch.randn(compute(hidden).shape, generator=noise)
    try:
        fetched, drawn = [], []
        for prompt in prompts:
            fetched.append(int(list(scorer.prefill([prompt]))[-1].values[-1].argmax()))
            drawn += scorer.draw(prompt.ids, {"temperature": 0}, 1, 0)
        return fetched, drawn, [scorer.draw(prompt.ids, {"temperature": 0}, 1, 0)[0] for prompt in prompts]
    finally:
        tap._compute_logits = compute


def serve(engine, name, case, folder, steps):
    prompts = [Prompt(tuple(ids)) for ids in case["prompts"]]
    vocabulary = json.loads(Path(case["folder"], "config.json").read_text())["vocab_size"]
    model = Model(name, case["folder"], "", vocabulary, max(len(p.ids) for p in prompts), str(folder))
    scorer = engine.load(model)
    seen = {"draws": [scorer.draw(prompts[0].ids, *draw) for draw in case.get("draws", [])]}
    seen["tokens"] = [attempt(lambda p=p: scorer.tokenize(Prompt((), **p))) for p in case.get("texts", [])]
    seen["together"] = [
        scorer.draw_together(prompts[0].ids, [Draw(*request) for request in batch])
        for batch in case.get("together", [])
    ]
    if case.get("together"):
        seen["greedy"] = scorer.draw_greedily(prompts[0].ids, 3)
    if "decoded" in case:
        seen["decoded"] = scorer.detokenize(scorer.tokenize(Prompt((), case["decoded"])))
    if case.get("abandon"):
        next(scorer.decode(prompts))
        seen["alone"] = score(scorer, "batched", prompts[:1], folder / f"{name}-alone", steps)
    if case.get("stray"):
        seen["stray"] = attempt(lambda: stray(scorer, prompts[:1]))
    if case.get("restless"):
        seen["restless"] = restless(scorer, prompts[:3])
    for path in case.get("paths", ()):
        seen[path] = attempt(lambda p=path: score(scorer, p, prompts, folder / f"{name}-{p}", steps))
        seen[f"{path} settings"] = scorer.settings
    sockets = psutil.Process().net_connections()
    seen["addresses"] = sorted({end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end})
    seen |= {"settings": scorer.settings, "precision": scorer.precision}
    scorer.close()
    # The closed scorer is still referenced here, as it may be in a node's loop.
    tensors = [item for item in gc.get_objects() if type(item) in (torch.Tensor, torch.nn.Parameter)]
    seen["bytes_left"] = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
    return seen


def main(folder):
    target = Target("vllm", dtype="float32")
    engine = engines.start(target)
    seen = {"software": engine.software(), "hardware": engine.hardware()}
    seen["cuda"] = attempt(lambda: engines.start(replace(target, device="cuda", gpus=1)) and "started")
    steps = watch()
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        # Compiling each model would take most of the time.
        options = {"enforce_eager": True, **case.get("options", {})}
        engine = engines.start(replace(target, dtype=case.get("dtype", "float32"), options=options))
        # vLLM may fail in any way on a config as transformers saves it.
        expected = Exception if name.startswith("canary:zoo/") else (Refused, Unsupported)
        seen[name] = attempt(lambda e=engine, n=name, c=case: serve(e, n, c, folder, steps), expected)
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
