"""Packs a bundle that checks the farm on a GPU. Given that bundle's result, judges it and prints tables."""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from farm.errors import Exit
from farm.places import cache_dir
from farm.store.migrate import open_database
from farm_workers.devices import DEVICES
from scorecard.gpu_check.packing import write_bundle
from scorecard.gpu_check.report import report


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scorecard.gpu_check", description=__doc__)
    parser.add_argument(
        "result", nargs="?", type=Path, metavar="RESULT", help="the file that the bundle wrote"
    )
    parser.add_argument("--out", type=Path, default=Path("gpu-check.pyz"), help="default: %(default)s")
    parser.add_argument(
        "--device",
        choices=[name for name, each in DEVICES.items() if each.torch],
        default="cuda",
        help="cpu packs a rehearsal",
    )
    parser.add_argument(
        "--db",
        type=Path,
        default=cache_dir() / "gpu-check.db",
        help="a SQLite file, which must be the same in both steps (default: %(default)s)",
    )
    args = parser.parse_args()
    if args.result is None:
        args.db.parent.mkdir(parents=True, exist_ok=True)
        runs = write_bundle(open_database(str(args.db), create=True), args.device, args.out)
        print(f"Packed {runs} runs into {args.out} ({args.out.stat().st_size / 1e6:.1f} MB).")
        print(
            f"Where torch and transformers are installed, run: python {args.out.name} --out gpu-check.result"
        )
        print("Then copy that file here, and run: make gpu-check RESULT=gpu-check.result")
        print(f"Keep {args.db} until then: only that database can judge the result.")
        return Exit.OK
    # As a trial it starts no baseline, so one machine's result cannot vouch for another's.
    command = [sys.executable, "-m", "farm", "bundle", "import", args.result, "--trial", "--json"]
    done = subprocess.run([*command, "--db", args.db], stdout=subprocess.PIPE, check=False)
    if not done.stdout:
        return done.returncode
    sweep_id = json.loads(done.stdout)["sweep_id"]
    found = open_database(str(args.db)).read(partial(report, sweep_id=sweep_id))
    print(found.text)
    return found.status


if __name__ == "__main__":
    sys.exit(main())
