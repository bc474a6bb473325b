"""The engine process: `python -m farm_workers SPOOL [LIMIT]`, with the request on standard input."""

import faulthandler
import os
import signal
import sys
from pathlib import Path

from farm_workers.request import parse_loads
from farm_workers.serve import serve
from farm_workers.spool import SpoolWriter


def main() -> None:
    # A crash, or a hang that the farm asks about, leaves its stack at the end of the log.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    limit = int(sys.argv[2]) if len(sys.argv) > 2 else None
    serve(parse_loads(sys.stdin.read()), SpoolWriter(Path(sys.argv[1]), limit))
    sys.stdout.flush()
    sys.stderr.flush()
    # Engines take seconds to tear themselves down, and some never finish.
    os._exit(0)


if __name__ == "__main__":
    main()
