"""Carries out an inquiry on a node. Module outputs stay there; only their errors come back."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from farm.diagnose.explain.counterpart import Counterpart
from farm.diagnose.explain.explanation import Modules
from farm.diagnose.explain.inquiry import Form, Inquiry
from farm.diagnose.explain.modules import compare_captures, locate
from farm.diagnose.explain.options import causing_options
from farm.diagnose.explain.passes import Pass, Ready, prepare, run_passes
from farm.diagnose.explain.reproducer import Reproducer, make_reproducer
from farm.diagnose.explain.ruler import Ruler
from farm.diagnose.setups import Setup
from farm.errors import FarmError
from farm.fleet.ray_session import restore_home
from farm.sweep.reasons import changes

_FINER = {"float64": None, "float32": "float64"}


@dataclass(frozen=True)
class Examination:
    modules: Modules | None
    #: The options that cause the error. None if it did not show, so that none could be tried.
    options: tuple[str, ...] | None
    reproducer: Reproducer | None
    notes: tuple[str, ...]


def get_ready(*sides: Setup) -> tuple[Ready, ...]:
    """A Ray task, apart from those that run an engine, so that downloads hold no GPU."""
    restore_home()
    return tuple(map(prepare, sides))


def examine(
    inquiry: Inquiry, counterpart: Counterpart, suspects: Sequence[str], ready: tuple[Ready, Ready]
) -> Examination:
    """A Ray task. `ready` has the good side, then the bad. `suspects` are options to try it without."""
    restore_home()
    with tempfile.TemporaryDirectory(prefix="farm-explain-") as scratch:
        folders = (Path(scratch, str(number)) for number in count())

        def run(setup: Setup, forms: Sequence[Form] = inquiry.forms[:1]) -> Pass:
            dtypes, folder = [setup.target.dtype], next(folders)
            return run_passes(setup, ready[1], list(forms), inquiry.path, dtypes, inquiry.threads, folder)[0]

        bad = run(inquiry.bad, inquiry.forms)
        _require(bad, inquiry.bad)
        good, *finer = _good_passes(inquiry, counterpart, ready[0], next(folders))
        _require(good, inquiry.good)
        notes = [*_drift(inquiry.good, good), *_drift(inquiry.bad, bad)]
        exact = finer[0] if finer and 0 in finer[0].logits else None
        if exact is None:
            why = finer[0].problem if finer else "none is finer than float64"
            notes.append(f"rounding is assumed and not measured, for want of a finer pass: {why}")
        ruler = Ruler((bad if counterpart.imitation else good).precision, inquiry.bad.model.routed)
        events, unmatched = compare_captures(bad.folder, good.folder, exact.folder if exact else None, ruler)
        if not events or events[-1].module:
            raise FarmError("the two environments' logits cannot be laid side by side")
        modules = locate(events, unmatched, ruler)

        def is_right(done: Pass) -> bool:
            truth = exact.logits[0] if exact else None
            return (
                0 in done.logits and ruler.gap(done.logits[0], good.logits[0], truth).ratio <= modules.limit
            )

        options = causing_options(inquiry.bad, suspects, run, is_right) if modules.first else None
        reproducer = None
        if inquiry.reproduce:
            reproducer = make_reproducer(inquiry, ready, (bad, good, exact), ruler, next(folders))
        if events[-1].is_opaque and not modules.layers:
            notes.append("missing: the layers' outputs, which the engine does not give as the reference does")
            return Examination(None, options, reproducer, tuple(notes))
        return Examination(modules, options, reproducer, tuple(notes))


def _good_passes(inquiry: Inquiry, counterpart: Counterpart, ready: Ready, folder: Path) -> list[Pass]:
    """The good side at the run's precision, and then at a finer one, which measures its rounding."""
    good, path, forms = inquiry.good, inquiry.path, list(inquiry.forms)
    if good.run is None:
        # The reference's software is trusted only on `prefill`.
        path, forms = "prefill", [replace(form, others=()) for form in forms]
    finer = _FINER.get(str(good.run.dtype if good.run else counterpart.dtype), "float32")
    dtypes = [counterpart.dtype, finer] if finer else [counterpart.dtype]
    return run_passes(good, ready, forms, path, dtypes, inquiry.threads, folder, counterpart.imitation)


def _require(done: Pass, setup: Setup) -> None:
    if 0 not in done.logits:
        raise FarmError(f"{setup} could not run the prompt again: {done.problem}")


def _drift(setup: Setup, done: Pass) -> Iterator[str]:
    if changed := changes(setup.software, done.software):
        yield f"the environment of {setup} is not quite as it was: {', '.join(changed)}"
    if setup.run and (execution := setup.settings.get("execution")) != done.settings.get("execution"):
        yield f"the run was {execution}, but its layers can be watched only without that"
