"""`python -m benchmarks`: measures what the farm costs, and prints it as a Markdown table."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

from huggingface_hub.utils import disable_progress_bars

from benchmarks.figures import HEADER
from benchmarks.lab import Lab

#: Each is a module with `run(lab)`, which yields its figures.
PARTS = (
    "release",
    "together",
    "ingest",
    "submit",
    "perplexity",
    "metrics",
    "storage",
    "memory",
    "history",
    "commands",
    "driver",
    "canaries",
    "zoo",
    "traffic",
    "report",
    "reference",
    "reservation",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS)
    )
    parser.add_argument("--repeats", type=int, default=3, help="timings to take the median of (default: 3)")
    args = parser.parse_args()
    for name in ("FARM_DB", "FARM_WEBHOOK", "RAY_ADDRESS", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)
    disable_progress_bars()
    print(HEADER, flush=True)
    for part in args.only:
        with tempfile.TemporaryDirectory(prefix="farm-bench-") as folder:
            for figure in import_module(f"benchmarks.{part}").run(Lab(Path(folder), args.repeats)):
                print(figure, flush=True)


if __name__ == "__main__":
    main()
