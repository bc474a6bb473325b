"""The driver's own CPU time for each run, in a sweep of 10,000 runs and in one of 1,000."""

import sys
from collections.abc import Iterator

from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab
from tests.support.cli import quick_job, quick_target

PATHS = ["prefill", "decode", "chunked", "truncated"]
_TIMED = """
import pathlib, sys, time
from farm.cli.main import main
assert main(sys.argv[1:]) == 0
pathlib.Path("seconds").write_text(str(time.process_time()))
"""


def wide_job(lab: Lab, models: int, targets: int) -> dict[str, object]:
    """Real runs that take next to no time, each in a series of its own."""
    return quick_job(
        *(quick_target(f"t{number}", options={"number": number}) for number in range(targets)),
        models=[lab.tiny_model(f"m{number}", rope_theta=10_000.0 + number) for number in range(models)],
        prompts=[{"ids": list(range(3, 19))}],
        paths=PATHS,
    )


def run(lab: Lab) -> Iterator[Figure]:
    def cpu_seconds(models: int, targets: int) -> float:
        farm = lab.farm(f"{models}.db")
        lab.run(
            sys.executable,
            "-c",
            _TIMED,
            "submit",
            farm.write(wide_job(lab, models, targets)),
            "--db",
            farm.db,
        )
        return float((lab.folder / "seconds").read_text())

    # Starting up would otherwise flatter the larger sweep.
    fixed = cpu_seconds(1, 1)
    large, small = (
        1000 * (cpu_seconds(models, targets) - fixed) / ((models * targets - 1) * len(PATHS))
        for models, targets in ((100, 25), (25, 10))
    )
    yield ratio("Driver time a run with 10,000 runs, over 1,000", large, small, "ms", 1.2)
