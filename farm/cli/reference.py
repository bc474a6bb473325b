"""`farm reference`."""

from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.analyze import analyze
from farm.cli.bars import showing_progress
from farm.cli.output import print_json, print_table, say
from farm.environments.requirements import requirement_line
from farm.errors import BadInput
from farm.fleet.cluster import open_cluster
from farm.logits import DTYPES
from farm.store.judgements import judged_sweeps
from farm.store.migrate import open_database
from farm.store.pins import list_pins
from farm.sweep.adopt import adopt, plan_adoption
from farm.sweep.judge import judge_again
from farm.sweep.repin import plan_replacement, repin
from farm.text import unknown

Packages = Annotated[
    list[str] | None, typer.Option(metavar="P...", help="Take these packages, such as transformers==5.28.0.")
]
Like = Annotated[
    int | None,
    typer.Option(parser=options.number, metavar="RUN", help="Take this run's engine and software."),
]


def run(context: typer.Context, as_json: options.Json = False, db: options.Db = None) -> None:
    if context.invoked_subcommand is None:
        _list(as_json, db)


def _list(as_json: options.Json = False, db: options.Db = None) -> None:
    listed = [asdict(pin) for pin in open_database(db).read(list_pins)]
    if as_json:
        print_json(listed)
    elif listed:
        rows = ((pin | {"in_force": "yes" if pin["in_force"] else "no"}).values() for pin in listed)
        print_table((key.removesuffix("_id").replace("_", " ") for key in listed[0]), rows)
    else:
        say("No reference is pinned yet. A model's first sweep pins one.")


def _pin(
    reference: Annotated[
        int, typer.Argument(parser=options.number, metavar="REFERENCE", help="As `farm reference` lists it.")
    ],
    reason: options.Reason,
    by: options.By = None,
    like: Like = None,
    packages: Packages = None,
    dtype: Annotated[str | None, typer.Option(metavar="D", help=f"One of {', '.join(DTYPES)}.")] = None,
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    if dtype is not None and dtype not in DTYPES:
        raise BadInput(f"--dtype: {unknown('dtype', dtype, DTYPES)}")
    database = open_database(db)
    lines = tuple(map(requirement_line, packages or ()))
    new = database.read(partial(plan_replacement, pin_id=reference, like=like, packages=lines, dtype=dtype))
    with showing_progress() as progress, open_cluster(address) as cluster:
        pin_id = repin(database, cluster, progress, new, by or options.user_name(), reason)
    sweep_ids = database.read(partial(judged_sweeps, weights_id=new.old.weights_id))
    if as_json:
        with showing_progress("judging the model's sweeps again"):
            for sweep_id in sweep_ids:
                judge_again(database, sweep_id)
        print_json({"reference_id": pin_id, "replaces": reference, "sweeps_judged_again": sweep_ids})
    else:
        say(f"Reference {pin_id} replaces reference {reference}.")
        analyze(database, sweep_ids, as_json=False)


def _adopt(
    reason: options.Reason,
    kinds: Annotated[
        list[str] | None,
        typer.Argument(metavar="ARCHITECTURE", help="By default, all that RUN reported."),
    ] = None,
    by: options.By = None,
    like: Like = None,
    packages: Packages = None,
    address: options.Address = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    if (like is None) == (not packages):
        raise BadInput("name the software with either --like RUN or --packages P")
    database = open_database(db, create=like is None)
    lines = tuple(map(requirement_line, packages or ()))
    wanted = database.read(partial(plan_adoption, kinds=kinds or [], like=like, packages=lines))
    with showing_progress() as progress, open_cluster(address) as cluster:
        found = adopt(database, cluster, progress, wanted, by or options.user_name(), reason)
    if as_json:
        print_json(
            {
                "adopted": {kind: list(each) for kind, each in found.recipes.items()},
                "left_out": found.left_out,
            }
        )
        return
    for kind, recipes in found.recipes.items():
        say(f"Adopted {kind}: canary:zoo now has canary:zoo/{kind} ({', '.join(recipes)}).")
    for kind, why in found.left_out.items():
        say(f"{kind} makes no canary: {why}")


ACTIONS = {"list": _list, "pin": _pin, "adopt": _adopt}
