"""`farm scheduler`."""

import argparse
import logging
import os
import time
from functools import partial
from pathlib import Path

from farm.cli import options
from farm.errors import FarmError
from farm.nightly.child import Command
from farm.nightly.outbox import deliver
from farm.nightly.scheduler import Scheduler
from farm.nightly.webhook import webhook_url
from farm.store.database import database_time
from farm.store.migrate import open_database
from farm.text import printable
from farm_workers.secrets import scrub

_STEP_SECONDS = 2


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return f"{moment} {printable(scrub(record.getMessage(), os.environ), lines=True)}"


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", type=Path, metavar="JOB", help="a job file with a `schedule`")
    options.add_address(parser)


def run(args: argparse.Namespace) -> None:
    log = _start_log()
    webhook = webhook_url()
    database = open_database(args.db, create=True)
    env = {
        "FARM_DB": str(database.file or database.url.render_as_string(hide_password=False)),
        "RAY_ADDRESS": args.address or "local",
    }
    scheduler = Scheduler(database, args.jobs, partial(Command, env=env))
    scheduler.check(database.read(database_time))
    try:
        while True:
            try:
                scheduler.step(database.read(database_time))
                if webhook:
                    deliver(database, webhook)
            except FarmError as error:
                log.warning("%s; trying again", error)
            time.sleep(_STEP_SECONDS)
    finally:
        scheduler.stop()


def _start_log() -> logging.Logger:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    log = logging.getLogger("farm")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    return log
