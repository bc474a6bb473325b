"""Runs a command line, and turns its failures into messages and exit statuses."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence

import typer

from farm.cli.app import build
from farm.errors import Exit, FarmError
from farm.text import printable
from farm_workers.reaper import interrupt_on
from farm_workers.secrets import scrub


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # Exiting is quicker if Python does not first search every object for reference cycles.
    atexit.register(gc.freeze)
    interrupt_on(signal.SIGINT, signal.SIGTERM)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A locale other than UTF-8 cannot print every reason and token. Escape those rather than fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(words)
        sys.stdout.flush()
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        _complain_of_usage(error)
        return Exit.BAD_INPUT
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


def _run(words: list[str]) -> Exit | None:
    farm = build()
    if os.environ.get("_FARM_COMPLETE"):
        # The shell asks for completions. Typer prints them and exits.
        farm.main(words, prog_name="farm")
    # Typer's own `main` would exit with 1 on a closed pipe, and here 1 means a regression.
    with farm.make_context("farm", words) as context:
        status: Exit | None = farm.invoke(context)
    return status


def _complain_of_usage(error: typer.TyperException) -> None:
    # A command that was given no action has printed its help, and has nothing to add.
    if message := error.format_message():
        context = getattr(error, "ctx", None)
        _complain(f"{message}\nSee `{context.command_path if context else 'farm'} --help`.")


def _complain(message: str) -> None:
    print(f"farm: {printable(scrub(message, os.environ), lines=True)}", file=sys.stderr)
