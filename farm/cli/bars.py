"""Progress on standard error: bars on a terminal, and a line for each step anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from farm.progress import WORKING, Progress
from farm.text import printable


class _Bars(Progress):
    def __init__(self, display: bars.Progress) -> None:
        self._display = display

    def add(self, label: str, total: int) -> int:
        return self._display.add_task(printable(label), total=total, start=False, stage="")

    def update(self, handle: int, done: int, stage: str) -> None:
        task = bars.TaskID(handle)
        if stage in WORKING:
            self._display.start_task(task)
        self._display.update(task, completed=done, stage=stage)

    def say(self, text: str) -> None:
        self._display.console.print(printable(text), markup=False, highlight=False)


class _Lines(Progress):
    def __init__(self) -> None:
        self._work: list[tuple[str, int]] = []
        self._started: dict[int, float] = {}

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
