"""`farm resume`."""

import argparse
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


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweep", type=options.identifier, metavar="SWEEP", help="as `farm status` lists it")
    options.add_json(parser)
    options.add_address(parser)
    ending.add_arguments(parser)


def run(args: argparse.Namespace) -> Exit:
    database = open_database(args.db)
    database.read(partial(check_resumable, sweep_id=args.sweep))
    database.read(partial(refuse_imported, sweep_id=args.sweep))
    plan = with_secrets(database.read(partial(load_plan, sweep_id=args.sweep)))
    end = ending.Ending(args, [plan])
    with open_cluster(args.address) as cluster, showing_progress() as progress:
        finish_sweep(database, cluster, plan, progress, args.sweep)
    notify(database, args.sweep)
    end.show(database, args.sweep)
    return end.status
