"""Every canary on every path, for one version of transformers."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.lab import Lab, seconds
from tests.support.cli import ROOT


def run(lab: Lab) -> Iterator[Figure]:
    farm = lab.farm("farm.db")
    sweeps = []

    def sweep() -> None:
        sweeps.append(farm.json("submit", ROOT / "jobs" / "canaries.yaml", "--trial", status=1))

    first, again = seconds(sweep), seconds(sweep)
    runs = sweeps[0]["runs"]
    assert not [run for run in runs if run["verdict"] == "error"]
    source = f"{len(runs)} runs of {len({run['model'] for run in runs})} canaries"
    yield Figure("`jobs/canaries.yaml` on an empty database, s", first, source, 90)
    yield Figure("`jobs/canaries.yaml` with its references stored, s", again, source, 90)
