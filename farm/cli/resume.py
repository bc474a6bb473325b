"""`farm resume`."""

from functools import partial

from farm.cli import ending, options
from farm.cli.bars import showing_progress
from farm.errors import Exit
from farm.fleet.cluster import open_cluster
from farm.nightly.news import notify
from farm.store.migrate import open_database
from farm.store.sweeps import load_plan, refuse_imported
from farm.sweep.control import check_resumable
from farm.sweep.driver import finish_sweep
from farm.sweep.secrets import with_secrets


def run(
    sweep: options.Sweep,
    gate: ending.Gate = False,
    strict: ending.Strict = False,
    junit: ending.Junit = None,
    markdown: options.Markdown = None,
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> Exit:
    database = open_database(db)
    database.read(partial(check_resumable, sweep_id=sweep))
    database.read(partial(refuse_imported, sweep_id=sweep))
    plan = with_secrets(database.read(partial(load_plan, sweep_id=sweep)))
    end = ending.Ending(as_json, gate, strict, junit, markdown)
    end.check([plan])
    with showing_progress() as progress, open_cluster(address) as cluster:
        finish_sweep(database, cluster, plan, progress, sweep)
    notify(database, sweep)
    end.show(database, sweep)
    return end.status
