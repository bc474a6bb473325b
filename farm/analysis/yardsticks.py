"""Chooses what a run's error is held against, prompt by prompt."""

from collections.abc import Iterator, Mapping, Set

from farm.analysis.history import History, last_good
from farm.store.baselines import Baseline
from farm.store.records import Run
from farm.verdict.rules.compare import Yardstick
from farm.verdict.rules.pairing import Usual
from farm.verdict.rules.patterns import usual_of
from farm.verdict.rules.tolerances import tolerance_between_paths, tolerance_for

#: Yardsticks that can vouch for a run. The others can only accuse it.
VOUCHING = ("against", "baseline", "last good", "first level", "twin", "peer")

#: One path may be far more exact than its precision promises; the others need not match that.
_TWIN_SHARE = 0.2


def against(history: History, run: Run, other: Run) -> Yardstick:
    alike = (run.engine, run.device) == (other.engine, other.device)
    same_weights = alike and (run.dtype, run.quant) == (other.dtype, other.quant)
    tolerance = tolerance_for(str(other.precision), alike=alike, history=same_weights)
    usual = _floored(history, other, usual_of(history.errors(other.id)))
    return Yardstick("against", f"the error of {other.target}", usual, tolerance)


def yardsticks(history: History, run: Run, baselines: list[Baseline]) -> Iterator[Yardstick]:
    """History where there is some; for the other prompts the twin, other hardware and other paths."""
    unseen = set(history.errors(run.id))
    precision = str(run.precision)
    tolerance = tolerance_for(precision, alike=True, history=True)

    def from_history(kind: str, name: str, baseline: Baseline, prompts: Set[int]) -> Yardstick:
        usual, spread = history.usual(baseline.id)
        return Yardstick(kind, name, _floored(history, run, _only(usual, prompts)), tolerance, spread)

    for own in (b for b in baselines if b.software_id == run.software_id):
        yardstick = from_history("baseline", "the usual error", own, unseen)
        unseen -= yardstick.usual.keys()
        yield yardstick
    others = [b for b in baselines if b.software_id != run.software_id]
    if unseen and (last := last_good(run, others)):
        yardstick = from_history("last good", "the usual error", last, unseen)
        yield yardstick
        # Without this, many small steps would each pass against the one before.
        pending = set(yardstick.usual)
        for first in others:
            if first is last or not pending:
                break
            name = f"the error that the series began with (at {first.engine_version})"
            level = from_history("first level", name, first, pending)
            pending -= level.usual.keys()
            yield level
        unseen -= yardstick.usual.keys()
    if unseen:
        yield from _without_history(history, run, unseen)


def _without_history(history: History, run: Run, prompts: Set[int]) -> Iterator[Yardstick]:
    precision = str(run.precision)
    twin = history.twin(run.reference_id, precision)
    reference = history.pin(run.reference_id).recipe.target
    alike = (run.engine, run.device) == (reference.engine, reference.device)
    tolerance = tolerance_for(precision, alike=alike, history=False)
    yield Yardstick("twin", f"the {precision} twin's error", _only(twin, prompts), tolerance)

    def wide(kind: str, name: str, usual: Mapping[int, Usual]) -> Yardstick:
        kept = {
            p: u.at_least(twin[p], _TWIN_SHARE) if p in twin else u for p, u in _only(usual, prompts).items()
        }
        return Yardstick(kind, name, kept, tolerance_between_paths(precision))

    peers = [b for b in history.baselines(run, peers=True) if b.precision == precision]
    if peer := last_good(run, peers):
        yield wide("peer", f"the usual error on {peer.hardware}", history.usual(peer.id)[0])
    elsewhere = [
        other for other in history.kin(run) if other.hardware != run.hardware and other.rerun_of is None
    ]
    if best := _best(run, elsewhere):
        yield wide("hardware", f"the error on {best.hardware}", usual_of(history.errors(best.id)))
    if best := _best(run, [other for other in history.beside(run, run.target) if other.path != run.path]):
        yield wide("path", f"the error of the {best.path} path", usual_of(history.errors(best.id)))


def _best(run: Run, others: list[Run]) -> Run | None:
    alike = [other for other in others if other.precision == run.precision and other.rms_error is not None]
    # The truncated path covers too little to stand for the others.
    return min(alike, key=lambda o: (o.path == "truncated", o.rms_error, o.path, o.hardware), default=None)


def _floored(history: History, run: Run, usual: dict[int, Usual]) -> dict[int, Usual]:
    """float64 can equal the reference exactly, and any other release then differs as float32 would."""
    if run.precision != history.pin(run.reference_id).recipe.target.dtype:
        return usual
    twin = history.twin(run.reference_id, str(run.precision))
    return {p: u.at_least(twin[p], 1.0) if p in twin else u for p, u in usual.items()}


def _only(usual: Mapping[int, Usual], prompts: Set[int]) -> dict[int, Usual]:
    return {prompt_id: value for prompt_id, value in usual.items() if prompt_id in prompts}
