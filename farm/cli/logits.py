"""`farm logits`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from farm.cli import options
from farm.cli.bars import showing_progress
from farm.cli.output import print_json
from farm.store.export import write_logits
from farm.store.migrate import open_database
from farm.text import counted


def run(
    run_id: options.Run,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .npz or .safetensors file.")],
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    options.check_writable(out)
    with showing_progress("writing the logits"):
        count = write_logits(open_database(db), run_id, out)
    if as_json:
        print_json({"run_id": run_id, "file": out, "arrays": count})
    else:
        print(f"Wrote {counted(count, 'array')} to {out}, one for each prompt.", file=sys.stderr)
