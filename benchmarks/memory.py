"""Peak memory of the farm's own processes on a large vocabulary, beside that for a tenth of the positions."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab
from tests.support.cli import quick_job, quick_target

VOCABULARY, PROMPTS, LENGTH = 128_000, 8, 1024


def run(lab: Lab) -> Iterator[Figure]:
    model = lab.tiny_model("wide", vocab_size=VOCABULARY, max_position_embeddings=LENGTH)
    whole, tenth = (_peaks(lab, model, length) for length in (LENGTH, LENGTH // 10))
    for name in ("driver", "Ray worker"):
        yield ratio(
            f"Peak memory of the {name}, over a tenth of the positions", whole[name], tenth[name], "MB", 1.2
        )
    largest = max(whole, key=whole.__getitem__)
    yield Figure("Peak memory of the largest process but the engine, GB", whole[largest] / 1000, largest, 1)


def _peaks(lab: Lab, model: str, length: int) -> dict[str, float]:
    """Megabytes by kind of process, in a first sweep: the reference, the twin and a run that differs."""
    prompts = [{"ids": list(range(start * length + 3, (start + 1) * length + 3))} for start in range(PROMPTS)]
    farm = lab.farm(f"{length}.db")
    job = quick_job(quick_target(), models=[model], prompts=prompts, paths=["chunked"])
    process = farm.start("submit", farm.write(job))
    peaks: dict[str, float] = {}
    while process.poll() is None:
        with suppress(psutil.Error):
            driver = psutil.Process(process.pid)
            for member in (driver, *driver.children(recursive=True)):
                with suppress(psutil.Error, OSError):
                    kind = "driver" if member is driver else _kind(member)
                    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{member.pid}/status").read_text())
                    if kind and peak:
                        peaks[kind] = max(peaks.get(kind, 0), int(peak[1]) * 1024 / 1e6)
        time.sleep(0.1)
    assert process.returncode == 0, process.communicate()
    return peaks


def _kind(process: psutil.Process) -> str | None:
    command = " ".join(process.cmdline())
    if "-m farm_workers" in command:
        return None
    return "Ray worker" if command.startswith("ray::") else process.name()
