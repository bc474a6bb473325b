"""Loads models into the transformers engine in this process, and gathers a path's rows."""

import numpy as np

from farm_workers import canaries, engines
from farm_workers.interface import Model, Prompt, Target


def load(folder, name="model", vocab_size=256, dtype="float32", **settings):
    model = Model(name, str(folder), "hash", vocab_size, longest_prompt=128, cache=str(folder))
    return engines.start(Target("transformers", dtype=dtype, **settings)).load(model)


def load_canary(name, folder, **settings):
    canaries.build(name, folder)
    return load(folder, f"canary:{name}", **settings)


def score(scorer, path, prompts):
    """Each prompt's logits on a path."""
    rows = [[] for _ in prompts]
    for place, values in getattr(scorer, path)([Prompt(tuple(ids)) for ids in prompts]):
        rows[place].append(values.copy())
    return [np.concatenate(each) for each in rows]


def by_call(scorer, path, prompts):
    """On a path of several calls: each one's rows by prompt, and the cause of each that refused."""
    calls, sent = getattr(scorer, path)([Prompt(tuple(ids)) for ids in prompts]), {}
    calls.listener = lambda rows: sent.update({(rows.call, rows.prompt): rows.values})
    list(calls)
    given = {name: sources for name, sources in calls.sources.items() if any(sources)}
    rows = {name: {p: sent[s, p] for p, s in enumerate(sources) if s} for name, sources in given.items()}
    return rows, calls.refusals


def gap(ours, theirs):
    """The largest difference over all prompts, or NaN if there is one."""
    assert [each.shape for each in ours] == [each.shape for each in theirs]
    return np.max([np.abs(a - b).max() for a, b in zip(ours, theirs, strict=True)])
