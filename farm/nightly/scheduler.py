"""The scheduler: at each step it starts the sweeps that are due, and closes the slots of those that ended."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from farm.errors import BadInput, FarmError
from farm.job import load_job
from farm.nightly.child import Child, ChildExit
from farm.nightly.news import announce, failure_key, sweep_news
from farm.nightly.site import page_of, publish
from farm.nightly.slots import take_turn
from farm.plan import Schedule, content_hash
from farm.store.database import Connection, Database
from farm.store.outcomes import sweep_result
from farm.store.schedule import SLOT_TAG, Slot, SlotState, sweep_of, update_slot
from farm.store.sweeps import SweepState

#: A broken job is also read again unchanged, since the fault may be in a file that it names.
_REREAD = timedelta(minutes=10)

_log = logging.getLogger(__name__)


@dataclass
class JobFile:
    """A job file, which the scheduler follows as it is edited."""

    path: Path
    #: A bad edit leaves these two as they were, so the job is still tried, and its failure is reported.
    name: str = ""
    schedule: Schedule | None = None
    problem: str | None = None
    _stamp: tuple[int, ...] | None = None
    _read_at: datetime | None = None

    def refresh(self, now: datetime) -> bool:
        """Read the file again if it may have changed. True if its name, schedule or problem changed."""
        stamp = _stamp(self.path)
        if self._read_at and stamp == self._stamp and not (self.problem and now - self._read_at >= _REREAD):
            return False
        self._stamp, self._read_at = stamp, now
        before = (self.name, self.schedule, self.problem)
        try:
            job = load_job(self.path)
            self.name, self.schedule, self.problem = job.name, job.schedule, None
            if job.schedule is None:
                raise BadInput(f'{self.path}: the job has no schedule. Add `schedule: {{cron: "0 2 * * *"}}`')
        except Exception as error:
            # No error in one file may stop the other jobs.
            self.problem = str(error) if isinstance(error, FarmError) else f"{self.path}: {error!r}"
        return before != (self.name, self.schedule, self.problem)


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Scheduler:
    """It has no clock: each step is told the time. `launch` starts `farm` with the given words."""

    def __init__(
        self, database: Database, paths: Sequence[Path], launch: Callable[[list[str]], Child]
    ) -> None:
        self._database = database
        self._files = [JobFile(path) for path in dict.fromkeys(path.absolute() for path in paths)]
        self._launch = launch
        self._children: dict[Slot, Child] = {}
        self._idle_until: dict[str, datetime] = {}
        self._unreported: dict[str, str] = {}

    def check(self, now: datetime) -> None:
        """Refuse to start with nothing to do."""
        for file in self._files:
            file.refresh(now)
        if not any(file.schedule for file in self._files):
            raise BadInput("\n".join(str(file.problem) for file in self._files))
        self._review(self._files, now)

    def step(self, now: datetime) -> None:
        if changed := [file for file in self._files if file.refresh(now)]:
            self._review(changed, now)
        if self._unreported:
            announce(self._database, lambda _: self._unreported)
            self._unreported = {}
        for slot, child in list(self._children.items()):
            if ending := child.poll():
                self._close(slot, ending)
                del self._children[slot]
            else:
                self._database.write(partial(update_slot, slot=slot, heartbeat_at=now))
        # The first of several files with one name is the job.
        for name, file in {file.name: file for file in reversed(self._files) if file.schedule}.items():
            busy = any(slot.job == name for slot in self._children)
            if file.schedule and not busy and now >= self._idle_until.get(name, now):
                self._take_turn(file, file.schedule, now)

    def stop(self) -> None:
        """Interrupt this scheduler's sweeps, and leave their slots for the next one to take up."""
        for slot, child in self._children.items():
            child.stop()
            with suppress(FarmError):
                self._database.write(partial(update_slot, slot=slot, state=SlotState.RELEASED))
        self._children.clear()

    def _review(self, changed: Sequence[JobFile], now: datetime) -> None:
        self._idle_until.clear()
        problems = [file.problem for file in changed if file.problem]
        for name, count in Counter(file.name for file in self._files if file.schedule).items():
            if count > 1:
                problems.append(
                    f"{count} files name the job {name}; only the first is run. Rename the others"
                )
        for problem in problems:
            _log.warning("%s", problem)
            # The date is in the key, so two schedulers report it once, but it is reported again if it recurs.
            self._unreported[f"job:{now:%F}:{content_hash(problem)}"] = (
                f"A scheduled job is broken: {problem}"
            )

    def _take_turn(self, file: JobFile, schedule: Schedule, now: datetime) -> None:
        turn = self._database.write(partial(take_turn, job=file.name, schedule=schedule, now=now))
        if turn.idle_until:
            self._idle_until[file.name] = turn.idle_until
            _log.info("%s: the next slot is %s", file.name, Slot(file.name, turn.idle_until).label)
        elif turn.close:
            self._close(turn.close, ChildExit(0, "its scheduler stopped"))
        elif slot := turn.start:
            words = ["submit", str(file.path), "--tag", f"{SLOT_TAG}={slot.label}"]
            _log.info("%s: %s %s", slot.job, "resuming" if turn.resume else "starting", slot.label)
            try:
                self._children[slot] = self._launch(["resume", str(turn.resume)] if turn.resume else words)
            except OSError as error:
                self._close(slot, ChildExit(0, str(error)))

    def _close(self, slot: Slot, ending: ChildExit) -> None:
        sweep = self._database.read(partial(sweep_of, slot=slot))
        sweep_id = sweep.id if sweep else None
        killed = f"its process was killed by signal {-ending.status}" if ending.status < 0 else None
        ended = sweep and sweep.state in (SweepState.FINISHED, SweepState.CANCELLED)
        cause = None if ended else killed or ending.said

        def news(connection: Connection) -> dict[str, str]:
            if sweep is None:
                text = f"The sweep of {slot.job} due at {slot.label} failed to start: {cause}"
                return {f"slot:{content_hash([slot.job, slot.label])}": text}
            if cause is None:
                # The command has queued these itself, unless it died just after judging.
                return sweep_news(connection, sweep.id)
            text = f"Sweep {sweep.id} of {slot.job} failed: {cause}\nfarm resume {sweep.id}"
            return {failure_key(sweep.id): text}

        # The command writes the page. If it failed to, trying again here puts the cause in the log.
        if sweep and cause is None and (page := page_of(sweep.id)) and not os.path.exists(page):
            publish(self._database, sweep.id)
        announce(self._database, news)
        if sweep and cause is None:
            result = self._database.read(partial(sweep_result, sweep_id=sweep.id))
            counts = Counter(run.shown or "unjudged" for run in result.runs)
            tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            _log.info("%s: sweep %s %s: %s", slot.job, sweep_id, result.state, tally)
        else:
            _log.warning("%s: %s failed: %s", slot.job, slot.label, cause)
        state = SlotState.FINISHED if cause is None else SlotState.FAILED
        self._database.write(partial(update_slot, slot=slot, state=state, sweep_id=sweep_id, note=cause))
