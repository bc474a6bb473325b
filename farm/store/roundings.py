"""How a stored run's back end rounded, and the twin that imitates that."""

from collections.abc import Mapping

from farm.engines import traits
from farm.plan import PlannedTarget
from farm.store.stored_runs import Run
from farm.verdict.rules.tolerances import Twin, imitating_twin
from farm_workers.arithmetic import LIKELY, SETTING, UNDECLARED, precision_with
from farm_workers.devices import CPU


def arithmetic_of(run: Run, resolved: Mapping[str, str], target: PlannedTarget) -> str | None:
    """None if the run recorded none, and nothing is known of its engine on such a device."""
    if SETTING in resolved or run.device != CPU or target.url:
        return resolved.get(SETTING)
    return traits(run.engine).arithmetic_on_cpu.get(str(run.precision))


def twin_of(run: Run, arithmetic: str | None, reference: PlannedTarget) -> Twin | None:
    """None if the plain twin of its precision serves, or the reference cannot imitate."""
    if not (run.precision and arithmetic and traits(reference.engine).has_signatures):
        return None
    precision = precision_with(arithmetic, run.precision)
    dtype = run.dtype or run.precision if traits(run.engine).computes_in_dtype else precision
    return imitating_twin(precision, dtype, arithmetic, reference.dtype)


def likely_twins(run: Run, arithmetic: str | None, reference: PlannedTarget) -> list[Twin]:
    """For a server that declares no arithmetic: the twins of those that it may have, the finest first."""
    names = LIKELY.get(str(run.precision), ()) if arithmetic == UNDECLARED else ()
    return [twin for name in names if (twin := twin_of(run, name, reference))]
