"""Progress on standard error: bars on a terminal, and a line for each step anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from farm.cli.output import counted
from farm.progress import WORKING, Progress
from farm.text import printable

#: A log gets the count of finished runs at most this often, so that a sweep of thousands does not flood it.
_COUNT_SECONDS = 10


class _Bars(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._sweeps: dict[int, bars.TaskID] = {}

    def add(self, label: str, total: int) -> int:
        return self._display.add_task(printable(label), total=total, start=False, stage="")

    def update(self, handle: int, done: int, stage: str) -> None:
        task = bars.TaskID(handle)
        if stage in WORKING:
            self._display.start_task(task)
        self._display.update(task, completed=done, stage=stage)

    def runs_done(self, sweep_id: int, done: int, total: int) -> None:
        if sweep_id not in self._sweeps:
            self._sweeps[sweep_id] = self._display.add_task(f"sweep {sweep_id}", stage="runs done")
        self._display.update(self._sweeps[sweep_id], completed=done, total=total)

    def say(self, text: str) -> None:
        self._display.console.print(printable(text), markup=False, highlight=False)


class _Lines(Progress):
    def __init__(self) -> None:
        self._work: list[tuple[str, int]] = []
        self._started: dict[int, float] = {}
        self._count, self._next_count_at = "", 0.0

    def add(self, label: str, total: int) -> int:
        self._work.append((label, total))
        return len(self._work) - 1

    def update(self, handle: int, done: int, stage: str) -> None:
        label, total = self._work[handle]
        if stage in WORKING and handle not in self._started:
            self._started[handle] = time.monotonic()
            self.say(f"{label}: {stage} {total:,} positions")
        elif stage == "done" and handle in self._started:
            self.say(f"{label}: done in {time.monotonic() - self._started[handle]:.1f} s")

    def runs_done(self, sweep_id: int, done: int, total: int) -> None:
        count = f"sweep {sweep_id}: {done} of {counted(total, 'run')} done"
        if count != self._count and (done == total or time.monotonic() >= self._next_count_at):
            self._count, self._next_count_at = count, time.monotonic() + _COUNT_SECONDS
            self.say(count)

    def say(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[stage]}", style="dim"),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:
        yield _Bars(display)
