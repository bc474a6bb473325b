"""Parses the command line, runs a command, and turns its failures into messages and exit statuses."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from farm.errors import Exit, FarmError
from farm.text import printable
from farm.version import VERSION
from farm_workers.collector import importing
from farm_workers.reaper import interrupt_on
from farm_workers.secrets import scrub

#: Each is a module of this package with `arguments(parser)` and `run(args)`. Only the chosen one is imported.
COMMANDS = {
    "submit": "run a job file and give each run a verdict; one such submission is a sweep",
    "status": "list recent sweeps, or every run of one sweep",
    "show": "show one run's verdict, error, worst positions and software",
    "drift": "show how far apart hardware classes, versions or quantisations are",
    "logits": "write a run's stored logits to a file",
    "sql": "run a read-only SQL query on the stored results",
    "findings": "list findings: the faults found, each once however many runs show it",
    "accept": "allow the faults that findings show, so that they no longer fail a sweep",
    "close": "retire a finding that no sweep can fix",
    "analyze": "judge stored sweeps again, without running a model",
    "reference": "list or replace references: the high-precision logits that runs are measured against",
    "resume": "finish a sweep that was interrupted",
    "cancel": "stop a running sweep",
    "scheduler": "keep running, and submit each job when its `schedule` is due",
    "nodes": "list a cluster's nodes and hardware classes",
    "bundle": "run a job on a machine outside the cluster, and import its results",
    "compare": "say whether two runs or files of logits differ by more than rounding",
    "bisect": "find the release or commit that brought in or fixed a fault",
    "explain": "find the first module of the model whose output goes wrong in a run",
    "report": "write an HTML report, as one self-contained file",
    "db": "upgrade, verify or prune the database, or show its size",
}

_PURPOSE = "Finds out whether a change in an LLM's logits is rounding or a bug."
_EXIT_STATUSES = (
    "Exit status: 0 no regression, 1 a regression, 2 bad input, 3 no answer (a run or the farm failed), "
    "130 interrupted. `farm COMMAND --help` lists a command's arguments."
)


def build_parser(chosen: Sequence[str]) -> argparse.ArgumentParser:
    """A parser that knows the arguments of the `chosen` commands."""
    parser = argparse.ArgumentParser(prog="farm", description=_PURPOSE, epilog=_EXIT_STATUSES)
    parser.add_argument("--version", action="version", version=f"logit-farm {VERSION}")
    add_database_option(parser)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in chosen:
            import_module(f"farm.cli.{name}").arguments(command)
            add_database_option(command)
    return parser


def add_database_option(parser: argparse.ArgumentParser) -> None:
    # With no default, a command's parser cannot overwrite a --db that came before the command.
    help_text = "a PostgreSQL URL or a SQLite file (default: FARM_DB, or a file in your data directory)"
    parser.add_argument("--db", metavar="URL", default=argparse.SUPPRESS, help=help_text)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    with importing():
        parser = build_parser(words)
    args = parser.parse_args(words, argparse.Namespace(db=None))
    # Exiting is quicker if Python does not first search every object for reference cycles.
    atexit.register(gc.freeze)
    interrupt_on(signal.SIGINT, signal.SIGTERM)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A locale other than UTF-8 cannot print every reason and token. Escape those rather than fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = import_module(f"farm.cli.{args.command}").run(args)
        sys.stdout.flush()
    except FarmError as error:
        _complain(str(error))
        return error.status
    except KeyboardInterrupt:
        _complain("interrupted")
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Python must not flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        _complain(str(error))
        return Exit.NO_ANSWER
    except Exception:
        # Python's own status for this would be 1, which a script would take for a regression.
        _complain(f"this is a fault in the farm itself:\n{traceback.format_exc()}")
        return Exit.NO_ANSWER
    return int(status or Exit.OK)


def _complain(message: str) -> None:
    print(f"farm: {printable(scrub(message, os.environ), lines=True)}", file=sys.stderr)
