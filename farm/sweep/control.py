"""Which process drives a sweep: taking it up, the heartbeat, letting go, and cancelling.

Each change is one exclusive transaction, so two processes never both think that a sweep is theirs.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from farm.errors import BadInput, Exit, FarmError
from farm.store.database import Connection, Database, exclusive
from farm.store.drivers import this_driver
from farm.store.runs import has_retriable_runs, reopen_runs
from farm.store.sweeps import Sweep, SweepState, beat, is_driven, load_sweep, update_sweep

_BEAT_SECONDS = 2.0


class Stopped(FarmError):
    """The sweep is no longer this driver's to finish."""

    status = Exit.INTERRUPTED


def check_resumable(connection: Connection, sweep_id: int) -> None:
    sweep = load_sweep(connection, sweep_id)
    if sweep.state == SweepState.RUNNING and sweep.driver and is_driven(connection, sweep):
        raise BadInput(
            f"sweep {sweep_id} is still running, in process {sweep.driver.pid} on {sweep.driver.host}. "
            f"Wait for it, or stop it with `farm cancel {sweep_id}`"
        )
    if sweep.state == SweepState.FINISHED and not has_retriable_runs(connection, sweep_id):
        raise BadInput(
            f"sweep {sweep_id} has finished, and lost no run to a fault of the infrastructure. "
            f"`farm status {sweep_id}` shows it, and `farm submit` runs its job again"
        )


def take_up(connection: Connection, sweep_id: int) -> None:
    """Make this process the sweep's driver, if it is not already."""
    exclusive(connection)
    if load_sweep(connection, sweep_id).driver == this_driver():
        return
    check_resumable(connection, sweep_id)
    reopen_runs(connection, sweep_id)
    update_sweep(connection, sweep_id, state=SweepState.RUNNING, driver=this_driver())
    beat(connection, sweep_id)


@contextmanager
def heartbeat(
    database: Database, sweep_id: int, if_unfinished: Callable[[], None]
) -> Iterator[Callable[[], None]]:
    """Shows that the driver is alive during the block, and lets go of the sweep if the block fails.

    It gives a check to call often, which raises once the sweep has been cancelled or taken over.
    """
    done = threading.Event()
    stopped: Stopped | None = None

    def beat_until_done() -> None:
        nonlocal stopped
        while not done.wait(_BEAT_SECONDS):
            # If the database stays away, the driver's own next query reports that.
            with suppress(FarmError):
                stopped = database.write(partial(_beat_once, sweep_id=sweep_id), patient=False)

    def check() -> None:
        if stopped:
            raise stopped

    threading.Thread(target=beat_until_done, daemon=True).start()
    try:
        yield check
    except BaseException as error:
        with suppress(FarmError):
            database.write(partial(let_go, sweep_id=sweep_id), patient=False)
        if not isinstance(error, Stopped):
            if_unfinished()
        raise
    finally:
        done.set()


def _beat_once(connection: Connection, sweep_id: int) -> Stopped | None:
    sweep = load_sweep(connection, sweep_id)
    if sweep.driver == this_driver():
        beat(connection, sweep_id)
    return why_stopped(sweep)


def why_stopped(sweep: Sweep) -> Stopped | None:
    if sweep.state == SweepState.CANCELLED:
        return Stopped(f"sweep {sweep.id} was cancelled")
    if sweep.driver != this_driver():
        return Stopped(f"sweep {sweep.id} was taken over by another `farm resume`")
    return None


def hold(connection: Connection, sweep_id: int) -> Sweep:
    """The sweep's row. Until this transaction ends, nobody can cancel it or take it over."""
    exclusive(connection)
    sweep = load_sweep(connection, sweep_id)
    if stopped := why_stopped(sweep):
        raise stopped
    return sweep


def let_go(connection: Connection, sweep_id: int) -> None:
    exclusive(connection)
    sweep = load_sweep(connection, sweep_id)
    if sweep.driver == this_driver():
        state = SweepState.INTERRUPTED if sweep.state == SweepState.RUNNING else sweep.state
        update_sweep(connection, sweep_id, state=state, driver=None)


def cancel(connection: Connection, sweep_id: int) -> None:
    """Its driver, if it has one, stops at its next heartbeat."""
    exclusive(connection)
    if load_sweep(connection, sweep_id).state == SweepState.FINISHED:
        raise BadInput(f"sweep {sweep_id} has finished, so there is nothing to cancel")
    update_sweep(connection, sweep_id, state=SweepState.CANCELLED)
