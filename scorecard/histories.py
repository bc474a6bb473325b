"""The scorecard's long simulated histories."""

from pathlib import Path
from tempfile import TemporaryDirectory

from scorecard.simulation import creeping, simulate, steady
from scorecard.tables import table

_NIGHTS = 1000
_NIGHTS_PER_VERSION = 30
_CREEP = 0.02
_LONGEST_CREEP = 100


def section() -> str:
    with TemporaryDirectory() as name:
        folder = Path(name)
        nights = steady(_NIGHTS, nights_per_version=_NIGHTS_PER_VERSION)
        alarms = sum(run.verdict == "regression" for run in simulate(folder / "steady.db", nights, seed=0))
        rows = [
            (
                f"A noisy device, with new software every {_NIGHTS_PER_VERSION} nights",
                f"{alarms} false alarms in {_NIGHTS:,} nights",
            ),
            (
                f"A creep of {_CREEP:.0%} a night, with new software each night",
                _creep(folder, new_software=True),
            ),
            (f"A creep of {_CREEP:.0%} a night, with the same software", _creep(folder, new_software=False)),
        ]
    return f"### Simulated histories\n\n{table(('History', 'Result'), rows)}"


def _creep(folder: Path, *, new_software: bool) -> str:
    nights = creeping(_LONGEST_CREEP, _CREEP, new_software=new_software)
    for night, run in enumerate(simulate(folder / f"creep-{new_software}.db", nights, seed=0)):
        if run.verdict == "regression":
            return f"caught after {night} nights, at {(1 + _CREEP) ** night:.1f} times the first error"
    return f"**missed** for {_LONGEST_CREEP} nights"
