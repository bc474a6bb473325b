"""A job file that a scheduler follows as it is edited."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from farm.errors import BadInput, FarmError
from farm.job import load_job
from farm.plan import Schedule

#: A broken job is also read again unchanged, since the fault may be in a file that it names.
_REREAD = timedelta(minutes=10)


@dataclass
class JobFile:
    path: Path
    #: These two outlast a bad edit, so that the slot still comes, and its failure is reported.
    name: str = ""
    schedule: Schedule | None = None
    problem: str | None = None
    _stamp: tuple[int, ...] | None = None
    _read_at: datetime | None = None

    def refresh(self, now: datetime) -> bool:
        """Read the file if that could bring news. True if its name, schedule or problem changed."""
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
            # Whatever one file provokes, the other jobs must go on.
            self.problem = str(error) if isinstance(error, FarmError) else f"{self.path}: {error!r}"
        return before != (self.name, self.schedule, self.problem)


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
