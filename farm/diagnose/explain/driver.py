"""Drives `farm explain` from a run's id to its explanation and reproducer."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from farm import models
from farm.diagnose.explain import archive
from farm.diagnose.explain.archive import WorstPrompt
from farm.diagnose.explain.causes import with_causes
from farm.diagnose.explain.counterpart import Counterpart, can_run_again, counterpart_of
from farm.diagnose.explain.examine import Examination, examine, get_ready
from farm.diagnose.explain.explanation import Contender, Explanation
from farm.diagnose.explain.inquiry import inquiry_into
from farm.diagnose.explain.options import suspects
from farm.diagnose.explain.replay import Replay, make_replay, replay_of
from farm.diagnose.explain.reproducer import (
    MODEL_FOLDER,
    SUMMARY,
    Reproducer,
    data_files,
    public_settings,
    write_files,
)
from farm.diagnose.explain.summary import summary
from farm.diagnose.reserving import Reserved, node_of
from farm.diagnose.setups import Setup, good_setup, setup_of
from farm.diagnose.traffic.explaining import explain_traffic
from farm.engines import traits
from farm.errors import BadInput, FarmError
from farm.plan import SEEDED
from farm.progress import Progress
from farm.store.database import Database
from farm.store.stored_runs import Run, calls_of, load_run
from farm.store.sweep_history import has_replies
from farm.verdict.words import SOUND


@dataclass(frozen=True)
class _Subject:
    run: Run
    good: Setup
    bad: Setup
    worst: WorstPrompt


def explain(
    database: Database, run_id: int, address: str | None, progress: Progress, folder: Path | None
) -> Explanation:
    """Also writes a reproducer into `folder`, if there is one."""
    run = _run_to_explain(database, run_id)
    if run.state != "scored":
        raise BadInput(
            f"run {run.id} has no logits to explain ({run.state}): {run.cause or 'it has not ended'}"
        )
    if folder and run.verdict in SOUND and not run.symptoms:
        raise BadInput(f"--reproducer: run {run.id} is `{run.verdict}`, so there is no fault to reproduce")
    bad = database.read(partial(setup_of, run=run))
    good = database.read(partial(good_setup, bad=bad))
    found = _heading(run, good, bad)
    if has_replies(run):
        return explain_traffic(database, found, bad, address, progress, folder)
    worst = database.read(partial(archive.worst_prompt, run=run, model=bad.model, good=good.run))
    if worst is None:
        missing = f"a {run.path} run has no logits, so there are no modules, positions or reproducer"
        if folder:
            raise BadInput(f"{missing}; `farm show {run.id}` has what it found")
        return replace(found, notes=(missing,))
    subject = _Subject(run, good, bad, worst)
    found = database.read(partial(with_causes, run=run, found=_from_archive(database, subject, found)))
    found = replace(found, untried_options=suspects(good, bad) if run.symptoms else ())
    found, reproducer = _run_again(database, subject, found, address, progress, reproduce=folder is not None)
    if folder:
        _write(folder, found, reproducer or _data_only(database, subject), subject)
    return found


def _run_to_explain(database: Database, run_id: int) -> Run:
    """For a run of several calls, the call that gave it its verdict."""
    run = database.read(partial(load_run, run_id=run_id))
    calls = database.read(partial(calls_of, run=run))
    failing = (call for call in calls if call.symptoms and call.logits_hash)
    return min(failing, key=lambda call: (call.accepted, -(call.error_ratio or 0)), default=run)


def _heading(run: Run, good: Setup, bad: Setup) -> Explanation:
    role = "the reference"
    if good.run:
        beside = good.run.sweep_id == run.sweep_id and good.run.target == bad.target.against
        role = "the `against` target" if beside else "the last good run"
    return Explanation(
        run.id,
        run.model,
        run.path,
        run.hardware,
        run.verdict,
        run.reason,
        Contender(role, good.target.engine, good.version, good.run.id if good.run else None),
        Contender("the run", run.engine, bad.version, run.id),
        archive.what_changed(good, bad),
    )


def _from_archive(database: Database, subject: _Subject, found: Explanation) -> Explanation:
    worst = subject.worst
    found = replace(
        found,
        prompt=worst.prompt.label,
        first_position=worst.first,
        worst_position=worst.worst,
        positions=worst.errors,
    )
    try:
        rows = [
            archive.stored_row(database, m, worst.worst) for m in (worst.matrix_id, worst.reference_matrix_id)
        ]
    except FarmError as error:
        return replace(found, notes=(f"missing: the top tokens, since {error}",))
    tokenizer = archive.tokenizer_of(subject.bad.model)
    mine, theirs = (archive.top_tokens(row, tokenizer) for row in rows)
    return replace(found, top_tokens=mine, reference_top_tokens=theirs)


def _run_again(
    database: Database,
    subject: _Subject,
    found: Explanation,
    address: str | None,
    progress: Progress,
    *,
    reproduce: bool,
) -> tuple[Explanation, Reproducer | None]:
    """The node is taken once, and only if there is something for it to do."""
    good, bad, worst = subject.good, subject.bad, subject.worst
    counterpart = database.read(partial(counterpart_of, good=good, bad=bad, prompt=worst.prompt))
    beside = counterpart.setup if isinstance(counterpart, Counterpart) else good
    reproducer = None
    with ExitStack() as stack:
        node = cache(lambda: stack.enter_context(node_of(bad, beside, address, progress)))
        if isinstance(counterpart, str):
            found = _noting(found, f"missing: module outputs, which are not made for {counterpart}")
        else:
            progress.say(f"running prompt {worst.prompt.label} again with {beside} and {bad}")
            try:
                examination = _examine(
                    node(), subject, counterpart, found.untried_options, reproduce=reproduce
                )
                found, reproducer = _with_modules(found, examination), examination.reproducer
            except FarmError as error:
                # What the archive says is still worth having.
                found = _noting(found, f"missing: module outputs, since {error}")
        if reproduce and reproducer is None and can_run_again(bad):
            reproducer = _replay(node(), subject, replay_of(database, bad, worst))
    return (_noting(found, *_trouble_with(reproducer)) if reproducer else found), reproducer


def _examine(
    node: Reserved, subject: _Subject, counterpart: Counterpart, options: Sequence[str], *, reproduce: bool
) -> Examination:
    good, bad = counterpart.setup, subject.bad
    has_plain_script = traits(bad.target.engine).captures_modules and not bad.target.weights
    inquiry = inquiry_into(good, bad, subject.worst, node.threads, reproduce=reproduce and has_plain_script)
    return node.run(
        examine, inquiry, counterpart, options, node.cluster.call(get_ready, node.node, good, bad)
    )


def _replay(node: Reserved, subject: _Subject, replay: Replay) -> Reproducer:
    good, bad = subject.good, subject.bad
    sides = (
        [bad, good] if good.run and good.target.engine == bad.target.engine and can_run_again(good) else [bad]
    )
    return node.run(make_replay, replay, sides, node.cluster.call(get_ready, node.node, *sides), node.threads)


def _noting(found: Explanation, *notes: str) -> Explanation:
    return replace(found, notes=(*found.notes, *notes))


def _with_modules(found: Explanation, examination: Examination) -> Explanation:
    modules, found = examination.modules, _noting(found, *examination.notes)
    if examination.options is not None:
        found = replace(found, caused_by_options=examination.options, untried_options=())
    if modules and modules.first is None and found.verdict == "regression":
        found = _noting(
            found,
            "the fault did not stand out when the prompt ran again. It may be flaky, or belong to one node, "
            "or be too small to see at this precision: explain a float32 run if there is one",
        )
    return replace(
        found, first_module=modules.first.module if modules and modules.first else None, modules=modules
    )


def _trouble_with(reproducer: Reproducer) -> Iterator[str]:
    if reproducer.bad and not reproducer.bad.shows_gap:
        yield f"the reproducer does not show the gap on the bad side: {reproducer.bad.output}"
    if reproducer.good and reproducer.good.shows_gap is not False:
        yield f"the reproducer does not pass on the good side either: {reproducer.good.output}"
    for name, place in reproducer.lacks.items():
        yield f"the reproducer needs `--{name}`, which on the run's node is {place}"


def _data_only(database: Database, subject: _Subject) -> Reproducer:
    """For a server or a plug-in: the run's own ids, since no shorter ones have been tried."""
    worst = subject.worst
    positions = sorted({worst.worst, worst.worst if worst.first is None else worst.first})
    expected = np.stack([archive.stored_row(database, worst.reference_matrix_id, p) for p in positions])
    ids = worst.prompt.ids[: len(worst.errors)]
    return Reproducer(
        ids, data_files(public_settings(subject.bad) | {"ids": ids, "positions": positions}, expected)
    )


def _write(folder: Path, found: Explanation, reproducer: Reproducer, subject: _Subject) -> None:
    write_files(folder, reproducer.files)
    (folder / SUMMARY).write_text(summary(found, reproducer, subject.good, subject.bad), "utf-8")
    if (source := subject.bad.model.source).kind in SEEDED:
        shutil.copytree(models.fetch(source), folder / MODEL_FOLDER, ignore=shutil.ignore_patterns(".*"))
