"""`farm logits`."""

import argparse
import sys
from pathlib import Path

from farm.cli import options
from farm.cli.output import counted
from farm.store.export import write_logits
from farm.store.migrate import open_database


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=options.identifier, metavar="RUN", help="a run's number")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .npz or .safetensors file")


def run(args: argparse.Namespace) -> None:
    options.check_writable(args.out)
    count = write_logits(open_database(args.db), args.run, args.out)
    print(f"Wrote {counted(count, 'array')} to {args.out}, one for each prompt.", file=sys.stderr)
