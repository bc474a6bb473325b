"""Carries out an inquiry on a node. Module outputs stay there; only their errors come back."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from farm.diagnose.explain.explanation import Modules
from farm.diagnose.explain.inquiry import Inquiry
from farm.diagnose.explain.modules import compare_captures, locate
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
    modules: Modules
    reproducer: Reproducer | None
    notes: tuple[str, ...]


def get_ready(inquiry: Inquiry) -> tuple[Ready, Ready]:
    """A Ray task, apart from `examine` so that downloads hold no GPU. The good side, then the bad."""
    restore_home()
    return prepare(inquiry.good), prepare(inquiry.bad)


def examine(inquiry: Inquiry, ready: tuple[Ready, Ready]) -> Examination:
    """A Ray task."""
    restore_home()
    with tempfile.TemporaryDirectory(prefix="farm-explain-") as scratch:
        dtypes, forms, folder = [inquiry.bad.target.dtype], list(inquiry.forms), Path(scratch, "bad")
        [bad] = run_passes(inquiry.bad, ready[1], forms, inquiry.path, dtypes, inquiry.threads, folder)
        _require(bad, inquiry.bad)
        good, *finer = _good_passes(inquiry, ready[0], Path(scratch, "good"))
        _require(good, inquiry.good)
        notes = [*_drift(inquiry.good, good), *_drift(inquiry.bad, bad)]
        exact = finer[0] if finer and 0 in finer[0].logits else None
        if exact is None:
            why = finer[0].problem if finer else "none is finer than float64"
            notes.append(f"rounding is assumed and not measured, for want of a finer pass: {why}")
        ruler = Ruler(good.precision, inquiry.bad.model.routed)
        events, unmatched = compare_captures(bad.folder, good.folder, exact.folder if exact else None, ruler)
        if not events or events[-1].module:
            raise FarmError("the two environments' logits cannot be laid side by side")
        reproducer = None
        if inquiry.reproduce:
            reproducer = make_reproducer(
                inquiry, ready, (bad, good, exact), ruler, Path(scratch, "reproducer")
            )
        return Examination(locate(events, unmatched, ruler), reproducer, tuple(notes))


def _good_passes(inquiry: Inquiry, ready: Ready, folder: Path) -> list[Pass]:
    """The good side at its own precision, and then at a finer one, which measures its rounding."""
    good, run = inquiry.good, inquiry.good.run or inquiry.bad.run
    assert run is not None, "the bad side is a run"
    path, forms, dtype = inquiry.path, list(inquiry.forms), good.target.dtype
    if good.run is None:
        # The reference's software is trusted only on `prefill`, so it runs that, at the run's dtype.
        path, forms, dtype = "prefill", [replace(form, others=()) for form in forms], run.dtype
    finer = _FINER.get(str(run.dtype), "float32")
    return run_passes(good, ready, forms, path, [dtype, finer] if finer else [dtype], inquiry.threads, folder)


def _require(done: Pass, setup: Setup) -> None:
    if 0 not in done.logits:
        raise FarmError(f"{setup} could not run the prompt again: {done.problem}")


def _drift(setup: Setup, done: Pass) -> Iterator[str]:
    if changed := changes(setup.software, done.software):
        yield f"the environment of {setup} is not quite as it was: {', '.join(changed)}"
