"""`farm scheduler`."""

import argparse
import logging
import os
import time
from functools import partial
from pathlib import Path

from farm.cli import options
from farm.errors import BadInput, FarmError
from farm.nightly import site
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
    parser.add_argument(
        "--report",
        metavar="FOLDER",
        default=os.environ.get(site.FOLDER),
        help=f"write the report here after each sweep, for a web server to publish (default: {site.FOLDER})",
    )
    parser.add_argument(
        "--report-url",
        metavar="URL",
        default=os.environ.get(site.URL),
        help=f"that folder's address, which the webhook links to (default: {site.URL})",
    )


def run(args: argparse.Namespace) -> None:
    log = _start_log()
    webhook = webhook_url()
    _choose_site(args.report, args.report_url)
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


def _choose_site(folder: str | None, url: str | None) -> None:
    """The sweeps' processes learn of it from their environment."""
    if url and not folder:
        raise BadInput("--report-url is the address of a folder. Name that with --report")
    if url:
        site.check_url(url)
        os.environ[site.URL] = url
    if folder:
        options.check_writable(Path(folder, "index.html"))
        os.environ[site.FOLDER] = os.path.abspath(folder)


def _start_log() -> logging.Logger:
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    log = logging.getLogger("farm")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    return log
