"""A folder of reports for a web server: index.html for the whole farm, and a page for each sweep."""

import logging
import os
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from farm.errors import BadInput
from farm.store.database import Database
from farm.store.sweeps import load_sweep

FOLDER, URL = "FARM_REPORT", "FARM_REPORT_URL"

_log = logging.getLogger(__name__)


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and not (parts.query or parts.fragment)
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc:
        raise BadInput(
            "--report-url: write the folder's address as https://HOST/PATH, with no password or query"
        )


def page_of(sweep_id: int) -> Path | None:
    """None if no folder has been named."""
    folder = os.environ.get(FOLDER)
    return Path(folder, f"sweep-{sweep_id}.html") if folder else None


def publish(database: Database, sweep_id: int) -> None:
    """Trials have no page. A failure is only a warning."""
    if not (page := page_of(sweep_id)):
        return
    # Imported late, since drawing takes a second to load.
    from farm.report import render
    from farm.report.files import write_page

    try:
        if not database.read(partial(load_sweep, sweep_id=sweep_id)).trial:
            page.parent.mkdir(parents=True, exist_ok=True)
            write_page(page, render(database, sweep_id).encode())
            write_page(page.with_name("index.html"), render(database).encode())
    except Exception as error:
        # Nothing that goes wrong with a report may cost the sweep its exit status or its news.
        _log.warning("the report of sweep %s was not written: %s", sweep_id, error)


def link_to(sweep_id: int) -> str | None:
    """The address of a sweep's page, if it has one."""
    page, url = page_of(sweep_id), os.environ.get(URL)
    return f"{url.rstrip('/')}/{page.name}" if url and page and os.path.exists(page) else None
