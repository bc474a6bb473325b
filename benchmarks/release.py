"""Small jobs, beside the last release on the same machine. The release is taken from git."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, ratio
from benchmarks.lab import MODEL, Lab, seconds
from tests.support.cli import ROOT, Farm, hf

RELEASE = "69dd181"
DEMO = ROOT / "jobs" / "quickstart.yaml"


def run(lab: Lab) -> Iterator[Figure]:
    trees = ROOT, _released(lab)
    # Each tree compiles its bytecode and its loops once, which an installation has behind it.
    for tree in trees:
        farm = _farm(lab, tree)
        farm.submit({"models": ["canary:llama"], "targets": [hf("sdpa"), hf("half", "bfloat16")]})
    farms = {}

    def first(tree: Path, job: object) -> float:
        farms[tree] = _farm(lab, tree)
        return again(tree, job)

    def again(tree: Path, job: object) -> float:
        return seconds(lambda: farms[tree].run("submit", job))

    times = lab.medians(*(partial(work, tree, DEMO) for work in (first, again) for tree in trees))
    yield ratio(f"`make demo`'s job, the first time, over {RELEASE}", *times[:2], "s", 0.5)
    yield ratio(f"`make demo`'s job, unchanged, over {RELEASE}", *times[2:], "s", 0.5)
    job = farm.write({"models": [MODEL], "targets": [hf("half", "bfloat16")]}, "first.yaml")
    times = lab.medians(*(partial(first, tree, job) for tree in trees))
    yield ratio(
        f"A first night of SmolLM2 in bfloat16, signatures included, over {RELEASE}", *times, "s", 0.33
    )


def _released(lab: Lab) -> Path:
    tree = lab.folder / RELEASE
    lab.run("git", "-C", ROOT, "archive", f"--prefix={RELEASE}/", "--output", f"{tree}.tar", RELEASE)
    lab.run("tar", "--extract", "--file", f"{tree}.tar")
    return tree


def _farm(lab: Lab, tree: Path) -> Farm:
    """With an empty database and cache."""
    farm = lab.empty_farm()
    farm.env["PYTHONPATH"] = os.pathsep.join([str(tree), str(tree / "workers")])
    return farm
