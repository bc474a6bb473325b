"""The engine process: `python -m farm_workers SPOOL [LIMIT]`, with the request on standard input."""

import errno
import faulthandler
import os
import signal
import sys
from pathlib import Path

from farm_workers.request import parse_loads
from farm_workers.serve import serve
from farm_workers.spool import DISK_FULL_STATUS, SpoolWriter


def main() -> None:
    # A crash, or a hang that the farm asks about, leaves its stack at the end of the log.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    limit = int(sys.argv[2]) if len(sys.argv) > 2 else None
    try:
        serve(parse_loads(sys.stdin.read()), SpoolWriter(Path(sys.argv[1]), limit))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            os._exit(DISK_FULL_STATUS)
        raise
    sys.stdout.flush()
    sys.stderr.flush()
    # Engines take seconds to tear themselves down, and some never finish.
    os._exit(0)


if __name__ == "__main__":
    main()
