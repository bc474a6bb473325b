"""`farm scheduler`."""

import json
import logging
import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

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
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        message = printable(scrub(record.getMessage(), os.environ), lines=True)
        if self._as_json:
            return json.dumps({"time": moment, "level": record.levelname.lower(), "message": message})
        return f"{moment} {message}"


def run(
    jobs: Annotated[list[Path], typer.Argument(metavar="JOB", help="A job file with a `schedule`.")],
    report: Annotated[
        str | None,
        typer.Option(
            metavar="FOLDER",
            envvar=site.FOLDER,
            help="Write the report here after each sweep, for a web server.",
        ),
    ] = None,
    report_url: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar=site.URL, help="That folder's address, for the webhook's links."),
    ] = None,
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    log = _start_log(as_json)
    webhook = webhook_url()
    _choose_site(report, report_url)
    database = open_database(db, create=True)
    env = {
        "FARM_DB": str(database.file or database.url.render_as_string(hide_password=False)),
        "RAY_ADDRESS": address or "local",
    }
    scheduler = Scheduler(database, jobs, partial(Command, env=env))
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


def _start_log(as_json: bool) -> logging.Logger:
    handler = logging.StreamHandler(sys.stdout if as_json else sys.stderr)
    handler.setFormatter(_Lines(as_json))
    log = logging.getLogger("farm")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    return log
