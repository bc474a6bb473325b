"""Progress on standard error: bars on a terminal, and lines anywhere else."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from farm.cli.output import duration
from farm.progress import WORKING, Progress
from farm.text import counted, printable

#: A log gets the count of finished runs at most this often, so that a sweep of thousands does not flood it.
_COUNT_SECONDS = 10
#: A log that has been silent for this long is told what is going on.
_SILENT_SECONDS = 5
#: The time left is given once this share of the work has been timed.
_ENOUGH_TO_TIME = 0.01
_STAGES = {"preparing": "fetching its model and packages", "queued": "waiting to start"}


@dataclass
class _Work:
    label: str
    total: int
    size: str
    done: int = 0
    stage: str = "queued"
    started_at: float | None = None
    #: The time and the count of its first progress. Speed is measured from there, since starting is slow.
    first: tuple[float, int] | None = None
    advanced_at: float = 0.0

    def advance(self, done: int, stage: str) -> None:
        if done != self.done:
            self.advanced_at = time.monotonic()
        self.done, self.stage = done, stage
        if stage in WORKING and self.started_at is None:
            self.started_at = time.monotonic()
        if done and self.first is None:
            self.first = self.advanced_at, done

    def state(self) -> str:
        if self.stage not in WORKING or self.first is None:
            return _STAGES.get(self.stage, self.stage)
        since, before = self.first
        share = f"{self.stage}, {100 * self.done // self.total}% done"
        if self.done - before < _ENOUGH_TO_TIME * self.total:
            return share
        # Some work reports nothing until it ends, so a silence is no sign that it has slowed.
        needed = (self.advanced_at - since) * (self.total - self.done) / (self.done - before)
        left = self.advanced_at + needed - time.monotonic()
        return f"{share}, about {duration(left)} left" if left > 0 else share


class _StateColumn(bars.ProgressColumn):
    """Worked out at each refresh, so that the time left moves between updates."""

    def render(self, task: bars.Task) -> Text:
        work = task.fields.get("work")
        return Text(work.state() if work else task.fields.get("note", ""), "dim")


class _Bars(Progress):
    def __init__(self, display: bars.Progress, activity: str) -> None:
        self._display = display
        self._activity = display.add_task(activity, total=None)
        self._work: dict[int, _Work] = {}
        self._sweeps: dict[int, bars.TaskID] = {}

    def doing(self, activity: str) -> None:
        self._display.update(self._activity, description=activity)

    def add(self, label: str, total: int, size: str) -> int:
        work = _Work(label, total, size)
        handle = self._display.add_task(printable(label), total=total, start=False, work=work)
        self._work[handle] = work
        return handle

    def update(self, handle: int, done: int, stage: str) -> None:
        self._work[handle].advance(done, stage)
        if stage in WORKING:
            self._display.start_task(bars.TaskID(handle))
        self._display.update(bars.TaskID(handle), completed=done)

    def runs_done(self, sweep_id: int, done: int, total: int) -> None:
        if sweep_id not in self._sweeps:
            self._sweeps[sweep_id] = self._display.add_task(f"sweep {sweep_id}")
        self._display.update(self._sweeps[sweep_id], completed=done, total=total, note=_runs(done, total))

    def say(self, text: str) -> None:
        self._display.console.print(printable(text), markup=False, highlight=False)


class _Lines(Progress):
    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._work: list[_Work] = []
        self._count, self._next_count_at = "", 0.0
        self._began_at = time.monotonic()
        # The step before this one may have ended in a silence, so the first line comes sooner.
        self._said_at = self._began_at - _SILENT_SECONDS / 2

    def doing(self, activity: str) -> None:
        self._activity = activity

    def add(self, label: str, total: int, size: str) -> int:
        self._work.append(_Work(label, total, size))
        return len(self._work) - 1

    def update(self, handle: int, done: int, stage: str) -> None:
        work = self._work[handle]
        if stage in WORKING and work.started_at is None:
            self.say(f"{work.label}: {stage} {work.size}")
        elif stage == "done" and work.started_at is not None:
            self.say(f"{work.label}: done in {time.monotonic() - work.started_at:.1f} s")
        work.advance(done, stage)

    def runs_done(self, sweep_id: int, done: int, total: int) -> None:
        count = f"sweep {sweep_id}: {_runs(done, total)}"
        if count != self._count and (done == total or time.monotonic() >= self._next_count_at):
            self._count, self._next_count_at = count, time.monotonic() + _COUNT_SECONDS
            self.say(count)

    def say(self, text: str) -> None:
        self._said_at = time.monotonic()
        # One write, since two threads speak.
        print(f"{printable(text)}\n", end="", file=sys.stderr, flush=True)

    def break_silence(self) -> None:
        now = time.monotonic()
        if now - self._said_at < _SILENT_SECONDS:
            return
        unfinished = [work for work in self._work if work.stage != "done"]
        shown = [work for work in unfinished if work.stage in WORKING][:3] or unfinished[:1]
        states = "; ".join(f"{work.label}: {work.state()}" for work in shown)
        self.say(f"{states or self._activity} ({duration(now - self._began_at)} so far)")


def _runs(done: int, total: int) -> str:
    return f"{done} of {counted(total, 'run')} done"


@contextmanager
def showing_progress(activity: str = "working") -> Iterator[Progress]:
    """`activity` is shown while there is nothing to count. Print results only after the block."""
    if not sys.stderr.isatty():
        lines = _Lines(activity)
        with _never_silent(lines):
            yield lines
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=20),
        bars.TimeElapsedColumn(),
        _StateColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        yield _Bars(display, activity)


@contextmanager
def _never_silent(lines: _Lines) -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        # If the reader has gone, the command's own next line finds that out.
        with suppress(OSError):
            while not over.wait(1):
                lines.break_silence()

    thread = threading.Thread(target=watch, name="progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
